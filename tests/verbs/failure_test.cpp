// Lost packets, failing devices and dying peers.

#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

class Failure : public testing::TestWithParam<Settings> {
protected:
    Fabric fabric;
};
INSTANTIATE_TEST_SUITE_P(Kinds, Failure, testing::Values(Settings{}, with_xrc),
                         [](const auto& test) { return test.param.empty() ? "Rc" : "Xrc"; });

void cut_path(bool cut) {
    model().drop_packets(0, 1, cut);
    model().drop_packets(1, 0, cut);
}

uint64_t links_broken(const Worker& worker) { return worker.counter("rails.model0:1.breaks"); }

TEST_P(Failure, AShortOutageFailsNoWaitingReceive) {
    fabric.add_nodes(2, 2, GetParam() + Settings{"VERBS_TIMEOUT=50ms"});
    std::vector<Operation> receives;
    for (const int peer : {2, 3}) {
        trade(fabric[0], fabric[peer]);
        receives.push_back(fabric[0].receive(fabric[peer], 2, 8));
    }
    cut_path(true);
    idle(fabric.job(), 1s);
    fabric.job().until([&] { return links_broken(fabric[0]) > 0; });
    cut_path(false);
    for (const int peer : {2, 3}) fabric[peer].send(fabric[0], 2, pattern(8));
    succeed(receives);
    EXPECT_GT(fabric[0].links_opened("verbs"), 2U);
    EXPECT_EQ(fabric.job().total("peers.lost"), 0U);
}

TEST_P(Failure, AShortOutageLosesAndRepeatsNoTraffic) {
    fabric.add_nodes(2, 2, GetParam() + Settings{"VERBS_TIMEOUT=50ms"});
    // One way is cut at a time, so requests arrive whose acknowledgements do not.
    for (const int node : {0, 1}) {
        std::vector<Stream> streams;
        for (const int peer : {2, 3}) {
            streams.emplace_back(fabric[0], fabric[peer], 200);
            streams.emplace_back(fabric[peer], fabric[0], 200);
        }
        streams.front().receives[10].succeed();
        const uint64_t links = fabric[0].links_opened("verbs"), broken = links_broken(fabric[0]);
        model().drop_packets(node, 1 - node, true);
        for (const int peer : {2, 3}) streams.emplace_back(fabric[0], fabric[peer], 20);
        idle(fabric.job(), 400ms);
        fabric.job().until([&] { return links_broken(fabric[0]) > broken; });
        model().drop_packets(node, 1 - node, false);
        for (const Stream& stream : streams) stream.verify();
        EXPECT_GT(fabric[0].links_opened("verbs"), links);
    }
    EXPECT_EQ(fabric.job().total("peers.lost"), 0U);
}

TEST_P(Failure, ALongOutageEndsLoudlyAndNamesThePath) {
    fabric.add_nodes(2, 1, GetParam() + Settings{"VERBS_TIMEOUT=50ms", "PEER_TIMEOUT=1s"});
    Worker &sender = fabric[0], &receiver = fabric[1];
    trade(sender, receiver);
    const Operation receive = receiver.receive(sender, 2, 8);

    cut_path(true);
    const auto start = std::chrono::steady_clock::now();
    const Completion end = sender.send(receiver, 2, pattern(8), {.flags = WEIR_DELIVERED}).wait();
    EXPECT_GE(std::chrono::steady_clock::now() - start, 1s);
    EXPECT_EQ(end.status, WEIR_ERR_PEER_LOST);
    EXPECT_TRUE(
        mentions(end.why, {"worker", "LID 2", "model0 port 1", "drops packets", "WEIR_VERBS_TIMEOUT"}));
    for (const char* claim : {"died", "CONNECT_TIMEOUT"}) EXPECT_FALSE(mentions(end.why, {claim})) << end.why;
    EXPECT_EQ(receive.wait().status, WEIR_ERR_PEER_LOST);
}

