// A polite client beside one that is stopped, floods, or sends what nobody receives.
#include <algorithm>
#include <set>

#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

constexpr uint64_t polite_tag = 1 << 20;
const weir_options any_tag{.ignore = UINT64_MAX};

// A process that sends pattern(length, tag) on tags from 0, and ends once all have gone.
class Uploader : public Child {
public:
    Uploader(const std::vector<size_t>& lengths, size_t window)
        : Child([&](Channel& parent) {
              Job job(1, alone());
              const weir_peer server = job[0].add(parent.hear<weir_address>());
              std::deque<Operation> sends;
              for (size_t tag = 0; tag < lengths.size() || !sends.empty();) {
                  if (tag < lengths.size() && sends.size() < window) {
                      sends.push_back(job[0].send(server, tag, pattern(lengths[tag], tag)));
                      ++tag;
                  } else {
                      sends.front().succeed();
                      sends.pop_front();
                  }
              }
              check(job[0].close());
          }) {}
};

// A server that keeps a few receives posted for any peer, and a polite client. It reads no neighbour's
// memory, since that works on a stopped one too.
struct Pool {
    explicit Pool(uint64_t flags = 0) : server(job.join(flags)) {}

    void fill(size_t count, size_t capacity) {
        while (receives.size() < count)
            receives.push_back(server.receive(WEIR_ANY_PEER, 0, capacity, any_tag));
    }
    // Checks each that has completed, and posts it again.
    void serve(size_t capacity) {
        const size_t count = receives.size();
        std::erase_if(receives, [&](const Operation& receive) {
            if (!receive.done()) return false;
            const Completion& got = receive.succeed();
            EXPECT_TRUE(got.bytes == pattern(got.length, got.tag)) << got.tag;
            got.tag == polite_tag ? void(++polite_served) : uploaded.push_back(got.tag);
            return true;
        });
        fill(count, capacity);
    }
    void serve_until(size_t capacity, const std::function<bool()>& condition) {
        job.until([&] { return serve(capacity), condition(); });
    }
    void send_politely() {
        polite.send(server, polite_tag, pattern(8, polite_tag), {.flags = WEIR_DELIVERED}).succeed();
    }

    Job job{0, alone({"SINGLE_COPY=no"})};
    Worker& server;
    Worker& polite = job.join();
    std::vector<Operation> receives;
    std::vector<uint64_t> uploaded;
    size_t polite_served = 0;
};

class StoppedUpload : public testing::Test {
protected:
    static constexpr size_t count = 12, length = 200 * KiB;

    // Its requests have all arrived.
    weir_peer stop_beside(Pool& pool) {
        uploader_.tell(pool.server.address());
        const weir_peer peer = pool.server.await_message(WEIR_ANY_PEER, count - 1).peer;
        uploader_.stop();
        return peer;
    }

    void expect_whole_upload(Pool& pool) {
        uploader_.resume();
        pool.fill(1, length);
        pool.serve_until(length, [&] { return pool.uploaded.size() == count; });
        EXPECT_TRUE(std::ranges::is_sorted(pool.uploaded));
    }

    Uploader uploader_{std::vector(count, length), count};
};

TEST_F(StoppedUpload, GivesItsReceivesBackAndLosesNothing) {
    Pool pool;
    const weir_peer stopped = stop_beside(pool);
    pool.fill(1, length);
    pool.send_politely();
    pool.serve_until(length, [&] { return pool.polite_served == 1; });
    EXPECT_TRUE(pool.server.query(stopped).flags & WEIR_PEER_STALLED);
    EXPECT_EQ(pool.server.query(stopped).messages_waiting, count);

    uploader_.resume();
    pool.serve_until(length, [&] { return pool.uploaded.size() == count; });
    EXPECT_TRUE(std::ranges::is_sorted(pool.uploaded));
    EXPECT_EQ(uploader_.wait(), 0);
}

TEST_F(StoppedUpload, FailsNoReceiveIfItIsThenKilled) {
    Pool pool(WEIR_WORKER_EVENTS);
    stop_beside(pool);
    pool.fill(4, length);
    pool.send_politely();
    pool.serve_until(length, [&] { return pool.polite_served == 1; });
    uploader_.kill();
    pool.serve_until(length, [&] { return pool.server.events.back().kind == WEIR_EVENT_PEER_LOST; });
    EXPECT_EQ(pool.server.counter("envelopes.used"), 0u);
    pool.send_politely();
    pool.serve_until(length, [&] { return pool.polite_served == 2; });
}

