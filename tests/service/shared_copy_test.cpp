// A sender writes half of a message straight into its neighbour's buffer, while either may stop, die or
// close.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "support/descriptor.hpp"
#include "tests/service/filter.hpp"
#include "tests/service/rig.hpp"

namespace {

// A deposit's system call, made a target at a time as the kernel does, so that a test can hold it anywhere.
struct Call {
    enum Step : size_t { begun, flag_raised, gate_passed, payload_written, ended };

    void run_to(size_t step) {
        for (; done < std::min(step, targets.size()) && !has_failed; ++done) {
            const iovec source{&bytes[written], targets[done].iov_len};
            has_failed = syscall(SYS_process_vm_writev, pid, &source, 1, &targets[done], 1, 0) < 0;
            written += has_failed ? 0 : source.iov_len;
        }
    }

    iovec& payload_target() { return targets[2]; }

    pid_t pid;
    std::vector<iovec> targets;
    std::string bytes;
    size_t done = 0;
    size_t written = 0;
    bool has_failed = false;
};

// Each runs once. The call then runs on to its end.
std::function<void(Call&)> during_deposit;
std::function<void()> before_gate_shuts, after_gate_shuts;

}  // namespace

extern "C" ssize_t process_vm_writev(pid_t pid, const iovec* from, unsigned long from_count, const iovec* to,
                                     unsigned long to_count, unsigned long flags) noexcept {
    const bool names_thread = to->iov_len == sizeof(pid_t);
    if (!during_deposit || names_thread)
        return syscall(SYS_process_vm_writev, pid, from, from_count, to, to_count, flags);
    Call call{pid, {to, to + to_count}};
    for (const iovec& source : std::span(from, from_count))
        call.bytes.append(static_cast<const char*>(source.iov_base), source.iov_len);
    std::exchange(during_deposit, nullptr)(call);
    call.run_to(Call::ended);
    return call.written > 0 ? static_cast<ssize_t>(call.written) : -1;
}

extern "C" int mprotect(void* address, size_t length, int protection) noexcept {
    if (length == 1 && before_gate_shuts) std::exchange(before_gate_shuts, nullptr)();
    const auto result = static_cast<int>(syscall(SYS_mprotect, address, length, protection));
    if (length == 1 && after_gate_shuts) std::exchange(after_gate_shuts, nullptr)();
    return result;
}

