// Copies straight between two neighbours' buffers, when either may take its buffer back, stop or die.
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "tests/service/rig.hpp"

namespace {

// They run on the way into the next deposit, which may be given a copy of its targets, and on the way out.
std::function<void(const iovec*& target)> before_deposit;
std::function<void()> after_deposit;

}  // namespace

extern "C" ssize_t process_vm_writev(pid_t pid, const iovec* from, unsigned long from_count, const iovec* to,
                                     unsigned long to_count, unsigned long flags) noexcept {
    if (before_deposit) std::exchange(before_deposit, nullptr)(to);
    const ssize_t written = syscall(SYS_process_vm_writev, pid, from, from_count, to, to_count, flags);
    if (after_deposit) std::exchange(after_deposit, nullptr)();
    return written;
}

namespace weir::test {
namespace {

void refuse_call(int number) {
    const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                   seccomp_release);
    ASSERT_EQ(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_TSYNC, 1), 0);
    ASSERT_EQ(seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(EPERM), number, 0), 0);
    ASSERT_EQ(seccomp_load(filter.get()), 0);
}

// With so few connections there are no lanes.
class SingleCopy : public testing::TestWithParam<std::string> {
protected:
    static Settings settings(Settings more = {}) {
        more.push_back(GetParam() == "Cold" ? "MAX_CONNECTIONS=0" : "MAX_CONNECTIONS=4");
        return alone(more);
    }
    static uint64_t bytes_read(const Worker& worker) { return worker.counter("shmem.single_copy_bytes"); }
    static void pass(Job& job, size_t length) {
        const Operation send = job[0].send(job[1], 1, pattern(length));
        EXPECT_TRUE(job[1].receive(job[0], 1, length).succeed().bytes == pattern(length));
        send.succeed();
    }
};

INSTANTIATE_TEST_SUITE_P(On, SingleCopy, testing::Values("Cold", "Connected"),
                         [](const auto& link) { return link.param; });

TEST_P(SingleCopy, MovesALargeMessageUnlessItIsTurnedOff) {
    for (const bool is_on : {true, false}) {
        Job job(2, settings({is_on ? "SINGLE_COPY=yes" : "SINGLE_COPY=no"}));
        pass(job, MiB + 1);
        EXPECT_EQ(bytes_read(job[1]), is_on ? MiB + 1 : 0);
        EXPECT_EQ(job[0].counter("shmem.bytes_sent"), MiB + 1);
    }
}

// Its close could not tell a send that is being read from one that has no receive.
TEST_P(SingleCopy, IsNotOfferedByAWorkerThatWithdraws) {
    Context context(settings());
    Worker sender(context, WEIR_WORKER_WITHDRAWS), receiver(context);
    const Operation send = sender.send(receiver, 1, pattern(MiB));
    EXPECT_TRUE(receiver.receive(sender, 1, MiB).succeed().bytes == pattern(MiB));
    send.succeed();
    EXPECT_EQ(bytes_read(receiver), 0U);
}

TEST_P(SingleCopy, MayBeRefusedInTheMiddleOfAMessage) {
    isolated([] {
        constexpr size_t length = 96 * MiB;
        Job job(2, settings());
        pass(job, MiB);
        const Bytes sent = pattern(length);
        Bytes received(length);
        const Operation send = job[0].post([&](void* user) {
            return weir_send(job[0], job[0].peer(job[1]), 1, sent.data(), length, user, nullptr);
        });
        job[1].await_message(job[0], 1);
        const Operation receive = job[1].post([&](void* user) {
            return weir_receive(job[1], job[1].peer(job[0]), 1, received.data(), length, user, nullptr);
        });
        refuse_call(SYS_process_vm_readv);
        succeed({send, receive});
        EXPECT_TRUE(received == sent);
        const uint64_t before = bytes_read(job[1]);
        pass(job, MiB);
        EXPECT_EQ(bytes_read(job[1]), before);
        EXPECT_EQ(job.total("sessions.resumed"), 0U);
    });
}

