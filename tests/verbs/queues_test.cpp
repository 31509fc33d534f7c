// Queue sizes, pinned memory and the work done for each message.

#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

// Runs on RC and on XRC.
class Queues : public testing::TestWithParam<Settings> {
protected:
    Fabric fabric;
};
INSTANTIATE_TEST_SUITE_P(Kinds, Queues, testing::Values(Settings{}, with_xrc),
                         [](const auto& test) { return test.param.empty() ? "Rc" : "Xrc"; });

TEST_P(Queues, TwoWorkersWithEightPeersPinUnderFourMebibytes) {
    fabric.add_nodes(1, 2, GetParam());
    for (int node = 1; node <= 8; ++node) {
        Worker& peer = fabric.add(node, GetParam());
        const size_t descriptors = open_descriptors();
        trade(fabric[0], peer);
        trade(fabric[1], peer);
        EXPECT_EQ(open_descriptors(), descriptors);
    }
    const uint64_t pinned = model().counts(0).pinned_bytes.peak;
    EXPECT_LE(pinned, 4 * MiB);
    RecordProperty("pinned_bytes", pinned);

    // The budget is charged for all that the device pins, and for little else.
    const uint64_t all_pinned = model().counts(VERBS_MODEL_PROCESS).pinned_bytes.now;
    EXPECT_GE(fabric[0].counter("pinned.used"), all_pinned);
    EXPECT_LE(fabric[0].counter("pinned.used"), all_pinned * 1.02);
}

// Returns a 64 MiB message, in a process that may pin only `limit`.
void echo_within(const std::string& limit, const Settings& kind, Channel& parent) {
    set("memlock", limit);
    set("node", "1");
    Job job(1, on_verbs(kind + Settings{"MAX_PINNED=" + limit}));
    parent.tell(job[0].address());
    const Completion got = job[0].receive(WEIR_ANY_PEER, 1, 64 * MiB).succeed();
    job[0].send(got.peer, 2, got.bytes, {.flags = WEIR_DELIVERED}).succeed();
    check(job[0].close());
}

TEST_P(Queues, LargeMessagesPassUnderASmallLockLimit) {
    for (const std::string limit : {"64K", "8M"}) {
        Child child([&](Channel& parent) { echo_within(limit, GetParam(), parent); });
        set("memlock", limit);
        set("node", "0");
        Job job(1, on_verbs(GetParam() + Settings{"MAX_PINNED=" + limit}));
        const weir_peer peer = job[0].add(child.hear<weir_address>());
        const Bytes bytes = pattern(64 * MiB);
        const Operation back = job[0].receive(peer, 2, bytes.size());
        job[0].send(peer, 1, bytes).succeed();
        EXPECT_TRUE(back.succeed().bytes == bytes);
        EXPECT_EQ(child.wait(), 0);
    }
}

TEST_P(Queues, TwelveWorkersShareTheUsualLockLimit) {
    set("memlock", "8M");
    fabric.add_nodes(1, 12, GetParam() + Settings{"MAX_PINNED=8M"});
    all_pairs(fabric.job(), 50);
    trade(fabric[0], fabric[11], MiB);
}

TEST(Pinning, AWorkerThatCannotFitStatesTheLimitTheNeedAndTheFix) {
    const Fabric fabric;
    try {
        const Job job(3, on_verbs({"MAX_PINNED=64K"}));
        ADD_FAILURE() << "three workers fitted in 64 KiB";
    } catch (const std::exception& error) {
        EXPECT_TRUE(mentions(error.what(), {"WEIR_ERR_LIMIT", "needs at least", "KiB is left", "ulimit -l"}));
    }
}

TEST_P(Queues, TransfersAreSplitAtThePortsLimit) {
    set(1, "max_msg_sz", "1M");
    fabric.add_nodes(2, 1, GetParam());
    for (const size_t length : {MiB - 1, MiB, MiB + 4, 3 * MiB + 4}) {
        trade(fabric[0], fabric[1], length);
        for (const int target : {0, 1}) {
            Region region(fabric[target], Bytes(length));
            Worker& origin = fabric[1 - target];
            origin.put(fabric[target], region.key, 0, pattern(length)).succeed();
            origin.flush(fabric[target]).succeed();
            EXPECT_TRUE(region.bytes == pattern(length));
            EXPECT_TRUE(origin.get(fabric[target], region.key, 0, length).succeed().bytes == region.bytes);
        }
    }
    EXPECT_GT(model().counts(0).bytes_read, 6 * MiB);
}

