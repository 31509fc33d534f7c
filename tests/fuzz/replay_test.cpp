// Wherever a connection breaks, exactly what was missing comes again, and the application sees nothing of it.
#include <fmt/ranges.h>

#include "tests/fuzz/relay.hpp"

namespace weir::test {
namespace {

constexpr uint64_t tag = 5, word_tag = 6;
constexpr size_t handshake_things = 7;  // two hellos that cross, their replies, two Opens and a frame

struct Network {
    const char* name;
    script::Abilities abilities;
    size_t large;  // enough for several pieces
    const char* setting = "MAX_RETAINED=8M";
};

struct Plan {
    std::deque<size_t> breaks;
    size_t winner = 0;
    uint32_t seed = 1;
    size_t lag = 0;
    bool drains = false;  // the traffic begins on a connection that is being evicted
};

// Every kind of operation from one worker to the other.
class Traffic {
public:
    Traffic(Worker& from, Worker& to, size_t large)
        : from_(from),
          to_(to),
          large_(large),
          counter_(to, Bytes(8)),
          source_(to, pattern(large, 1)),
          sink_(to, Bytes(large)) {
        const std::pair<size_t, uint32_t> messages[] = {
            {8, 0}, {large, 0}, {500, 0}, {9, WEIR_DELIVERED}, {10, WEIR_MATCHED}, {0, 0}};
        for (const auto& [length, flags] : messages) send(length, flags);
        for (uint64_t& fetched : fetched_) {
            all.push_back(from.atomic(
                to, counter_.key, 0,
                {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one_, .fetched = &fetched}));
        }
        all.push_back(from.put(to, sink_.key, 0, pattern(large, 2)));
        all.push_back(get_ = from.get(to, source_.key, 0, large));
        all.push_back(from.flush(to));
    }

    void send(size_t length, uint32_t flags = 0) {
        sent_.push_back(pattern(length, sent_.size()));
        all.push_back(from_.send(to_, tag, sent_.back(), {.flags = flags}));
        all.push_back(receives_.emplace_back(to_.receive(from_, tag, large_)));
    }

    bool is_done() const { return std::all_of(all.begin(), all.end(), std::mem_fn(&Operation::done)); }

    void check() const {
        for (size_t at = 0; at < sent_.size(); ++at)
            EXPECT_TRUE(receives_[at].wait().bytes == sent_[at]) << at;
        EXPECT_EQ(decode<uint64_t>(counter_.bytes), 2u) << "an atomic runs once";
        EXPECT_EQ(fetched_, (std::array<uint64_t, 2>{0, 1}));
        EXPECT_TRUE(sink_.bytes == pattern(large_, 2));
        EXPECT_TRUE(get_.wait().bytes == source_.bytes);
    }

    std::vector<Operation> all;

private:
    const uint64_t one_ = 1;
    Worker &from_, &to_;
    size_t large_;
    Region counter_, source_, sink_;
    std::vector<Bytes> sent_;
    std::vector<Operation> receives_;
    Operation get_;
    std::array<uint64_t, 2> fetched_{};
};

// Whatever was sent before these has arrived once they have.
void exchange_words(Relay& relay) {
    for (const size_t from : {0, 1}) {
        Worker &sender = relay[from], &receiver = relay[1 - from];
        relay.finish({sender.send(receiver, word_tag, {}), receiver.receive(sender, word_tag, 0)});
    }
}

void expect_only_losses_replayed(Relay& relay) {
    for (const size_t side : {0, 1}) {
        EXPECT_EQ(relay[side].counter("sessions.replayed"), relay.losses(side));
        EXPECT_EQ(relay[side].counter("envelopes.used"), 0u) << "no message comes twice";
        EXPECT_EQ(relay[side].counter("peers.lost"), 0u);
    }
}

class Replay : public testing::TestWithParam<Network> {
protected:
    // False if the traffic was over before the last break.
    bool run(const Plan& plan) {
        SCOPED_TRACE(fmt::format("winner {}, seed {}, breaks after {}", plan.winner, plan.seed,
                                 fmt::join(plan.breaks, ", ")));
        Relay relay(plan.drains ? cramped_ : roomy_, GetParam().abilities, plan.winner, plan.seed);
        if (plan.drains) {
            exchange_words(relay);
            relay.until([&] { return relay[0].counter("script.connections.used") == 1; });
        }
        relay.break_after(plan.breaks);
        relay.set_lag(plan.lag);
        Traffic out(relay[0], relay[1], GetParam().large), back(relay[1], relay[0], GetParam().large);
        if (plan.drains) relay.evict(0);
        relay.until([&] { return relay.has_broken() || (out.is_done() && back.is_done()); });
        // These wait already when the missing ones are put back, and must stay behind them.
        relay[0].poll(), relay[1].poll();
        out.send(11), back.send(11);
        relay.finish(out.all), relay.finish(back.all);
        const bool met_all_breaks = !relay.is_break_due();
        relay.mend();
        exchange_words(relay);

        out.check(), back.check();
        expect_only_losses_replayed(relay);
        for (const size_t side : {0, 1}) expect_arrivals(relay.arrivals(side), plan.drains ? 7 : 6);
        relay.disconnect();
        return met_all_breaks && !HasFailure();
    }

