// A peer whose link was evicted: its death is still found, and its silence is still not death.
#include "tests/service/hosts.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

// In a sandbox, applies an nftables rule to all that is sent.
void wall(const std::string& rule) {
    shell(
        "nft 'add table ip wall; add chain ip wall out { type filter hook output priority 0; }; "
        "add rule ip wall out " +
        rule + "'");
}

// A client that a full server has evicted. On verbs, its keep-alives go over tcp.
struct Evicted {
    static Settings settings(Settings more = {}) {
        more.insert(more.end(), {"TRANSPORTS=tcp," + transport(), "TCP_INTERFACE=lo", "MAX_CONNECTIONS=0",
                                 "MAX_COLD_PEERS=2"});
        return more;
    }

    explicit Evicted(const Settings& more = {}) : job(4, settings(more)) {
        EXPECT_TRUE(answers(client, peer));
        EXPECT_EQ(client.transport_to(peer), transport());
        for (size_t rank = 1; links() > 0; rank = rank % (job.size() - 1) + 1) {
            EXPECT_TRUE(answers(job[rank], job[rank].add(server.address)));
        }
        idle(client, 100 * millisecond);
    }

    uint64_t links() const { return client.links(transport()); }
    Operation wait_on_server() { return client.receive(peer, Responder::unheard, 8); }
    Operation send() { return client.send(peer, Responder::unheard, pattern(8), {.flags = WEIR_DELIVERED}); }

    Time time_to_lose(const Operation& operation) {
        const Time start = now();
        server.kill();
        const Completion& end = operation.wait();
        EXPECT_EQ(end.status, WEIR_ERR_PEER_LOST) << end.why;
        EXPECT_TRUE(mentions(end.why, transport()));
        return now() - start;
    }

    Responder server{{.settings = settings()}};
    Job job;
    Worker& client = job[0];
    weir_peer peer = client.add(server.address);
};

TEST(KeepAlives, ALongWaitEvictsNobodyAndStillEndsWithinASecondOfAKill) {
    const Time took = within(second, [] {
        Evicted rig;
        const Operation receive = rig.wait_on_server();
        const uint64_t opened = rig.client.links_opened(transport());
        idle(rig.client, 2 * second);
        EXPECT_FALSE(receive.done());
        EXPECT_EQ(rig.client.links_opened(transport()), opened);
        return rig.time_to_lose(receive);
    });
    figure("the kill of a peer with no link was reported after {:.1f} ms", in_ms(took));
}

TEST(KeepAlives, ASendToAPeerThatIsStoppedWaitsUntilItIsKilled) {
    const Time took = within(second, [] {
        Evicted rig;
        rig.server.stop();
        const Operation send = rig.send();
        idle(rig.client, second);
        EXPECT_FALSE(send.done());
        return rig.time_to_lose(send);
    });
    figure("the kill of a stopped peer with no link was reported after {:.1f} ms", in_ms(took));
}

TEST(KeepAlives, ASendToAPeerThatWasKilledFailsWithinASecond) {
    const Time took = within(second, [] {
        Evicted rig;
        const Time start = now();
        rig.server.kill();
        EXPECT_EQ(rig.send().wait().status, WEIR_ERR_PEER_LOST);
        return now() - start;
    });
    figure("a send to a killed peer with no link failed after {:.1f} ms", in_ms(took));
}

TEST(KeepAlives, AStoppedPeerIsReachedByItsOwnTransportWhenItGoesOn) {
    Evicted rig;
    rig.server.stop();
    const Operation receive = rig.wait_on_server();
    idle(rig.client, 300 * millisecond);
    const Operation send = rig.send();
    idle(rig.client, second);
    rig.server.resume();
    send.succeed();
    EXPECT_FALSE(receive.done());
    EXPECT_EQ(rig.client.transport_to(rig.peer), transport());
    EXPECT_EQ(rig.client.counter("peers.lost"), 0U);
}

TEST(SecondRail, OneThatHasNeverAnsweredIsNotBelieved) {
    isolated([] {
        enter_sandbox();
        wall("tcp flags syn reject with tcp reset");
        Evicted rig;
        rig.server.stop();
        const Operation send = rig.send();
        idle(rig.client, 2 * second);
        rig.server.resume();
        send.succeed();
    });
}