// The receiver has the request, and has yet to hear that the buffer is no longer the send's.
TEST_P(SingleCopy, NeverDeliversABufferThatWasTakenBack) {
    constexpr size_t length = 40'000;
    for (const std::string way : {"cancel", "copy", "close"}) {
        Job job(2, settings({"LOG=error"}));
        Bytes buffer = pattern(length);
        const auto options = sized<weir_options>({.flags = way == "copy" ? WEIR_NO_CANCEL : 0});
        const Operation send = job[0].post([&](void* user) {
            return weir_send(job[0], job[0].peer(job[1]), 1, buffer.data(), length, user, &options);
        });
        const uint64_t claim = job[1].await_message(job[0], 1, {.flags = WEIR_CLAIM}).claim;
        job[1].away = true;
        if (way == "cancel") send.cancel();
        way == "close" ? void(job[0].close(0)) : void(send.wait());
        std::ranges::fill(buffer, 0);

        Bytes received(length);
        const iovec place{received.data(), length};
        job[1].away = false;
        const Completion end = job[1]
                                   .post([&](void* user) {
                                       return weir_receive_claimed(job[1], claim, &place, 1, user, nullptr);
                                   })
                                   .wait();
        EXPECT_EQ(end.status == WEIR_OK, way == "copy") << way;
        EXPECT_TRUE(end.status != WEIR_OK || received == pattern(length)) << way;
    }
}

// ---- Deposits ----

const weir_options firm{.flags = WEIR_NO_CANCEL};
constexpr size_t length = MiB + 1;
constexpr int enough_for_every_way = 16;  // messages of that length

uint64_t bytes_deposited(const Worker& worker) { return worker.counter("shmem.deposited_bytes"); }

void pass(Worker& from, Worker& to, Peer sender, const weir_options& options = firm) {
    static const Bytes sent = pattern(length);
    const Operation send = from.send(to, 1, sent);
    EXPECT_TRUE(to.receive(sender, 1, length, options).succeed().bytes == sent);
    send.succeed();
}

// A way's trial lasts for three messages at least, so the next two are shared as well.
void begin_sharing(Job& job) {
    for (int count = 0; count < enough_for_every_way && bytes_deposited(job[1]) == 0; ++count)
        pass(job[0], job[1], job[0]);
    ASSERT_GT(bytes_deposited(job[1]), 0U);
}

TEST(SharedCopy, IsTriedBesideTheOtherWays) {
    Job job(2, alone());
    begin_sharing(job);
    const uint64_t single = job[1].counter("shmem.single_copy_bytes");
    EXPECT_GT(single, 3 * bytes_deposited(job[1]));
    EXPECT_LT(single, job[1].counter("shmem.bytes_received"));
    EXPECT_EQ(job[0].counter("shmem.bytes_sent"), job[1].counter("shmem.bytes_received"));
}

TEST(SharedCopy, WritesNothingBeyondAShortBuffer) {
    Job job(2, alone());
    begin_sharing(job);
    const uint64_t before = bytes_deposited(job[1]);
    constexpr size_t offset = 3, room = length / 3;
    Bytes received(length), expected(length);
    std::ranges::copy(pattern(room), expected.begin() + offset);
    const Operation send = job[0].send(job[1], 1, pattern(length));
    const auto options = sized(firm);
    const Operation receive = job[1].post([&](void* user) {
        return weir_receive(job[1], job[1].peer(job[0]), 1, &received[offset], room, user, &options);
    });
    EXPECT_EQ(receive.wait().status, WEIR_ERR_TRUNCATED);
    send.succeed();
    EXPECT_TRUE(received == expected);
    EXPECT_GT(bytes_deposited(job[1]), before);
}

TEST(SharedCopy, SparesAReceiveThatMayEndEarly) {
    for (const weir_options& options :
         {weir_options{}, {.flags = WEIR_NO_CANCEL, .timeout_ms = patience_ms()}}) {
        Job job(2, alone());
        for (int count = 0; count < enough_for_every_way; ++count) pass(job[0], job[1], job[0], options);
        EXPECT_EQ(bytes_deposited(job[1]), 0U);
    }
}

TEST(SharedCopy, IsNotMadeForAClient) {
    Job job(1, alone());
    Worker& client = job.join();
    client.send(job[0], 0, {});
    const weir_peer guest = job[0].receive(WEIR_ANY_PEER, 0, 0).succeed().peer;
    for (int count = 0; count < enough_for_every_way; ++count) {
        const Operation send = job[0].send(guest, 1, Bytes(length));
        succeed({client.receive(job[0], 1, length, firm), send});
    }
    EXPECT_GT(client.counter("shmem.single_copy_bytes"), 0U);
    EXPECT_EQ(bytes_deposited(client), 0U);
}

