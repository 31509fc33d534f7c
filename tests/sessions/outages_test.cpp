// A path that drops everything for a while. For tcp and the verbs model, which have separate hosts.
#include <unistd.h>

#include "tests/service/hosts.hpp"
#include "tests/service/model.hpp"
#include "tests/sessions/faults.hpp"
#include "tests/sessions/rig.hpp"

namespace weir::test {
namespace {

TEST(Outage, ShorterThanPeerTimeoutFailsNothing) {
    isolated([] {
        const Settings settings = Hosts::settings({"PEER_TIMEOUT=5s"});
        const Hosts hosts(6);
        hosts.enter(0);
        Context context(settings);
        Worker worker(context);
        std::deque<Exchange> all;
        const auto on_host = [&](size_t host) -> Exchange& {
            return all.emplace_back(worker, settings, [&] { hosts.enter(host); });
        };
        Exchange &in_flight = on_host(1), &begun_meanwhile = on_host(2), &awaited = on_host(3),
                 &unused = on_host(4), &unmet = on_host(5);
        for (Exchange* met : {&in_flight, &begun_meanwhile, &awaited, &unused}) met->round_trip();
        const Operation receive = worker.receive(awaited.peer, Responder::unheard, 8);
        // Quiet before the outage is no part of it.
        idle(worker, 2200 * millisecond);

        in_flight.post_every_kind();
        std::vector<Time> cut_at;
        for (size_t host = 1; host <= all.size(); ++host) {
            hosts.cut_off(host, true);
            cut_at.push_back(now());
        }
        for (Exchange* busy : {&in_flight, &begun_meanwhile, &unmet}) busy->post_every_kind();
        for (size_t host = 1; host <= all.size(); ++host) {
            await(worker, [&] { return now() >= cut_at[host - 1] + 3 * second; });
            EXPECT_FALSE(all.back().done());
            hosts.cut_off(host, false);
        }

        for (Exchange& exchange : all) exchange.finish();
        await(worker, [&] { return now() >= cut_at.back() + 5500 * millisecond; });
        for (Exchange& exchange : all) exchange.round_trip();
        EXPECT_FALSE(receive.done()) << receive.wait().why;
        EXPECT_EQ(worker.counter("peers.lost"), 0u);
    });
}

TEST(Outage, CountsNoTimeDuringWhichThisEndWasStopped) {
    isolated([] {
        const Hosts hosts(2);
        hosts.enter(0);
        Context context(Hosts::settings({"PEER_TIMEOUT=60s"}));
        Worker worker(context);
        Exchange exchange(worker, Hosts::settings({"PEER_TIMEOUT=4s"}), [&] { hosts.enter(1); });
        exchange.round_trip();
        exchange.process.stop();
        exchange.post_every_kind();
        idle(worker, 20 * millisecond);
        hosts.cut_off(1, true);
        exchange.process.resume();
        idle(worker, 100 * millisecond);
        exchange.process.stop();
        idle(worker, 5 * second);
        exchange.process.resume();
        idle(worker, 100 * millisecond);
        hosts.cut_off(1, false);
        exchange.round_trip();
        EXPECT_EQ(worker.counter("peers.lost"), 0u);
    });
}

// Its kernel had answered for it, which must not count for ever. For tcp: the verbs model cannot cut a kernel
// off.
TEST(VanishedHost, EndsTheWaitForAStoppedPeerToo) {
    isolated([] {
        const Settings settings = Hosts::settings(brief_timeouts + Settings{"LOG=error"});
        const Hosts hosts(4);
        hosts.enter(0);
        const Breaker breaker;
        Context context(settings);
        Worker worker(context);
        std::deque<Exchange> all;
        for (size_t host = 1; host <= 3; ++host)
            all.emplace_back(worker, settings, [&] { hosts.enter(host); });
        Exchange &disconnected = all[0], &connected = all[1], &unmet = all[2];
        disconnected.round_trip();
        disconnected.process.stop();
        EXPECT_GT(breaker.break_all(), 0u);
        connected.round_trip();
        connected.process.stop();
        unmet.process.stop();
        std::deque<Operation> receives;
        for (Exchange& exchange : all)
            receives.push_back(worker.receive(exchange.peer, Responder::unheard, 8));
        idle(worker, 300 * millisecond);

        for (size_t host = 1; host <= all.size(); ++host) hosts.cut_off(host, true);
        const Time start = now();
        EXPECT_TRUE(ended_with(await(worker, receives[0]), WEIR_ERR_PEER_LOST));
        EXPECT_TRUE(ended_with(await(worker, receives[1]), WEIR_ERR_PEER_LOST));
        EXPECT_TRUE(ended_with(await(worker, receives[2]), WEIR_ERR_UNREACHABLE));
        figure("with timeouts of 1 s, the last was reported after {:.0f} ms", in_ms(now() - start));
        EXPECT_LT(in_ms(now() - start), 6000);
    });
}

TEST(VanishedHost, WithNoRouteAtFirstContactIsWaitedForUntilTheTimeout) {
    isolated([] {
        enter_sandbox();
        const Network network(3);
        const Settings settings = Hosts::settings({"PEER_TIMEOUT=2s", "LOG=error"});
        network.enter(0);
        Context context(settings);
        Worker worker(context);
        Exchange returning(worker, settings, [&] { network.enter(1); });
        Exchange gone(worker, settings, [&] { network.enter(2); });
        for (const size_t host : {1, 2}) network.run(0, "ip route add unreachable " + Network::address(host));

        const Time start = now();
        returning.echo(8);
        const Operation send = worker.send(gone.peer, Responder::unheard, pattern(8));
        idle(worker, 300 * millisecond);
        EXPECT_FALSE(returning.done());
        network.run(0, "ip route delete unreachable " + Network::address(1));
        returning.finish();
        EXPECT_TRUE(ended_with(await(worker, send), WEIR_ERR_UNREACHABLE));
        EXPECT_GE(in_ms(now() - start), 1800);
        EXPECT_LT(in_ms(now() - start), 6000);
    });
}

Bytes numbered(uint8_t number) { return {number}; }

// The caller is host 0, with PEER_TIMEOUT=1s. Message 1 has arrived when the path goes, and 2 is sent into
// the outage.
class LongOutage {
public:
    LongOutage(const Settings& partner_settings, const Partner::Body& afterwards)
        : partner(
              worker, Hosts::settings(partner_settings + Settings{"LOG=error"}),
              [&](Worker& own, weir_peer caller, Channel& parent) {
                  EXPECT_EQ(await(own, own.receive(caller, 0, 1)).bytes, numbered(1));
                  parent.tell(true);
                  afterwards(own, caller, parent);
              },
              [&] { hosts_.enter(1); }) {
        check(await(worker, worker.send(partner.peer, 0, numbered(1), {.flags = WEIR_DELIVERED})).status);
        partner.hear<bool>();
        hosts_.cut_off(1, true);
        start = now();
        second_send = worker.send(partner.peer, 0, numbered(2));
    }

