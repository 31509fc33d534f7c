// Every operation ends: by a cancel, a deadline, a close or its peer's death.
#include <algorithm>
#include <cstring>
#include <future>

#include "support/clock.hpp"
#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

testing::AssertionResult finished_or_canceled(const Operation& operation) {
    const Completion& end = operation.wait();
    if (end.status == WEIR_OK || end.status == WEIR_ERR_CANCELED) return testing::AssertionSuccess();
    return testing::AssertionFailure() << weir_status_name(end.status) << ": " << end.why;
}

// It may have ended already.
void try_to_cancel(Worker& worker, const Operation& operation) {
    const weir_status status = weir_cancel(worker, operation.user());
    if (status != WEIR_ERR_NOT_FOUND) check(status);
}

using Cancel = Pair;

TEST_F(Cancel, AReceiveLeavesItsMessageToTheNext) {
    const Operation first = b.receive(a, 1, 8);
    const Operation next = b.receive(a, 1, 8);
    first.cancel();
    a.send(b, 1, pattern(8));
    EXPECT_EQ(next.succeed().bytes, pattern(8));
    EXPECT_EQ(first.wait().status, WEIR_ERR_CANCELED);
    EXPECT_EQ(weir_cancel(b, first.user()), WEIR_ERR_NOT_FOUND);
}

TEST_F(Cancel, AnUnmatchedSendNeverArrives) {
    for (const bool announced : {false, true}) {
        const Operation send = a.send(b, 1, pattern(large));
        if (announced) b.await_message(a, 1);
        send.cancel();
        EXPECT_EQ(send.wait().status, WEIR_ERR_CANCELED);
        a.send(b, 1, pattern(8));
        round_trip(a, b);
        EXPECT_EQ(b.receive(a, 1, large).succeed().bytes, pattern(8));
    }
}

TEST_F(Cancel, ASendAtAnyMomentLeavesNoWrongMessage) {
    for (uint64_t polls = 0; polls < 4 + scaled(20); ++polls) {
        Bytes buffer = pattern(large);
        const Operation receive = b.receive(a, polls, large);
        const Operation send = a.post(
            [&](void* user) { return weir_send(a, a.peer(b), polls, buffer.data(), large, user, nullptr); });
        for (uint64_t i = 0; i < polls; ++i) job.progress();
        try_to_cancel(a, send);
        ASSERT_TRUE(finished_or_canceled(send));
        std::fill(buffer.begin(), buffer.end(), 0);

        round_trip(a, b);
        if (send.wait().status != WEIR_OK) try_to_cancel(b, receive);
        ASSERT_TRUE(finished_or_canceled(receive));
        if (receive.wait().status != WEIR_OK) continue;
        ASSERT_EQ(receive.wait().bytes, pattern(large));
    }
}

TEST_F(Cancel, AReceiveOrGetAtAnyMomentGivesItsBufferBack) {
    Region region(a, pattern(large));
    for (uint64_t round = 0; round < 8 + scaled(40); ++round) {
        const bool receiving = round % 2 == 0;
        Bytes buffer(large);
        const Operation send = a.send(b, round, pattern(receiving ? large : 0));
        const Operation fill = b.post([&](void* user) {
            return receiving ? weir_receive(b, b.peer(a), round, buffer.data(), large, user, nullptr)
                             : weir_get(b, b.peer(a), region.key, 0, buffer.data(), large, user, nullptr);
        });
        for (uint64_t i = 0; i < round / 2; ++i) job.progress();
        try_to_cancel(b, fill);
        ASSERT_TRUE(finished_or_canceled(fill));
        ASSERT_TRUE(fill.wait().status != WEIR_OK || buffer == region.bytes);
        std::fill(buffer.begin(), buffer.end(), 0);

        round_trip(a, b);
        try_to_cancel(a, send);
        ASSERT_TRUE(finished_or_canceled(send));
        ASSERT_EQ(buffer, Bytes(large)) << "round " << round;
    }
}

TEST_F(Cancel, APutAtAnyMomentStopsReadingItsBuffer) {
    for (uint64_t polls = 0; polls < 4 + scaled(20); ++polls) {
        Region region(b, Bytes(large));
        Bytes buffer(large, 1);
        const Operation put = a.post([&](void* user) {
            return weir_put(a, a.peer(b), region.key, 0, buffer.data(), large, user, nullptr);
        });
        for (uint64_t i = 0; i < polls; ++i) job.progress();
        try_to_cancel(a, put);
        ASSERT_TRUE(finished_or_canceled(put));
        std::fill(buffer.begin(), buffer.end(), 2);
        a.flush(b).succeed();
        round_trip(a, b);
        ASSERT_EQ(std::memchr(region.bytes.data(), 2, large), nullptr);
    }
}

