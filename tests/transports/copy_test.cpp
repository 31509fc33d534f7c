// The copies that payloads pass through.
#include "shmem/copy.hpp"

#include "support/copy.hpp"
#include "tests/transports/rig.hpp"

namespace weir::test {
namespace {

using namespace shmem;

// At every offset within a line, the bytes arrive and their neighbours stay as they were.
void expect_exact(size_t length, const auto& copy) {
    const std::string source = pattern(length + 3);
    for (size_t offset = 0; offset < 64; ++offset) {
        std::string target(offset + length + 64, '-');
        copy(reinterpret_cast<std::byte*>(&target[offset]), reinterpret_cast<const std::byte*>(&source[3]),
             length);
        ASSERT_TRUE(target == std::string(offset, '-') + source.substr(3) + std::string(64, '-'))
            << length << " bytes at offset " << offset;
    }
}

TEST(Copy, OfAMessageIsExact) {
    for (size_t length = 0; length <= 33; ++length) expect_exact(length, copy_bytes);
}

TEST(Copy, OfAPieceIsExact) {
    for (const Stores way :
         {Stores::string, Stores::vector, Stores::strands, Stores::streaming, Stores::streaming_strands}) {
        for (const size_t length : {0, 1, 63, 64, 65, 255, 256, 257, 511, 4097, 32768}) {
            expect_exact(length, [&](auto... arguments) { copy_piece(arguments..., way); });
        }
    }
}

constexpr Stores three_ways[] = {Stores::string, Stores::vector, Stores::strands};

int laps_by_cheapest(StorePolicy& policy, const std::array<Time, 3>& costs) {
    int laps = 0;
    for (int lap = 0; lap < 2000; ++lap) {
        const Time cost = costs.at(static_cast<size_t>(policy.way()));
        laps += cost == *std::min_element(costs.begin(), costs.end());
        policy.end_lap(cost);
    }
    return laps;
}

TEST(StorePolicy, FollowsTheCheapestWay) {
    StorePolicy policy(three_ways, 128);
    EXPECT_GT(laps_by_cheapest(policy, {60, 50, 80}), 1900);
    EXPECT_GT(laps_by_cheapest(policy, {150, 190, 80}), 1900);
    // Nothing shows that another way has become cheaper, until it is tried again.
    EXPECT_GT(laps_by_cheapest(policy, {40, 190, 80}), 1650);
}

TEST(StorePolicy, KeepsToItsWayThroughAnInterruptedLap) {
    StorePolicy policy(three_ways, 4000);
    laps_by_cheapest(policy, {600, 500, 800});
    policy.end_lap(50'000);
    EXPECT_EQ(policy.way(), Stores::vector);
}

TEST(StorePolicy, TriesOnlyTheWaysThatItWasGiven) {
    StorePolicy policy({three_ways, 2}, 128);
    EXPECT_EQ(laps_by_cheapest(policy, {60, 50, 10}), 0);
}

}  // namespace
}  // namespace weir::test