TEST_P(Failure, APathThatCarriesOnlySmallPacketsIsGivenUp) {
    fabric.add_nodes(2, 1, GetParam() + Settings{"VERBS_TIMEOUT=50ms", "PEER_TIMEOUT=1s"});
    trade(fabric[0], fabric[1]);
    set(1, "mtu", "512");
    const Completion end = fabric[0].send(fabric[1], 2, pattern(KiB), {.flags = WEIR_DELIVERED}).wait();
    EXPECT_EQ(end.status, WEIR_ERR_PEER_LOST);
    EXPECT_TRUE(mentions(end.why, {"drops packets", "MTU"}));
}

// Three workers on each of two nodes use every kind of operation while one request in a hundred breaks its
// pair.
void survive_random_breaks(Fabric& fabric, const Settings& settings, size_t count) {
    constexpr uint64_t one = 1;
    fabric.add_nodes(2, 3, settings);
    const Region source(fabric[3], pattern(MiB)), sink(fabric[4], Bytes(count * KiB)),
        sum(fabric[5], Bytes(8));
    for (size_t rank = 0; rank < 3; ++rank) connect(fabric[rank], fabric[3 + rank]);
    set("rc_break", "0.01");
    std::vector<Stream> streams;
    std::vector<Operation> gets, others;
    for (size_t index = 0; index < 9; ++index) {
        streams.emplace_back(fabric[index / 3], fabric[3 + index % 3], count);
        streams.emplace_back(fabric[3 + index % 3], fabric[index / 3], count);
    }
    for (size_t length = 1; length <= MiB; length *= 4)
        gets.push_back(fabric[0].get(fabric[3], source.key, 0, length));
    const Bytes whole = pattern(count * KiB, 7);
    for (size_t index = 0; index < count; ++index) {
        const Bytes piece(&whole[index * KiB], &whole[index * KiB] + KiB);
        others.push_back(fabric[1].put(fabric[4], sink.key, index * KiB, piece));
        others.push_back(fabric[index % 3].atomic(
            fabric[5], sum.key, 0, {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one}));
    }
    others.push_back(fabric[1].flush(fabric[4]));

    for (const Stream& stream : streams) stream.verify();
    for (const Operation& get : gets) EXPECT_TRUE(get.succeed().bytes == pattern(get.succeed().length));
    succeed(others);
    EXPECT_TRUE(sink.bytes == whole);
    EXPECT_EQ(*reinterpret_cast<const uint64_t*>(sum.bytes.data()), count);
    // How much goes over queue pairs, and can break them, depends on when connections are earned.
    fabric.job().until([&] {
        return Stream(fabric[0], fabric[3], 20).verify(),
               model().counts(VERBS_MODEL_FABRIC).faults_injected > 10;
    });
    EXPECT_EQ(fabric.job().total("peers.lost"), 0U);
}

TEST_P(Failure, RandomBreaksLoseAndRepeatNothing) {
    survive_random_breaks(fabric, GetParam(), 300);
    EXPECT_EQ(fabric.job().total("verbs.xrc.replays") > 0, !GetParam().empty());
}

TEST_P(Failure, RandomBreaksLoseAndRepeatNothingAtTheLeastBudgets) {
    const char* connections = GetParam().empty() ? "MAX_CONNECTIONS=2" : "MAX_CONNECTIONS=4";
    survive_random_breaks(fabric, GetParam() + Settings{connections, "VERBS_BUFFERS=4", "MAX_CQ_ENTRIES=64"},
                          100);
}

TEST_P(Failure, WireUpSurvivesLostRepeatedAndReorderedDatagrams) {
    for (const char* fault : {"ud_loss", "ud_duplicate", "ud_reorder"}) set(fault, "0.15");
    fabric.add_nodes(4, 2, GetParam() + Settings{"MAX_CONNECTIONS=4"});
    all_pairs(fabric.job(), 20);
    EXPECT_GT(model().counts(VERBS_MODEL_FABRIC).faults_injected, 0U);
    for (int node = 0; node < 4; ++node) EXPECT_LE(model().counts(node).qps.peak, 2 * (4 + 1U));
}