    void outlast_and_mend() {
        await(worker, [&] { return worker.counter("peers.lost") > 0; });
        EXPECT_LT(in_ms(now() - start), 4000);
        mend();
    }
    void mend() { hosts_.cut_off(1, false); }

private:
    struct AtHome : Hosts {
        AtHome() : Hosts(2) { enter(0); }
    } hosts_;
    Context context_{Hosts::settings({"PEER_TIMEOUT=1s", "LOG=error"})};

public:
    Worker worker{context_};
    Partner partner;
    Time start;
    Operation second_send;
};

TEST(LastingOutage, IsLoudAtBothEnds) {
    isolated([] {
        LongOutage outage({"PEER_TIMEOUT=1s"}, [](Worker& own, weir_peer caller, Channel& parent) {
            EXPECT_TRUE(ended_with(await(own, own.receive(caller, 0, 1)), WEIR_ERR_PEER_LOST));
            parent.tell(true);
            EXPECT_EQ(await(own, own.receive(WEIR_ANY_PEER, 0, 1)).bytes, numbered(4));
            own.close();
        });
        Worker& worker = outage.worker;
        const Operation third = worker.send(outage.partner.peer, 0, numbered(3), {.flags = WEIR_DELIVERED});
        EXPECT_TRUE(ended_with(await(worker, third), WEIR_ERR_PEER_LOST));
        EXPECT_GE(in_ms(now() - outage.start), 800);
        outage.partner.hear<bool>();
        outage.outlast_and_mend();

        // Both were told, so they may start afresh.
        EXPECT_TRUE(ended_with(await(worker, worker.send(outage.partner.peer, 0, numbered(4))), WEIR_OK));
        EXPECT_EQ(outage.partner.wait(), 0);
    });
}

TEST(LastingOutage, ALossThatFailedNothingFailsTheNextSend) {
    isolated([] {
        // This end is more patient, and learns of the loss from the other alone.
        LongOutage outage({"PEER_TIMEOUT=60s"}, [](Worker& own, weir_peer caller, Channel&) {
            const Completion next = await(own, own.receive(caller, 0, 1));
            EXPECT_TRUE(ended_with(next, WEIR_ERR_PEER_LOST))
                << "message " << +next.bytes[0] << " followed 1";
            EXPECT_EQ(await(own, own.receive(WEIR_ANY_PEER, 0, 1)).bytes, numbered(4));
            own.close();
        });
        Worker& worker = outage.worker;
        outage.outlast_and_mend();
        if (await(worker, outage.second_send).status == WEIR_OK) {
            EXPECT_TRUE(ended_with(await(worker, worker.send(outage.partner.peer, 0, numbered(3))),
                                   WEIR_ERR_PEER_LOST));
        }
        EXPECT_TRUE(ended_with(await(worker, worker.send(outage.partner.peer, 0, numbered(4))), WEIR_OK));
        EXPECT_EQ(outage.partner.wait(), 0);
    });
}

TEST(LastingOutage, ALossThatFailedNothingFailsTheClose) {
    isolated([] {
        LongOutage outage({}, [](Worker&, weir_peer, Channel&) { pause(); });
        outage.outlast_and_mend();
        const bool reported = await(outage.worker, outage.second_send).status != WEIR_OK;
        EXPECT_EQ(outage.worker.close(), reported ? WEIR_OK : WEIR_ERR_PEER_LOST);
    });
}

TEST(LastingOutage, LeavesAGapThoughItsSenderWasAGuestAndIsForgotten) {
    isolated([] {
        const Settings settings = Hosts::settings({"PEER_TIMEOUT=1s", "LOG=error"});
        const Hosts hosts(2);
        hosts.enter(0);
        Context context(settings);
        Worker server(context);
        Child guest([&](Channel& parent) {
            hosts.enter(1);
            Context own_context(settings);
            Worker own(own_context);
            const weir_peer peer = own.add(server.address());
            check(await(own, own.send(peer, 0, numbered(1), {.flags = WEIR_DELIVERED})).status);
            parent.tell(true);
            parent.hear<bool>();
            check(await(own, own.send(peer, 0, numbered(2))).status);
            await(own, [&] { return own.counter("peers.lost") > 0; });
            parent.tell(true);
            parent.hear<bool>();
            while (await(own, own.send(peer, 0, numbered(3))).status != WEIR_OK) continue;
            pause();
        });
        EXPECT_EQ(await(server, server.receive(WEIR_ANY_PEER, 0, 1)).bytes, numbered(1));
        guest.hear<bool>();
        hosts.cut_off(1, true);
        guest.tell(true);
        guest.hear<bool>();
        await(server, [&] { return server.counter("guests.used") == 0; });
        hosts.cut_off(1, false);
        guest.tell(true);
        EXPECT_TRUE(ended_with(await(server, server.receive(WEIR_ANY_PEER, 0, 1)), WEIR_ERR_PEER_LOST));
        EXPECT_EQ(await(server, server.receive(WEIR_ANY_PEER, 0, 1)).bytes, numbered(3));
    });
}

// Every TCP packet of this network namespace meets the verdict, until this goes.
struct Firewall {
    explicit Firewall(const char* verdict) {
        shell(
            fmt::format("nft 'table ip wall {{ chain in {{ type filter hook input priority 0; "
                        "tcp flags & rst == 0 {}; }}; }}'",
                        verdict));
    }
    Firewall(const Firewall&) = delete;
    ~Firewall() { EXPECT_NO_THROW(shell("nft delete table ip wall")); }
};

TEST(Outage, InWhichAFirewallResetsDialsFailsNothingAndHidesNoKill) {
    isolated([] {
        enter_sandbox();
        const Settings settings = alone({"LOG=error"});
        const Breaker breaker;
        Context context(settings);
        Worker worker(context);
        Exchange living(worker, settings, on_node(1)), doomed(worker, settings, on_node(2));
        for (Exchange* exchange : {&living, &doomed}) exchange->round_trip();
        const Operation receive = worker.receive(doomed.peer, Responder::unheard, 8);
        idle(worker, 50 * millisecond);
        {
            const Firewall firewall("reject with tcp reset");
            EXPECT_GT(breaker.break_all(), 0u);
            living.post_every_kind();
            idle(worker, 500 * millisecond);
            EXPECT_EQ(worker.counter("peers.lost"), 0u);
            const Time start = now();
            doomed.process.kill();
            EXPECT_TRUE(ended_with(await(worker, receive), WEIR_ERR_PEER_LOST));
            EXPECT_LT(in_ms(now() - start), 3000);
        }
        living.finish();
        EXPECT_EQ(worker.counter("peers.lost"), 1u);
    });
}

TEST(BlockedPort, LosesNoStoppedPeerThatHasNoConnection) {
    isolated([] {
        enter_sandbox();
        const Firewall firewall("drop");
        const Settings settings = alone(brief_timeouts);
        const Breaker breaker;
        Context context(settings);
        Worker worker(context);
        Exchange exchange(worker, settings, on_node(1));
        exchange.round_trip();
        exchange.process.stop();
        EXPECT_GT(breaker.break_all(), 0u);
        exchange.echo(8);
        idle(worker, long_stop + second);
        exchange.process.resume();
        exchange.finish();
        EXPECT_EQ(worker.counter("peers.lost"), 0u);
    });
}

// Two nodes of the verbs model, with tcp beside it.
struct TwoPaths {
    TwoPaths() {
        exchange.round_trip();
        EXPECT_EQ(worker.transport_to(exchange.peer), "verbs");
    }
    ~TwoPaths() { model::cut_off(1, false); }

