// Which receive gets which message: tags, masks, sources, probes, claims and order.
#include <algorithm>
#include <list>
#include <random>

#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

weir_status probe(Worker& worker, Peer from, uint64_t tag, weir_options options = {}) {
    auto message = sized<weir_message>();
    options = sized(options);
    return weir_probe(worker, worker.peer(from), tag, &message, &options);
}

using Matching = Pair;

TEST_F(Matching, EveryBitOfATagCounts) {
    std::vector<Operation> receives;
    receives.reserve(64);
    for (int bit = 0; bit < 64; ++bit) receives.push_back(b.receive(a, uint64_t{1} << bit, 8));
    for (int bit = 63; bit >= 0; --bit) a.send(b, uint64_t{1} << bit, pattern(8, bit));
    for (int bit = 0; bit < 64; ++bit) EXPECT_EQ(receives[bit].succeed().bytes, pattern(8, bit));
}

TEST_F(Matching, AMaskFreesOnlyItsOwnBits) {
    const Operation masked = b.receive(a, 0x12ff, 0, {.ignore = 0x00ff});
    a.send(b, 0x1334, {});
    a.send(b, 0x1234, {});
    EXPECT_EQ(masked.succeed().tag, 0x1234U);
    EXPECT_EQ(b.receive(a, 0, 0, {.ignore = UINT64_MAX}).succeed().tag, 0x1334U);
}

TEST_F(Matching, TheOldestReceiveWinsWhetherWildOrExact) {
    const std::vector receives{b.receive(WEIR_ANY_PEER, 1, 8), b.receive(a, 1, 8),
                               b.receive(a, 0, 8, {.ignore = 1}), b.receive(a, 1, 8),
                               b.receive(WEIR_ANY_PEER, 0, 8, {.ignore = UINT64_MAX})};
    for (size_t i = 0; i < receives.size(); ++i) a.send(b, 1, pattern(8, i));
    for (size_t i = 0; i < receives.size(); ++i) EXPECT_EQ(receives[i].succeed().bytes, pattern(8, i));
}

TEST_F(Matching, ASmallMessageDoesNotOvertakeALargeOne) {
    a.send(b, 1, pattern(large));
    a.send(b, 1, pattern(1));
    const Operation first = b.receive(a, 1, large);
    EXPECT_EQ(b.receive(a, 1, large).succeed().length, 1U);
    EXPECT_EQ(first.succeed().length, large);
}

TEST_F(Matching, AReceiveFromOnePeerIgnoresTheOthers) {
    const Operation from_a = b.receive(a, 1, 8);
    b.send(b, 1, pattern(8, 1));
    EXPECT_EQ(b.await_message(WEIR_ANY_PEER, 1).peer, b.peer(b));
    EXPECT_EQ(probe(b, a, 1), WEIR_ERR_NOT_FOUND);
    a.send(b, 1, pattern(8, 2));
    EXPECT_EQ(from_a.succeed().bytes, pattern(8, 2));
    EXPECT_EQ(b.receive(WEIR_ANY_PEER, 1, 8).succeed().bytes, pattern(8, 1));
}

TEST_F(Matching, AProbeDrivesProgressAndTakesNothing) {
    EXPECT_EQ(probe(b, a, 1), WEIR_ERR_NOT_FOUND);
    a.send(b, 0x51, pattern(large));
    eventually([&] {
        a.poll();
        return probe(b, a, 0x51) == WEIR_OK;
    });
    const weir_message message = b.await_message(WEIR_ANY_PEER, 0x50, {.ignore = 0xf});
    EXPECT_EQ(std::tuple(message.peer, message.tag, message.length), std::tuple(b.peer(a), 0x51U, large));
    EXPECT_EQ(b.receive(a, 0x51, large).succeed().bytes, pattern(large));
    EXPECT_EQ(probe(b, a, 0x51), WEIR_ERR_NOT_FOUND);
}

