// The budget and the cache.
#include <sys/mman.h>

#include <random>

#include "tests/memory/device.hpp"

namespace weir::test {
namespace {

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

}  // namespace
}  // namespace weir::test
