// What sharing a pair adds: a neighbour's death or leaving, and competing for targets.
#include <thread>
#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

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

// Four workers on each of two nodes, with streams under way between all of them but the leavers.
class Leaving : public testing::TestWithParam<bool> {
protected:
    Leaving() {
        fabric.add_nodes(2, 4, with_xrc);
        // The first link between two nodes makes the targets.
        if (!GetParam()) trade(fabric[0], fabric[5]);
        for (int rank = 0; rank < 4; ++rank) {
            for (int peer = 4; peer < 8; ++peer) trade(fabric[rank], fabric[peer]);
        }
        set("delay_us", "50");
        start_streams();
        streams.front().receives[10].succeed();
    }

    void start_streams() {
        for (int rank = 0; rank < 4; ++rank) {
            for (int peer = 5; peer < 8; ++peer) {
                streams.emplace_back(fabric[rank], fabric[peer], 40);
                streams.emplace_back(fabric[peer], fabric[rank], 40);
            }
        }
    }

    void expect_no_other_link_broke() {
        start_streams();
        for (const Stream& stream : streams) stream.verify();
        EXPECT_EQ(fabric.job().total("verbs.xrc.replays"), 0U);
        for (int peer = 5; peer < 8; ++peer) EXPECT_EQ(fabric[peer].counter("verbs.connects"), 4U);
    }

    Fabric fabric;
    std::vector<Stream> streams;
};
INSTANTIATE_TEST_SUITE_P(Of, Leaving, testing::Bool(),
                         [](const auto& test) { return test.param ? "Host" : "Guest"; });

TEST_P(Leaving, AWorkerThatClosesBreaksNoOtherLink) {
    check(fabric[4].close());
    expect_no_other_link_broke();
}

TEST_P(Leaving, ALinkThatIsBrokenOffBreaksNoOther) {
    const Stream doomed[] = {{fabric[0], fabric[4], 40}, {fabric[4], fabric[0], 40}};
    doomed[0].receives[2].succeed();
    check(weir_peer_disconnect(fabric[0], fabric[0].peer(fabric[4])));
    for (const Stream& stream : doomed) {
        for (const Operation& send : stream.sends) send.wait();
    }
    expect_no_other_link_broke();
}

// The last frames in a pair are seen out by a probe, which a link that has finished may post for another. It
// must outlive that, or the probe's end finds freed memory.
TEST(Xrc, ALinkOutlivesTheProbeThatItPostsForAnother) {
    using namespace std::chrono_literals;
    Fabric fabric;
    Worker& hub = fabric.add(0, with_xrc + Settings{"VERBS_TIMEOUT=4s"});
    const Settings hasty =
        with_xrc + Settings{"VERBS_TIMEOUT=50ms"};  // so they finish while that probe is out
    Worker &first = fabric.add(1, hasty), &last = fabric.add(1, hasty);
    for (Worker* peer : {&first, &last}) connect(hub, *peer);
    Worker& bystander = fabric.add(0, with_xrc);  // a pair that is not shared would be broken at once
    for (Worker* peer : {&first, &last}) connect(bystander, *peer);
    idle(fabric.job(), 120ms);
    for (int count = 0; count < 21; ++count) trade(hub, first);  // so that nothing to the last is outstanding

    model().drop_packets(0, 1, true);

    std::vector<std::jthread> leavers;
    for (Worker* peer : {&last, &first}) {
        leavers.emplace_back(weir_peer_disconnect, static_cast<weir_worker*>(*peer), peer->peer(hub));
        for (const auto end = std::chrono::steady_clock::now() + 10ms;
             std::chrono::steady_clock::now() < end;)
            hub.poll();
    }
    eventually([&] { return hub.poll(), hub.counter("verbs.connections.used") == 0; });
    leavers.clear();
    model().drop_packets(0, 1, false);
    Worker& newcomer = fabric.add(1, with_xrc);
    trade(hub, newcomer);
}

TEST(Xrc, ABrokenPairBreaksOnlyTheLinksWithRequestsInIt) {
    Fabric fabric;
    fabric.add_nodes(2, 4, with_xrc);
    all_pairs(fabric.job(), 1);
    const uint64_t connects = fabric.job().total("verbs.connects");
    const auto initiators = queue_pairs(0, IBV_QPT_XRC_SEND);
    ASSERT_EQ(model().break_qps(0, initiators.at(0).number), 1U);
    all_pairs(fabric.job(), 50);

    // That pair served at most four links, each with two ends.
    const uint64_t broken = fabric.job().total("verbs.xrc.replays");
    EXPECT_TRUE(broken >= 1 && broken <= 4) << broken;
    EXPECT_EQ(fabric.job().total("verbs.connects") - connects, 2 * broken);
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

// The hub's links outnumber its targets once the neighbour that owned them has left.
TEST(Xrc, TargetsAreEvictedInTurnAndBreakNoLink) {
    constexpr int clients = 8;
    Fabric fabric;
    Worker &hub = fabric.add(0, with_xrc + Settings{"MAX_CONNECTIONS=4"}), &host = fabric.add(0, with_xrc);
    for (int index = 0; index < clients; ++index) {
        Worker& client = fabric.add(1, with_xrc + slim);
        trade(client, host);
        trade(client, hub);
    }
    check(host.close());
    const uint64_t rebuilds = fabric.job().total("verbs.xrc.rebuilds");
    for (int round = 0; round < 3; ++round) {
        std::vector<Stream> streams;
        streams.reserve(clients);
        for (int index = 0; index < clients; ++index) streams.emplace_back(fabric[2 + index], hub, 50);
        for (const Stream& stream : streams) stream.verify();
    }
    EXPECT_GE(fabric.job().total("verbs.xrc.rebuilds"), rebuilds + clients);
    EXPECT_EQ(fabric.job().total("verbs.xrc.replays"), 0U);
    EXPECT_EQ(hub.counter("verbs.connects"), uint64_t{clients});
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
