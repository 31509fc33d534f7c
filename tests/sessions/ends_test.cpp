// Peers that are killed or close.
#include <unistd.h>

#include <array>
#include <span>

#include "tests/service/hosts.hpp"
#include "tests/sessions/faults.hpp"
#include "tests/sessions/relay.hpp"
#include "tests/sessions/rig.hpp"

namespace weir::test {
namespace {

enum class Connection { open, evicted, broken };
using Departure = std::tuple<weir_status, Connection>;

// The timeouts are the long defaults, so only evidence can end the session in time.
class Departed : public testing::TestWithParam<Departure> {};

TEST_P(Departed, IsReportedAsWhatItWas) {
    const auto [status, connection] = GetParam();
    const Settings settings = alone() + few_connections() + Settings{"LOG=error"};
    const Breaker breaker;
    Context context(settings);
    Worker worker(context);
    Partner partner(
        worker, settings,
        [](Worker& own, weir_peer, Channel& parent) {
            parent.hear<bool>();
            EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
        },
        on_node(1));
    check(await(worker, worker.send(partner.peer, 0, pattern(8), {.flags = WEIR_DELIVERED})).status);
    std::optional<Crowd> crowd;
    if (connection == Connection::evicted) crowd.emplace(worker, settings).visit();
    const Operation receive = worker.receive(partner.peer, 0, 8);
    if (connection == Connection::broken) {
        EXPECT_GT(breaker.break_all(), 0u);
    }

    const Time start = now();
    status == WEIR_ERR_PEER_LOST ? partner.kill() : partner.tell(true);
    EXPECT_TRUE(ended_with(await(worker, receive), status));
    figure("reported after {:.0f} ms", in_ms(now() - start));
    EXPECT_LT(in_ms(now() - start), 3000);
    if (status == WEIR_ERR_PEER_CLOSED) {
        EXPECT_EQ(partner.wait(), 0);
    }
    if (crowd) crowd->visit();
}

std::string name_departure(const testing::TestParamInfo<Departure>& info) {
    constexpr const char* connections[] = {"Open", "Evicted", "Broken"};
    const auto [status, connection] = info.param;
    return fmt::format("{}While{}", status == WEIR_ERR_PEER_LOST ? "Killed" : "Closed",
                       connections[static_cast<int>(connection)]);
}

INSTANTIATE_TEST_SUITE_P(APeer, Departed,
                         testing::Combine(testing::Values(WEIR_ERR_PEER_LOST, WEIR_ERR_PEER_CLOSED),
                                          testing::Values(Connection::open, Connection::evicted,
                                                          Connection::broken)),
                         name_departure);

// The relay accepts each dial and then resets it, so no kernel ever refuses one.
TEST(RelayedPeer, ThatIsKilledIsLostAfterPeerTimeout) {
    isolated([] {
        enter_sandbox();
        const Relay relay([] { return SIZE_MAX; });
        const Settings settings = alone(brief_timeouts + Settings{"LOG=error"});
        Context context(settings);
        Worker worker(context);
        Exchange exchange(worker, settings);
        exchange.round_trip();
        const Operation receive = worker.receive(exchange.peer, Responder::unheard, 8);
        const Time start = now();
        exchange.process.kill();
        EXPECT_TRUE(ended_with(await(worker, receive), WEIR_ERR_PEER_LOST));
        EXPECT_LT(in_ms(now() - start), 4000);
    });
}

TEST(DeadPeers, DelayNoDialToALiveOne) {
    const Settings settings = alone({"MAX_CONNECTIONS=2", "LOG=error"});
    Context context(settings);
    const Responder live({.settings = settings});
    std::array<weir_address, 12> dead;
    for (weir_address& address : dead) address = address_of_the_dead(settings);
    // In the midst of their first dials, and once they have all met silence.
    for (const Time pause : {Time{0}, 300 * millisecond}) {
        const Time took = within(100 * millisecond, [&] {
            Worker worker(context);
            const auto dial = [&](const weir_address& address) {
                return worker.send(worker.add(address), Responder::unheard, {}, {.flags = WEIR_DELIVERED});
            };
            for (const weir_address& address : std::span(dead).first(6)) dial(address);
            idle(worker, pause);
            const Time start = now();
            const Operation send = dial(live.address);
            for (const weir_address& address : std::span(dead).last(6)) dial(address);
            check(await(worker, send).status);
            return now() - start;
        });
        figure("among {} dials to dead peers, a live one answered after {:.0f} ms", dead.size(), in_ms(took));
    }
}

TEST(DeadPeers, FailAFlushOfAllOnceAtMost) {
    const Settings settings = alone(brief_timeouts + Settings{"LOG=error"});
    Context context(settings);
    Worker worker(context);
    Exchange doomed(worker, settings, on_node(1));
    check(await(worker, worker.put(doomed.peer, doomed.process.key, Exchange::half, pattern(8))).status);
    const Operation receive = worker.receive(doomed.peer, Responder::unheard, 8);
    doomed.process.kill();
    EXPECT_TRUE(ended_with(await(worker, receive), WEIR_ERR_PEER_LOST));
    await(worker, worker.flush(WEIR_ANY_PEER));
    EXPECT_TRUE(ended_with(await(worker, worker.flush(WEIR_ANY_PEER)), WEIR_OK));
}

// The payload of message 2 goes with its sender, while that of 3 has arrived.
TEST(Gap, ThatADeadSenderLeftIsNotPassedOverInSilence) {
    enum Next { from_any, from_sender, probed };
    for (const Next way : {from_any, from_sender, probed}) {
        Context context(alone({"LOG=error"}));
        Worker worker(context);
        Partner sender(worker, alone(), [](Worker& own, weir_peer caller, Channel& parent) {
            own.send(caller, 1, pattern(8));
            own.send(caller, 2, pattern(MiB));
            check(await(own, own.send(caller, 3, pattern(8), {.flags = WEIR_DELIVERED})).status);
            parent.tell(true);
            pause();
        });
        sender.hear<bool>();
        const std::string name = fmt::format("pid {}", sender.pid());
        sender.kill();
        await(worker, [&] { return worker.counter("peers.lost") == 1; });
        const auto receive = [&] {
            return await(worker, worker.receive(way == from_sender ? sender.peer : WEIR_ANY_PEER, 0, MiB,
                                                {.ignore = UINT64_MAX}));
        };
        EXPECT_EQ(receive().tag, 1u);
        if (way == probed) {
            auto message = sized<weir_message>();
            EXPECT_EQ(weir_probe(worker, WEIR_ANY_PEER, 3, &message, nullptr), WEIR_ERR_PEER_LOST);
            EXPECT_TRUE(mentions(weir_last_error(), name));
        } else {
            const Completion next = receive();
            EXPECT_TRUE(ended_with(next, WEIR_ERR_PEER_LOST)) << "message " << next.tag << " followed 1";
            EXPECT_TRUE(mentions(next.why, name));
        }
    }
}

}  // namespace
}  // namespace weir::test