TEST_F(StoppedUpload, GivesBackABufferForSeveralMessages) {
    Pool pool;
    stop_beside(pool);
    const Operation several =
        pool.server.receive(WEIR_ANY_PEER, 0, 2 * length, {.flags = WEIR_MULTIPLE, .ignore = UINT64_MAX});
    pool.send_politely();
    EXPECT_EQ(several.succeed().flags, WEIR_NO_MESSAGE);
    EXPECT_TRUE(several.parts().empty());

    uploader_.resume();
    pool.fill(1, length);
    pool.serve_until(length, [&] { return pool.uploaded.size() == count && pool.polite_served == 1; });
    EXPECT_TRUE(std::ranges::is_sorted(pool.uploaded));
}

TEST_F(StoppedUpload, KeepsItsReceiveInAStrictWorker) {
    Pool pool(WEIR_WORKER_STRICT);
    stop_beside(pool);
    pool.fill(1, length);
    pool.send_politely();
    idle(pool.server, 300 * millisecond);
    uploader_.resume();
    EXPECT_EQ(pool.receives[0].succeed().tag, 0u);
}

TEST(Fairness, MessagesThatAreTakenBackKeepTheirPlaceAmongThoseThatWait) {
    Uploader uploader({8, 200 * KiB, 8}, 3);
    Pool pool;
    uploader.tell(pool.server.address());
    pool.server.await_message(WEIR_ANY_PEER, 2);
    uploader.stop();
    const Operation picky = pool.server.receive(WEIR_ANY_PEER, 1, 200 * KiB, {.ignore = polite_tag});
    pool.polite.send(pool.server, polite_tag | 1, pattern(8));
    EXPECT_EQ(picky.succeed().tag, polite_tag | 1);

    uploader.resume();
    pool.fill(1, 200 * KiB);
    pool.serve_until(200 * KiB, [&] { return pool.uploaded.size() == 3; });
    EXPECT_EQ(pool.uploaded, (std::vector<uint64_t>{0, 1, 2}));
}

TEST(Fairness, AReceiveThatWasOvertakenIsNotTakenBack) {
    Uploader uploader({200 * KiB, 8, 200 * KiB}, 3);
    Pool pool;
    uploader.tell(pool.server.address());
    pool.server.await_message(WEIR_ANY_PEER, 2);
    uploader.stop();
    pool.fill(3, 200 * KiB);
    pool.send_politely();
    EXPECT_EQ(pool.receives[2].succeed().tag, polite_tag);

    uploader.resume();
    pool.fill(4, 200 * KiB);
    for (const auto& [receive, tag] : {std::pair{0, 0U}, {1, 1}, {3, 2}})
        EXPECT_EQ(pool.receives[receive].succeed().tag, tag);
}

// A stopped process that has sent large and small messages in turn, so that its large ones are overtaken.
class Overtaker : public Child {
public:
    static constexpr size_t length = 200 * KiB, count = 4;

    Overtaker()
        : Child([](Channel& parent) {
              Job job(1, alone());
              const weir_peer server = job[0].add(parent.hear<weir_address>());
              std::vector<Operation> sends;
              sends.reserve(count);
              for (size_t tag = 0; tag < count; ++tag)
                  sends.push_back(job[0].send(server, tag, pattern(tag % 2 ? 8 : length, tag)));
              for (const Operation& send : sends) parent.tell(send.wait().status);
              check(job[0].close());
          }) {}

    void stop_beside(Worker& server) {
        tell(server.address());
        peer = server.await_message(WEIR_ANY_PEER, count - 1).peer;
        stop();
    }

    weir_peer peer = 0;
};