    // RDMA that a break has cut off goes on by frames, so there the totals differ.
    static void expect_arrivals(const Relay::Arrivals& arrivals, size_t messages) {
        using enum wire::Kind;
        EXPECT_EQ(arrivals.frames.at(message), messages);
        EXPECT_EQ(arrivals.frames.at(request_to_send), 2u);
        EXPECT_EQ(arrivals.frames.at(atomic), 2u);
        if (GetParam().abilities.real_rdma) return;
        const Relay::Arrivals expected{{{message, messages},
                                        {request_to_send, 2},
                                        {clear_to_send, 2},
                                        {atomic, 2},
                                        {get, 1},
                                        {result, 3}},
                                       3 * GetParam().large + 10};
        EXPECT_EQ(arrivals.frames, expected.frames);
        EXPECT_EQ(arrivals.payload, expected.payload);
    }

    Context roomy_{scripted({GetParam().setting})};
    Context cramped_{scripted({GetParam().setting, "MAX_CONNECTIONS=2"})};
};

TEST_P(Replay, AfterEachPrefix) {
    for (const size_t winner : {0, 1}) {
        size_t things = 0;
        while (run({{things}, winner})) ++things;
        EXPECT_GT(things, 40u);
    }
}

// Among these are the runs in which one side has replayed, and its Open is lost.
TEST_P(Replay, AfterEachPrefixAndThenInEachStepOfTheHandshake) {
    for (size_t again = 0; again < handshake_things; ++again) {
        size_t things = 0;
        while (run({{things, again}, (things + again) % 2})) ++things;
        EXPECT_GT(things, 40u);
    }
}

TEST_P(Replay, AfterEachPrefixOfADrain) {
    size_t things = 0;
    while (run({.breaks = {things}, .winner = things % 2, .drains = true})) ++things;
    EXPECT_GT(things, 40u);
}

TEST_P(Replay, AfterManyBreaksThatOneEndSeesLate) {
    for (uint32_t seed = 1; seed <= scaled(100) && !HasFailure(); ++seed) {
        std::mt19937 random(seed);
        std::deque<size_t> breaks(8);
        for (size_t& things : breaks) things = random() % 20;
        run({.breaks = breaks, .winner = seed % 2, .seed = seed, .lag = random() % 300});
    }
}

INSTANTIATE_TEST_SUITE_P(
    Over, Replay,
    testing::Values(Network{"Frames", {}, 2500},
                    Network{"Bulk", {.bulk = true, .longest = 4 * KiB}, 8 * KiB + 100},
                    Network{"Rdma", {.real_rdma = true, .longest = 8 * KiB}, 16 * KiB + 100},
                    Network{"BulkWithNoCopies", {.bulk = true}, 5 * KiB, "MAX_RETAINED=0"}),
    [](const auto& network) { return network.param.name; });

class CutPayload : public testing::Test {
protected:
    static constexpr size_t length = 4 * KiB;  // the shortest that goes in bulk

    // `transfer` moves these bytes to worker 1, and gives what is then there.
    void cut_at_each_byte(const std::function<Bytes(const Bytes&)>& transfer) {
        exchange_words(relay_);
        const size_t stride = length / scaled(length);
        for (size_t cut = 0; cut < length && !HasFailure(); cut += stride) {
            const Bytes bytes = pattern(length, cut);
            const size_t before = relay_.arrivals(1).payload;
            relay_.break_in_payload(cut);
            EXPECT_TRUE(transfer(bytes) == bytes) << cut;
            EXPECT_FALSE(relay_.is_break_due()) << cut;
            EXPECT_EQ(relay_.arrivals(1).payload - before, length) << cut;
        }
        exchange_words(relay_);
        expect_only_losses_replayed(relay_);
    }

    Context context_{scripted()};
    Relay relay_{context_, {.bulk = true}};
    Worker &near_ = relay_[0], &far_ = relay_[1];
};

TEST_F(CutPayload, OfAMessageGoesOnAtTheNextByte) {
    cut_at_each_byte([&](const Bytes& bytes) {
        const Operation receive = far_.receive(near_, tag, length);
        relay_.finish({near_.send(far_, tag, bytes), receive});
        return receive.wait().bytes;
    });
}

TEST_F(CutPayload, OfAPutGoesOnAtTheNextByte) {
    const Region region(far_, Bytes(length));
    cut_at_each_byte([&](const Bytes& bytes) {
        relay_.finish({near_.put(far_, region.key, 0, bytes, {.flags = WEIR_DELIVERED})});
        return region.bytes;
    });
}

TEST_F(CutPayload, OfAGetGoesOnAtTheNextByte) {
    Region region(near_, Bytes(length));
    cut_at_each_byte([&](const Bytes& bytes) {
        std::copy(bytes.begin(), bytes.end(), region.bytes.begin());
        const Operation get = far_.get(near_, region.key, 0, length);
        relay_.finish({get});
        return get.wait().bytes;
    });
}

}  // namespace
}  // namespace weir::test