TEST_F(Cancel, IsRefusedOnceAnOperationThatRenouncedItHasBegun) {
    const weir_options firm{.flags = WEIR_NO_CANCEL};
    const Operation unmatched = b.receive(a, 2, 8, firm);
    unmatched.cancel();
    EXPECT_EQ(unmatched.wait().status, WEIR_ERR_CANCELED);

    const Operation send = a.send(b, 1, pattern(large), firm);
    b.await_message(a, 1);
    EXPECT_EQ(weir_cancel(a, send.user()), WEIR_ERR_INVALID);
    const Operation matched = b.receive(a, 1, large, firm);
    EXPECT_NE(weir_cancel(b, matched.user()), WEIR_OK);
    EXPECT_EQ(matched.succeed().bytes, pattern(large));
    send.succeed();
}

using Deadlines = Pair;

TEST_F(Deadlines, EndOperationsNoSoonerThanAsked) {
    const Time start = now();
    const Operation patient = b.receive(a, 1, 8, {.timeout_ms = INT64_MAX});
    const std::vector hasty{b.receive(a, 2, 8, {.timeout_ms = 30}),
                            a.send(b, 3, pattern(large), {.timeout_ms = 30}),
                            a.send(b, 4, pattern(8), {.flags = WEIR_MATCHED, .timeout_ms = 30})};
    for (const Operation& operation : hasty) {
        EXPECT_EQ(operation.wait().status, WEIR_ERR_TIMEOUT);
        EXPECT_GE(now() - start, 30 * millisecond);
    }
    a.send(b, 1, pattern(8));
    EXPECT_EQ(patient.succeed().bytes, pattern(8));
}

TEST_F(Deadlines, DieWithAnOperationThatEndsFirst) {
    const Operation canceled = b.receive(a, 1, 8, {.timeout_ms = 20});
    try_to_cancel(b, canceled);
    canceled.wait();
    const Operation successor = b.receive(a, 1, 8);  // likely to reuse what the other held
    EXPECT_EQ(b.receive(a, 2, 8, {.timeout_ms = 40}).wait().status, WEIR_ERR_TIMEOUT);
    EXPECT_FALSE(successor.done());
}

using Closing = Pair;

TEST_F(Closing, DeliversWhatItAccepted) {
    Region region(b, Bytes(large));
    std::vector<Operation> receives;
    for (const size_t size : typical_sizes) {
        receives.push_back(b.receive(a, 1, size));
        a.send(b, 1, pattern(size));
    }
    a.put(b, region.key, 0, pattern(large));
    a.send(b, 2, pattern(100));
    a.receive(b, 3, 8);
    EXPECT_EQ(a.close(), WEIR_OK) << weir_last_error();

    for (size_t i = 0; i < receives.size(); ++i)
        EXPECT_EQ(receives[i].succeed().bytes, pattern(typical_sizes[i]));
    EXPECT_EQ(b.receive(WEIR_ANY_PEER, 2, 100).succeed().bytes, pattern(100));
    EXPECT_EQ(region.bytes, pattern(large));
}

TEST_F(Closing, SaysSoWhenSomethingDidNotArrive) {
    a.send(b, 1, pattern(large));
    const uint64_t claim = b.await_message(a, 1, {.flags = WEIR_CLAIM}).claim;
    EXPECT_EQ(a.close(20), WEIR_ERR_TIMEOUT);
    Bytes buffer(large);
    const iovec segment{buffer.data(), large};
    const auto take = [&](void* user) { return weir_receive_claimed(b, claim, &segment, 1, user, nullptr); };
    EXPECT_EQ(b.post(take).wait().status, WEIR_ERR_PEER_LOST);
}

TEST(Withdrawing, AWorkerThatAsksForItWaitsForNoReceiveAsItCloses) {
    Rig job({.flags = WEIR_WORKER_WITHDRAWS});
    job[0].send(job[1], 1, pattern(8), {.flags = WEIR_MATCHED});
    job[0].send(job[1], 2, pattern(8), {.flags = WEIR_INJECT});
    job[1].await_message(job[0], 1);
    EXPECT_EQ(job[0].close(), WEIR_ERR_CANCELED);
    EXPECT_EQ(job[1].receive(WEIR_ANY_PEER, 0, 8, {.ignore = 3}).succeed().tag, 2);
}

TEST_F(Closing, FailsOnlyWhatWaitsOnThatPeer) {
    round_trip(a, b);
    const Operation from_anyone = b.receive(WEIR_ANY_PEER, 1, 8);
    const std::vector doomed{b.receive(a, 2, 8), b.send(a, 3, pattern(large))};
    a.await_message(b, 3);
    EXPECT_EQ(a.close(), WEIR_OK) << weir_last_error();
    for (const Operation& operation : doomed) EXPECT_EQ(operation.wait().status, WEIR_ERR_PEER_CLOSED);
    b.send(b, 1, pattern(8));
    EXPECT_EQ(from_anyone.succeed().bytes, pattern(8));
}

TEST_F(Closing, ConfirmsNoMessageThatItDrops) {
    b.send(a, 1, pattern(large));  // keeps the close going until it is received
    a.await_message(b, 1);
    b.away = true;
    auto closed = std::async(std::launch::async, [&] { return b.close(); });
    EXPECT_EQ(a.send(b, 2, pattern(large)).wait().status, WEIR_ERR_PEER_CLOSED);  // so it has begun

    EXPECT_EQ(a.send(b, 3, {}, {.flags = WEIR_DELIVERED}).wait().status, WEIR_ERR_PEER_CLOSED);
    EXPECT_EQ(a.receive(b, 1, large).succeed().bytes, pattern(large));
    EXPECT_EQ(closed.get(), WEIR_OK);
}