TEST_P(Queues, TheCompletionQueueFitsTheDeviceAtAnyJobSize) {
    for (int node = 0; node < 8; ++node) set(node, "max_cqe", "1024");
    fabric.add_nodes(8, 8, GetParam());
    all_pairs(fabric.job(), 2);
    for (int node = 0; node < 8; ++node) EXPECT_LE(model().counts(node).cq_entries.peak, 8 * 1024U);
}

TEST_P(Queues, ATinyCompletionQueueNeverOverrunsThoughAQueuePairFails) {
    constexpr size_t peers = 32, each = 40;
    // On a slow machine a peer may wait so long for its turn that the hub would take it for stopped, and
    // redial.
    Worker& hub = fabric.add(0, GetParam() + Settings{"MAX_CQ_ENTRIES=64", "VERBS_TIMEOUT=60s"});
    for (size_t peer = 1; peer <= peers; ++peer) connect(hub, fabric.add(peer, GetParam() + slim));
    EXPECT_LE(model().counts(0).cq_entries.now, 64U);

    set("delay_us", "200");
    std::vector<Operation> sends;
    for (size_t index = 0; index < peers * each; ++index) {
        sends.push_back(hub.send(fabric[1 + index % peers], 2, pattern(index), {.flags = WEIR_DELIVERED}));
    }
    const auto type = GetParam().empty() ? IBV_QPT_RC : IBV_QPT_XRC_SEND;
    const uint64_t created = model().counts(0).qps_created;
    ASSERT_EQ(model().break_qps(0, queue_pairs(0, type).at(0).number), 1U);

    succeed(sends);
    set("delay_us", "0");
    for (size_t peer = 1; peer <= peers; ++peer) trade(hub, fabric[peer]);
    EXPECT_GT(model().counts(0).qps_created, created);
    // An XRC link with no frame on the broken pair moves to the next, and needs no dial.
    EXPECT_GE(hub.counter("verbs.connects"), peers + (type == IBV_QPT_RC));
    EXPECT_LE(hub.counter("verbs.connects"), peers + 1);
}

TEST_P(Queues, SendersWaitBrieflyForAFullReceiveQueue) {
    constexpr size_t senders = 32, each = 16;
    Worker& hub = fabric.add(0, GetParam() + Settings{"VERBS_BUFFERS=8"});
    for (size_t sender = 1; sender <= senders; ++sender) trade(fabric.add(sender, GetParam() + slim), hub);
    for (size_t index = 0; index < senders * each; ++index)
        fabric[1 + index % senders].send(hub, 2, pattern(64, index));
    for (size_t index = 0; index < senders * each; ++index) {
        EXPECT_EQ(hub.receive(fabric[1 + index % senders], 2, 64).succeed().bytes, pattern(64, index));
    }
    EXPECT_GT(model().counts(VERBS_MODEL_FABRIC).rnr_naks, 0U);
    EXPECT_GT(hub.counter("verbs.receive_stalls"), 0U);
    for (const verbs_model_qp& qp : queue_pairs(0, GetParam().empty() ? IBV_QPT_RC : IBV_QPT_XRC_RECV)) {
        constexpr int two_thirds_of_a_millisecond = 12;  // and 0 is the longest of all
        EXPECT_TRUE(qp.attr.min_rnr_timer > 0 && qp.attr.min_rnr_timer <= two_thirds_of_a_millisecond);
    }
}

TEST_P(Queues, ReceiveBuffersGrowOnceTheyHaveAllBeenFull) {
    constexpr size_t senders = 16, each = 64, length = 1000;
    Worker& hub = fabric.add(0, GetParam());
    for (size_t sender = 1; sender <= senders; ++sender) connect(fabric.add(sender, GetParam()), hub);
    EXPECT_LE(hub.counter("verbs.receive_buffers"), 127U);
    const auto message = [](size_t index) { return pattern(index % 3 ? 8 : length, index); };
    const auto flood = [&] {
        for (size_t index = 0; index < senders * each; ++index)
            fabric[1 + index % senders].send(hub, 2, message(index));
        for (size_t index = 0; index < senders * each; ++index)
            EXPECT_EQ(hub.receive(fabric[1 + index % senders], 2, length).succeed().bytes, message(index));
    };
    eventually([&] { return flood(), hub.counter("verbs.receive_buffers") > 127; });
    for (int more = 0; more < 8; ++more) flood();
    EXPECT_LE(hub.counter("verbs.receive_buffers"), 952U);
}

