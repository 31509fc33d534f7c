// How the cache learns that pages have changed, and what its watcher does to the process.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <atomic>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

#include "lib/memory/guard_pages.hpp"
#include "support/descriptor.hpp"
#include "tests/memory/device.hpp"
#include "tests/memory/sandbox.hpp"

namespace weir::test {
namespace {

// Any page fault costs a hit, and a process has some as it warms up.
bool comes_to_hit(Device& device, Memory memory) {
    for (int tries = 0; tries < 1000; ++tries) {
        if (device.hits(memory, receiving)) return true;
    }
    return false;
}

// A child that reads this process's memory. Asking it causes no page fault here.
class Debugger {
public:
    Debugger() {
        must(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends_.data()) == 0);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        if ((pid_ = fork()) == 0) serve();
        close(ends_[1]);
    }
    Debugger(const Debugger&) = delete;
    ~Debugger() { close(ends_[0]), waitpid(pid_, nullptr, 0); }

    void read(void* address) const {
        ssize_t got = 0;
        must(send(ends_[0], &address, sizeof address, 0) > 0 && recv(ends_[0], &got, sizeof got, 0) > 0 &&
             got == 1);
    }

private:
    [[noreturn]] void serve() const {
        close(ends_[0]);
        char byte = 0;
        for (iovec to{&byte, 1}, from = to; recv(ends_[1], &from.iov_base, sizeof from.iov_base, 0) > 0;) {
            const ssize_t got = process_vm_readv(getppid(), &to, 1, &from, 1, 0);
            send(ends_[1], &got, sizeof got, 0);
        }
        _exit(0);
    }

