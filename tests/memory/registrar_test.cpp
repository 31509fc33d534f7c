// The budget and the cache, on a device that exists only as a table of what is registered.
#include "lib/memory/registrar.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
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
#include <random>
#include <thread>

#include "lib/memory/guard_pages.hpp"
#include "support/descriptor.hpp"
#include "tests/memory/sandbox.hpp"
#include "tests/memory/scenarios.hpp"

struct weir_domain {
    std::atomic<size_t> pinned = 0;
    size_t limit = SIZE_MAX;  // as `ulimit -l`
    bool read_only = false;
};

namespace weir::test {
namespace {

const size_t page = page_size();
constexpr uint32_t receiving = WEIR_REGISTER_LOCAL_WRITE | WEIR_REGISTER_REMOTE_WRITE;

std::atomic<uint64_t> ticks = 0;

struct Registered : weir_registration {
    Memory memory;
    uint32_t access;
    uint64_t made_at = ++ticks;
    size_t span() const { return Pages::holding(memory.data(), memory.size()).size(); }
};

const Registered& behind(const Pin& pin) { return *static_cast<const Registered*>(pin.get()); }

const weir_transport fake{
    .register_memory =
        [](weir_domain* domain, void* memory, size_t length, uint32_t access, weir_registration** result) {
            const Registered made{{}, {static_cast<uint8_t*>(memory), length}, access};
            if (domain->read_only && (access & WEIR_REGISTER_LOCAL_WRITE)) return WEIR_ERR_SYSTEM;
            if (domain->pinned + made.span() > domain->limit) return WEIR_ERR_LIMIT;
            domain->pinned += made.span();
            *result = new Registered(made);
            return WEIR_OK;
        },
    .deregister_memory =
        [](weir_domain* domain, weir_registration* registration) {
            const std::unique_ptr<Registered> gone(static_cast<Registered*>(registration));
            domain->pinned -= gone->span();
        }};

struct Device : Rig {
    explicit Device(size_t pages = 1024, Caching caching = Caching::unchecked)
        : budget(PinBudget::share(pages * page)), registrar(fake, &domain, budget, caching) {}

    Pin pin(Memory memory, uint32_t access = 0) {
        return registrar.pin(memory.data(), memory.size(), access);
    }
    Pin expose(Memory memory, uint32_t access) {
        return registrar.expose(memory.data(), memory.size(), access);
    }
    Pin keep(Memory memory) { return registrar.keep(memory.data(), memory.size()).value_or(Pin()); }

    bool hits(Memory memory, uint32_t access = 0) {
        const uint64_t before = ticks;
        const Pin held = pin(memory, access);
        EXPECT_TRUE(held);
        return held && behind(held).made_at <= before;
    }

    void use(Memory memory) override {
        std::memset(memory.data(), 1, memory.size());
        reuses += hits(memory, receiving);
    }
    void use_read_only(Memory memory) override { reuses += hits(memory); }