TEST_P(Queues, NoStallIsCountedWhileBuffersLast) {
    fabric.add_nodes(2, 1, GetParam());
    for (int round = 0; round < 500; ++round) trade(fabric[0], fabric[1]);
    EXPECT_EQ(model().counts(VERBS_MODEL_FABRIC).rnr_naks, 0U);
    EXPECT_EQ(fabric.job().total("verbs.receive_stalls"), 0U);
}

TEST_P(Queues, ABurstIsSignalledSparinglyAndItsBuffersArePostedInBatches) {
    constexpr size_t burst = 4096;
    fabric.add_nodes(2, 1, GetParam() + Settings{"VERBS_BUFFERS=127"});
    trade(fabric[0], fabric[1]);
    std::vector<Operation> receives;
    for (size_t index = 0; index < burst; ++index) receives.push_back(fabric[1].receive(fabric[0], 2, 8));
    const verbs_model_counts sender = model().counts(0), receiver = model().counts(1);
    for (size_t index = 0; index < burst; ++index) fabric[0].send(fabric[1], 2, pattern(8));
    succeed(receives);

    const verbs_model_counts sent = model().counts(0), received = model().counts(1);
    const uint64_t posted = sent.sends_posted - sender.sends_posted;
    constexpr uint64_t probes = 8;  // always signalled, and a slow machine sends a few
    EXPECT_GE(posted, burst);
    EXPECT_LE(sent.sends_signalled - sender.sends_signalled, posted / 16 + probes);
    EXPECT_LE(received.receive_calls - receiver.receive_calls, posted / 16 + probes);
}

TEST_P(Queues, EachSendIsPostedByItsOwnCall) {
    fabric.add_nodes(2, 1, GetParam());
    trade(fabric[0], fabric[1]);
    const weir_peer peer = fabric[0].peer(fabric[1]);
    const auto options = sized<weir_options>({.flags = WEIR_QUIET | WEIR_INJECT});
    for (uint64_t number = 0; number < 200; ++number) {
        fabric[1].poll();
        const uint64_t before = model().counts(0).sends_posted;
        check(weir_send(fabric[0], peer, 2, &number, sizeof number, nullptr, &options));
        ASSERT_GT(model().counts(0).sends_posted, before) << number;
    }
}

TEST_P(Queues, ALargePayloadMovesByRdmaAndIsRegisteredOnce) {
    fabric.add_nodes(2, 1, GetParam() + Settings{"GUARD_PAGES=no"});  // or any page fault would cost a hit
    const Bytes source = pattern(MiB);
    Bytes sink(MiB);
    const auto send = [&] {
        Worker &from = fabric[0], &to = fabric[1];
        succeed({to.post([&](void* user) {
                     return weir_receive(to, to.peer(from), 1, sink.data(), MiB, user, nullptr);
                 }),
                 from.post([&](void* user) {
                     return weir_send(from, from.peer(to), 1, source.data(), MiB, user, nullptr);
                 })});
    };
    send();
    const verbs_model_counts before = model().counts(VERBS_MODEL_FABRIC);
    for (int round = 0; round < 10; ++round) send();
    const verbs_model_counts after = model().counts(VERBS_MODEL_FABRIC);

    EXPECT_TRUE(sink == source);
    EXPECT_GE(after.bytes_written + after.bytes_read - before.bytes_written - before.bytes_read, 10 * MiB);
    EXPECT_LT(after.bytes_sent - before.bytes_sent, 10 * KiB);
    EXPECT_EQ(fabric.job().total("verbs.pooled_bytes"), 0U);
    // The cache needs userfaultfd, which some containers refuse.
    if (fabric[0].counter("registrations.hits") > 0) {
        EXPECT_EQ(after.registrations, before.registrations);
    }
}

}  // namespace
}  // namespace weir::test