TEST(Fairness, AStoppedClientThatKeepsTheOnlyBufferLosesThatMessageLoudly) {
    constexpr size_t capacity = Overtaker::length + 8;
    Overtaker client;
    Pool pool;
    client.stop_beside(pool.server);
    const weir_options multiple{.flags = WEIR_MULTIPLE, .ignore = UINT64_MAX};
    const Operation first = pool.server.receive(WEIR_ANY_PEER, 0, capacity, multiple);
    pool.send_politely();
    const Completion& failed = first.wait();
    EXPECT_EQ(failed.status, WEIR_ERR_TIMEOUT);
    EXPECT_EQ(failed.peer, client.peer);
    EXPECT_EQ(failed.tag, 0u);
    EXPECT_TRUE(mentions(failed.why, "was waited for"));
    ASSERT_EQ(first.parts().size(), 1u);
    EXPECT_EQ(first.parts()[0].tag, 1u);

    // Its other messages do not take the buffer again, and are not lost.
    pool.fill(1, capacity);
    pool.serve_until(capacity, [&] { return pool.polite_served == 1; });
    EXPECT_TRUE(pool.server.query(client.peer).flags & WEIR_PEER_STALLED);
    client.resume();
    pool.serve_until(capacity, [&] { return pool.uploaded.size() == 2; });
    EXPECT_EQ(pool.uploaded, (std::vector<uint64_t>{2, 3}));
    for (const weir_status status : {WEIR_ERR_CANCELED, WEIR_OK, WEIR_OK, WEIR_OK}) {
        pool.job.until([&] { return client.has_news(); });
        EXPECT_EQ(client.hear<weir_status>(), status);
    }
}

TEST_F(StoppedUpload, GivesBackAReceiveThatWasCanceledTooLateAndLosesNothing) {
    Pool pool;
    stop_beside(pool);
    const Operation late =
        pool.server.receive(WEIR_ANY_PEER, 0, length, {.flags = WEIR_NO_CANCEL, .ignore = UINT64_MAX});
    EXPECT_EQ(weir_cancel(pool.server, late.user()), WEIR_ERR_INVALID);
    EXPECT_EQ(late.wait().status, WEIR_ERR_CANCELED);
    expect_whole_upload(pool);
}

TEST_F(StoppedUpload, GivesBackACanceledBufferForManyAndLosesNothing) {
    Pool pool;
    stop_beside(pool);
    const Operation several =
        pool.server.receive(WEIR_ANY_PEER, 0, 2 * count * length,
                            {.flags = WEIR_MULTIPLE | WEIR_NO_CANCEL, .ignore = UINT64_MAX});
    several.cancel();
    EXPECT_EQ(several.wait().status, WEIR_ERR_CANCELED);
    expect_whole_upload(pool);
}

TEST_F(StoppedUpload, GivesBackAFullBufferForManyThatWasCanceledTooLate) {
    Pool pool;
    stop_beside(pool);
    const Operation full = pool.server.receive(
        WEIR_ANY_PEER, 0, 3 * length, {.flags = WEIR_MULTIPLE | WEIR_NO_CANCEL, .ignore = UINT64_MAX});
    EXPECT_EQ(weir_cancel(pool.server, full.user()), WEIR_ERR_INVALID);
    EXPECT_TRUE(full.succeed().flags & WEIR_NO_MESSAGE);
    expect_whole_upload(pool);
}

TEST(Fairness, AClientThatIsAddedStaysOneOnlyWhereTheWorkerKeepsItsClients) {
    for (const uint64_t flags : {0U, WEIR_WORKER_KEEPS_CLIENTS}) {
        Pool pool(flags);
        const auto is_client = [&](const Worker& other) {
            return (pool.server.query(pool.server.add(other.address())).flags & WEIR_PEER_CLIENT) != 0;
        };
        pool.send_politely();
        EXPECT_EQ(is_client(pool.polite), flags != 0);
        EXPECT_FALSE(is_client(pool.job.join())) << "it was added before it came";
    }
}