    std::array<int, 2> ends_{};
    pid_t pid_ = 0;
};

// An older kernel refuses the advice, and then there is nothing to notice.
TEST(Cache, APageThatAGuardHasDiscardedIsNoticedWhetherOrNotItIsBack) {
    constexpr int guard_install = 102, guard_remove = 103;
    const Mapping memory(3000 * page);
    Device device(4096, Caching::checked);
    const Debugger debugger;
    const std::pair<const char*, std::function<void(Memory)>> touches[] = {
        {"nothing", [](Memory) {}},
        {"a write", [](Memory victim) { victim[0] = 2; }},
        {"another process's read", [&](Memory victim) { debugger.read(victim.data()); }}};
    for (const size_t index : {0, 1500, 2999}) {
        for (const auto& [what_follows, touch] : touches) {
            std::memset(memory.data(), 1, memory.size());
            ASSERT_TRUE(comes_to_hit(device, memory));
            const Memory victim = pages_of(memory, index);
            const bool is_discarded = madvise(victim.data(), page, guard_install) == 0;
            EXPECT_EQ(is_discarded, kernel_has_guard_pages());
            if (is_discarded) must(madvise(victim.data(), page, guard_remove) == 0);
            touch(victim);
            EXPECT_EQ(device.hits(memory, receiving), !is_discarded) << index << ", " << what_follows;
        }
    }
}

TEST(Cache, KeptMemoryHitsDespitePageFaults) {
    const Mapping memory(page), fresh(page);
    Device keeper(16, Caching::checked), other(16, Caching::checked);
    const Pin kept = keeper.keep(memory);
    other.pin(memory);
    fresh[0] = 1;
    EXPECT_TRUE(keeper.hits(memory) && other.hits(memory));
}

using PageChange = testing::TestWithParam<Scenario>;
using CachedKind = testing::TestWithParam<Scenario>;
using UncachedKind = testing::TestWithParam<Scenario>;

// ThreadSanitizer maps memory for a thread at its first wait, and might pick the hole that a change has left.
void let_the_watcher_wait_once() { Device().use(Mapping(page)); }

TEST_P(PageChange, IsNoticed) {
    Device device;
    let_the_watcher_wait_once();
    GetParam().run(device);
    EXPECT_EQ(device.reuses, 0U);
}

TEST_P(PageChange, IsMissedWithInvalidationTakenOut) {
    isolated([] {
        Device device;
        let_the_watcher_wait_once();
        blind_the_cache();
        GetParam().run(device);
        EXPECT_GT(device.reuses, 0U);
    });
}

TEST_P(CachedKind, IsRegisteredOnce) {
    Device device;
    GetParam().run(device);
    EXPECT_GT(device.reuses, 0U);
}

TEST_P(UncachedKind, IsRegisteredForEachUse) {
    Device device;
    GetParam().run(device);
    EXPECT_EQ(device.reuses, 0U);
    EXPECT_EQ(device.domain.pinned, 0U);
}

INSTANTIATE_TEST_SUITE_P(, PageChange, testing::ValuesIn(page_changes()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, CachedKind, testing::ValuesIn(cached_kinds()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, UncachedKind, testing::ValuesIn(uncached_kinds()),
                         testing::PrintToStringParamName());

// The kernel hands each thread the addresses that others have just unmapped, often with the event unread.
TEST(Watcher, ThreadsThatTradeAddressesNeverGetAStaleHit) {
    Device device(64);
    std::atomic<size_t> stale = 0;
    std::vector<std::jthread> threads(4);
    for (auto& thread : threads) {
        thread = std::jthread([&] {
            for (int round = 0; round < 1000; ++round) {
                const Mapping memory(4 * page);
                for (int fill = 0; fill < 2; ++fill) {
                    if (fill > 0) must(madvise(memory.data(), memory.size(), MADV_DONTNEED) == 0);
                    const uint64_t changed_at = ++ticks;
                    for (int use = 0; use < 3; ++use)
                        stale += behind(device.pin(memory)).made_at < changed_at;
                }
            }
        });
    }
    threads.clear();
    EXPECT_EQ(stale, 0U);
    device.budget->sweep();
    EXPECT_EQ(device.budget->used(), 0U);
    EXPECT_EQ(device.domain.pinned, 0U);
}

TEST(Watcher, FaultsAreNotDiverted) {
    const Mapping memory(4 * page);
    Device device;
    device.use(memory);
    must(madvise(memory.data(), memory.size(), MADV_DONTNEED) == 0);
    const auto source = Descriptor::open("/dev/zero", [] { return open("/dev/zero", O_RDONLY); });
    EXPECT_EQ(read(source.get(), memory.data(), memory.size()), static_cast<ssize_t>(memory.size()));
}

TEST(Watcher, MemoryOfAnotherUserfaultfdIsRegisteredForEachUseAndLeftAlone) {
    const Mapping memory(4 * page);
    const auto watch = [&] {
        auto theirs =
            Descriptor::open("userfaultfd", [] { return syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY); });
        uffdio_api api{.api = UFFD_API};
        uffdio_register request{{reinterpret_cast<uintptr_t>(memory.data()), memory.size()},
                                UFFDIO_REGISTER_MODE_WP};
        must(ioctl(theirs.get(), UFFDIO_API, &api) == 0);
        return ioctl(theirs.get(), UFFDIO_REGISTER, &request) == 0 ? std::move(theirs) : Descriptor();
    };
    const Descriptor theirs = watch();
    ASSERT_TRUE(theirs);
    {
        Device device;
        EXPECT_FALSE(device.hits(memory));
        EXPECT_FALSE(device.hits(memory));
    }
    EXPECT_FALSE(watch());
}

TEST(Watcher, WhereItIsRefusedEachUseRegisters) {
    isolated([] {
        refuse_userfaultfd();
        const Mapping memory(page);
        Device device;
        EXPECT_NE(device.registrar.why_uncached().find("seccomp"), std::string::npos);
        EXPECT_FALSE(device.hits(memory));
        EXPECT_FALSE(device.hits(memory));
        EXPECT_EQ(device.domain.pinned, 0U);
    });
}

// ---- Being a guest ----

size_t watcher_threads() {
    size_t count = 0;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::string name;
        std::ifstream(task.path() / "comm") >> name;
        count += name == "weir-memory";
    }
    return count;
}

size_t watcher_descriptors() {
    size_t count = 0;
    for (const auto& link : std::filesystem::directory_iterator("/proc/self/fd")) {
        count += std::filesystem::read_symlink(link) == "anon_inode:[userfaultfd]";
    }
    return count;
}

TEST(Guest, AllContextsShareOneWatcherAndTheLastTakesItAway) {
    {
        Device one;
        Device other;
        EXPECT_EQ(watcher_descriptors(), 1U);
        EXPECT_GE(watcher_threads(), 1U);
    }
    EXPECT_EQ(watcher_descriptors(), 0U);
    while (watcher_threads() > 0) std::this_thread::yield();  // a joined thread stays listed for a moment
}

// Such a child keeps the userfaultfd open, so anything still watched would wait for ever to be unmapped.
TEST(Guest, UnmappingWorksAfterClosingWhileARawChildLives) {
    pid_t child = 0;
    {
        const Mapping memory(page);
        Device device;
        device.use(memory);
        child = _Fork();
        if (child == 0)
            syscall(SYS_ppoll, nullptr, 0, &static_cast<const timespec&>(timespec{60}), nullptr, 0);
        if (child == 0) syscall(SYS_exit_group, 0);
    }
    ASSERT_GT(child, 0);
    EXPECT_EQ(waitpid(child, nullptr, WNOHANG), 0);
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
}

TEST(Guest, AChildStartsAfreshWhileTheParentsThreadsUseTheCache) {
    Device device(64);
#ifndef __SANITIZE_ADDRESS__  // whose malloc stays locked in the child if another thread was in it
    const std::jthread busy([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) device.use(Mapping(page));
    });
#endif
    for (int child = 0; child < 20; ++child) {
        isolated([] {
            EXPECT_EQ(watcher_descriptors(), 0U);
            EXPECT_EQ(PinBudget::share(7)->limit(), 7U);
#ifndef __SANITIZE_THREAD__  // which allows no thread in the child of a threaded parent
            const Mapping memory(page);
            Device own;
            EXPECT_FALSE(own.hits(memory));
            EXPECT_TRUE(own.hits(memory));
#endif
        });
    }
}

}  // namespace
}  // namespace weir::test