TEST_F(Matching, AClaimedMessageGoesOnlyToItsClaimant) {
    for (const size_t size : typical_sizes) {
        const Operation send = a.send(b, 1, pattern(size));
        a.send(b, 1, pattern(9));
        const uint64_t claim = b.await_message(a, 1, {.flags = WEIR_CLAIM}).claim;
        EXPECT_EQ(b.receive(a, 1, 9).succeed().bytes, pattern(9));

        Bytes buffer(size);
        const iovec segment{buffer.data(), size};
        const auto take = [&](void* user) {
            return weir_receive_claimed(b, claim, &segment, 1, user, nullptr);
        };
        const Completion got = b.post(take).succeed();
        EXPECT_EQ(std::tuple(got.peer, got.tag, got.length), std::tuple(b.peer(a), 1U, size));
        EXPECT_EQ(buffer, pattern(size));
        EXPECT_EQ(take(nullptr), WEIR_ERR_INVALID);
        send.succeed();
    }
}

TEST_F(Matching, AProbeLeavesTheLastFailuresSentenceAlone) {
    int users[2];
    for (int& user : users) {
        check(weir_receive(a, WEIR_ANY_PEER, 1, nullptr, 0, &user, nullptr));
        check(weir_cancel(a, &user));
    }
    check(weir_receive(a, a.peer(b), 1, nullptr, 0, users, nullptr));
    check(weir_cancel(a, users));
    weir_completion taken[2];
    size_t count = 0;
    check(weir_poll(a, taken, 2, &count));
    ASSERT_EQ(count, 2U);
    const std::string sentence = taken[0].error;
    auto message = sized<weir_message>();
    EXPECT_EQ(weir_probe(a, WEIR_ANY_PEER, 1, &message, nullptr), WEIR_ERR_NOT_FOUND);
    EXPECT_EQ(taken[0].error, sentence);
    check(weir_poll(a, taken, 2, &count));
}

TEST_F(Matching, AClaimedMessageCanBeDiscarded) {
    for (const size_t size : typical_sizes) {
        const Operation send = a.send(b, 1, pattern(size));
        const uint64_t claim = b.await_message(a, 1, {.flags = WEIR_CLAIM}).claim;
        const auto discard = [&](void* user) {
            return weir_receive_claimed(b, claim, nullptr, 0, user, nullptr);
        };
        EXPECT_EQ(b.post(discard).wait().status, size == 0 ? WEIR_OK : WEIR_ERR_TRUNCATED);
        send.succeed();
    }
    EXPECT_EQ(b.counter("envelopes.used"), 0U);
    EXPECT_EQ(b.counter("unexpected.used"), 0U);
}

// Plays random steps on one receiver, and on a reference of two plain lists.
//
// While only one peer sends, who gets what does not depend on timing. So messages race with receives, and
// are waited for only before another peer sends, or before a probe or a cancel looks at the queues.
class RandomPlay {
public:
    explicit RandomPlay(uint64_t seed) : random_(seed) {}

    void step() {
        const size_t roll = pick(100);
        if (roll < 44) return send();
        if (roll < 88) return post(any_filter());
        settle();
        if (roll < 93) return look(any_filter());
        if (roll < 96) return cancel();
        sender_ = pick(job_.size());
    }

    void finish() {
        while (!unexpected_.empty()) post({any_source, 0, UINT64_MAX});
        settle();
        while (!posted_.empty()) cancel();
        for (const auto& [receive, message] : matches_) verify(receive, message);
        succeed(sends_);
    }

private:
    static constexpr size_t any_source = SIZE_MAX;

    struct Message {
        uint64_t id;
        size_t source;
        uint64_t tag;
        size_t size;
    };
    struct Filter {
        size_t source;
        uint64_t tag;
        uint64_t ignore;

        bool operator()(const Message& message) const {
            return (source == any_source || source == message.source) && ((tag ^ message.tag) & ~ignore) == 0;
        }
    };
    struct Receive {
        Filter accepts;
        size_t room;
        Operation operation;
    };

    size_t pick(size_t choices) { return random_() % choices; }
    size_t any_size() { return sizes_[pick(sizes_.size())]; }
    weir_peer handle(size_t source) {
        return source == any_source ? WEIR_ANY_PEER : receiver_.peer(job_[source]);
    }

