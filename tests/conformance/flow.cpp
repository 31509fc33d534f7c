// Flow control as programs meet it: who is slowed down, who goes on, and what is buffered.
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include "support/clock.hpp"
#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

constexpr size_t soft_mark = 256;
constexpr uint64_t stream_tag = 1, awaited_tag = 2;

struct Flow : testing::Test {
    // As many as the sender will accept now.
    void flood(Worker& from) {
        const auto quiet = sized<weir_options>({.flags = WEIR_QUIET});
        weir_status status = WEIR_OK;
        while (status == WEIR_OK)
            status = weir_send(from, from.peer(receiver), stream_tag, nullptr, 0, nullptr, &quiet);
        EXPECT_EQ(status, WEIR_AGAIN);
    }
    void send_behind_many() {
        for (size_t i = 0; i < 4 * soft_mark; ++i) sender.send(receiver, stream_tag, {});
        sender.send(receiver, awaited_tag, {});
    }
    bool probe_awaited() {
        auto message = sized<weir_message>();
        return weir_probe(receiver, WEIR_ANY_PEER, awaited_tag, &message, nullptr) == WEIR_OK;
    }
    void consume_slowly(Time duration, const std::function<void()>& between) {
        for (const Time end = now() + duration; now() < end; usleep(1000)) {
            flood(sender);
            receiver.receive(sender, stream_tag, 0).succeed();
            between();
        }
    }

    Rig job{
        {.workers = 3, .settings = {fmt::format("MAX_ENVELOPES={}", 64 * soft_mark), "MAX_OPERATIONS=64K"}}};
    Worker& sender = job[0];
    Worker& receiver = job[1];
    Worker& other = job[2];
};

