// The cache through weir.h, on a device that really pins pages: there a stale registration gives wrong bytes.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <thread>

#include "tests/harness/harness.hpp"
#include "tests/memory/sandbox.hpp"
#include "tests/memory/scenarios.hpp"

namespace weir::test {
namespace {

// Two workers with a context each, so that the counters of `near` tell of the memory under test alone.
struct Wire : Rig {
    explicit Wire(size_t capacity = 512 * KiB)
        : near(job.join()),
          far(job.join(0, nullptr, far_context)),
          window(far, Bytes(capacity)),
          mirror(capacity) {}

    void use(Memory memory) override {
        fill(memory);
        use_read_only(memory);
        receive(memory);
        get(memory);
    }
    void use_read_only(Memory memory) override {
        send(memory);
        put(memory);
    }

    void fill(Memory memory) { std::memset(memory.data(), 1 + ++fills % 255, memory.size()); }
    void compare(Memory memory, const uint8_t* other) {
        wrong += std::memcmp(memory.data(), other, memory.size()) != 0;
    }

    void message(Worker& sender, Memory from, Worker& receiver, Memory to) {
        succeed({receiver.post([&](void* user) {
                     return weir_receive(receiver, WEIR_ANY_PEER, 0, to.data(), to.size(), user, nullptr);
                 }),
                 sender.post([&](void* user) {
                     return weir_send(sender, sender.peer(receiver), 0, from.data(), from.size(), user,
                                      nullptr);
                 })});
        compare(from, to.data());
    }
    void send(Memory memory) { message(near, memory, far, mirror.first(memory.size())); }
    void receive(Memory memory) {
        fill(mirror.first(memory.size()));
        message(far, mirror.first(memory.size()), near, memory);
    }

    template <typename Call>
    void one_sided(Call call, Memory memory) {
        succeed({near.post([&](void* user) {
                     return call(near, near.peer(far), window.key, 0, memory.data(), memory.size(), user,
                                 nullptr);
                 }),
                 near.flush(far)});
        compare(memory, window.bytes.data());
    }
    void put(Memory memory) { one_sided(weir_put, memory); }
    void get(Memory memory) {
        fill(Memory(window.bytes).first(memory.size()));
        one_sided(weir_get, memory);
    }

    uint64_t registrations(const std::string& kind) const { return near.counter("registrations." + kind); }

