// Every operation ends: when its peer dies or vanishes, when it is canceled, at its deadline, and at close.
#include <unistd.h>

#include <algorithm>

#include "tests/service/hosts.hpp"
#include "tests/service/model.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

constexpr size_t large = MiB;

// A client whose one operation waits on a peer that has been stopped.
struct Stall {
    Stall(const std::string& stage, int64_t timeout_ms = 0, const Settings& settings = alone())
        : process({.settings = settings, .half = large}), context(settings) {
        if (stage != "connect") check(ask(worker, peer).status);
        process.stop();
        const auto options = sized<weir_options>({.timeout_ms = timeout_ms});
        auto delivered = options;
        delivered.flags = WEIR_DELIVERED;
        void* bytes = buffer.data();
        operation = worker.post([&](void* user) {
            if (stage == "receive")
                return weir_receive(worker, peer, Responder::unheard, bytes, large, user, &options);
            if (stage == "get") return weir_get(worker, peer, process.key, 0, bytes, large, user, &options);
            if (stage == "put")
                return weir_put(worker, peer, process.key, large, bytes, large, user, &delivered);
            const size_t length = stage == "rendezvous" ? large : 8;
            return weir_send(worker, peer, Responder::echo, bytes, length, user, &delivered);
        });
    }

    Responder process;
    Bytes buffer = Bytes(large);
    Context context;
    Worker worker{context};
    weir_peer peer = worker.add(process.address);
    Operation operation;
};

class Stalled : public testing::TestWithParam<std::string> {
protected:
    // The buffer is the caller's again, whatever the peer does once it runs.
    static void expect_recovery(Stall& stall) {
        Quarantine quarantine;
        quarantine.take(std::move(stall.buffer));
        stall.process.resume();
        EXPECT_TRUE(answers(stall.worker, stall.peer, large));
    }
};

TEST_P(Stalled, AKillIsReportedWithinASecond) {
    // Before a verbs connection exists there is only silence to go by.
    const bool silent = transport() == "verbs" && GetParam() == "connect";
    const Time took = within(silent ? 2 * second : second, [&] {
        Stall stall(GetParam(), 0, silent ? alone({"CONNECT_TIMEOUT=1s"}) : alone());
        idle(stall.worker, 20 * millisecond);
        EXPECT_FALSE(stall.operation.done());
        const Time start = now();
        stall.process.kill();
        const Completion& end = stall.operation.wait();
        if (GetParam() == "connect") {
            EXPECT_TRUE(end.status == WEIR_ERR_UNREACHABLE || end.status == WEIR_ERR_PEER_LOST) << end.why;
        } else {
            EXPECT_EQ(end.status, WEIR_ERR_PEER_LOST) << end.why;
            EXPECT_TRUE(mentions(end.why, "pid "));
        }
        EXPECT_TRUE(mentions(end.why, transport()));
        return now() - start;
    });
    figure("a kill during {} was reported after {:.1f} ms", GetParam(), in_ms(took));
}

TEST_P(Stalled, ACancelEndsItWithinASecond) {
    const Time took = within(second, [&] {
        Stall stall(GetParam());
        idle(stall.worker, 20 * millisecond);
        const Time start = now();
        stall.operation.cancel();
        EXPECT_EQ(stall.operation.wait().status, WEIR_ERR_CANCELED);
        const Time end = now();
        expect_recovery(stall);
        return end - start;
    });
    figure("a cancel during {} took {:.1f} ms", GetParam(), in_ms(took));
}

TEST_P(Stalled, ADeadlineEndsIt) {
    const Time start = now();
    Stall stall(GetParam(), 100);
    EXPECT_EQ(stall.operation.wait().status, WEIR_ERR_TIMEOUT);
    EXPECT_GE(now() - start, 100 * millisecond);
    expect_recovery(stall);
}

INSTANTIATE_TEST_SUITE_P(During, Stalled,
                         testing::Values("connect", "eager", "rendezvous", "put", "get", "receive"),
                         [](const auto& stage) { return stage.param; });

TEST(Endings, AReceiveAloneNoticesTheDeathOfAPeerNeverSpokenTo) {
    Responder process;
    Context context(alone({"CONNECT_TIMEOUT=1s"}));
    Worker worker(context);
    const Operation receive = worker.receive(worker.add(process.address), Responder::unheard, 8);
    idle(worker, 50 * millisecond);
    process.kill();
    const Completion& end = receive.wait();
    EXPECT_TRUE(end.status == WEIR_ERR_PEER_LOST || end.status == WEIR_ERR_UNREACHABLE) << end.why;
}

TEST(Endings, CloseDeliversWhatItAccepted) {
    constexpr size_t messages = 200;
    const auto length = [](size_t index) { return index % 50 == 49 ? large : index * 20; };
    Context context(alone());
    Worker receiver(context);
    Child sender([&](Channel&) {
        Context own(alone());
        Worker worker(own);
        const weir_peer peer = worker.add(receiver.address());
        for (size_t index = 0; index < messages; ++index) worker.send(peer, 0, pattern(length(index), index));
        check(worker.close());
    });
    for (size_t index = 0; index < messages; ++index) {
        ASSERT_TRUE(receiver.receive(WEIR_ANY_PEER, 0, large).succeed().bytes ==
                    pattern(length(index), index));
    }
    EXPECT_EQ(sender.wait(), 0);
}

TEST(Endings, CloseKeepsItsDeadlineAndSaysWhatMayBeLost) {
    within(1200 * millisecond, [] {
        Stall stall("rendezvous");
        const Time start = now();
        EXPECT_EQ(stall.worker.close(200), WEIR_ERR_TIMEOUT);
        EXPECT_STRNE(weir_last_error(), "");
        EXPECT_GE(now() - start, 200 * millisecond);
        return now() - start;
    });
}