    // Such a message is one frame on tcp, and too long for one on verbs.
    void post_traffic() {
        for (int message = 0; message < 20; ++message) exchange.echo(32 * KiB - message);
        exchange.post_every_kind();
    }

    void fail_over() {
        post_traffic();
        model::cut_off(1, true);
        post_traffic();
        exchange.finish();
        EXPECT_EQ(worker.transport_to(exchange.peer), "tcp");
    }

    const Breaker breaker;
    const Settings settings = with_tcp({"VERBS_TIMEOUT=50ms", "LOG=error"});
    Context context{settings};
    Worker worker{context};
    Exchange exchange{worker, settings, on_node(1)};
};

TEST(Failover, GoesOnOverTcpAndReturnsToVerbs) {
    TwoPaths paths;
    const Time start = now();
    paths.fail_over();
    const Time mended = now();
    model::cut_off(1, false);
    while (paths.worker.transport_to(paths.exchange.peer) != "verbs") {
        ASSERT_LT(in_ms(now() - mended), 8000);
        paths.exchange.finish();
        paths.post_traffic();
        idle(paths.worker, 50 * millisecond);
    }
    figure("went on over tcp after {:.0f} ms, and returned after {:.0f} ms", in_ms(mended - start),
           in_ms(now() - mended));
    paths.exchange.finish();
    const uint64_t before = paths.worker.counter("verbs.messages_sent");
    paths.exchange.round_trip();
    EXPECT_GT(paths.worker.counter("verbs.messages_sent"), before);
    EXPECT_EQ(paths.worker.counter("peers.lost"), 0u);
}

TEST(Failover, WhatTcpLeftUnconfirmedArrivesOnceVerbsIsBack) {
    TwoPaths paths;
    paths.fail_over();
    paths.exchange.process.stop();
    paths.post_traffic();
    idle(paths.worker, 50 * millisecond);
    model::cut_off(1, false);
    EXPECT_GT(paths.breaker.break_sockets(), 0u);
    paths.exchange.process.resume();
    paths.exchange.finish();
    EXPECT_EQ(paths.worker.counter("peers.lost"), 0u);
}

}  // namespace
}  // namespace weir::test
