// Long operations that are cut short: by resets, by a region that closes, and by a cancel.
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "tests/service/hosts.hpp"
#include "tests/sessions/faults.hpp"
#include "tests/sessions/relay.hpp"
#include "tests/sessions/rig.hpp"

namespace weir::test {
namespace {

TEST(RelayedTransfer, EndsThoughNoConnectionCarriesMuchOfIt) {
    isolated([] {
        enter_sandbox();
        const Relay relay([] { return 100 * KiB; });
        Context context(alone());
        Worker worker(context);
        Exchange exchange(worker, alone());
        exchange.echo(MiB);
        exchange.finish();
        exchange.access(MiB + MiB / 2);
        exchange.finish();
        figure("{} resets", relay.resets());
        EXPECT_GE(relay.resets(), 60u);
    });
}

TEST(RelayedTransfer, GoesOnThoughOnlyOneEndLearnsOfAReset) {
    isolated([] {
        enter_sandbox();
        const Relay relay([] { return MiB; }, Relay::Reset::client_only);
        Context context(alone());
        Worker worker(context);
        Exchange exchange(worker, alone());
        exchange.echo(MiB);
        exchange.finish();
        EXPECT_GT(relay.resets(), 0u);
    });
}

TEST(Traffic, OfARegionIsCountedThoughItsConnectionsBreak) {
    const Breaker breaker;
    Job job(2, alone());
    const Region region(job[0], Bytes(64 * KiB));
    constexpr uint64_t rounds = 5;
    for (uint64_t round = 0; round < rounds; ++round) {
        job[1].put(job[0], region.key, 0, pattern(64 * KiB), {.flags = WEIR_DELIVERED}).succeed();
        job[1].get(job[0], region.key, 0, KiB).succeed();
        const uint64_t resumed = job[1].counter("sessions.resumed");
        EXPECT_GT(breaker.break_all(), 0U);
        job.until([&] {
            job[1].send(job[0], 1, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
            return job[1].counter("sessions.resumed") > resumed;
        });
    }
    check(job[1].close());
    const weir_region_info traffic = region.traffic();
    EXPECT_EQ((std::array{traffic.puts, traffic.gets, traffic.bytes_written, traffic.bytes_read}),
              (std::array{rounds, rounds, rounds * 64 * KiB, rounds * KiB}));
}

// Over RDMA, the close has the counts still to send, and the target cannot confirm them.
TEST(Traffic, ThatIsUnreportedHoldsUpNoClose) {
    for (const bool breaks : {false, true}) {
        const Breaker breaker;
        Child target([](Channel& parent) {
            Job job(1, alone());
            const Region region(job[0], Bytes(64 * KiB));
            parent.tell(job[0].address());
            parent.tell(region.key);
            job.until([&] { return parent.has_news(); });
        });
        Job job(1, alone());
        const weir_peer peer = job[0].add(target.hear<weir_address>());
        const auto key = target.hear<uint64_t>();
        for (int round = 0; round < 3; ++round) job[0].get(peer, key, 0, 64 * KiB).succeed();
        job[0].send(peer, 1, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
        target.stop();
        if (breaks) breaker.break_all(), idle(job[0], 50 * millisecond);
        EXPECT_EQ(job[0].close(), WEIR_OK) << breaks << weir_last_error();
    }
}

// The parameter says whether the connection breaks just before the region closes.
class ClosingRegion : public testing::TestWithParam<bool> {};

TEST_P(ClosingRegion, GivesAPutTheStatusThatSaysHowMuchWasWritten) {
    constexpr size_t length = 8 * MiB;
    Bytes ones(length, 1);
    const Bytes zeros(length);
    const Breaker breaker;
    // Too little to pin the region, so that on verbs too the put comes in pieces.
    Job job(2, alone({"MAX_PINNED=6M"}));
    job[0].send(job[1], 0, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    size_t partial = 0;
    const auto close_after = [&](size_t written_first, size_t count) {
        SCOPED_TRACE(fmt::format("{} segments, closed after {} bytes", count, written_first));
        std::vector<iovec> segments;
        for (size_t at = 0; at < length; at += length / count)
            segments.push_back({&ones[at], length / count});
        Region region(job[1], zeros);
        const Operation put = job[0].post([&](void* user) {
            return weir_putv(job[0], job[0].peer(job[1]), region.key, 0, segments.data(), count, user,
                             nullptr);
        });
        const volatile uint8_t* bytes = region.bytes.data();
        if (written_first > 0) job.until([&] { return bytes[written_first - 1] != 0; });
        if (GetParam()) breaker.break_all();
        check(region.close());
        const Bytes at_close = region.bytes;

        const Completion& end = put.wait();
        EXPECT_TRUE(region.bytes == at_close);
        if (at_close == zeros) {
            EXPECT_TRUE(ended_with(end, WEIR_ERR_ACCESS));
        } else if (at_close != ones || end.status != WEIR_OK) {
            EXPECT_TRUE(ended_with(end, WEIR_ERR_PARTIAL));
            ++partial;
        }
    };
    for (const size_t written_first : {size_t{0}, size_t{1}, MiB, length / 2, length})
        close_after(written_first, 1);
    // One call can send all of a single segment, while the target's progress thread takes it. Many segments
    // need many calls.
    for (const size_t written_first : {size_t{1}, MiB, length / 2})
        close_after(written_first, WEIR_MAX_SEGMENTS);
    EXPECT_GT(partial, 0u);
    EXPECT_EQ(job.total("peers.lost"), 0u);
}

TEST_P(ClosingRegion, RefusesNoShortPutOrAtomicThatItHadTaken) {
    const Breaker breaker;
    Job job(2, alone());
    for (int round = 0; round < 20; ++round) {
        Region region(job[1], Bytes(16));
        job[0].get(job[1], region.key, 0, 8).succeed();
        const uint64_t one = 1;
        const Operation put = job[0].put(job[1], region.key, 0, Bytes(8, 1));
        const Operation add = job[0].atomic(job[1], region.key, 8,
                                            {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one});
        if (round % 2) job[1].poll();
        if (GetParam()) breaker.break_all();
        check(region.close());
        const Bytes at_close = region.bytes;

        // After a break, an RDMA write may or may not have landed.
        if (!GetParam() || put.wait().status != WEIR_ERR_PARTIAL) {
            EXPECT_TRUE(ended_with(put.wait(), at_close[0] ? WEIR_OK : WEIR_ERR_ACCESS));
        }
        EXPECT_TRUE(ended_with(add.wait(), at_close[8] ? WEIR_OK : WEIR_ERR_ACCESS));
        EXPECT_EQ(region.bytes, at_close);
    }
    EXPECT_EQ(job.total("peers.lost"), 0u);
}

TEST_P(ClosingRegion, FailsTheLatePutOfAStoppedPeerAlone) {
    const Breaker breaker;
    Context context(alone());
    Worker worker(context);
    Region region(worker, Bytes(16));
    Partner partner(
        worker, alone(),
        [&](Worker& own, weir_peer caller, Channel& parent) {
            check(await(own, own.put(caller, region.key, 0, Bytes(8, 1), {.flags = WEIR_DELIVERED})).status);
            parent.tell(true);
            raise(SIGSTOP);
            const Operation put = own.put(caller, region.key, 8, Bytes(8, 1));
            const Operation send = own.send(caller, 0, pattern(8), {.flags = WEIR_DELIVERED});
            const Completion end = await(own, put);
            EXPECT_TRUE(end.status == WEIR_ERR_ACCESS || end.status == WEIR_ERR_PARTIAL) << end.why;
            EXPECT_TRUE(ended_with(await(own, send), WEIR_OK));
            EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
        },
        on_node(1));
    partner.hear<bool>();
    waitpid(partner.pid(), nullptr, WUNTRACED);
    if (GetParam()) breaker.break_all();
    check(region.close());
    partner.resume();
    EXPECT_EQ(await(worker, worker.receive(partner.peer, 0, 8)).bytes, pattern(8));
    EXPECT_EQ(partner.wait(), 0);
    EXPECT_EQ(region.bytes[8], 0);
}

INSTANTIATE_TEST_SUITE_P(With, ClosingRegion, testing::Bool(),
                         [](const auto& broken) { return broken.param ? "ABreak" : "NoBreak"; });

// The operation that is given up, and whether its deadline does it.
class GivenUp : public testing::TestWithParam<std::tuple<weir_kind, bool>> {};

TEST_P(GivenUp, OnAStoppedPeerFailsNothingElse) {
    constexpr size_t length = 16 * MiB, others = 20;
    const weir_kind kind = std::get<weir_kind>(GetParam());
    const bool by_deadline = std::get<bool>(GetParam());
    const Shared<std::array<uint8_t, length>> remote;
    remote->fill(1);
    Context context(alone());
    Worker worker(context);
    Partner partner(
        worker, alone(),
        [&](Worker& own, weir_peer caller, Channel& parent) {
            weir_region* region = nullptr;
            uint64_t key = 0;
            check(weir_region_open(own, remote->data(), length, read_write, nullptr, &region));
            check(weir_region_key(region, &key));
            own.post([&](void* user) {
                return kind == WEIR_RECEIVE
                           ? weir_send(own, caller, 1, remote->data(), length, user, nullptr)
                           : weir_receive(own, caller, 1, remote->data(), length, user, nullptr);
            });
            parent.tell(key);
            for (size_t index = 0; index < others; ++index) {
                const Completion end = await(own, own.receive(caller, 2, MiB));
                ASSERT_TRUE(ended_with(end, WEIR_OK));
                own.send(caller, 2, end.bytes);
            }
            await(own, [&] { return parent.has_news(); });
            EXPECT_EQ(own.counter("peers.lost"), 0u);
        },
        on_node(1));
    const auto key = partner.hear<uint64_t>();
    await(worker, worker.get(partner.peer, key, 0, 8));

    Bytes buffer(length);
    const auto options = sized<weir_options>({.timeout_ms = by_deadline ? 200 : 0});
    const Operation doomed = worker.post([&](void* user) {
        void* bytes = buffer.data();
        switch (kind) {
            case WEIR_SEND: return weir_send(worker, partner.peer, 1, bytes, length, user, &options);
            case WEIR_RECEIVE: return weir_receive(worker, partner.peer, 1, bytes, length, user, &options);
            case WEIR_PUT: return weir_put(worker, partner.peer, key, 0, bytes, length, user, &options);
            default: return weir_get(worker, partner.peer, key, 0, bytes, length, user, &options);
        }
    });
    const volatile uint8_t *here = buffer.data(), *there = remote->data();
    eventually([&] { return worker.poll(), *here == *there || doomed.done(); });
    partner.stop();
    std::vector<Operation> sends, replies;
    const auto message = [](size_t index) {
        return pattern(index % 5 == 4 ? 200 * KiB : 100 * index, index);
    };
    for (size_t index = 0; index < others; ++index) {
        sends.push_back(
            worker.send(partner.peer, 2, message(index), {.flags = index % 2 ? WEIR_DELIVERED : 0}));
        replies.push_back(worker.receive(partner.peer, 2, MiB));
    }
    idle(worker, 20 * millisecond);
    if (!by_deadline) weir_cancel(worker, doomed.user());
    const Completion end = await(worker, doomed);
    // An adapter may finish it without the process.
    if (end.status != WEIR_OK) {
        EXPECT_TRUE(ended_with(end, by_deadline ? WEIR_ERR_TIMEOUT : WEIR_ERR_CANCELED));
    }
    std::memset(buffer.data(), 2, length);

    partner.resume();
    for (size_t index = 0; index < others; ++index) {
        EXPECT_TRUE(ended_with(await(worker, sends[index]), WEIR_OK));
        const Completion reply = await(worker, replies[index]);
        ASSERT_TRUE(ended_with(reply, WEIR_OK));
        EXPECT_TRUE(reply.bytes == message(index));
    }
    EXPECT_TRUE(buffer == Bytes(length, 2)) << "the buffer was written after its completion";
    EXPECT_EQ(std::memchr(remote->data(), 2, length), nullptr) << "the buffer was read after its completion";
    EXPECT_EQ(worker.counter("peers.lost"), 0u);
    partner.tell(true);
    EXPECT_EQ(partner.wait(), 0);
}

std::string name_given_up(const testing::TestParamInfo<GivenUp::ParamType>& info) {
    constexpr const char* kinds[] = {"Send", "Receive", "Put", "Get"};
    const auto [kind, by_deadline] = info.param;
    return fmt::format("{}By{}", kinds[kind - WEIR_SEND], by_deadline ? "Deadline" : "Cancel");
}

INSTANTIATE_TEST_SUITE_P(A, GivenUp,
                         testing::Values(std::tuple(WEIR_SEND, false), std::tuple(WEIR_RECEIVE, true),
                                         std::tuple(WEIR_PUT, true), std::tuple(WEIR_GET, false)),
                         name_given_up);

// Nothing is received until the sender has closed, so none may wait for its receive.
TEST(Flood, ThatIsReplayedIsBufferedAgain) {
    constexpr size_t length = 900, messages = 600;
    Context context(alone());
    Worker worker(context);
    Partner receiver(worker, alone(), [&](Worker& own, weir_peer caller, Channel& parent) {
        parent.hear<bool>();
        for (size_t index = 0; index < messages; ++index)
            ASSERT_EQ(await(own, own.receive(caller, 0, length)).bytes, pattern(length, index));
    });
    const Breaker breaker;
    size_t breaks = 0;
    for (size_t index = 0; index < messages; ++index) {
        const bool is_last_of_burst = index % 100 == 99;
        if (index % 100 == 60) receiver.stop();
        const Operation send = worker.send(receiver.peer, 0, pattern(length, index));
        if (index % 100 < 60) check(await(worker, send).status);
        if (!is_last_of_burst) continue;
        // Sends complete without a connection, so a later burst may end before the redial.
        breaks += breaker.break_all();
        receiver.resume();
        check(await(worker, send).status);
    }
    EXPECT_GT(breaks, 0u);
    EXPECT_EQ(worker.close(), WEIR_OK) << weir_last_error();
    receiver.tell(true);
    EXPECT_EQ(receiver.wait(), 0);
}

}  // namespace
}  // namespace weir::test