namespace weir::test {
namespace {

namespace fs = std::filesystem;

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

class SharedCopy : public testing::Test {
protected:
    void SetUp() override {
        std::string release;
        std::ifstream("/proc/sys/kernel/osrelease") >> release;
        if (strverscmp(release.c_str(), "6.1") < 0) GTEST_SKIP() << "this kernel gets no deposits";
    }
};

TEST_F(SharedCopy, IsTriedBesideTheOtherWays) {
    Job job(2, alone());
    begin_sharing(job);
    const uint64_t single = job[1].counter("shmem.single_copy_bytes");
    EXPECT_GT(single, 3 * bytes_deposited(job[1]));
    EXPECT_LT(single, job[1].counter("shmem.bytes_received"));
    EXPECT_EQ(job[0].counter("shmem.bytes_sent"), job[1].counter("shmem.bytes_received"));
}

TEST_F(SharedCopy, WritesNothingBeyondAShortBuffer) {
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

TEST_F(SharedCopy, SparesAReceiveThatMayEndEarly) {
    for (const weir_options& options :
         {weir_options{}, {.flags = WEIR_NO_CANCEL, .timeout_ms = patience_ms()}}) {
        Job job(2, alone());
        for (int count = 0; count < enough_for_every_way; ++count) pass(job[0], job[1], job[0], options);
        EXPECT_EQ(bytes_deposited(job[1]), 0U);
    }
}

// Secret memory stands for a device's: no other process can write to either.
TEST_F(SharedCopy, SparesABufferThatCannotBePinned) {
    const Descriptor secret =
        Descriptor::attempt([] { return static_cast<int>(syscall(SYS_memfd_secret, 0)); });
    if (!secret) GTEST_SKIP() << "this kernel has no memfd_secret";
    ASSERT_EQ(ftruncate(secret.get(), length), 0);
    void* const mapped = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, secret.get(), 0);
    if (mapped == MAP_FAILED && errno == EAGAIN) GTEST_SKIP() << "`ulimit -l` is too low for secret memory";
    ASSERT_NE(mapped, MAP_FAILED);
    const std::shared_ptr<void> buffer(mapped, [](void* address) { munmap(address, length); });

    Job job(2, alone());
    begin_sharing(job);
    const uint64_t before = bytes_deposited(job[1]);
    during_deposit = [](Call&) { ADD_FAILURE() << "the sender tried to write there"; };
    const Bytes sent = pattern(length);
    const auto options = sized(firm);
    succeed({job[0].send(job[1], 1, sent), job[1].post([&](void* user) {
                 return weir_receive(job[1], job[1].peer(job[0]), 1, mapped, length, user, &options);
             })});
    during_deposit = nullptr;
    EXPECT_EQ(std::memcmp(mapped, sent.data(), length), 0);

    pass(job[0], job[1], job[0]);
    EXPECT_GT(bytes_deposited(job[1]), before);
}

TEST_F(SharedCopy, IsNotMadeForAClient) {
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

TEST_F(SharedCopy, IsNotMadeUnderAnOldKernel) {
    isolated([] {
        ASSERT_NE(personality(UNAME26), -1);
        Job job(2, alone());
        for (int count = 0; count < enough_for_every_way; ++count) pass(job[0], job[1], job[0]);
        EXPECT_GT(job[1].counter("shmem.single_copy_bytes"), 0U);
        EXPECT_EQ(bytes_deposited(job[1]), 0U);
    });
}

TEST_F(SharedCopy, GoesOnWhenTheKernelRefusesEitherHalf) {
    for (const char* call : {"process_vm_readv", "process_vm_writev"}) {
        isolated([&] {
            Job job(2, alone());
            begin_sharing(job);
            refuse({call}, EPERM);
            for (int count = 0; count < 3; ++count) pass(job[0], job[1], job[0]);
            EXPECT_EQ(job[0].counter("shmem.bytes_sent"), job[1].counter("shmem.bytes_received"));
            EXPECT_EQ(job.total("sessions.resumed"), 0U);
        });
    }
}

// It sends a message whenever it is asked. If it is told to, its deposit meets `mishap`.
class TroubledSender : public Child {
public:
    using Mishap = std::function<void(Call& call, Channel& parent)>;  // it tells the parent when to go on
    enum Word : uint64_t { send, send_in_trouble };

    explicit TroubledSender(const Mishap& mishap) : Child([&](Channel& parent) { run(mishap, parent); }) {}
    static void run(const Mishap& mishap, Channel& parent) {
        Context context(alone({"LOG=error"}));
        Worker worker(context);
        parent.tell(worker.address());
        const weir_peer peer = worker.add(parent.hear<weir_address>());
        while (worker.receive(peer, 0, 0, {.ignore = 1}).succeed().tag == send)
            worker.send(peer, 1, pattern(length)).succeed();
        during_deposit = [&](Call& call) { mishap(call, parent); };
        worker.send(peer, 1, pattern(length)).wait();
    }
};

// Returns once the sender's deposit into `buffer` has met its mishap.
void receive_into_trouble(Worker& worker, Channel& sender, Bytes& buffer) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // or Yama would keep the sender out
    const weir_peer peer = worker.add(sender.hear<weir_address>());
    sender.tell(worker.address());
    for (int count = 0; bytes_deposited(worker) == 0; ++count) {
        ASSERT_LT(count, enough_for_every_way);
        worker.send(peer, TroubledSender::send, {});
        worker.receive(peer, 1, length, firm).succeed();
    }
    const auto options = sized(firm);
    check(weir_receive(worker, peer, 1, buffer.data(), length, nullptr, &options));
    worker.send(peer, TroubledSender::send_in_trouble, {});
    sender.hear<bool>();
}

// As a freezer, a debugger or a handler of signals would hold it. It fails if the parent never lets it go.
void stay_held(Channel& parent) {
    parent.tell(true);
    parent.hear<char>();
}

// The parameter is the time for the receiver's close. In the longer, it gives the link up first.
class InterruptedDeposit : public SharedCopy, public testing::WithParamInterface<int> {
protected:
    // Once the close has returned, the buffer is the program's.
    static void close_during(TroubledSender& sender, const std::function<void()>& release) {
        Context context(alone({"LOG=error"}));
        Worker worker(context);
        Bytes buffer(length);
        receive_into_trouble(worker, sender, buffer);
        worker.close(GetParam());
        std::ranges::fill(buffer, 0);
        release();
        sender.wait();
        EXPECT_TRUE(buffer == Bytes(length));
    }
    static void close_without_waiting_for(TroubledSender& sender) {
        close_during(sender, [&] { sender.tell('c'); });
        EXPECT_EQ(sender.wait(), 0);
    }
    // As if the kernel's copy were slow. A sleep would show that the thread is in another call.
    static void dawdle(Channel& parent) {
        const Time end = now() + (GetParam() + 200) * millisecond;
        parent.tell(true);
        while (now() < end) continue;
    }
    static void fail_payload(Call& call) {
        call.payload_target().iov_base = nullptr;
        call.run_to(Call::ended);
    }
    // The freeze finds the thread in a real call of that kind, and holds it on its way out.
    static void close_while_frozen(const fs::path& root, const char* control, const char* freeze,
                                   const char* thaw) {
        const fs::path group = root / fmt::format("weir-test-{}", getpid());
        std::error_code ignored;
        if (!fs::exists(root / "cgroup.procs") || !fs::create_directory(group, ignored))
            GTEST_SKIP() << "freezing needs root and " << root;
        TroubledSender frozen([&](Call& call, Channel& parent) {
            std::ofstream(group / "cgroup.procs") << getpid();
            fail_payload(call);
            parent.tell(true);
            std::atomic<bool> is_thawed = false;
            const std::jthread freezer([&] {
                std::this_thread::sleep_for(std::chrono::milliseconds(20));
                std::ofstream(group / control) << freeze;
                is_thawed = true;
            });
            const iovec own{call.bytes.data(), call.bytes.size()};
            while (!is_thawed) process_vm_writev(getpid(), &own, 1, &own, 1, 0);
        });
        close_during(frozen, [&] { std::ofstream(group / control) << thaw; });
        EXPECT_TRUE(fs::remove(group, ignored));
    }
    // As a hook, it lets a held sender go on until that tells again.
    static std::function<void()> step_of(TroubledSender& sender) {
        return [&] { sender.tell('g'), sender.hear<bool>(); };
    }