TEST_F(Flow, AStandingReceiveOrProbeLeavesASlowConsumersSenderHeld) {
    consume_slowly(100 * millisecond, [&] { EXPECT_FALSE(probe_awaited()); });
    const Operation standing = receiver.receive(WEIR_ANY_PEER, awaited_tag, 0);
    consume_slowly(100 * millisecond, [] {});
    usleep(200'000);  // it computes
    EXPECT_FALSE(standing.done());
    EXPECT_LE(receiver.counter("envelopes.peak"), 4 * soft_mark);
}

TEST_F(Flow, ASlowConsumersSenderKeepsNoGrowingBacklog) {
    // A sender that hears nothing for half a second may queue a step more, as after a busy machine's pause.
    constexpr uint64_t step = 16384;
    uint64_t pauses = 0;
    Time last = now();
    consume_slowly(800 * millisecond, [&] {
        usleep(25'000);
        pauses += (now() - last) / (250 * millisecond);
        last = now();
    });
    pauses += (now() - last) / (250 * millisecond);
    EXPECT_LT(sender.counter("operations.peak"), 2000 + pauses * step);
}

TEST_F(Flow, AFloodHoldsNoOtherSenderBack) {
    flood(sender);
    job.until([&] { return receiver.counter("envelopes.used") >= soft_mark; });
    other.send(receiver, awaited_tag, {}, {.flags = WEIR_DELIVERED}).succeed();
}

TEST_F(Flow, AMessageBehindManyReachesAProgramThatIsBusyWithOthers) {
    const Operation awaited = receiver.receive(sender, awaited_tag, 0);
    for (size_t i = 0; i < soft_mark + soft_mark / 2; ++i) sender.send(receiver, stream_tag, {});
    sender.send(receiver, awaited_tag, {});
    job.until([&] {
        other.send(receiver, stream_tag, {});
        receiver.await_message(other, stream_tag);
        receiver.receive(other, stream_tag, 0).succeed();
        usleep(1000);
        return awaited.done();
    });
    awaited.succeed();
}

TEST_F(Flow, AMessageBehindManyWakesASleeper) {
    send_behind_many();
    check(weir_receive(receiver, WEIR_ANY_PEER, awaited_tag, nullptr, 0, nullptr, nullptr));
    weir_completion done{};
    size_t count = 0;
    check(weir_wait(receiver, &done, 1, &count, patience_ms()));
    EXPECT_EQ(done.status, WEIR_OK);
}

TEST_F(Flow, AMessageBehindManyMakesTheDescriptorReady) {
    send_behind_many();
    const Operation awaited = receiver.receive(WEIR_ANY_PEER, awaited_tag, 0);
    pollfd watch{.events = POLLIN};
    check(weir_worker_descriptor(receiver, &watch.fd));
    for (; !awaited.done(); receiver.poll()) {
        if (weir_arm(receiver) != WEIR_OK) continue;
        ASSERT_EQ(poll(&watch, 1, patience_ms()), 1);
    }
    awaited.succeed();
}

// Each worker sends to the next, one message at a time, and receives only when all have been sent.
void send_round_before_receiving(Rig& job, size_t length, size_t count) {
    SCOPED_TRACE(fmt::format("{} messages of {} bytes", count, length));
    const auto next = [&](size_t rank) -> Worker& { return job[(rank + 1) % job.size()]; };
    std::vector<std::vector<Operation>> sends(job.size()), receives(job.size());
    job.until([&] {
        bool all_gone = true;
        for (size_t rank = 0; rank < job.size(); ++rank) {
            std::vector<Operation>& own = sends[rank];
            const bool is_free = own.empty() || own.back().done();
            if (is_free && own.size() < count) {
                own.push_back(job[rank].send(next(rank), stream_tag, pattern(length, own.size())));
            } else if (is_free) {
                while (receives[rank].size() < count)
                    receives[rank].push_back(job[rank].receive(WEIR_ANY_PEER, stream_tag, length));
            }
            all_gone &= !receives[rank].empty();
        }
        return all_gone;
    });
    for (size_t rank = 0; rank < job.size(); ++rank) {
        succeed(sends[rank]);
        for (size_t i = 0; i < count; ++i) ASSERT_EQ(receives[rank][i].succeed().bytes, pattern(length, i));
    }
}

TEST(Buffering, SmallSendsWaitForNoReceiveUpToTheBudget) {
    constexpr size_t budget = 100 * KiB;
    Rig job({.settings = {fmt::format("MAX_UNEXPECTED={}", budget), "MAX_ENVELOPES=1M"}});
    for (const size_t length : {200, 129, 160}) send_round_before_receiving(job, length, budget / length);
}

TEST(Buffering, TheFirstSmallSendToAPeerWaitsForNoReceive) {
    Rig job({.settings = {"MAX_UNEXPECTED=1M"}});
    job[0].send(job[1], stream_tag, pattern(200)).succeed();
    EXPECT_EQ(job[1].receive(job[0], stream_tag, 200).succeed().bytes, pattern(200));
}

TEST(Buffering, ARefusalLastsOnlyWhileTheBudgetIsFull) {
    Rig job({.settings = {"MAX_UNEXPECTED=16K", "MAX_ENVELOPES=1M"}});
    for (size_t i = 0; i < 120; ++i) job[0].send(job[1], stream_tag, pattern(200));
    job.until([&] { return job[1].counter("envelopes.used") == 120; });
    for (size_t i = 0; i < 120; ++i) job[1].receive(job[0], stream_tag, 200).succeed();
    send_round_before_receiving(job, 200, 80);
}

TEST(Buffering, AnUnmatchedSendBelow64KiBIsCopiedWithinHalfOfTheBudget) {
    constexpr size_t length = 60'000, fitting = 4;
    Rig job({.settings = {"MAX_RETAINED=512K", "MAX_ENVELOPES=1M"}});
    std::vector<Operation> sends;
    for (size_t i = 0; i < fitting + 2; ++i)
        sends.push_back(job[0].send(job[1], stream_tag, pattern(length, i), {.flags = WEIR_NO_CANCEL}));
    for (size_t i = 0; i < fitting; ++i) {
        const Bytes& buffer = sends[i].succeed().bytes;
        ASSERT_EQ(buffer.size(), length);
        std::ranges::fill(const_cast<Bytes&>(buffer), 0);
    }
    job[0].send(job[1], awaited_tag, {}, {.flags = WEIR_DELIVERED}).succeed();
    EXPECT_FALSE(sends[fitting].done());
    for (size_t i = 0; i < sends.size(); ++i)
        EXPECT_EQ(job[1].receive(job[0], stream_tag, length).succeed().bytes, pattern(length, i));
    succeed(sends);
    job.until([&] { return job[0].counter("retained.used") < length; });
}

TEST(Buffering, TinySendsRoundARingPassTheSoftMark) {
    Rig job({.workers = 3, .settings = {"MAX_UNEXPECTED=64K", "MAX_ENVELOPES=4096"}});
    send_round_before_receiving(job, 1, 300);
}

}  // namespace
}  // namespace weir::test
