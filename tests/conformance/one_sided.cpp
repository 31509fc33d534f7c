// Puts, gets, flushes and atomics.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <limits>
#include <thread>

#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

constexpr uint64_t one = 1;
constexpr weir_atomic_args add_one{.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one};

template <typename T>
T load(const Region& region, size_t offset = 0) {
    T value;
    std::memcpy(&value, &region.bytes[offset], sizeof value);
    return value;
}

Bytes slice(const Bytes& bytes, size_t offset, size_t length) {
    return {bytes.data() + offset, bytes.data() + offset + length};
}

using OneSided = Pair;

TEST_F(OneSided, PutsAndGetsMoveExactlyTheirBytes) {
    Region region(b, pattern(large + 100));
    Bytes expected = region.bytes;
    uint64_t total = 0;
    for (const size_t size : typical_sizes) {
        SCOPED_TRACE(size);
        const size_t offset = size % 97;
        const Completion put = a.put(b, region.key, offset, pattern(size, size), {.label = 3}).succeed();
        EXPECT_EQ(std::tuple(put.kind, put.peer, put.length, put.label),
                  std::tuple(WEIR_PUT, a.peer(b), size, 3U));
        EXPECT_EQ(a.flush(b).succeed().kind, WEIR_FLUSH);
        std::copy(put.bytes.begin(), put.bytes.end(), &expected[offset]);
        ASSERT_EQ(region.bytes, expected);

        const Completion get = a.get(b, region.key, 100, size).succeed();
        EXPECT_EQ(std::tuple(get.kind, get.length), std::tuple(WEIR_GET, size));
        ASSERT_EQ(get.bytes, slice(expected, 100, size));
        total += 2 * size;
    }
    EXPECT_EQ(a.counter(transport() + ".rma_bytes"), total);
}

TEST_F(OneSided, APutWithDataGoesOnAsAMessageOnceItIsVisible) {
    Region region(b, Bytes(large));
    const weir_options any_put{.flags = WEIR_UNTAGGED, .ignore = ~WEIR_PUT_TAG};
    const Operation refused = a.put(b, region.key + 1, 0, pattern(8), {.flags = WEIR_WITH_DATA, .data = 1});
    EXPECT_EQ(refused.wait().status, WEIR_ERR_ACCESS);
    for (const size_t size : typical_sizes) {
        SCOPED_TRACE(size);
        const Operation put =
            a.put(b, region.key, 0, pattern(size, size), {.flags = WEIR_WITH_DATA, .data = ~size});
        a.away = true;
        const Completion notice = b.receive(a, WEIR_PUT_TAG, 0, any_put).succeed();
        EXPECT_EQ(std::tuple(notice.tag, notice.data), std::tuple(WEIR_PUT_TAG + size, ~size));
        ASSERT_EQ(slice(region.bytes, 0, size), pattern(size, size));
        a.away = false;
        EXPECT_EQ(std::tuple(put.succeed().kind, put.succeed().length), std::tuple(WEIR_PUT, size));
    }
}

TEST_F(OneSided, EverySizeComesBackAsItWasPut) {
    const std::vector<size_t> sizes = threshold_sizes();
    Region region(b, Bytes(sizes.back() + 7));
    const size_t stride = std::max<size_t>(1, sizes.size() / scaled(sizes.size()));
    for (size_t i = 0; i < sizes.size(); i += stride) {
        const Bytes bytes = pattern(sizes[i], i);
        // No waiting in between: what follows a flush starts after it.
        const std::vector before{a.put(b, region.key, i % 8, bytes), a.flush(b)};
        ASSERT_EQ(a.get(b, region.key, i % 8, bytes.size()).succeed().bytes, bytes)
            << bytes.size() << " bytes";
        succeed(before);
    }
}

TEST_F(OneSided, VectorsGatherAndScatter) {
    for (const size_t half : {size_t{5}, size_t{3000}, large / 2}) {
        Region region(b, Bytes(2 * half));
        Bytes source = pattern(2 * half);
        Bytes target(source.size());
        const iovec from[]{{&source[half], half}, {nullptr, 0}, {source.data(), half}};
        const iovec to[]{{&target[half], half}, {nullptr, 0}, {target.data(), half}};
        const weir_peer peer = a.peer(b);
        succeed(
            {a.post([&](void* user) { return weir_putv(a, peer, region.key, 0, from, 3, user, nullptr); }),
             a.flush(b),
             a.post([&](void* user) { return weir_getv(a, peer, region.key, 0, to, 3, user, nullptr); })});
        EXPECT_EQ(slice(region.bytes, 0, half), slice(source, half, half));
        EXPECT_EQ(target, source);
    }
}