TEST(Fairness, AClientHearsOfAMessageThatWasGivenUpAfterItsSendHadCompleted) {
    constexpr size_t length = 48 * KiB;
    Child client([](Channel& parent) {
        Job job(1, alone());
        const weir_peer server = job[0].add(parent.hear<weir_address>());
        job[0].send(server, 0, pattern(length), {.flags = WEIR_NO_CANCEL}).succeed();
        job[0].send(server, 1, pattern(8)).succeed();
        job[0].receive(server, 0, 0).succeed();
        for (const uint64_t tag : {2, 3}) parent.tell(job[0].send(server, tag, pattern(8)).wait().status);
        check(job[0].close());
    });
    Pool pool;
    client.tell(pool.server.address());
    const weir_peer stopped = pool.server.await_message(WEIR_ANY_PEER, 1).peer;
    client.stop();
    const Operation kept = pool.server.receive(WEIR_ANY_PEER, 0, length, any_tag);
    pool.server.receive(stopped, 0, 8, any_tag).succeed();
    pool.send_politely();
    EXPECT_EQ(kept.wait().status, WEIR_ERR_TIMEOUT);

    client.resume();
    pool.server.send(stopped, 0, Bytes()).succeed();
    for (const weir_status status : {WEIR_ERR_CANCELED, WEIR_OK}) {
        pool.job.until([&] { return client.has_news(); });
        EXPECT_EQ(client.hear<weir_status>(), status);
    }
}

