// The copies that payloads pass through.
#include "shmem/copy.hpp"

#include "lib/protocol/copy_choice.hpp"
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

TEST(StorePolicy, SoonTriesAgainAWayThatLostByAFluke) {
    StorePolicy policy(three_ways, 4000);
    while (policy.way() != Stores::strands) policy.end_lap(600);
    while (policy.way() == Stores::strands) policy.end_lap(50'000);
    EXPECT_GT(laps_by_cheapest(policy, {600, 600, 300}), 1800);
}

TEST(StorePolicy, TriesOnlyTheWaysThatItWasGiven) {
    StorePolicy policy({three_ways, 2}, 128);
    EXPECT_EQ(laps_by_cheapest(policy, {60, 50, 10}), 0);
}

// Each burst is matched at once, and long after the last.
struct Stream {
    // Gives the share of the messages that went the cheapest way.
    double run(uint64_t length, int burst, const std::map<Copying, Time>& costs) {
        const Copying cheapest =
            std::ranges::min_element(costs, {}, [](const auto& each) { return each.second; })->first;
        constexpr int bursts = 8000;
        int hits = 0;
        for (int count = 0; count < bursts; ++count) {
            const Copying way = choice.way_for(length);
            const Time matched = time += (way == cheapest ? second : 1);
            for (int message = 0; message < burst; ++message)
                choice.note(length, matched, time += costs.at(way));
            hits += way == cheapest;
        }
        return static_cast<double>(hits) / bursts;
    }

    CopyChoice choice;
    Time time = 0;
};

TEST(CopyChoice, FindsTheCheapestWayForEachSize) {
    using enum Copying;
    Stream stream;
    EXPECT_GT(stream.run(64 << 10, 64, {{fetched, 7000}, {framed, 2000}, {shared, 4500}}), 0.98);
    EXPECT_GT(stream.run(1 << 20, 1, {{fetched, 70'000}, {framed, 190'000}, {shared, 80'000}}), 0.95);
    EXPECT_GT(stream.run(4 << 20, 4, {{fetched, 800'000}, {framed, 850'000}, {shared, 420'000}}), 0.98);
    EXPECT_GT(stream.run(64 << 10, 64, {{fetched, 7000}, {framed, 2000}, {shared, 4500}}), 0.99);
}

TEST(CopyChoice, FollowsThePeerOnceForEachOfItsMessagesOfThatSize) {
    CopyChoice choice;
    choice.follow(1 << 20, Copying::shared);
    choice.follow(1 << 20, Copying::framed);
    EXPECT_EQ(choice.way_to_follow(64 << 10), std::nullopt);
    for (int count = 0; count < 2; ++count) EXPECT_EQ(choice.way_to_follow(1 << 20), Copying::framed);
    EXPECT_EQ(choice.way_to_follow(1 << 20), std::nullopt);
}

TEST(CopyChoice, CutsShortTheTrialOfAWayThatWaitsForTheSender) {
    using enum Copying;
    EXPECT_GT(
        Stream().run(32 << 10, 1, {{fetched, 4000}, {framed, 10 * millisecond}, {shared, 10 * millisecond}}),
        0.99);
}

}  // namespace
}  // namespace weir::test