    void TearDown() override {
        EXPECT_FALSE(std::exchange(before_gate_shuts, nullptr));
        EXPECT_FALSE(std::exchange(after_gate_shuts, nullptr));
    }
};

INSTANTIATE_TEST_SUITE_P(By, InterruptedDeposit, testing::Values(0, 700));

TEST_P(InterruptedDeposit, OutsideTheKernelIsNotWaitedFor) {
    for (const Call::Step step : {Call::begun, Call::ended}) {
        TroubledSender sender([&](Call& call, Channel& parent) { call.run_to(step), stay_held(parent); });
        close_without_waiting_for(sender);
    }
}

TEST_P(InterruptedDeposit, OfAKilledSenderIsNotWaitedFor) {
    TroubledSender sender([](Call& call, Channel& parent) {
        call.run_to(Call::gate_passed);
        parent.tell(true);
        std::ignore = raise(SIGKILL);
    });
    close_during(sender, [] {});
}

TEST_P(InterruptedDeposit, InsideTheKernelIsWaitedFor) {
    TroubledSender sender(
        [](Call& call, Channel& parent) { call.run_to(Call::gate_passed), dawdle(parent); });
    close_during(sender, [] {});
}

TEST_P(InterruptedDeposit, AsleepOnAPageFaultIsWaitedFor) {
    const auto open_faults = [] { return static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC)); };
    if (!Descriptor::attempt(open_faults)) GTEST_SKIP() << "holding the kernel's page faults needs root";
    TroubledSender sender([&](Call& call, Channel& parent) {
        Descriptor faults = Descriptor::attempt(open_faults);
        const size_t size = getpagesize();
        const iovec page{mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1};
        uffdio_api api{UFFD_API};
        uffdio_register range{{reinterpret_cast<uintptr_t>(page.iov_base), size},
                              UFFDIO_REGISTER_MODE_MISSING};
        if (ioctl(faults.get(), UFFDIO_API, &api) != 0 || ioctl(faults.get(), UFFDIO_REGISTER, &range) != 0)
            std::abort();
        const std::jthread pager([&] {
            std::this_thread::sleep_for(std::chrono::milliseconds(GetParam() + 200));
            faults = {};
        });
        call.run_to(Call::gate_passed);
        parent.tell(true);
        char byte = 0;
        const iovec own{&byte, 1};
        process_vm_writev(getpid(), &page, 1, &own, 1, 0);
        call.run_to(Call::ended);
    });
    close_during(sender, [] {});
    EXPECT_EQ(sender.wait(), 0);
}