    weir_domain domain;
    std::shared_ptr<PinBudget> budget;
    Registrar registrar;
    size_t reuses = 0;
};

Memory pages_of(Memory memory, size_t first, size_t count = 1) {
    return memory.subspan(first * page, count * page);
}

// ---- The budget ----

TEST(Budget, TheFirstLimitRulesWhileAnyHolderLives) {
    auto first = PinBudget::share(100);
    EXPECT_EQ(PinBudget::share(200), first);
    EXPECT_TRUE(first->charge(60));
    EXPECT_FALSE(first->charge(41));
    EXPECT_FALSE(first->charge(SIZE_MAX));
    first->release(50);
    EXPECT_EQ(first->used(), 10U);
    EXPECT_EQ(first->peak(), 60U);
    EXPECT_EQ(first->room(), 90U);
    first.reset();
    EXPECT_EQ(PinBudget::share(200)->limit(), 200U);
}

TEST(Budget, EvictsTheLeastRecentlyUsedOfAnyRegistrar) {
    const Mapping memory(4 * page);
    Device one(3);
    Device other;
    one.pin(pages_of(memory, 0));
    other.pin(pages_of(memory, 1));
    one.pin(pages_of(memory, 2));
    EXPECT_TRUE(one.hits(pages_of(memory, 0)));
    EXPECT_FALSE(one.hits(pages_of(memory, 3)));
    EXPECT_EQ(other.domain.pinned, 0U);
    EXPECT_EQ(other.registrar.counters().evicted, 1U);
    EXPECT_TRUE(one.budget->charge(page));
    EXPECT_TRUE(one.hits(pages_of(memory, 0)));
    EXPECT_TRUE(one.hits(pages_of(memory, 3)));
    EXPECT_EQ(one.budget->peak(), 3 * page);
}

TEST(Budget, RefusesRatherThanEvictWhatIsInUseOrEvictInVain) {
    const Mapping memory(8 * page);
    Device device(4);
    const Pin held = device.pin(pages_of(memory, 0, 3));
    device.pin(pages_of(memory, 3));
    EXPECT_EQ(device.budget->room(), page);
    EXPECT_FALSE(device.pin(pages_of(memory, 4, 2)));
    EXPECT_TRUE(device.hits(pages_of(memory, 3)));
}

TEST(Budget, TheSystemsOwnLimitCountsAsReachingIt) {
    const Mapping memory(8 * page);
    Device device;
    device.domain.limit = 2 * page;
    for (size_t index = 0; index < 8; ++index) EXPECT_TRUE(device.pin(pages_of(memory, index)));
    EXPECT_EQ(device.registrar.counters().evicted, 6U);
    EXPECT_FALSE(device.pin(pages_of(memory, 0, 3)));
    EXPECT_EQ(device.budget->used(), device.domain.pinned);
}

TEST(Budget, FreedMemoryStaysChargedUntilItIsDeregistered) {
    Device device;
    Pin held = device.pin(Mapping(page));
    device.pin(Mapping(2 * page));
    device.budget->sweep();
    EXPECT_EQ(device.budget->used(), page);
    EXPECT_EQ(device.domain.pinned, page);
    held = Pin();
    EXPECT_EQ(device.budget->used(), 0U);
    EXPECT_EQ(device.registrar.counters().invalidated, 2U);
}

TEST(Budget, ExposedAndKeptMemoryShareHalf) {
    const Mapping memory(8 * page);
    Device device(8);
    const Pin exposed = device.expose(pages_of(memory, 0, 2), WEIR_REGISTER_REMOTE_READ);
    Pin kept = device.keep(pages_of(memory, 2, 2));
    EXPECT_TRUE(exposed && kept);
    EXPECT_FALSE(device.expose(pages_of(memory, 4), WEIR_REGISTER_REMOTE_READ));
    EXPECT_FALSE(device.keep(pages_of(memory, 4)));
    EXPECT_TRUE(device.pin(pages_of(memory, 4, 4)));
    kept = Pin();
    EXPECT_TRUE(device.keep(pages_of(memory, 4, 2)));
}

// ---- Pinning, exposing and keeping ----

TEST(Cache, RegistersJustThePagesAskedFor) {
    const Mapping memory(8 * page);
    Device device;
    ASSERT_EQ(device.registrar.why_uncached(), "");
    const Pin held = device.pin(memory.subspan(2 * page - 1, 2));
    EXPECT_EQ(behind(held).memory.data(), memory.data() + page);
    EXPECT_EQ(behind(held).memory.size(), 2 * page);
    EXPECT_TRUE(device.hits(pages_of(memory, 2)));
    EXPECT_EQ(behind(device.pin(pages_of(memory, 2, 2))).memory.size(), 2 * page);
    EXPECT_FALSE(device.pin(memory.first(0)));
    EXPECT_FALSE(device.registrar.pin(memory.data(), SIZE_MAX, 0));
}

TEST(Cache, ABufferSentAndReceivedInTurnSettles) {
    const Mapping memory(4 * page);
    Device device;
    for (int round = 0; round < 10; ++round) {
        device.pin(memory);
        EXPECT_EQ(behind(device.pin(memory, receiving)).access, receiving);
    }
    EXPECT_EQ(device.registrar.counters().made, 2U);
    EXPECT_EQ(device.registrar.counters().hits, 18U);
    EXPECT_EQ(device.domain.pinned, memory.size());
}

TEST(Cache, ExposedMemoryIsExactAndNeverShared) {
    const Mapping memory(page);
    Device device;
    Pin exposed = device.expose(memory.subspan(10, 20), receiving);
    EXPECT_EQ(behind(exposed).memory.data(), memory.data() + 10);
    EXPECT_EQ(behind(exposed).memory.size(), 20U);
    EXPECT_FALSE(device.hits(memory.subspan(10, 20), receiving));
    exposed = device.expose(memory, WEIR_REGISTER_REMOTE_READ);
    EXPECT_EQ(behind(exposed).access, WEIR_REGISTER_REMOTE_READ);
    exposed = Pin();
    EXPECT_EQ(device.domain.pinned, page);
}

TEST(Cache, KeptMemoryServesWithTheCacheOffUntilDropped) {
    const Mapping memory(4 * page);
    Device device(16, Caching::off);
    EXPECT_NE(device.registrar.why_uncached().find("WEIR_REGISTRATION_CACHE"), std::string::npos);
    Pin kept = device.keep(memory);
    EXPECT_TRUE(device.hits(pages_of(memory, 1), receiving));
    Pin transfer = device.pin(memory);
    kept = Pin();
    EXPECT_FALSE(device.hits(memory));
    EXPECT_EQ(device.domain.pinned, memory.size());
    transfer = Pin();
    EXPECT_EQ(device.domain.pinned, 0U);

    device.domain.read_only = true;
    kept = device.keep(memory);
    EXPECT_TRUE(device.hits(memory));
    EXPECT_FALSE(device.pin(memory, receiving));
}

TEST(Cache, RandomUseKeepsEveryPromise) {
    constexpr size_t pages = 64;
    const Mapping memory(pages * page);
    Device device(pages);
    std::mt19937 random(1);
    std::array<uint64_t, pages> discarded_at{};
    std::array<Pin, 4> held;
    for (int step = 0; step < 5000; ++step) {
        const size_t count = 1 + random() % 12;
        const size_t first = random() % (pages - count + 1);
        const Memory part = pages_of(memory, first, count);
        if (random() % 16 == 0) {
            must(madvise(part.data(), part.size(), MADV_DONTNEED) == 0);
            std::fill_n(&discarded_at[first], count, ++ticks);
            continue;
        }
        const uint32_t access = std::array{0U, WEIR_REGISTER_LOCAL_WRITE, receiving}[random() % 3];
        const Registered& got = behind(held[random() % held.size()] = device.pin(part, access));
        ASSERT_TRUE(got.memory.begin() <= part.begin() && part.end() <= got.memory.end());
        ASSERT_EQ(got.access & access, access);
        ASSERT_GT(got.made_at, *std::max_element(&discarded_at[first], &discarded_at[first] + count));
        ASSERT_EQ(device.budget->used(), device.domain.pinned);
    }
    const auto counters = device.registrar.counters();
    EXPECT_TRUE(counters.hits > 0 && counters.evicted > 0 && counters.invalidated > 0);
    EXPECT_LE(device.budget->peak(), pages * page);
}

TEST(Cache, WhatTheDeviceHasRevokedIsMadeAgain) {
    const Mapping memory(3 * page);
    Device device;
    const Pin kept = device.keep(pages_of(memory, 0));
    Pin cached = device.pin(pages_of(memory, 1));
    Pin exposed = device.expose(pages_of(memory, 2), receiving);
    for (const Pin* pin : std::array<const Pin*, 3>{&kept, &cached, &exposed}) {
        const_cast<weir_registration*>(pin->get())->revoked = 1;
        EXPECT_EQ(pin->on(device.registrar), nullptr);
    }
    cached = Pin();
    for (const size_t index : {0, 1}) {
        EXPECT_FALSE(device.hits(pages_of(memory, index)));
        EXPECT_TRUE(device.hits(pages_of(memory, index)));
    }
    Device other;
    EXPECT_NE(exposed.ensure(other.registrar,
                             [&](Registrar&) { return other.expose(pages_of(memory, 2), receiving); }),
              nullptr);
    EXPECT_EQ(exposed.ensure(device.registrar, [](Registrar&) { return Pin(); }), nullptr);
    EXPECT_NE(exposed.on(other.registrar), nullptr);
    EXPECT_EQ(device.domain.pinned, 3 * page);
}

// ---- Invalidation ----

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
    const std::jthread busy([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) device.use(Mapping(page));
    });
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
