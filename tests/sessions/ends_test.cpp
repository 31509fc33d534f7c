// Peers that are killed or close, and what a close tells its own caller.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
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

weir_address address_of_the_dead(const Settings& settings) {
    return Responder({.settings = settings}).address;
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

// Only a put by RDMA completes before its target has answered.
TEST(Close, ReportsLostPutsExactlyWhenAFlushWould) {
    const Settings settings = alone(brief_timeouts + Settings{"LOG=error"});
    Context context(settings);
    for (const bool flushed : {false, true}) {
        Worker worker(context);
        Exchange doomed(worker, settings, on_node(1));
        check(await(worker, worker.put(doomed.peer, doomed.process.key, Exchange::half, pattern(8))).status);
        const weir_status loss = transport() == "verbs" ? WEIR_ERR_PEER_LOST : WEIR_OK;
        const Operation receive = worker.receive(doomed.peer, Responder::unheard, 8);
        doomed.process.kill();
        EXPECT_TRUE(ended_with(await(worker, receive), WEIR_ERR_PEER_LOST));
        if (flushed) {
            EXPECT_TRUE(ended_with(await(worker, worker.flush(WEIR_ANY_PEER)), loss));
        }
        EXPECT_EQ(worker.close(), flushed ? WEIR_OK : loss);
    }
}

// The payload of message 2 goes with its sender, while that of 3 has arrived.
TEST(Gap, ThatADeadSenderLeftIsNotPassedOverInSilence) {
    for (const bool directed : {false, true}) {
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
        sender.kill();
        await(worker, [&] { return worker.counter("peers.lost") == 1; });
        const auto receive = [&] {
            return await(worker, worker.receive(directed ? sender.peer : WEIR_ANY_PEER, 0, MiB,
                                                {.ignore = UINT64_MAX}));
        };
        EXPECT_EQ(receive().tag, 1u);
        const Completion next = receive();
        EXPECT_TRUE(ended_with(next, WEIR_ERR_PEER_LOST)) << "message " << next.tag << " followed 1";
    }
}

// Nothing but a close ends a send that no receive matches.
void await_closing(Worker& worker, weir_peer peer) {
    const Operation unmatched = worker.send(peer, 9, pattern(MiB), {.flags = WEIR_MATCHED});
    EXPECT_TRUE(ended_with(await(worker, unmatched), WEIR_ERR_PEER_CLOSED));
}

TEST(Close, FailsADeliveredSendThatCrossesIt) {
    Context context(alone());
    Worker worker(context);
    // Its close lasts until its own message has been received.
    Partner partner(worker, alone(), [](Worker& own, weir_peer caller, Channel& parent) {
        check(await(own, own.send(caller, 0, pattern(8), {.flags = WEIR_DELIVERED})).status);
        own.send(caller, 1, pattern(MiB), {.flags = WEIR_MATCHED});
        parent.tell(true);
        EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
    });
    partner.hear<bool>();
    await_closing(worker, partner.peer);
    std::vector<Operation> sends;
    for (const size_t length : {size_t{0}, size_t{8}, 4 * KiB, MiB}) {
        sends.push_back(worker.send(partner.peer, 0, pattern(length), {.flags = WEIR_DELIVERED}));
    }
    idle(worker, 50 * millisecond);
    const Completion last = await(worker, worker.receive(WEIR_ANY_PEER, 1, MiB));
    EXPECT_TRUE(ended_with(last, WEIR_OK));
    EXPECT_TRUE(last.bytes == pattern(MiB));
    for (const Operation& send : sends) EXPECT_TRUE(ended_with(await(worker, send), WEIR_ERR_PEER_CLOSED));
    EXPECT_EQ(partner.wait(), 0);
}

TEST(Close, FailsADeliveredSendFromAPeerThatHasNotYetHeardOfIt) {
    const Settings settings = alone({"LOG=error"});
    Context context(settings);
    for (const int timeout_ms : {0, 0, 20, 20}) {
        Worker worker(context);
        Partner sender(worker, settings, [](Worker& own, weir_peer caller, Channel& parent) {
            const auto send = [&] { return own.send(caller, 0, pattern(8), {.flags = WEIR_DELIVERED}); };
            check(await(own, send()).status);
            parent.tell(true);
            raise(SIGSTOP);
            EXPECT_NE(await(own, send()).status, WEIR_OK);
        });
        sender.hear<bool>();
        waitpid(sender.pid(), nullptr, WUNTRACED);
        worker.close(timeout_ms);
        sender.resume();
        EXPECT_EQ(sender.wait(), 0);
    }
}

void send_to_a_closing_peer(bool with_receive) {
    Context context(alone());
    Worker holder(context), worker(context);
    // Its close lasts until the holder receives.
    Partner partner(holder, alone(), [&](Worker& own, weir_peer caller, Channel& parent) {
        check(
            await(own, own.send(own.add(worker.address()), 0, pattern(8), {.flags = WEIR_DELIVERED})).status);
        own.send(caller, 1, pattern(8), {.flags = WEIR_MATCHED});
        parent.tell(own.address());
        EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
    });
    const weir_peer peer = worker.add(partner.hear<weir_address>());
    await_closing(holder, partner.peer);
    idle(worker, 50 * millisecond);
    const bool reported = await(worker, worker.send(peer, 0, pattern(8))).status != WEIR_OK;
    const auto let_partner_go = [&] {
        EXPECT_TRUE(ended_with(await(holder, holder.receive(WEIR_ANY_PEER, 1, 8)), WEIR_OK));
    };
    // A receive that the close fails does not tell of the message.
    if (with_receive) {
        const Operation receive = worker.receive(peer, 7, 8);
        let_partner_go();
        EXPECT_TRUE(ended_with(await(worker, receive), WEIR_ERR_PEER_CLOSED));
    }
    EXPECT_EQ(worker.close(), reported ? WEIR_OK : WEIR_ERR_PEER_CLOSED);
    if (!with_receive) let_partner_go();
    EXPECT_EQ(partner.wait(), 0);
}

TEST(Close, ReportsAMessageThatAClosingPeerDropped) {
    for (const bool with_receive : {false, true}) send_to_a_closing_peer(with_receive);
}

TEST(Close, WaitsForNoStoppedPeerThatHasConfirmedEverything) {
    const Settings settings = alone(few_connections());
    for (const bool evicting : {false, true}) {
        Context context(settings);
        Worker worker(context);
        Crowd crowd(worker, settings);
        Responder sleeper({.settings = settings, .prepare = on_node(1)});
        check(await(worker, worker.send(worker.add(sleeper.address), Responder::unheard, pattern(8),
                                        {.flags = WEIR_DELIVERED}))
                  .status);
        sleeper.stop();
        if (evicting) crowd.visit();
        EXPECT_EQ(worker.close(5000), WEIR_OK) << weir_last_error();
    }
}

TEST(Close, ThatTimesOutOnOnePeerStillSaysGoodbyeToTheOthers) {
    const Settings settings = alone(few_connections() + Settings{"LOG=error"});
    for (const bool evicted : {false, true}) {
        Context context(settings);
        Worker worker(context);
        Partner healthy(
            worker, settings,
            [](Worker& own, weir_peer caller, Channel& parent) {
                const Operation receive = own.receive(caller, 1, 8);
                check(await(own, own.send(caller, 0, pattern(8), {.flags = WEIR_DELIVERED})).status);
                parent.tell(true);
                EXPECT_TRUE(ended_with(await(own, receive), WEIR_ERR_PEER_CLOSED));
            },
            on_node(1));
        healthy.hear<bool>();
        std::optional<Crowd> crowd;
        if (evicted) crowd.emplace(worker, settings).visit();
        Exchange stopped(worker, settings, on_node(2));
        stopped.round_trip();
        stopped.process.stop();
        worker.send(stopped.peer, Responder::unheard, pattern(8), {.flags = WEIR_MATCHED});
        EXPECT_EQ(worker.close(800), WEIR_ERR_TIMEOUT);  // which leaves goodbyes their longest
        EXPECT_EQ(healthy.wait(), 0);
    }
}

TEST(Close, ReportsAFailureUnlessItWasPolled) {
    const Settings settings = alone(brief_timeouts + Settings{"LOG=error"});
    const weir_address dead = address_of_the_dead(settings);
    const Responder live({.settings = settings});
    const Bytes bytes = pattern(8);
    Context context(settings);
    for (const weir_status failure : {WEIR_ERR_UNREACHABLE, WEIR_ERR_ACCESS}) {
        for (const uint32_t flags : {0u, WEIR_QUIET}) {
            for (const bool polled : {false, true}) {
                SCOPED_TRACE(
                    fmt::format("{}, flags {}, polled {}", weir_status_name(failure), flags, polled));
                Worker worker(context);
                const auto options = sized<weir_options>({.flags = flags});
                check(failure == WEIR_ERR_ACCESS
                          ? weir_put(worker, worker.add(live.address), live.key + 1, 0, bytes.data(), 8,
                                     nullptr, &options)
                          : weir_send(worker, worker.add(dead), 0, bytes.data(), 8, nullptr, &options));
                if (polled) {
                    EXPECT_EQ(next_completion(worker).status, failure);
                } else {
                    eventually([&] { return usleep(20'000), worker.counter("operations.used") == 0; });
                }
                EXPECT_EQ(worker.close(), polled ? WEIR_OK : failure);
            }
        }
    }
}

TEST(Close, ReportsNoReceiveFromAPeerThatWasNeverReached) {
    const Settings settings = alone(brief_timeouts + Settings{"LOG=error"});
    const weir_address dead = address_of_the_dead(settings);
    Context context(settings);
    Worker worker(context);
    check(weir_receive(worker, worker.add(dead), 0, nullptr, 0, nullptr, nullptr));
    eventually([&] { return usleep(20'000), worker.counter("operations.used") == 0; });
    EXPECT_EQ(worker.close(), WEIR_OK) << weir_last_error();
}

TEST(Close, DeliversWhatABrokenConnectionHadTaken) {
    constexpr size_t messages = 100;
    Context context(alone());
    Worker worker(context);
    std::optional<Breaker> breaker;
    Partner partner(
        worker, alone(),
        [&](Worker& own, weir_peer caller, Channel&) {
            check(await(own, own.send(caller, 1, pattern(8), {.flags = WEIR_DELIVERED})).status);
            for (size_t index = 0; index < messages; ++index) {
                own.send(caller, 0, pattern(50 * index, index));
                if (index == messages / 2) {
                    EXPECT_GT(breaker->break_all(), 0u);
                }
            }
            breaker->break_all();
            EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
        },
        [&] { breaker.emplace(); });
    for (size_t index = 0; index < messages; ++index) {
        const Completion end = await(worker, worker.receive(partner.peer, 0, 50 * messages));
        ASSERT_TRUE(ended_with(end, WEIR_OK));
        ASSERT_EQ(end.bytes, pattern(50 * index, index));
    }
    EXPECT_EQ(partner.wait(), 0);
}

}  // namespace
}  // namespace weir::test