TEST_P(Failure, ADeviceThatRunsOutOfQueuePairsOnlySlowsTheJob) {
    for (int node = 0; node < 8; ++node) set(node, "max_qp", "5");
    fabric.add_nodes(8, 1, GetParam());
    all_pairs(fabric.job(), 10);
    EXPECT_GT(fabric.job().total("verbs.cold.messages_sent"), 0U);
}

TEST_P(Failure, EvictionLeaksNoReceiveBufferOnEitherKindOfDevice) {
    for (const char* quirk : {"last_wqe_event", "erase_completions"}) set(1, quirk, "0");
    fabric.add_nodes(6, 1, GetParam() + Settings{"MAX_CONNECTIONS=4", "VERBS_BUFFERS=4"});
    for (int round = 0; fabric[1].counter("verbs.evictions") < 8; ++round) {
        ASSERT_LT(round, 100);
        connect(fabric[1], fabric[(2 + round % 5) % 6]);
        all_pairs(fabric.job(), 2);
    }
    for (int node = 0; node < 6; ++node) {
        EXPECT_LE(model().counts(node).qps.peak, 4 + 1U);
        EXPECT_LE(model().counts(node).ahs.peak, 4U);
    }
    EXPECT_EQ(model().counts(VERBS_MODEL_FABRIC).completions_erased, 0U);
}

TEST_P(Failure, AStoppedPeerIsAliveAndAKilledOneIsLost) {
    const Settings settings = GetParam() + Settings{"VERBS_TIMEOUT=50ms"};
    Echo child(1, settings);
    Worker& worker = fabric.add(0, settings);
    const weir_peer peer = child.meet(worker);
    const Operation waiting = worker.receive(peer, 2, 8);

    child.stop();
    const uint64_t probes = model().counts(0).sends_signalled + 3;
    fabric.job().until([&] { return model().counts(0).sends_signalled >= probes; });
    EXPECT_FALSE(waiting.done());

    child.kill();
    EXPECT_EQ(waiting.wait().status, WEIR_ERR_PEER_LOST);
    fabric.job().until([] { return model().counts(0).qps.now == 1; });
}

TEST_P(Failure, AStoppedPeerDoesNotHoldUpTheOthers) {
    const Settings settings =
        GetParam() + Settings{"VERBS_BUFFERS=8", "MAX_CQ_ENTRIES=64", "VERBS_TIMEOUT=100ms"};
    Echo child(1, settings);
    Worker& worker = fabric.add(0, settings);
    Worker& neighbour = fabric.add(1, settings);
    trade(worker, neighbour);
    const weir_peer peer = child.meet(worker);

    child.stop();
    std::vector<Operation> sends;
    for (size_t index = 0; index < 100; ++index) {
        sends.push_back(worker.send(peer, 4, pattern(index % 2 ? 8 : 300), {.flags = WEIR_DELIVERED}));
    }
    for (const size_t length : {size_t{8}, 4 * KiB, MiB}) trade(worker, neighbour, length);
    EXPECT_GT(model().counts(0).rnr_naks + model().counts(1).rnr_naks, 0U);
    child.resume();
    succeed(sends);
}

TEST_P(Failure, StoppedPeersGiveUpTheSendBuffersThatOthersNeed) {
    const Settings settings = GetParam() + Settings{"VERBS_BUFFERS=8", "VERBS_TIMEOUT=100ms"};
    std::deque<Echo> stopped;
    for (int node = 1; node <= 4; ++node) stopped.emplace_back(node, settings);
    Worker& worker = fabric.add(0, settings);
    std::vector<weir_peer> peers;
    peers.reserve(stopped.size());
    for (const Echo& echo : stopped) peers.push_back(echo.meet(worker));
    std::vector<Operation> sends;
    for (size_t index = 0; index < stopped.size(); ++index) {
        stopped[index].stop();
        for (int count = 0; count < 20; ++count)
            sends.push_back(worker.send(peers[index], 4, pattern(KiB), {.flags = WEIR_DELIVERED}));
        idle(fabric.job(), 5ms);
    }
    trade(worker, fabric.add(5, settings), KiB);
    for (Echo& echo : stopped) echo.resume();
    succeed(sends);
    EXPECT_GT(worker.counter("sessions.resumed"), 0U);
}