    const Settings settings{"TRANSPORTS=verbs", "GUARD_PAGES=no"};  // or any page fault would cost a hit
    Context far_context{settings};
    Job job{0, settings};
    Worker& near;
    Worker& far;
    Region window;
    const Mapping mirror;
    unsigned fills = 0;
    size_t wrong = 0;  // transfers after which the two sides differed
};

size_t pinned_by_the_kernels_count() {
    std::ifstream status("/proc/self/status");
    size_t kibibytes = 0;
    for (std::string word; status >> word;) {
        if (word == "VmPin:") status >> kibibytes;
    }
    return kibibytes * KiB;
}

void lock_limit(size_t bytes) {
    rlimit limit{};
    must(getrlimit(RLIMIT_MEMLOCK, &limit) == 0);
    limit.rlim_cur = bytes;
    must(setrlimit(RLIMIT_MEMLOCK, &limit) == 0);
}

using PageChange = testing::TestWithParam<Scenario>;
using CachedKind = testing::TestWithParam<Scenario>;
using UncachedKind = testing::TestWithParam<Scenario>;

TEST_P(PageChange, GivesTheNewBytes) {
    Wire wire;
    GetParam().run(wire);
    EXPECT_EQ(wire.wrong, 0U);
    EXPECT_GE(wire.registrations("made"), 2U);
}

TEST_P(PageChange, GivesWrongBytesWithInvalidationTakenOut) {
    isolated([] {
        Wire wire;
        blind_the_cache();
        GetParam().run(wire);
        EXPECT_GT(wire.wrong, 0U);
    });
}

TEST_P(CachedKind, ArrivesFromTheCache) {
    Wire wire;
    GetParam().run(wire);
    EXPECT_EQ(wire.wrong, 0U);
    EXPECT_GT(wire.registrations("hits"), 0U);
}

TEST_P(UncachedKind, Arrives) {
    Wire wire;
    GetParam().run(wire);
    EXPECT_EQ(wire.wrong, 0U);
    EXPECT_EQ(wire.registrations("hits"), 0U);
}

INSTANTIATE_TEST_SUITE_P(, PageChange, testing::ValuesIn(page_changes()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, CachedKind, testing::ValuesIn(cached_kinds()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, UncachedKind, testing::ValuesIn(uncached_kinds()),
                         testing::PrintToStringParamName());

TEST(Pinning, ARepeatedSendRegistersOnce) {
    Wire wire(MiB);
    const Mapping memory(MiB);
    for (int round = 0; round < 8; ++round) {
        wire.fill(memory);
        wire.send(memory);
    }
    EXPECT_EQ(wire.wrong, 0U);
    EXPECT_EQ(wire.registrations("made"), 1U);
    EXPECT_EQ(wire.near.counter("verbs.rdma_bytes"), 8 * MiB);
}

TEST(Pinning, MoreBuffersThanFitStayUnderTheBudgetByTheKernelsCount) {
    Wire wire;
    const Mapping memory(10 * MiB);
    for (size_t offset = 0; offset < memory.size(); offset += 512 * KiB) {
        const Memory buffer = memory.subspan(offset, 512 * KiB);
        wire.fill(buffer);
        wire.send(buffer);
        EXPECT_LE(pinned_by_the_kernels_count(), wire.near.counter("pinned.used"));
    }
    EXPECT_EQ(wire.wrong, 0U);
    EXPECT_GT(wire.registrations("evicted"), 0U);
    EXPECT_LE(wire.near.counter("pinned.peak"), 8 * MiB);
    EXPECT_EQ(wire.near.counter("verbs.rdma_bytes"), memory.size());
}

TEST(Pinning, WhereUserfaultfdIsRefusedEachUseRegisters) {
    isolated([] {
        refuse_userfaultfd();
        Wire wire;
        const Mapping memory(64 * KiB);
        for (int round = 0; round < 3; ++round) {
            wire.use(memory);
            must(madvise(memory.data(), memory.size(), MADV_DONTNEED) == 0);
        }
        EXPECT_EQ(wire.wrong, 0U);
        EXPECT_EQ(wire.registrations("made"), 12U);
    });
}

TEST(Pinning, AChildSendsFromMemoryThatItsParentHadCached) {
    Wire wire;
    const Mapping memory(64 * KiB);
    wire.use(memory);
    isolated([&] {
        lock_limit(32 * MiB);  // the kernel's count of pinned pages may be inherited
        Wire own;
        own.fills = 100;
        own.use(memory);
        EXPECT_EQ(own.wrong, 0U);
        EXPECT_GT(own.registrations("hits"), 0U);
    });
    wire.use(memory);
    EXPECT_EQ(wire.wrong, 0U);
}

// Maps one address again and again, exposes it, and both reads it from afar and sends from it.
void remap_in_rounds(Wire& wire) {
    constexpr size_t length = 64 * KiB;
    constexpr int protection = PROT_READ | PROT_WRITE;
    constexpr int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    const Mapping memory(length);
    for (uint8_t round = 1; round <= 6; ++round) {
        const bool raw = round % 2 == 0;
        must((raw ? syscall(SYS_munmap, memory.data(), length) : munmap(memory.data(), length)) == 0);
        must(raw ? syscall(SYS_mmap, memory.data(), length, protection, flags, -1, 0) != -1
                 : mmap(memory.data(), length, protection, flags, -1, 0) != MAP_FAILED);
        std::memset(memory.data(), round, length);
        weir_region* region = nullptr;
        uint64_t key = 0;
        check(weir_region_open(wire.near, memory.data(), length, WEIR_ACCESS_READ, nullptr, &region));
        check(weir_region_key(region, &key));
        EXPECT_TRUE(wire.far.get(wire.near, key, 0, length).succeed().bytes == Bytes(length, round));
        check(weir_region_close(region));
        wire.send(memory);
    }
    EXPECT_EQ(wire.wrong, 0U);
    EXPECT_GT(wire.registrations("invalidated"), 0U);
}

TEST(Pinning, AnAddressMappedAgainGivesThisRoundsData) {
    Wire wire;
    remap_in_rounds(wire);
}

TEST(Pinning, DiscardedPagesAreRegisteredAgainWhileThreadsAllocate) {
    isolated([] {
        lock_limit(32 * MiB);  // so that it is not eviction that saves the day
        Wire wire(4 * MiB);
        const Mapping memory(4 * MiB);
        std::vector<std::jthread> threads;
        for (int round = 0; round < 4; ++round) {
            wire.fill(memory);
            wire.send(memory);
            must(madvise(memory.data(), memory.size(), MADV_DONTNEED) == 0);
            if (round == 0) continue;
            threads.emplace_back([](const std::stop_token& stop) {
                for (size_t size = KiB; !stop.stop_requested(); size = size < MiB ? 2 * size : KiB) {
                    pattern(size);
                    std::this_thread::sleep_for(std::chrono::milliseconds(10));  // leaves the device a core
                }
            });
        }
        EXPECT_EQ(wire.wrong, 0U);
        EXPECT_GT(wire.registrations("invalidated"), 0U);
        EXPECT_EQ(wire.registrations("evicted"), 0U);
    });
}

// ---- Other libraries' hooks on munmap, and another allocator ----

std::atomic<int> unmaps_seen = 0;
void count_unmap() { ++unmaps_seen; }

template <typename Symbol>
Symbol* find_in(const char* library, const char* name) {
    void* handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
    void* symbol = handle ? dlsym(handle, name) : nullptr;
    if (!symbol) throw std::runtime_error(dlerror());
    return reinterpret_cast<Symbol*>(symbol);
}

void hook_as_ucx() {
    constexpr int vm_unmapped = 1 << 17;
    const auto set_handler =
        find_in<int8_t(int, int, void (*)(), void*)>("libucs.so.0", "ucm_set_event_handler");
    ASSERT_EQ(set_handler(vm_unmapped, 0, count_unmap, nullptr), 0);
}

void hook_as_open_mpi() {
    const char* opal = "libopen-pal.so.40";
    ASSERT_EQ(find_in<int(int*, char***)>(opal, "opal_init")(nullptr, nullptr), 0);
    void* patcher = find_in<void>(opal, "opal_memory_base_framework");
    ASSERT_EQ(find_in<int(void*, int)>(opal, "mca_base_framework_open")(patcher, 0), 0);
    ASSERT_EQ(find_in<int(void (*)(), void*)>(opal, "opal_mem_hooks_register_release")(count_unmap, nullptr),
              0);
}

void beside(void (*hook)()) {
    for (const bool theirs_first : {true, false}) {
        isolated([&] {
            if (theirs_first) hook();
            Wire wire;
            if (!theirs_first) hook();
            remap_in_rounds(wire);
            const int before = unmaps_seen;
            { const Mapping unmapped(64 * KiB); }
            EXPECT_GT(unmaps_seen, before);
        });
    }
}

TEST(Pinning, UcxAndWeirBothSeeEachUnmap) { beside(hook_as_ucx); }
TEST(Pinning, OpenMpiAndWeirBothSeeEachUnmap) { beside(hook_as_open_mpi); }

// Runs itself again with jemalloc as malloc(), told to discard pages as soon as they are free.
TEST(Pinning, PreloadedJemallocMayPurgeAndReuse) {
    if (!std::getenv("MALLOC_CONF")) {
        return isolated([] {
            setenv("LD_PRELOAD", "libjemalloc.so.2", 1);
            setenv("MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0", 1);
            unsetenv("GTEST_OUTPUT");
            must(execl("/proc/self/exe", "pinning", "--gtest_filter=*PreloadedJemalloc*", nullptr) == 0);
        });
    }
    ASSERT_NE(dlsym(RTLD_DEFAULT, "mallctl"), nullptr);
    Wire wire;
    for (int round = 0; round < 4; ++round) {
        Bytes bytes(256 * KiB);
        wire.use(bytes);
    }
    EXPECT_EQ(wire.wrong, 0U);
    EXPECT_GE(wire.registrations("invalidated"), 3U);
}

}  // namespace
}  // namespace weir::test
