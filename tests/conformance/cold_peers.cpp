// Peers with no connection, and how they earn one.
#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

uint64_t count(const Worker& worker, const std::string& name) {
    return worker.counter(transport() + "." + name);
}

Shape star(size_t workers, size_t connections) {
    return {.workers = workers, .settings = {"MAX_CONNECTIONS=" + std::to_string(connections)}};
}

// Whether a message from the one to the other goes by a connection.
bool is_connected(Worker& one, Worker& other) {
    const uint64_t before = count(one, "cold.messages_sent");
    succeed({one.send(other, 2, {}), other.receive(one, 2, 0)});
    return count(one, "cold.messages_sent") == before;
}

struct ColdPeers : testing::Test {
    void SetUp() override {
        if (!has_cold_links(Rig(star(1, 1))[0])) GTEST_SKIP() << transport() << " has no cold links";
    }
};

TEST_F(ColdPeers, TheFirstFewNeedNotEarnTheirConnections) {
    Rig job(star(5, 4));
    for (size_t rank = 1; rank < job.size(); ++rank) round_trip(job[0], job[rank]);
    for (size_t rank = 1; rank < job.size(); ++rank)
        EXPECT_EQ(is_connected(job[0], job[rank]), rank <= 2) << rank;
    EXPECT_EQ(count(job[0], "cold.used"), 2U);
}

TEST_F(ColdPeers, AllEarnOneWhereThereIsRoomForAll) {
    Rig job(star(7, 6));
    job.until([&] {
        for (size_t rank = 1; rank < job.size(); ++rank) round_trip(job[0], job[rank]);
        return count(job[0], "connections.used") == 6 && count(job[0], "cold.used") == 0;
    });
    EXPECT_EQ(job.total(transport() + ".evictions"), 0U);
}

TEST_F(ColdPeers, EvenTrafficPastTheCeilingEvictsNothing) {
    Rig job(star(9, 4));
    for (size_t round = 0; round < 20 + scaled(1000); ++round) {
        for (size_t rank = 1; rank < job.size(); ++rank) round_trip(job[0], job[rank]);
    }
    EXPECT_EQ(job.total(transport() + ".evictions"), 0U);
    EXPECT_LE(count(job[0], "connects"), 4U);
}

// Every kind of operation is under way as each connection changes hands.
TEST_F(ColdPeers, TheBusiestTakesTheConnectionOfAnIdleOneAndLosesNothing) {
    Rig job(star(4, 1));
    Worker& hub = job[0];
    std::deque<Region> regions;
    for (Worker& worker : job) regions.emplace_back(worker, Bytes(8 + 20'000));
    std::vector<uint64_t> tickets(job.size());
    uint64_t number = 0;
    const auto trade_all_kinds = [&](size_t rank) {
        Worker& peer = job[rank];
        std::vector<Operation> others;
        std::vector<std::pair<Operation, Bytes>> reads;
        for (int message = 0; message < 40; ++message, ++number) {
            const Bytes bytes = pattern(message % 10 ? number % 300 : typical_sizes[number / 10 % 6], number);
            Worker &from = message % 2 ? hub : peer, &to = message % 2 ? peer : hub;
            others.push_back(from.send(to, 1, bytes));
            reads.emplace_back(to.receive(from, 1, bytes.size()), bytes);
        }
        uint64_t one = 1, ticket = 0;
        others.push_back(
            hub.atomic(peer, regions[rank].key, 0,
                       {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one, .fetched = &ticket}));
        hub.put(peer, regions[rank].key, 8, pattern(20'000, number), {.flags = WEIR_DELIVERED}).succeed();
        reads.emplace_back(hub.get(peer, regions[rank].key, 8, 20'000), pattern(20'000, number));
        succeed(others);
        EXPECT_EQ(ticket, tickets[rank]++);
        for (const auto& [read, bytes] : reads) EXPECT_TRUE(read.succeed().bytes == bytes);
    };
    for (size_t turn = 0; turn < 4; ++turn) {
        const size_t rank = 1 + turn % 3;
        job.until([&] { return trade_all_kinds(rank), HasFailure() || is_connected(hub, job[rank]); });
    }
    EXPECT_GE(count(hub, "promotions"), 4U);
    EXPECT_GE(count(hub, "evictions"), 3U);
}

// On verbs its target sees nothing of what it does.
TEST_F(ColdPeers, APeerThatOnlyReadsKeepsItsConnectionFromAQuieterOne) {
    Rig job(star(3, 1));
    Worker &hub = job[0], &reader = job[1], &talker = job[2];
    Region region(hub, pattern(64));
    const auto read = [&] {
        std::vector<Operation> gets;
        gets.reserve(16);
        for (int get = 0; get < 16; ++get) gets.push_back(reader.get(hub, region.key, 0, 64));
        succeed(gets);
    };
    job.until([&] { return read(), count(hub, "promotions") == 1; });
    for (size_t round = 0; round < 100 + scaled(2000); ++round) read(), round_trip(hub, talker);
    EXPECT_EQ(count(hub, "evictions"), 0U);
}

TEST_F(ColdPeers, PastTheirOwnCeilingTheyTakeTurns) {
    Rig job({.workers = 6, .settings = {"MAX_CONNECTIONS=0", "MAX_COLD_PEERS=2"}});
    for (size_t visit = 0; visit < 10; ++visit) round_trip(job[0], job[1 + visit % 5]);
    EXPECT_GT(count(job[0], "cold.evictions"), 0U);
    EXPECT_EQ(count(job[0], "cold.peak"), 2U);
}

// A session with no link lies dormant, and goes on from where it stood.
TEST_F(ColdPeers, ADormantSessionGoesOnAndHearsOfAClose) {
    Rig job(
        {.workers = 7, .flags = WEIR_WORKER_EVENTS, .settings = {"MAX_CONNECTIONS=0", "MAX_COLD_PEERS=2"}});
    const auto visit_all = [&] {
        for (size_t rank = 1; rank < job.size(); ++rank) round_trip(job[0], job[rank]);
    };
    visit_all();
    job.until([&] { return job[0].counter("peers.dormant") >= 4; });
    visit_all();
    EXPECT_EQ(job.total("peers.lost"), 0U);

    job.until([&] { return job[0].counter("peers.dormant") >= 4; });
    EXPECT_EQ(job[0].close(), WEIR_OK);
    job.until([&] { return job.total("peers.lost") == job.size() - 1; });
    for (size_t rank = 1; rank < job.size(); ++rank)
        EXPECT_EQ(job[rank].events.back().status, WEIR_ERR_PEER_CLOSED);
}

}  // namespace
}  // namespace weir::test