TEST_F(OneSided, ADeliveredPutIsVisibleWithoutAFlush) {
    for (const size_t size : typical_sizes) {
        Region region(b, Bytes(size + 1));
        a.put(b, region.key, 1, pattern(size), {.flags = WEIR_DELIVERED}).succeed();
        EXPECT_EQ(slice(region.bytes, 1, size), pattern(size));
    }
}

TEST_F(OneSided, AFlushCoversQuietInjectedPuts) {
    const size_t count = scaled(5000);
    const Bytes expected = pattern(count * 16);
    Region region(b, Bytes(expected.size()));
    const auto options = sized<weir_options>({.flags = WEIR_QUIET | WEIR_INJECT});
    for (size_t offset = 0; offset < expected.size(); offset += 16) {
        Bytes piece = slice(expected, offset, 16);
        a.post([&](void* user) {
            return weir_put(a, a.peer(b), region.key, offset, piece.data(), 16, user, &options);
        });
        std::fill(piece.begin(), piece.end(), 0);
    }
    a.flush(WEIR_ANY_PEER).succeed();
    EXPECT_EQ(region.bytes, expected);
}

TEST_F(OneSided, AFlushOfNothingCompletes) {
    EXPECT_EQ(a.flush(b).wait().status, WEIR_OK);
    EXPECT_EQ(a.flush(WEIR_ANY_PEER).wait().status, WEIR_OK);
}

TEST_F(OneSided, ARegionMayChooseItsKeyAndBase) {
    const weir_region_options chosen{.flags = WEIR_REGION_OWN_KEY, .key = 42, .base = 1 << 20};
    Region region(b, pattern(64), read_write, chosen);
    EXPECT_EQ(region.key, 42U);
    EXPECT_EQ(a.get(b, 42, chosen.base + 8, 56).succeed().bytes, slice(region.bytes, 8, 56));
    EXPECT_EQ(a.get(b, 42, chosen.base - 1, 2).wait().status, WEIR_ERR_ACCESS);
    EXPECT_EQ(a.get(b, 42, 0, 1).wait().status, WEIR_ERR_ACCESS);
    EXPECT_ANY_THROW(Region(b, Bytes(8), read_write, chosen));
}

TEST_F(OneSided, ABadAccessFailsAloneAndWritesNothing) {
    const size_t size = 100'000;
    Region open(b, pattern(size));
    Region read_only(b, pattern(size), WEIR_ACCESS_READ);
    Region write_only(b, pattern(size), WEIR_ACCESS_WRITE);
    Region revoked(b, pattern(size));
    a.get(b, revoked.key, 0, size).succeed();  // so that any right that `a` remembers must be taken back
    check(revoked.close());
    const Operation bystander = a.receive(b, 1, 8);

    uint64_t fetched = 77;
    weir_atomic_args fetch_add = add_one;
    fetch_add.fetched = &fetched;
    std::vector bad{
        a.atomic(b, open.key ^ 1, 0, add_one),  a.atomic(b, open.key, size, fetch_add),
        a.atomic(b, read_only.key, 0, add_one), a.atomic(b, write_only.key, 0, fetch_add),
        a.atomic(b, revoked.key, 0, add_one),   a.put(b, open.key ^ 1, 0, Bytes(8), {.flags = WEIR_QUIET})};
    std::vector<Operation> good;
    for (const size_t length : {size_t{8}, size / 2}) {
        const std::pair<uint64_t, uint64_t> places[]{
            {open.key ^ 1, 0}, {revoked.key, 0}, {open.key, size - length + 1}, {open.key, UINT64_MAX - 3}};
        for (const auto& [key, offset] : places) {
            bad.insert(bad.end(), {a.put(b, key, offset, Bytes(length)), a.get(b, key, offset, length)});
            good.push_back(a.get(b, read_only.key, size - length, length));
        }
        bad.insert(bad.end(),
                   {a.put(b, read_only.key, 0, Bytes(length)), a.get(b, write_only.key, 0, length)});
        good.push_back(a.put(b, write_only.key, 0, pattern(length)));
    }

    for (size_t i = 0; i < bad.size(); ++i) {
        const Completion& end = bad[i].wait();
        EXPECT_EQ(end.status, WEIR_ERR_ACCESS) << "operation " << i << ": " << end.why;
        EXPECT_EQ(end.bytes, Bytes(end.bytes.size())) << "operation " << i;
    }
    succeed(good);
    EXPECT_EQ(a.flush(b).wait().status, WEIR_ERR_ACCESS) << "it stands for the quiet put";
    succeed({a.flush(b), b.send(a, 1, pattern(8)), bystander});
    EXPECT_EQ(fetched, 77U);
    for (const Region* region : {&open, &read_only, &write_only, &revoked})
        EXPECT_EQ(region->bytes, pattern(size));
}

