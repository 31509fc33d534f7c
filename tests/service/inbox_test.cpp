// Neighbours that stop or die inside a shared inbox, and reads of a neighbour's memory that cannot be
// trusted.
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "shmem/layout.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

const Settings cold = {"MAX_CONNECTIONS=0", "LOG=error"};

// Sends a message, and then takes a signal halfway through writing a second: its buffer runs into a page that
// cannot be read until the signal has been dealt with.
class InterruptedWriter : public Child {
public:
    InterruptedWriter(const Worker& reader, int signal, size_t length)
        : Child([&](Channel& parent) { run(reader.address(), signal, length, parent); }) {}

private:
    static void run(const weir_address& reader, int signal, size_t length, Channel& parent) {
        static const size_t page = getpagesize();
        static auto* const pages = static_cast<uint8_t*>(
            mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        static const int interruption = signal;
        uint8_t* const buffer = pages + page - length / 2;
        std::ranges::copy(pattern(length, 2), buffer);
        mprotect(pages + page, page, PROT_NONE);
        std::ignore = std::signal(SIGSEGV, [](int) {
            std::ignore = raise(interruption);
            mprotect(pages + page, page, PROT_READ);
        });

        Context context(alone(cold));
        Worker worker(context);
        const weir_peer peer = worker.add(reader);
        worker.send(peer, 0, {}, {.flags = WEIR_DELIVERED}).succeed();
        worker.send(peer, 1, pattern(length, 1)).succeed();
        parent.tell(true);
        worker.post([&](void* user) { return weir_send(worker, peer, 2, buffer, length, user, nullptr); })
            .succeed();
        check(worker.close());
    }
};

// The parameter is the length of the writers' messages.
struct SharedInbox : testing::TestWithParam<size_t> {
    void expect_message(uint64_t tag) {
        EXPECT_EQ(reader.receive(WEIR_ANY_PEER, tag, GetParam()).succeed().bytes, pattern(GetParam(), tag));
    }

    Responder healthy{{.settings = alone(cold)}};
    Context context{alone(cold)};
    Worker reader{context};
    const weir_peer peer = reader.add(healthy.address);
};

INSTANTIATE_TEST_SUITE_P(In, SharedInbox, testing::Values(64, 400),
                         [](const auto& length) { return length.index == 0 ? "Cells" : "LargeBlocks"; });

TEST_P(SharedInbox, StoppedWritersHoldUpNobodyAndLoseNothing) {
    std::deque<InterruptedWriter> writers;
    for (int count = 0; count < 8; ++count) {
        InterruptedWriter& writer = writers.emplace_back(reader, SIGSTOP, GetParam());
        expect_message(1);
        siginfo_t stop{};
        ASSERT_EQ(waitid(P_PID, writer.pid(), &stop, WSTOPPED), 0);
        EXPECT_TRUE(answers(reader, peer, 12'000));
    }
    idle(reader, 400 * millisecond);  // their blocks are swept, and must stay theirs
    for (InterruptedWriter& writer : writers) {
        EXPECT_TRUE(answers(reader, peer, 12'000));
        writer.resume();
        expect_message(2);
        EXPECT_EQ(writer.wait(), 0);
    }
}

TEST_P(SharedInbox, MoreWritersAreKilledInItThanItHasBlocks) {
    const size_t blocks_at_stake = GetParam() < sizeof(shmem::Inbox::Cell) ? 1 : shmem::Inbox::block_count;
    for (size_t count = 0; count < blocks_at_stake + 8; ++count) {
        InterruptedWriter writer(reader, SIGKILL, GetParam());
        expect_message(1);
        ASSERT_EQ(writer.wait(), 128 + SIGKILL);
        ASSERT_TRUE(answers(reader, peer));
    }
    weir_message half = sized<weir_message>();
    EXPECT_EQ(weir_probe(reader, WEIR_ANY_PEER, 2, &half, nullptr), WEIR_ERR_NOT_FOUND);
}

// ---- Single copy ----

void refuse_reads_of_other_processes() {
    const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                   seccomp_release);
    ASSERT_EQ(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_TSYNC, 1), 0);
    ASSERT_EQ(seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(EPERM), SCMP_SYS(process_vm_readv), 0), 0);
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
        refuse_reads_of_other_processes();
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

}  // namespace
}  // namespace weir::test
