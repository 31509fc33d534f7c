// Lost packets, failing devices and dying peers.
#include <filesystem>

#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

class Failure : public testing::TestWithParam<Settings> {
protected:
    Fabric fabric;
};
INSTANTIATE_TEST_SUITE_P(Kinds, Failure, testing::Values(Settings{}, with_xrc),
                         [](const auto& test) { return test.param.empty() ? "Rc" : "Xrc"; });

// Greets the parent's worker from node 1, and then only polls.
std::function<void(Channel&)> greeter(const Settings& settings) {
    return [=](Channel& parent) {
        set("node", "1");
        Job job(1, on_verbs(settings));
        job[0].send(job[0].add(parent.hear<weir_address>()), 1, pattern(8)).succeed();
        job[0].receive(WEIR_ANY_PEER, 99, 8).wait();
    };
}

weir_peer meet(Worker& worker, Child& child) {
    child.tell(worker.address());
    return worker.receive(WEIR_ANY_PEER, 1, 8).succeed().peer;
}

TEST_P(Failure, ACutPathIsExplainedAndTheNextSendReconnects) {
    fabric.add_nodes(2, 1, GetParam() + Settings{"VERBS_TIMEOUT=100ms"});
    Worker &sender = fabric[0], &receiver = fabric[1];
    trade(sender, receiver);

    // Only the acknowledgements are lost, so the message arrives, and each resend must be ignored.
    model().drop_packets(1, 0, true);
    const Completion end = sender.send(receiver, 2, pattern(8, 1), {.flags = WEIR_DELIVERED}).wait();
    EXPECT_EQ(end.status, WEIR_ERR_PEER_LOST);
    EXPECT_TRUE(
        mentions(end.why, {"worker", "LID 2", "model0 port 1", "drops packets", "WEIR_VERBS_TIMEOUT"}));
    model().drop_packets(1, 0, false);

    sender.send(receiver, 2, pattern(8, 2), {.flags = WEIR_DELIVERED}).succeed();
    EXPECT_EQ(receiver.receive(WEIR_ANY_PEER, 2, 8).succeed().bytes, pattern(8, 1));
    EXPECT_EQ(receiver.receive(WEIR_ANY_PEER, 2, 8).succeed().bytes, pattern(8, 2));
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
    EXPECT_GT(fabric.job().total("verbs.evictions"), 0U);
}

TEST_P(Failure, EvictionLeaksNoReceiveBufferOnEitherKindOfDevice) {
    for (const char* quirk : {"last_wqe_event", "erase_completions"}) set(1, quirk, "0");
    fabric.add_nodes(6, 1, GetParam() + Settings{"MAX_CONNECTIONS=4", "VERBS_BUFFERS=4"});
    for (int round = 0; round < 10; ++round) all_pairs(fabric.job(), 30);
    EXPECT_GT(fabric.job().total("verbs.evictions"), 10U);
    for (int node = 0; node < 6; ++node) {
        EXPECT_LE(model().counts(node).qps.peak, 4 + 1U);
        EXPECT_LE(model().counts(node).ahs.peak, 4U);
    }
    EXPECT_EQ(model().counts(VERBS_MODEL_FABRIC).completions_erased, 0U);
}

TEST_P(Failure, AStoppedPeerIsAliveAndAKilledOneIsLost) {
    const Settings settings = GetParam() + Settings{"VERBS_TIMEOUT=50ms"};
    Child child(greeter(settings));
    Worker& worker = fabric.add(0, settings);
    const weir_peer peer = meet(worker, child);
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
    Child child(greeter(settings));
    Worker& worker = fabric.add(0, settings);
    Worker& neighbour = fabric.add(1, settings);
    trade(worker, neighbour);
    const weir_peer peer = meet(worker, child);

    child.stop();
    std::vector<Operation> sends;
    for (size_t index = 0; index < 100; ++index) {
        sends.push_back(worker.send(peer, 2, pattern(index % 2 ? 8 : 300), {.flags = WEIR_DELIVERED}));
    }
    for (const size_t length : {size_t{8}, 4 * KiB, MiB}) trade(worker, neighbour, length);
    EXPECT_GT(model().counts(0).rnr_naks + model().counts(1).rnr_naks, 0U);
    child.resume();
    succeed(sends);
}

TEST_P(Failure, AForkedChildHoldsNoneOfTheDescriptors) {
    const auto count = [] { return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}); };
    const auto count_in_child = [&] {
        Child child([&](Channel& parent) { parent.tell(count()); });
        return child.hear<decltype(count())>();
    };
    const auto before = count_in_child();
    fabric.add_nodes(2, 1, GetParam());
    trade(fabric[0], fabric[1]);
    EXPECT_EQ(count_in_child(), before);
    trade(fabric[0], fabric[1]);
}

}  // namespace
}  // namespace weir::test