TEST_P(InterruptedDeposit, ThatJustPassesTheGateIsWaitedFor) {
    TroubledSender sender([](Call& call, Channel& parent) {
        stay_held(parent);
        call.run_to(Call::gate_passed);
        dawdle(parent);
    });
    before_gate_shuts = step_of(sender);
    close_during(sender, [] {});
}

TEST_P(InterruptedDeposit, ThatJustMissesTheGateIsNotWaitedFor) {
    TroubledSender sender([](Call& call, Channel& parent) {
        stay_held(parent);
        call.run_to(Call::ended);
        if (call.written != 1) std::abort();
        stay_held(parent);
    });
    after_gate_shuts = step_of(sender);
    close_without_waiting_for(sender);
}

TEST_P(InterruptedDeposit, WhosePayloadFailsIsNotWaitedFor) {
    TroubledSender stopped([](Call& call, Channel& parent) {
        fail_payload(call);
        parent.tell(true);
        std::ignore = raise(SIGSTOP);
    });
    close_during(stopped, [&] { stopped.resume(); });

    TroubledSender asleep([](Call& call, Channel& parent) { fail_payload(call), stay_held(parent); });
    close_without_waiting_for(asleep);

    // It runs on after the second call, which lowers the flag.
    TroubledSender busy([](Call& call, Channel& parent) {
        fail_payload(call);
        during_deposit = [&](Call& second) {
            second.run_to(Call::ended);
            parent.tell(true);
            for (;;) sched_yield();
        };
    });
    close_during(busy, [&] { kill(busy.pid(), SIGKILL); });
}

TEST_P(InterruptedDeposit, WhosePayloadFailsIsNotWaitedForInAFrozenCgroup) {
    const bool is_hybrid = fs::exists("/sys/fs/cgroup/unified");
    close_while_frozen(is_hybrid ? "/sys/fs/cgroup/unified" : "/sys/fs/cgroup", "cgroup.freeze", "1", "0");
    if (fs::exists("/sys/fs/cgroup/freezer/tasks"))
        close_while_frozen("/sys/fs/cgroup/freezer", "freezer.state", "FROZEN", "THAWED");
}

// The sender is the parent here, and aims its payload at memory that the new program does have.
TEST_F(SharedCopy, WritesNothingToAProgramThatHasReplacedTheReceiver) {
    Child receiver([](Channel& parent) {
        Context context(alone());
        Worker worker(context);
        Bytes buffer(length);
        receive_into_trouble(worker, parent, buffer);
        execl("/bin/sh", "sh", "-c", "kill -STOP $$", nullptr);
    });
    std::optional<size_t> written;
    TroubledSender::run(
        [&](Call& call, Channel&) {
            receiver.tell(true);
            ASSERT_EQ(waitpid(receiver.pid(), nullptr, WUNTRACED), receiver.pid());
            std::ifstream mappings(fmt::format("/proc/{}/maps", receiver.pid()));
            std::string line;
            while (std::getline(mappings, line) && !line.ends_with("[stack]")) continue;
            call.payload_target() = {reinterpret_cast<void*>(std::stoul(line, nullptr, 16)), 1};
            Call ungated{call.pid, {call.payload_target()}, "x"};
            ungated.run_to(Call::ended);
            EXPECT_EQ(ungated.written, 1U);
            call.run_to(Call::ended);
            written = call.written;
        },
        receiver);
    EXPECT_EQ(written, 0U);
}

}  // namespace
}  // namespace weir::test