TEST_F(OneSided, APutIsNeverSplitBetweenTwoRegionsOfOneKey) {
    const auto options = sized<weir_region_options>({.flags = WEIR_REGION_OWN_KEY, .key = 7});
    for (size_t polls = 0; polls < 2 + scaled(6); ++polls) {
        Bytes former(large), latter(large);
        weir_region* region = nullptr;
        check(weir_region_open(b, former.data(), large, read_write, &options, &region));
        a.put(b, options.key, 0, Bytes(1)).succeed();
        const Operation put = a.put(b, options.key, 0, pattern(large), {.flags = WEIR_DELIVERED});
        for (size_t i = 0; i < polls; ++i) job.progress();
        check(weir_region_close(region));
        check(weir_region_open(b, latter.data(), large, read_write, &options, &region));
        const bool has_succeeded = put.wait().status == WEIR_OK;
        check(weir_region_close(region));
        EXPECT_TRUE(has_succeeded ? former == pattern(large) || latter == pattern(large)
                                  : latter == Bytes(large));
    }
}

TEST_F(OneSided, NothingLandsAfterARegionCloses) {
    for (size_t polls = 0; polls < 2 + scaled(10); ++polls) {
        Region region(b, Bytes(large));
        a.put(b, region.key, 0, Bytes(1)).succeed();
        const std::vector racing{a.put(b, region.key, 0, pattern(large)),
                                 a.put(b, region.key, 0, pattern(large))};
        for (size_t i = 0; i < polls; ++i) job.progress();
        check(region.close());
        const bool is_untouched = region.bytes == Bytes(large);
        std::fill(region.bytes.begin(), region.bytes.end(), 0);
        size_t refused = 0;
        for (const Operation& put : racing) {
            const weir_status status = put.wait().status;
            refused += status == WEIR_ERR_ACCESS;
            EXPECT_TRUE(status == WEIR_OK || status == WEIR_ERR_ACCESS || status == WEIR_ERR_PARTIAL)
                << put.wait().why;
        }
        EXPECT_TRUE(is_untouched || refused < racing.size())
            << "WEIR_ERR_ACCESS promises that nothing was written";
        round_trip(a, b);
        ASSERT_EQ(region.bytes, Bytes(large));
    }
}

TEST_F(OneSided, TheTargetNeedMakeNoCall) {
    Region region(b, Bytes(large + 8));
    b.away = true;
    a.atomic(b, region.key, 0, add_one).succeed();
    succeed({a.put(b, region.key, 8, pattern(large)), a.flush(b)});
    EXPECT_EQ(a.get(b, region.key, 8, large).succeed().bytes, pattern(large));
    EXPECT_EQ(a.get(b, region.key, 0, 1).succeed().bytes, Bytes{1});
}

TEST_F(OneSided, PinnedMemoryWorksLikeAnyOther) {
    Region region(b, pattern(8 * KiB));
    weir_pin* pin = nullptr;
    check(weir_pin_open(job.context, region.bytes.data(), region.bytes.size(), nullptr, &pin));
    EXPECT_EQ(a.get(b, region.key, 0, 8 * KiB).succeed().bytes, region.bytes);
    EXPECT_EQ(weir_pin_close(pin), WEIR_OK);
    EXPECT_EQ(a.get(b, region.key, 0, 8 * KiB).succeed().bytes, region.bytes);
}

TEST(Windows, OneLargerThanThePinnedBudgetWorks) {
    Rig job({.settings = unless_set("MAX_PINNED", "8M")});
    const Bytes bytes = pattern(job[1].counter("pinned.limit") + large);
    Region region(job[1], Bytes(bytes.size()));
    succeed({job[0].put(job[1], region.key, 0, bytes), job[0].flush(job[1])});
    EXPECT_EQ(region.bytes, bytes);
    EXPECT_EQ(job[0].get(job[1], region.key, 0, bytes.size()).succeed().bytes, bytes);
}