TEST(Fairness, AMessageThatIsOvertakenFailsOnlyOnceAnotherStarvesForItsReceive) {
    Uploader uploader({200 * KiB, 8, 8}, 3);
    Pool pool;
    uploader.tell(pool.server.address());
    const weir_peer stopped = pool.server.await_message(WEIR_ANY_PEER, 2).peer;
    uploader.stop();
    const Operation kept = pool.server.receive(WEIR_ANY_PEER, 0, 200 * KiB, {.ignore = polite_tag | 2});
    pool.server.receive(stopped, 0, 8, any_tag).succeed();
    pool.polite.send(pool.server, 5, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    idle(pool.server, 1500 * millisecond);
    EXPECT_FALSE(kept.done());
    pool.send_politely();
    EXPECT_EQ(kept.wait().status, WEIR_ERR_TIMEOUT);
}

TEST(Fairness, ABufferThatEndsAtAGapSaysSoThoughItWaitsForAnotherPeer) {
    Uploader slow({200 * KiB}, 1), killed({200 * KiB, 8}, 2);
    Pool pool(WEIR_WORKER_EVENTS);
    slow.tell(pool.server.address());
    const weir_peer added = pool.server.await_message(WEIR_ANY_PEER, 0).peer;
    pool.server.add(pool.server.query(added).address);  // so it keeps its place in the buffer
    slow.stop();
    killed.tell(pool.server.address());
    pool.server.await_message(WEIR_ANY_PEER, 1);
    killed.kill();
    pool.job.until([&] { return pool.server.events.back().kind == WEIR_EVENT_PEER_LOST; });

    const Operation several =
        pool.server.receive(WEIR_ANY_PEER, 0, MiB, {.flags = WEIR_MULTIPLE, .ignore = UINT64_MAX});
    idle(pool.server, 700 * millisecond);  // for the dead one to be asked after
    slow.resume();
    EXPECT_EQ(several.wait().status, WEIR_ERR_PEER_LOST) << several.wait().why;
    EXPECT_EQ(several.parts().size(), 1u);
}

TEST(Fairness, ADisconnectLetsNothingThatWasSetAsidePassTheGap) {
    Uploader uploader({200 * KiB, 8}, 2);
    Pool pool;
    uploader.tell(pool.server.address());
    const weir_peer stopped = pool.server.await_message(WEIR_ANY_PEER, 1).peer;
    uploader.stop();
    pool.fill(1, 200 * KiB);
    pool.send_politely();
    pool.serve_until(200 * KiB, [&] { return pool.polite_served == 1; });
    check(weir_peer_disconnect(pool.server, stopped));
    EXPECT_EQ(pool.server.counter("envelopes.used"), 0u);
    pool.send_politely();
    EXPECT_EQ(pool.receives[0].succeed().tag, polite_tag);
}

TEST(Fairness, AnUploadThatIsStoppedAgainAndAgainArrivesWholeAndOnce) {
    Dice dice;
    std::vector<size_t> lengths(120);
    for (size_t& length : lengths) length = dice.one_in(4) ? dice.below(2000) : 20 * KiB + dice.below(MiB);
    Uploader uploader(lengths, 16);
    Pool pool;
    uploader.tell(pool.server.address());
    pool.fill(3, 2 * MiB);
    for (size_t stops = 1; stops <= 5; ++stops) {
        pool.serve_until(2 * MiB, [&] { return pool.uploaded.size() >= 15 * stops; });
        if (pool.uploaded.size() > 100) break;
        uploader.stop();
        const size_t served = pool.polite_served + 4;
        for (int request = 0; request < 4; ++request) pool.send_politely();
        pool.serve_until(2 * MiB, [&] { return pool.polite_served == served; });
        uploader.resume();
    }
    pool.serve_until(2 * MiB, [&] { return pool.uploaded.size() == lengths.size(); });
    EXPECT_EQ(std::set(pool.uploaded.begin(), pool.uploaded.end()).size(), lengths.size());
    EXPECT_EQ(uploader.wait(), 0);
}

TEST(Fairness, AReceiveForAnyPeerTakesSendersInTurn) {
    Job job(1, alone());
    Worker &server = job[0], &flooder = job.join(), &polite = job.join();
    for (int stray = 0; stray < 10; ++stray)
        job.join().send(server, 99, {}, {.flags = WEIR_DELIVERED}).succeed();
    for (uint8_t number = 0; number < 200; ++number) flooder.send(server, 1, {number});
    flooder.send(server, 1, {200}, {.flags = WEIR_DELIVERED}).succeed();
    polite.send(server, 1, Bytes(8), {.flags = WEIR_DELIVERED}).succeed();

    uint8_t passed = 0;
    for (;; ++passed) {
        const weir_message next = server.await_message(WEIR_ANY_PEER, 1);
        const Completion got = server.receive(WEIR_ANY_PEER, 1, 8).succeed();
        ASSERT_EQ(got.peer, next.peer);
        if (got.length == 8) break;
        ASSERT_EQ(got.bytes, Bytes{passed});
    }
    EXPECT_LE(passed, 2);
}

// Gives the flooder's handle at the server, once that holds it back.
weir_peer flood(Job& job, size_t count, size_t length) {
    Worker& flooder = job.join();
    for (size_t sent = 0; sent < count; ++sent) flooder.send(job[0], 99, Bytes(length));
    const weir_peer peer = job[0].await_message(WEIR_ANY_PEER, 99).peer;
    job.until([&] { return job[0].query(peer).flags & WEIR_PEER_HELD; });
    return peer;
}

TEST(Fairness, WhatNobodyReceivesTakesHalfOfTheRoomAtMost) {
    Job job(1, alone({"MAX_ENVELOPES=4096", "MAX_UNEXPECTED=256K"}));
    Worker& server = job[0];
    const Operation standing = server.receive(WEIR_ANY_PEER, 1, 8);
    const weir_peer stray = flood(job, 5000, 1000);
    idle(server, 200 * millisecond);
    EXPECT_LE(server.counter("envelopes.peak"), 2048u);
    EXPECT_LE(server.counter("unexpected.peak"), 128 * KiB);

    Worker& polite = job.join();
    for (int buffered = 0; buffered < 20; ++buffered)
        polite.send(server, 2, Bytes(1000), {.flags = WEIR_DELIVERED}).succeed();
    polite.send(server, 1, pattern(8));
    EXPECT_EQ(standing.succeed().bytes, pattern(8));

    check(weir_peer_disconnect(server, stray));
    EXPECT_EQ(server.counter("envelopes.used"), 20u);
}

TEST(Fairness, AClientThatWasHeldGoesOnAsItsMessagesAreReceived) {
    Job job(1, alone({"MAX_ENVELOPES=1024"}));
    flood(job, 3000, 8);
    for (int taken = 0; taken < 3000; ++taken) job[0].receive(WEIR_ANY_PEER, 99, 8).succeed();
    EXPECT_LE(job[0].counter("envelopes.peak"), 512u);
}

TEST(Patience, AReceiveForAClientThatStaysHeldFailsAlone) {
    Job job(1, alone({"MAX_ENVELOPES=1024"}));
    const Operation standing = job[0].receive(WEIR_ANY_PEER, 1, 8);
    const Operation directed = job[0].receive(flood(job, 1000, 8), 1, 8);
    EXPECT_EQ(next_completion(job[0]).status, WEIR_ERR_LIMIT);
    EXPECT_EQ(job[0].counter("operations.used"), 1u);
    EXPECT_TRUE(mentions(job.context.log().at(0), "a client's share"));
}

}  // namespace
}  // namespace weir::test