TEST(Endings, EventsTellAClosedPeerFromAKilledOneWhoseMessageOutlivesIt) {
    Context context(alone());
    Worker server(context, WEIR_WORKER_EVENTS);
    for (const bool killed : {false, true}) {
        Child client([&](Channel& parent) {
            Context own(alone());
            Worker worker(own);
            worker.send(worker.add(server.address()), 0, pattern(64), {.flags = WEIR_DELIVERED}).succeed();
            parent.tell(true);
            parent.hear<bool>();
            check(worker.close());
        });
        const std::string pid = fmt::format("pid {}", client.pid());
        client.hear<bool>();
        killed ? client.kill() : client.tell(true);
        eventually([&] { return server.poll(), server.events.size() >= 2; });
        EXPECT_EQ(server.events[0].kind, WEIR_EVENT_PEER_ARRIVED);
        EXPECT_EQ(server.events[1].kind, WEIR_EVENT_PEER_LOST);
        EXPECT_EQ(server.events[1].peer, server.events[0].peer);
        EXPECT_EQ(server.events[1].status, killed ? WEIR_ERR_PEER_LOST : WEIR_ERR_PEER_CLOSED);
        EXPECT_TRUE(mentions(server.events[1].why, pid));
        EXPECT_EQ(server.receive(WEIR_ANY_PEER, 0, 64).succeed().bytes, pattern(64));
        EXPECT_EQ(server.events.size(), 2u);
        server.events.clear();
    }
}

// Registered only where Hosts::separable().
TEST(VanishedHost, IsReportedAfterPeerTimeoutAndReachedAgainOnItsReturn) {
    isolated([] {
        ASSERT_TRUE(Hosts::separable());
        const Settings settings = Hosts::settings({"PEER_TIMEOUT=2s", "LOG=error"});
        const Hosts hosts(4);
        hosts.enter(0);
        Context context(settings);
        Worker worker(context);
        std::deque<Responder> processes;
        std::vector<weir_peer> peers;
        for (size_t host = 1; host <= 3; ++host) {
            processes.emplace_back(
                Responder::Options{.settings = settings, .prepare = [&] { hosts.enter(host); }});
            peers.push_back(worker.add(processes.back().address));
        }
        const Time took = within(4 * second, [&] {
            for (const weir_peer peer : peers) eventually([&] { return !!answers(worker, peer); });
            hosts.cut_off(1, true);
            hosts.cut_off(2, true);
            const Time start = now();
            const Operation silent = worker.receive(peers[0], Responder::unheard, 8);
            const Operation sending =
                worker.send(peers[1], Responder::echo, Bytes(8), {.flags = WEIR_DELIVERED});
            eventually([&] {
                EXPECT_TRUE(answers(worker, peers[2]));
                idle(worker, 10 * millisecond);
                return silent.done() && sending.done();
            });
            const Time end = now();
            for (const Operation& operation : {silent, sending}) {
                EXPECT_EQ(operation.wait().status, WEIR_ERR_PEER_LOST) << operation.wait().why;
                EXPECT_TRUE(mentions(operation.wait().why, transport()));
            }
            hosts.cut_off(1, false);
            hosts.cut_off(2, false);
            return end - start;
        });
        figure("with WEIR_PEER_TIMEOUT=2s, vanished hosts were reported after {:.0f} ms", in_ms(took));
        for (const weir_peer peer : peers) EXPECT_TRUE(answers(worker, peer));
    });
}

// Every transport at once, so that the wait is paid once. The peer's buffers are left to fill up.
TEST(StoppedProcess, IsNotDeclaredDead) {
    const Time pause = std::max(3 * second, scaled(32) * second);
    const Time peer_timeout = pause - 2 * second;
    std::vector<std::string> transports = {"shmem", "tcp"};
    if (model::loaded() || transport() == "verbs") transports.emplace_back("verbs");

    std::deque<Stall> stalls;
    std::vector<Operation> operations;
    for (const std::string& name : transports) {
        const Settings settings = {"TRANSPORTS=" + name, "TCP_INTERFACE=lo", "MAX_PINNED=256M",
                                   fmt::format("PEER_TIMEOUT={}s", peer_timeout / second)};
        for (const char* stage : {"connect", "get", "rendezvous"}) {
            operations.push_back(stalls.emplace_back(stage, 0, settings).operation);
        }
        Stall& flooded = stalls.back();
        for (int message = 0; message < 4000; ++message) {
            operations.push_back(flooded.worker.send(flooded.peer, Responder::unheard, Bytes(128)));
        }
        for (int put = 0; put < 16; ++put) {
            operations.push_back(flooded.worker.put(flooded.peer, flooded.process.key, large, Bytes(large)));
        }
    }
    for (const Time end = now() + pause; now() < end; usleep(10'000)) {
        for (Stall& stall : stalls) stall.worker.poll();
    }
    for (Stall& stall : stalls) {
        EXPECT_FALSE(stall.operation.done()) << stall.operation.wait().why;
        stall.process.resume();
    }
    succeed(operations);
    for (Stall& stall : stalls) EXPECT_EQ(stall.worker.counter("peers.lost"), 0u);
    fmt::print("[ MEASURED ] {} transports outlasted a stop of {} s with WEIR_PEER_TIMEOUT={}s\n",
               transports.size(), pause / second, peer_timeout / second);
}

}  // namespace
}  // namespace weir::test