struct Atomics : Pair {
    // One operation on the middle one of three values, with and without fetching.
    template <typename T>
    void expect(weir_type type, weir_atomic_op op, T before, T operand, T after, T compare = 0) {
        SCOPED_TRACE(testing::Message() << "type " << type << ", op " << op << " on " << before);
        for (const bool fetch : {true, false}) {
            if (op == WEIR_ATOMIC_LOAD && !fetch) continue;
            const T cells[]{1, before, 2};
            std::memcpy(region.bytes.data(), cells, sizeof cells);
            T fetched = 0;
            const weir_atomic_args args{0, op, type, &operand, &compare, fetch ? &fetched : nullptr};
            EXPECT_EQ(a.atomic(b, region.key, sizeof(T), args).succeed().kind, WEIR_ATOMIC);
            EXPECT_EQ(std::tuple(fetched, load<T>(region), load<T>(region, sizeof(T)),
                                 load<T>(region, 2 * sizeof(T))),
                      std::tuple(fetch ? before : 0, cells[0], after, cells[2]));
        }
    }

    template <typename T>
    void expect_every_operation(weir_type type) {
        // The extremes tell signed from unsigned, and 32 bits from 64.
        const T low = std::numeric_limits<T>::lowest();
        const T high = std::numeric_limits<T>::max();
        expect<T>(type, WEIR_ATOMIC_ADD, 40, 2, 42);
        expect<T>(type, WEIR_ATOMIC_MIN, high, 5, 5);
        expect<T>(type, WEIR_ATOMIC_MIN, low, 5, low);
        expect<T>(type, WEIR_ATOMIC_MAX, 5, high, high);
        expect<T>(type, WEIR_ATOMIC_MAX, 5, low, 5);
        expect<T>(type, WEIR_ATOMIC_SWAP, low, high, high);
        expect<T>(type, WEIR_ATOMIC_COMPARE_SWAP, high, 9, 9, high);
        expect<T>(type, WEIR_ATOMIC_COMPARE_SWAP, high, 9, high, 8);
        expect<T>(type, WEIR_ATOMIC_LOAD, high, 3, high);
        for (const T present : {T{0}, high}) {
            for (const T operand : {T{0}, T{2}}) {
                expect<T>(type, WEIR_ATOMIC_LOGICAL_AND, present, operand, present != 0 && operand != 0);
                expect<T>(type, WEIR_ATOMIC_LOGICAL_OR, present, operand, present != 0 || operand != 0);
                expect<T>(type, WEIR_ATOMIC_LOGICAL_XOR, present, operand, (present != 0) != (operand != 0));
            }
        }
        if constexpr (std::is_integral_v<T>) {
            expect<T>(type, WEIR_ATOMIC_ADD, high, 1, low);
            expect<T>(type, WEIR_ATOMIC_AND, high, high - 5, high - 5);
            expect<T>(type, WEIR_ATOMIC_OR, 6, high - 3, high - 1);
            expect<T>(type, WEIR_ATOMIC_XOR, high, 5, high - 5);
        } else {
            expect<T>(type, WEIR_ATOMIC_ADD, 0.5, -1.75, -1.25);
            expect<T>(type, WEIR_ATOMIC_MIN, -1, -2, -2);
        }
    }

    Region region{b, Bytes(24)};
};

TEST_F(Atomics, EveryOperationOnEveryType) {
    expect_every_operation<int32_t>(WEIR_INT32);
    expect_every_operation<uint32_t>(WEIR_UINT32);
    expect_every_operation<int64_t>(WEIR_INT64);
    expect_every_operation<uint64_t>(WEIR_UINT64);
    expect_every_operation<float>(WEIR_FLOAT);
    expect_every_operation<double>(WEIR_DOUBLE);
}

TEST_F(Atomics, AGuardedOneDoesNothingWhileTheGuardIsUp) {
    Region lock(b, Bytes(8));
    Region guarded(b, Bytes(8), read_write,
                   {.guard = reinterpret_cast<uint64_t*>(lock.bytes.data()), .guard_mask = 2});
    const auto add = [&](uint32_t flags) { return a.atomic(b, guarded.key, 0, add_one, {.flags = flags}); };
    for (const bool is_up : {false, true, true, false}) {
        const uint8_t before = guarded.bytes[0];
        a.atomic(b, lock.key, 0, add_one);
        EXPECT_EQ(add(WEIR_GUARDED).wait().status, is_up ? WEIR_AGAIN : WEIR_OK);
        add(0).succeed();
        EXPECT_EQ(guarded.bytes[0], before + (is_up ? 1 : 2));
    }
    a.atomic(b, region.key, 0, add_one, {.flags = WEIR_GUARDED}).succeed();  // it has no guard

    // A refusal that is never polled is no loss.
    lock.bytes[0] = 2;
    add(WEIR_GUARDED);
    EXPECT_EQ(a.close(), WEIR_OK);
}