TEST_P(Failure, StoppedWorkersWhoseLinksBreakAreNeverLost) {
    const Settings settings =
        GetParam() + Settings{"VERBS_TIMEOUT=50ms", "PEER_TIMEOUT=1s", "CONNECT_TIMEOUT=1s"};
    Echo host(1, settings), guest(1, settings);
    Worker& worker = fabric.add(0, settings);
    const weir_peer peers[] = {host.meet(worker), guest.meet(worker)};
    host.stop();
    guest.stop();
    const auto type = GetParam().empty() ? IBV_QPT_RC : IBV_QPT_XRC_SEND;
    for (const verbs_model_qp& qp : queue_pairs(0, type)) model().break_qps(0, qp.number);
    const Stream streams[] = {{worker, peers[0], 50}, {worker, peers[1], 50}};

    trade(worker, fabric.add(1, settings), MiB);
    idle(fabric.job(), 3500ms);
    host.resume();
    guest.resume();
    for (const Stream& stream : streams) stream.verify();
    EXPECT_EQ(fabric.job().total("peers.lost"), 0U);
}

TEST_P(Failure, ClosingARegionWhileItsUsersNeighbourIsStoppedLosesNobody) {
    const Settings settings = GetParam() + Settings{"VERBS_BUFFERS=8"};
    Echo neighbour(1, settings);
    Worker &owner = fabric.add(0, settings), &user = fabric.add(1, settings);
    Region region(owner, Bytes(8));
    user.put(owner, region.key, 0, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    const Operation waiting = user.receive(owner, 2, 8);
    const weir_peer peer = neighbour.meet(owner);

    neighbour.stop();
    const Stream held_up(owner, peer, 300);
    fabric.job().until([] { return model().counts(0).rnr_naks > 0; });
    EXPECT_EQ(region.close(), WEIR_OK);
    owner.send(user, 2, pattern(8));
    waiting.succeed();
    EXPECT_EQ(user.put(owner, region.key, 0, pattern(8), {.flags = WEIR_DELIVERED}).wait().status,
              WEIR_ERR_ACCESS);
    neighbour.resume();
    held_up.verify();
    EXPECT_EQ(fabric.job().total("peers.lost"), 0U);
}

TEST_P(Failure, AForkedChildHoldsNoneOfTheDescriptors) {
    const auto count_in_child = [&] {
        Child child([&](Channel& parent) { parent.tell(open_descriptors()); });
        return child.hear<size_t>();
    };
    const auto before = count_in_child();
    fabric.add_nodes(2, 1, GetParam());
    trade(fabric[0], fabric[1]);
    EXPECT_EQ(count_in_child(), before);
    trade(fabric[0], fabric[1]);
}

TEST(Disconnect, APutThatFailsInItIsNoLossToTheClose) {
    Fabric fabric;
    Worker &one = fabric.add(0), &other = fabric.add(1);
    trade(one, other);
    const Region region(other, Bytes(MiB));
    one.put(other, region.key, 0, pattern(MiB), {.flags = WEIR_DELIVERED}).succeed();
    set(0, "hold_writes", "1");
    const Operation put = one.put(other, region.key, 0, pattern(MiB), {.flags = WEIR_DELIVERED});
    fabric.job().until([] { return model().counts(VERBS_MODEL_FABRIC).writes_held > 0; });
    check(weir_peer_disconnect(one, one.peer(other)));
    EXPECT_EQ(put.wait().status, WEIR_ERR_CANCELED);
    EXPECT_EQ(one.close(), WEIR_OK) << weir_last_error();
    model().deliver_held_writes();
}

}  // namespace
}  // namespace weir::test