TEST(SharedCopy, GoesOnWhenTheKernelRefusesEitherHalf) {
    for (const int call : {SYS_process_vm_readv, SYS_process_vm_writev}) {
        isolated([&] {
            Job job(2, alone());
            begin_sharing(job);
            refuse_call(call);
            for (int count = 0; count < 3; ++count) pass(job[0], job[1], job[0]);
            EXPECT_EQ(job[0].counter("shmem.bytes_sent"), job[1].counter("shmem.bytes_received"));
            EXPECT_EQ(job.total("sessions.resumed"), 0U);
        });
    }
}

// It sends a message whenever it is asked. If it is told to, it meets `mishap` on the way into the deposit.
class TroubledSender : public Child {
public:
    using Mishap = void (*)(const iovec*& target, Channel& parent);  // it tells the parent when to close
    enum Word : uint64_t { send, send_in_trouble };

    explicit TroubledSender(Mishap mishap) : Child([&](Channel& parent) { run(mishap, parent); }) {}

private:
    static void run(Mishap mishap, Channel& parent) {
        Context context(alone({"LOG=error"}));
        Worker worker(context);
        parent.tell(worker.address());
        const weir_peer peer = worker.add(parent.hear<weir_address>());
        while (worker.receive(peer, 0, 0, {.ignore = 1}).succeed().tag == send)
            worker.send(peer, 1, pattern(length)).succeed();
        before_deposit = [&](const iovec*& target) { mishap(target, parent); };
        worker.send(peer, 1, pattern(length)).wait();
    }
};

// The parameter is the time for the receiver's close. In the longer, it gives the link up first.
class InterruptedDeposit : public testing::TestWithParam<int> {
protected:
    // Once the close has returned, the buffer is the program's.
    static void close_during(TroubledSender& sender, void (Child::*release)() = &Child::resume) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // or Yama would keep a child from its parent
        Context context(alone({"LOG=error"}));
        Worker worker(context);
        const weir_peer peer = worker.add(sender.hear<weir_address>());
        sender.tell(worker.address());
        for (int count = 0; bytes_deposited(worker) == 0; ++count) {
            ASSERT_LT(count, enough_for_every_way);
            worker.send(peer, TroubledSender::send, {});
            worker.receive(peer, 1, length, firm).succeed();
        }
        Bytes buffer(length);
        const auto options = sized(firm);
        check(weir_receive(worker, peer, 1, buffer.data(), length, nullptr, &options));
        worker.send(peer, TroubledSender::send_in_trouble, {});
        sender.hear<bool>();
        worker.close(GetParam());
        std::ranges::fill(buffer, 0);
        (sender.*release)();
        sender.wait();
        EXPECT_TRUE(buffer == Bytes(length));
    }
};

INSTANTIATE_TEST_SUITE_P(By, InterruptedDeposit, testing::Values(0, 700));

TEST_P(InterruptedDeposit, OfAStoppedSenderIsRecalled) {
    TroubledSender sender(
        [](const iovec*&, Channel& parent) { parent.tell(true), std::ignore = raise(SIGSTOP); });
    close_during(sender);
}

TEST_P(InterruptedDeposit, OfAKilledSenderIsNotWaitedFor) {
    TroubledSender sender(
        [](const iovec*&, Channel& parent) { parent.tell(true), std::ignore = raise(SIGKILL); });
    close_during(sender);
}

// As under a freezer, or in a handler of a signal.
TEST_P(InterruptedDeposit, ThatIsOverIsNotWaitedFor) {
    TroubledSender sender(
        [](const iovec*&, Channel& parent) { after_deposit = [&] { parent.tell(true), pause(); }; });
    close_during(sender, &Child::kill);
}

// As if the kernel had read the targets, and then met a slow page fault.
TEST_P(InterruptedDeposit, ThatHasBegunIsWaitedFor) {
    TroubledSender sender([](const iovec*& target, Channel& parent) {
        static const iovec taken[] = {target[0], target[1]};
        target = taken;
        parent.tell(true);
        std::this_thread::sleep_for(std::chrono::milliseconds(GetParam() + 200));
    });
    close_during(sender);
}

}  // namespace
}  // namespace weir::test