    Filter any_filter() {
        const uint64_t masks[]{0, 0, 0, 1, 6, UINT64_MAX};
        return {pick(3) == 0 ? any_source : pick(job_.size()), pick(8), masks[pick(std::size(masks))]};
    }

    void send() {
        const Message message{sends_.size(), sender_, pick(8), any_size()};
        const uint32_t modes[]{0, 0, WEIR_MATCHED, WEIR_DELIVERED, WEIR_NO_CANCEL};
        const weir_options options{.flags = WEIR_WITH_DATA | modes[pick(std::size(modes))],
                                   .data = message.id};
        sends_.push_back(
            job_[sender_].send(receiver_, message.tag, pattern(message.size, message.id), options));
        if (pick(4) == 0) job_.progress();

        const auto taker = std::find_if(posted_.begin(), posted_.end(),
                                        [&](const Receive& receive) { return receive.accepts(message); });
        if (taker == posted_.end()) return unexpected_.push_back(message);
        matches_.emplace_back(*taker, message);
        posted_.erase(taker);
    }

    void post(const Filter& filter) {
        const size_t room = pick(5) == 0 ? any_size() : 64 * KiB + 1;
        const Receive receive{
            filter, room,
            receiver_.receive(handle(filter.source), filter.tag, room, {.ignore = filter.ignore})};
        const auto message = std::find_if(unexpected_.begin(), unexpected_.end(), filter);
        if (message == unexpected_.end()) return posted_.push_back(receive);
        matches_.emplace_back(receive, *message);
        unexpected_.erase(message);
    }

    void settle() {
        succeed({job_[sender_].send(receiver_, 0, {}, {.flags = WEIR_UNTAGGED}),
                 receiver_.receive(job_[sender_], 0, 0, {.flags = WEIR_UNTAGGED})});
    }

    void look(const Filter& filter) {
        auto found = sized<weir_message>();
        const auto options = sized<weir_options>({.ignore = filter.ignore});
        const weir_status status = weir_probe(receiver_, handle(filter.source), filter.tag, &found, &options);
        const auto message = std::find_if(unexpected_.begin(), unexpected_.end(), filter);
        ASSERT_EQ(status, message == unexpected_.end() ? WEIR_ERR_NOT_FOUND : WEIR_OK);
        if (status != WEIR_OK) return;
        EXPECT_EQ(std::tuple(found.data, found.length), std::tuple(message->id, message->size));
    }

    void cancel() {
        if (posted_.empty()) return;
        const auto victim = std::next(posted_.begin(), pick(posted_.size()));
        victim->operation.cancel();
        EXPECT_EQ(victim->operation.wait().status, WEIR_ERR_CANCELED);
        posted_.erase(victim);
    }

    void verify(const Receive& receive, const Message& message) {
        const Completion& got = receive.operation.wait();
        const weir_status status = message.size > receive.room ? WEIR_ERR_TRUNCATED : WEIR_OK;
        ASSERT_EQ(std::tuple(got.status, got.data, got.peer, got.tag, got.full_length),
                  std::tuple(status, message.id, handle(message.source), message.tag, message.size));
        ASSERT_EQ(got.bytes, pattern(std::min(message.size, receive.room), message.id));
    }

    std::mt19937_64 random_;
    const std::vector<size_t> sizes_ = threshold_sizes();
    Rig job_{{.workers = 4}};
    Worker& receiver_ = job_[0];
    size_t sender_ = 1;
    std::vector<Operation> sends_;
    std::list<Receive> posted_;
    std::list<Message> unexpected_;
    std::vector<std::pair<Receive, Message>> matches_;
};

TEST(RandomMatching, AgreesWithTheReference) {
    for (uint64_t seed = 1; seed <= scaled(6) && !HasFailure(); ++seed) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        RandomPlay play(seed);
        for (int step = 0; step < 700; ++step) play.step();
        play.finish();
    }
}

}  // namespace
}  // namespace weir::test