TEST(SecondRail, OneThatHangsUpIsGivenUp) {
    isolated([] {
        enter_sandbox();
        Evicted rig;
        wall("tcp flags psh reject with tcp reset");
        rig.server.stop();
        const Operation send = rig.send();
        idle(rig.client, second);
        rig.server.resume();
        send.succeed();
    });
}

TEST(SecondRail, WithNoneAWaitEvictsOnlyNowAndThen) {
    isolated([] {
        enter_sandbox();
        wall("tcp flags syn reject with tcp reset");
        Job job(6, Evicted::settings());
        std::vector<Operation> receives;
        for (size_t rank = 1; rank < job.size(); ++rank) {
            receives.push_back(job[0].receive(job[rank], 1, 8));
            job[0].send(job[rank], 2, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
        }
        idle(job[0], 2 * second);
        // Pauses that double from a quarter of a second leave time for five visits to each.
        EXPECT_LE(job[0].links_opened(transport()), 6 * receives.size());
    });
}

TEST(Blackout, ADialWhoseHelloIsNeverAcknowledgedEnds) {
    isolated([] {
        enter_sandbox();
        wall("tcp flags & syn == 0 drop");
        Job job(2, {"TRANSPORTS=tcp", "TCP_INTERFACE=lo", "CONNECT_TIMEOUT=1s", "PEER_TIMEOUT=2s"});
        const Time start = now();
        EXPECT_EQ(job[0].send(job[1], 1, pattern(8)).wait().status, WEIR_ERR_UNREACHABLE);
        EXPECT_LT(now() - start, 8 * second);  // the kernel would take at least 12
    });
}

TEST(Blackout, AKeepAliveUsesNoneOfTheNextDialsTime) {
    isolated([] {
        enter_sandbox();
        Evicted rig({"CONNECT_TIMEOUT=5s"});
        rig.server.stop();
        const Operation receive = rig.wait_on_server();
        idle(rig.client, 5500 * millisecond);
        wall("tcp flags syn drop");
        const Operation send = rig.send();
        idle(rig.client, 1500 * millisecond);
        shell("nft delete table ip wall");
        rig.server.resume();
        send.succeed();
    });
}

// Each keep-alive must give way to the others before its time is up.
TEST(Blackout, MoreVanishedPeersThanSlotsAreAllLost) {
    isolated([] {
        constexpr size_t count = 5;
        const Settings settings = Hosts::settings(
            {"MAX_CONNECTIONS=2", "MAX_COLD_PEERS=2", "CONNECT_TIMEOUT=3s", "PEER_TIMEOUT=2s", "LOG=error"});
        const Hosts hosts(2);
        hosts.enter(0);
        Context context(settings);
        Worker worker(context);
        std::deque<Responder> processes;
        for (size_t made = 0; made < count; ++made) {
            processes.emplace_back(
                Responder::Options{.settings = settings, .prepare = [&] { hosts.enter(1); }});
            EXPECT_TRUE(answers(worker, worker.add(processes.back().address)));
        }
        hosts.cut_off(1, true);
        std::vector<Operation> receives;
        receives.reserve(count);
        for (const Responder& process : processes)
            receives.push_back(worker.receive(worker.add(process.address), Responder::unheard, 8));
        for (const Operation& receive : receives) EXPECT_EQ(receive.wait().status, WEIR_ERR_PEER_LOST);
    });
}

// With no link, only a keep-alive can show that the other side has given the session up.
TEST(KeepAlives, AnOfferThatThePeerHasForgottenFails) {
    Job job(4, Evicted::settings());
    const Operation offer = job[0].send(job[1], 1, pattern(MiB));
    job[1].await_message(job[0], 1);
    for (size_t rank = 2; job[0].links(transport()) > 0; rank ^= 1) {
        job[rank].send(job[1], 2, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    }
    check(weir_peer_disconnect(job[1], job[1].peer(job[0])));
    EXPECT_EQ(offer.wait().status, WEIR_ERR_PEER_LOST);
}

TEST(KeepAlives, AReceiveFromAPeerThatHasGivenThisWorkerUpFails) {
    Job job(4, Evicted::settings());
    job[0].send(job[1], 1, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    const Operation reply = job[0].receive(job[1], 1, 8);
    for (size_t rank = 2; job[0].links(transport()) > 0; rank ^= 1) {
        job[rank].send(job[1], 2, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    }
    check(weir_peer_disconnect(job[1], job[1].peer(job[0])));
    EXPECT_EQ(reply.wait().status, WEIR_ERR_PEER_LOST);
}

}  // namespace
}  // namespace weir::test