TEST_F(OneSided, OptionsOfTheFirstReleaseHaveNoGuard) {
    const uint64_t up = 1;
    uint64_t value = 0;
    const weir_region_options options{
        offsetof(weir_region_options, guard), WEIR_REGION_OWN_KEY, 7, 0, &up, up};
    weir_region* opened = nullptr;
    check(weir_region_open(b, &value, sizeof value, read_write, &options, &opened));
    a.atomic(b, 7, 0, add_one, {.flags = WEIR_GUARDED}).succeed();
    check(weir_region_close(opened));
    EXPECT_EQ(value, 1u);
}

TEST_F(Atomics, ApplyInTheOrderPosted) {
    std::vector<uint64_t> fetched(depth(a, 2000));
    std::vector<Operation> swaps;
    for (uint64_t next = 1; next <= fetched.size(); ++next) {
        swaps.push_back(a.atomic(b, region.key, 0,
                                 {0, WEIR_ATOMIC_SWAP, WEIR_UINT64, &next, nullptr, &fetched[next - 1]}));
    }
    succeed(swaps);
    for (uint64_t i = 0; i < fetched.size(); ++i) ASSERT_EQ(fetched[i], i);
}

TEST_F(Atomics, AValueThatIsNotAlignedIsTakenOnlyOnRequest) {
    for (uint64_t offset = 1; offset < 8; ++offset) {
        const uint64_t start = UINT64_MAX >> 8, raised = start + 1;
        Bytes expected(region.bytes.size(), 9);
        std::memcpy(&expected[offset], &start, sizeof start);
        std::ranges::copy(expected, region.bytes.begin());
        EXPECT_EQ(a.atomic(b, region.key, offset, add_one).wait().status, WEIR_ERR_ACCESS);
        EXPECT_EQ(region.bytes, expected);

        uint64_t fetched = 0;
        weir_atomic_args fetching = add_one;
        fetching.fetched = &fetched;
        a.atomic(b, region.key, offset, fetching, {.flags = WEIR_UNALIGNED}).succeed();
        std::memcpy(&expected[offset], &raised, sizeof raised);
        EXPECT_EQ(fetched, start);
        EXPECT_EQ(region.bytes, expected);
    }
}

TEST(Contention, WorkersThatServeOneUnalignedValueCountExactly) {
    const size_t each = scaled(3000), offset = 60;
    alignas(64) std::array<std::byte, 128> memory{};
    const auto count = [&] {
        Rig job;
        const auto options = sized<weir_region_options>({.flags = WEIR_REGION_OWN_KEY, .key = 7});
        weir_region* region = nullptr;
        check(weir_region_open(job[0], memory.data(), memory.size(), read_write, &options, &region));
        for (size_t n = 1; n <= each; ++n) {
            job[1].atomic(job[0], options.key, offset, add_one, {.flags = WEIR_QUIET | WEIR_UNALIGNED});
            if (n % 200 == 0 || n == each) job[1].flush(job[0]).succeed();
        }
    };
    std::jthread other([&] { EXPECT_NO_THROW(count()); });
    count();
    other.join();
    uint64_t total = 0;
    std::memcpy(&total, &memory[offset], sizeof total);
    EXPECT_EQ(total, 2 * each);
}

TEST(Contention, PeersAndTheTargetsOwnAtomicsCountExactly) {
    const size_t peers = 3;
    const size_t each = scaled(3000);
    Rig job({.workers = 1, .latecomers = peers});
    Region region(job[0], Bytes(8));
    auto* counter = reinterpret_cast<uint64_t*>(region.bytes.data());
    std::atomic<size_t> finished = 0;
    std::vector<std::jthread> threads;
    for (size_t i = 0; i < peers; ++i) {
        threads.emplace_back([&] {
            EXPECT_NO_THROW({
                Worker worker(job.context);
                for (size_t n = 1; n <= each; ++n) {
                    worker.atomic(job[0], region.key, 0, add_one, {.flags = WEIR_QUIET});
                    if (n % 200 == 0 || n == each) worker.flush(job[0]).succeed();
                }
            });
            ++finished;
        });
    }
    uint64_t own = 0;
    job.until([&] {
        for (int i = 0; i < 50; ++i, ++own) __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
        return finished == peers;
    });
    EXPECT_EQ(__atomic_load_n(counter, __ATOMIC_RELAXED), peers * each + own);
}

}  // namespace
}  // namespace weir::test
