// Jobs with far more peers than connections. WEIRTEST_SCALE=800 runs those of all pairs on 1,024 workers.
#include <fmt/format.h>

#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

constexpr int per_node = 16;

void harm_datagrams() {
    for (const char* fault : {"ud_loss", "ud_duplicate", "ud_reorder"}) set(fault, "0.05");
}

uint64_t queue_pairs_made() { return model().counts(VERBS_MODEL_FABRIC).qps_created; }

void expect_few_resends(Job& job) {
    const double share = static_cast<double>(job.total("verbs.resends")) / job.total("verbs.datagrams");
    fmt::print("[ MEASURED ] {:.1f}% of {} datagrams were resends\n", 100 * share,
               job.total("verbs.datagrams"));
    std::fflush(stdout);
    EXPECT_LT(share, 0.2);
    EXPECT_EQ(job.total("peers.lost"), 0U);
}

class Crowd : public testing::TestWithParam<Settings> {
protected:
    static int workers() {
        return static_cast<int>(std::max<size_t>(scaled(128), 160)) / per_node * per_node;
    }

    void expect_steady_all_pairs() {
        Job& job = fabric.job();
        all_pairs(job, 1);
        const uint64_t before = queue_pairs_made();
        all_pairs(job, 2);
        const double each = (queue_pairs_made() - before) / (2.0 * job.size() * (job.size() - 1));
        fmt::print("[ MEASURED ] {} workers: {:.5f} queue pairs a message\n", job.size(), each);
        EXPECT_LT(each, 0.01);
        EXPECT_EQ(job.total("verbs.evictions"), 0U);
        EXPECT_LE(model().counts(0).pinned_bytes.peak, per_node * 4 * MiB);
        expect_few_resends(job);
    }

    Fabric fabric;
};

INSTANTIATE_TEST_SUITE_P(Kinds, Crowd, testing::Values(Settings{}, with_xrc),
                         [](const auto& test) { return test.param.empty() ? "Rc" : "Xrc"; });

TEST_P(Crowd, AllPairsMakeNoMoreQueuePairs) {
    fabric.add_nodes(workers() / per_node, per_node, GetParam());
    expect_steady_all_pairs();
}

TEST_P(Crowd, AllPairsKeepTheirOrderOverFaultyDatagrams) {
    harm_datagrams();
    fabric.add_nodes(workers() / per_node, per_node, GetParam());
    expect_steady_all_pairs();
}

TEST_P(Crowd, AThousandStreamsIntoOneWorkerSeldomResend) {
    constexpr size_t each = 8;
    harm_datagrams();
    fabric.add_nodes(1024 / per_node, per_node, GetParam());
    Job& job = fabric.job();
    std::deque<Stream> streams;
    for (size_t rank = 1; rank < job.size(); ++rank) streams.emplace_back(job[rank], job[0], each);
    for (const Stream& stream : streams) stream.verify();
    expect_few_resends(job);
}

// Each neighbour has only twice the traffic of any other peer, and is not among the first to be met.
TEST_P(Crowd, AStencilsNeighboursGetConnectionsAndKeepThem) {
    constexpr size_t neighbours = 26, first_neighbour = 500, spacing = 19;
    fabric.add_nodes(1024 / per_node, per_node, GetParam());
    Job& job = fabric.job();
    Worker& centre = job[0];
    const auto exchange = [&](size_t first, size_t count, size_t step) {
        std::vector<Operation> operations;
        for (size_t index = 0; index < count; ++index) {
            Worker& peer = job[first + index * step];
            operations.insert(operations.end(),
                              {centre.receive(peer, 1, 8), peer.receive(centre, 1, 8),
                               centre.send(peer, 1, pattern(8)), peer.send(centre, 1, pattern(8))});
        }
        succeed(operations);
    };
    // Gives how many of the stencil's messages went cold.
    const auto step = [&] {
        exchange(1, job.size() - 1, 1);
        const uint64_t before = centre.counter("verbs.cold.messages_sent");
        exchange(first_neighbour, neighbours, spacing);
        return centre.counter("verbs.cold.messages_sent") - before;
    };
    size_t steps = 1;
    while (step() > 0) ASSERT_LT(++steps, 200U);
    fmt::print("[ MEASURED ] all {} were connected after {} steps\n", neighbours, steps);
    step();
    for (int later = 0; later < 10; ++later) ASSERT_EQ(step(), 0U);
}

}  // namespace
}  // namespace weir::test
