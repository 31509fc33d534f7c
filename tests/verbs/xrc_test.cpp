// What sharing a pair adds: a neighbour's death, replay, and competing for targets.
#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

size_t length_of(size_t index) { return index % 16 == 5 ? 64 * KiB : index * 37 % 400; }

// A stream of messages of mixed protocols. A lost, repeated or replayed one shows as wrong bytes.
struct Stream {
    Stream(Worker& from, Worker& to, size_t count) {
        for (size_t index = 0; index < count; ++index) {
            receives.push_back(to.receive(from, 3, 64 * KiB));
            sends.push_back(from.send(to, 3, pattern(length_of(index), index)));
        }
    }

    void verify() const {
        succeed(sends);
        for (size_t index = 0; index < receives.size(); ++index) {
            ASSERT_TRUE(receives[index].succeed().bytes == pattern(length_of(index), index)) << index;
        }
    }

    std::vector<Operation> sends, receives;
};

// The parameter says whether the one that dies made the target that its neighbours use.
class Death : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Of, Death, testing::Bool(),
                         [](const auto& test) { return test.param ? "Host" : "Guest"; });

TEST_P(Death, TheLivingLoseAndRepeatNothing) {
    Fabric fabric;
    Child victim([](Channel& parent) {
        set("node", "1");
        Job job(1, on_verbs(with_xrc));
        parent.tell(job[0].address());
        job[0].receive(WEIR_ANY_PEER, 99, 8).wait();
    });
    Worker& sender = fabric.add(0, with_xrc);
    const weir_peer doomed = sender.add(victim.hear<weir_address>());
    const auto greet_victim = [&] {
        sender.send(doomed, 1, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    };
    if (GetParam()) greet_victim();
    for (int neighbour = 0; neighbour < 3; ++neighbour) trade(sender, fabric.add(1, with_xrc));
    greet_victim();
    ASSERT_EQ(queue_pairs(0, IBV_QPT_XRC_SEND).size(), 1U);

    set("delay_us", "100");
    std::vector<Stream> streams;
    for (int neighbour = 1; neighbour <= 3; ++neighbour) {
        streams.emplace_back(sender, fabric[neighbour], 300);
        streams.emplace_back(fabric[neighbour], sender, 300);
    }
    streams.front().receives[20].succeed();
    victim.kill();
    const Operation last = sender.send(doomed, 1, pattern(8), {.flags = WEIR_DELIVERED});
    for (int neighbour = 1; neighbour <= 3; ++neighbour) streams.emplace_back(sender, fabric[neighbour], 50);

    for (const Stream& stream : streams) stream.verify();
    EXPECT_EQ(last.wait().status, WEIR_ERR_PEER_LOST);
    EXPECT_GT(sender.counter("verbs.xrc.replays"), 0U);
    EXPECT_EQ(fabric.job().total("peers.lost"), 1U);
}

TEST(Xrc, PairsThatBreakAtRandomAreReplayedExactly) {
    Fabric fabric;
    fabric.add_nodes(2, 3, with_xrc + Settings{"VERBS_TIMEOUT=10s"});
    Region region(fabric[3], pattern(MiB));
    set("rc_break", "0.01");
    std::vector<Stream> streams;
    std::vector<Operation> gets;
    for (size_t index = 0; index < 9; ++index) {
        streams.emplace_back(fabric[index / 3], fabric[3 + index % 3], 300);
        streams.emplace_back(fabric[3 + index % 3], fabric[index / 3], 300);
        for (size_t length = 1; length <= MiB; length *= 4)
            gets.push_back(fabric[0].get(fabric[3], region.key, 0, length));
    }
    for (const Stream& stream : streams) stream.verify();
    for (const Operation& get : gets) EXPECT_TRUE(get.succeed().bytes == pattern(get.succeed().length));
    EXPECT_GT(fabric.job().total("verbs.xrc.replays"), 20U);
}

TEST(Xrc, APathThatNeverDeliversIsGivenUp) {
    Fabric fabric;
    fabric.add_nodes(2, 1, with_xrc);
    trade(fabric[0], fabric[1]);
    const Region region(fabric[1], pattern(MiB));
    fabric[0].get(fabric[1], region.key, 0, MiB).succeed();
    set("rc_break", "1");
    const Completion end = fabric[0].get(fabric[1], region.key, 0, MiB).wait();
    EXPECT_EQ(end.status, WEIR_ERR_PEER_LOST);
    EXPECT_TRUE(mentions(end.why, {"XRC pairs in a row", "drops packets"}));
}

TEST(Xrc, ALoneWorkerServesACrowdedNodeWithFewTargets) {
    Fabric fabric;
    fabric.add(0, with_xrc + Settings{"MAX_CONNECTIONS=4"});
    for (int client = 0; client < 12; ++client) fabric.add(1, with_xrc + slim);
    std::vector<Stream> streams;
    for (int client = 1; client <= 12; ++client) streams.emplace_back(fabric[client], fabric[0], 50);
    for (const Stream& stream : streams) stream.verify();
    EXPECT_LE(model().counts(0).qps.peak, 4 + 1U);
}

// A stopped sender was granted a buffer, and its writes would come through a neighbour's target.
TEST(Xrc, CancellingCutsAPeerOffFromATargetThatANeighbourOwns) {
    Fabric fabric;
    Child sender([](Channel& parent) {
        set("node", "1");
        Job job(1, on_verbs(with_xrc));
        job[0]
            .send(job[0].add(parent.hear<weir_address>()), 1, pattern(8), {.flags = WEIR_DELIVERED})
            .succeed();
        job[0].send(job[0].add(parent.hear<weir_address>()), 1, pattern(MiB)).wait();
        job[0].receive(WEIR_ANY_PEER, 99, 8).wait();
    });
    Worker &host = fabric.add(0, with_xrc), &receiver = fabric.add(0, with_xrc);
    sender.tell(host.address());
    const weir_peer peer = host.receive(WEIR_ANY_PEER, 1, 8).succeed().peer;
    sender.tell(receiver.address());
    receiver.await_message(WEIR_ANY_PEER, 1);
    ASSERT_EQ(host.counter("verbs.xrc.targets"), 1U);
    ASSERT_EQ(receiver.counter("verbs.xrc.targets"), 0U);

    sender.stop();
    const uint64_t registered = model().counts(0).registrations;
    const Operation receive = receiver.receive(WEIR_ANY_PEER, 1, MiB);
    fabric.job().until([&] { return model().counts(0).registrations > registered; });
    fabric.job().progress();
    receive.cancel();
    EXPECT_EQ(receive.wait().status, WEIR_ERR_CANCELED);
    for (const verbs_model_qp& target : queue_pairs(0, IBV_QPT_XRC_RECV))
        EXPECT_EQ(target.attr.qp_state, IBV_QPS_ERR);

    sender.resume();
    host.send(peer, 2, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    EXPECT_EQ(model().counts(1).bytes_written / KiB, 0U);
}

}  // namespace
}  // namespace weir::test