TEST_F(Closing, AContextWaitsForItsWorkers) {
    EXPECT_NE(weir_context_close(job.context), WEIR_OK);
    EXPECT_TRUE(mentions(weir_last_error(), "worker"));
    EXPECT_NO_THROW(round_trip(a, b));
}

// A peer in another process, with a region and two receives, which can be stopped or killed.
struct Remote : testing::Test {
    static constexpr uint64_t order = 4;  // the tag of one message that it answers with a large one

    static void serve(Channel& parent) {
        Job job(1);
        const Region region(job[0], pattern(large));
        parent.tell(job[0].address());
        parent.tell(region.key);
        job[0].receive(WEIR_ANY_PEER, 1, 16 * large);
        job[0].receive(WEIR_ANY_PEER, order, 0);
        for (;;) {
            weir_completion completion;
            size_t count = 0;
            check(weir_wait(job[0], &completion, 1, &count, WEIR_FOREVER));
            if (count == 1 && completion.kind == WEIR_RECEIVE && completion.tag == order)
                job[0].send(completion.peer, order, region.bytes);
        }
    }

    void SetUp() override { ASSERT_EQ(a.get(remote, key, 0, large).succeed().bytes, pattern(large)); }

    Child child{serve};
    Rig job;
    Worker& a = job[0];
    Worker& b = job[1];
    weir_peer remote = a.add(child.hear<weir_address>());
    uint64_t key = child.hear<uint64_t>();
};

TEST_F(Remote, AStoppedPeerHoldsNoMessageUntilItResumes) {
    child.stop();
    const Operation send = a.send(remote, 2, pattern(8), {.flags = WEIR_DELIVERED});
    round_trip(a, b);
    EXPECT_FALSE(send.done());
    child.resume();
    send.succeed();
}

TEST_F(Remote, DeadlinesTakeBuffersBackFromAStoppedPeer) {
    child.stop();
    uint64_t fetched = 0;
    const weir_options soon{.timeout_ms = 20};
    const std::vector stuck{
        a.send(remote, 1, pattern(large), soon),
        a.atomic(remote, key, 0, {0, WEIR_ATOMIC_LOAD, WEIR_UINT64, nullptr, nullptr, &fetched}, soon),
        a.flush(remote, soon)};
    // Taking one back may reset the connection, which fails the others first.
    EXPECT_EQ(stuck[0].wait().status, WEIR_ERR_TIMEOUT);
    for (const Operation& operation : stuck) operation.wait();
    EXPECT_NE(stuck[1].wait().status, WEIR_OK);

    child.resume();
    job.until([&] { return a.get(remote, key, 0, 8).wait().status == WEIR_OK; });
    EXPECT_EQ(fetched, 0U);
}

// A peer that was granted RDMA holds the buffer until it answers. Its adapter serves gets while it is
// stopped, so there payload can move for longer than the half second after which a still connection is reset.
TEST_F(Remote, ACancelResetsNoConnectionWhilePayloadMoves) {
    const bool by_rdma = a.counter(transport() + ".rdma_bytes") > 0;
    const Operation bystander = a.receive(remote, 2, 8);
    a.send(remote, order, {});
    a.await_message(remote, order);
    child.stop();
    // Two pieces, or a neighbour's payload would be read at once.
    Bytes buffer(large);
    const iovec halves[] = {{buffer.data(), large / 2}, {&buffer[large / 2], large - large / 2}};
    const Operation receive =
        a.post([&](void* user) { return weir_receivev(a, remote, order, halves, 2, user, nullptr); });
    a.poll();  // sends the grant
    receive.cancel();

    const Time end = now() + 700 * millisecond;
    while (by_rdma && now() < end) a.get(remote, key, 0, 8).succeed();
    const Operation later = a.get(remote, key, 0, 8);
    job.until([&] {
        child.resume();  // each time, since the verbs model can lose one that comes soon after the stop
        return receive.done() && later.done();
    });
    EXPECT_EQ(receive.wait().status, WEIR_ERR_CANCELED) << receive.wait().why;
    EXPECT_EQ(later.wait().status, WEIR_OK);
    EXPECT_FALSE(bystander.done());
}

TEST_F(Remote, AKilledPeerFailsItsOwnOperationsAlone) {
    const Operation bystander = a.receive(b, 2, large);
    const std::vector doomed{a.receive(remote, 2, 8), a.send(remote, 2, pattern(large))};
    a.send(remote, 3, {}, {.flags = WEIR_DELIVERED}).succeed();
    child.kill();
    for (const Operation& operation : doomed) {
        EXPECT_EQ(operation.wait().status, WEIR_ERR_PEER_LOST) << operation.wait().why;
    }
    b.send(a, 2, pattern(large));
    EXPECT_EQ(bystander.succeed().bytes, pattern(large));
}

}  // namespace
}  // namespace weir::test
