// What tcp tells the core of firewalls, full backlogs, vanished hosts and stopped processes.
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "tests/transports/rig.hpp"

namespace weir::test {
namespace {

constexpr const char* small_backlog = "echo 2 >/proc/sys/net/core/somaxconn";
constexpr Time lateness = 250 * millisecond;  // what the core allows a dial

void run(const std::string& command) { ASSERT_EQ(std::system(command.c_str()), 0) << command; }

// Applies to what arrives for the node's port, in a private network.
void firewall(const Node& node, const char* verdict) {
    run(
        fmt::format("nft 'add table inet t; add chain inet t c {{ type filter hook input priority 0; }}; "
                    "add rule inet t c tcp dport {} {}'",
                    node.info.port, verdict));
}

// A clock for upper bounds, which counts no more than 50 ms between two readings. So it leaves out the time
// that a busy machine keeps from the test.
Time running_time() {
    static Time last = now(), total = 0;
    const Time before = std::exchange(last, now());
    return total += std::min(last - before, 50 * millisecond);
}

// Runs the node, without spinning, as a worker that waits does.
void wait(Node& node, const std::function<bool()>& done) {
    drive({}, [&] {
        node.sleep(5);
        running_time();
        return done();
    });
}

void wait(Node& node, Time time) {
    const Time end = now() + time;
    wait(node, [&] { return now() >= end; });
}

weir_status outcome_of_dial(Node& dialler, const Node& peer) {
    const End& end = dialler.dial(peer);
    wait(dialler, [&] { return end.broken.has_value(); });
    return end.broken.value_or(WEIR_OK);
}

// The kernel queues one more than somaxconn.
void fill_backlog(Node& dialler, const Node& stopped) {
    for (int i = 0; i < 3; ++i) {
        const End& end = dialler.dial(stopped);
        wait(dialler, 20 * millisecond);
        ASSERT_FALSE(end.broken);
        end.close(false);
    }
}

struct TcpDial : testing::TestWithParam<const char*> {};
constexpr std::array families{"ipv4", "ipv6", "both"};
INSTANTIATE_TEST_SUITE_P(, TcpDial, testing::Values("127.0.0.1:0", "[::1]:0", "*:0"),
                         [](const auto& info) { return families[info.index]; });

TEST_P(TcpDial, OnlyAResetSaysThatNothingListens) {
    in_network("", [] {
        Node dialler("tcp", {.numbers = {{"CONNECT_TIMEOUT", 400}}});
        std::optional<Node> peer(std::in_place, "tcp", Options{.listen = GetParam()});
        firewall(*peer, "reject");
        const auto hasty = outcome_of_dial(dialler, *peer);
        EXPECT_TRUE(hasty == WEIR_ERR_SYSTEM || hasty == WEIR_ERR_UNREACHABLE);

        // Over loopback, IPv6 acts on the ICMP message only when it answers the second SYN.
        Node patient("tcp");
        EXPECT_EQ(outcome_of_dial(patient, *peer), WEIR_ERR_SYSTEM);
        EXPECT_PRED2(mentions, patient.ends.back().text, "a firewall rejects");

        run("nft flush ruleset");
        const weir_part part = peer->info.part;
        peer.reset();
        const End& end = dialler.dial(0, part);
        wait(dialler, [&] { return end.broken.has_value(); });
        EXPECT_EQ(end.broken, WEIR_ERR_NOT_FOUND);
    });
}

TEST_P(TcpDial, AFullBacklogIsNotSilenceButAFirewallIs) {
    in_network(small_backlog, [] {
        constexpr Time timeout = 200 * millisecond;
        Node dialler("tcp", {.numbers = {{"CONNECT_TIMEOUT", timeout / millisecond}}});
        Node stopped("tcp", {.listen = GetParam()});
        fill_backlog(dialler, stopped);
        for (int round = 0; round < 3; ++round) {
            std::vector<const End*> crowd(20);
            for (const End*& end : crowd) end = &dialler.dial(stopped);
            const size_t held = open_descriptors();
            wait(dialler, [&] {
                EXPECT_LE(open_descriptors(), held);
                return std::ranges::all_of(crowd, [](const End* end) { return end->broken.has_value(); });
            });
            for (const End* end : crowd) EXPECT_EQ(end->broken, WEIR_ERR_LIMIT) << end->text;
        }

        firewall(stopped, "drop");
        const Time start = now(), run_before = running_time();
        EXPECT_EQ(outcome_of_dial(dialler, stopped), WEIR_ERR_UNREACHABLE);
        EXPECT_GE(now() - start, timeout);
        EXPECT_LT(running_time() - run_before, timeout + lateness);
        EXPECT_PRED2(mentions, dialler.ends.back().text,
                     fmt::format(":{} gave no answer", stopped.info.port).c_str());

        run("nft flush ruleset");
        drive({&stopped}, [&] { return stopped.requests.size() == 3; });
        for (; !stopped.requests.empty(); stopped.requests.pop_front())
            stopped.transport->refuse(stopped.requests.front(), "", 0);
        join(dialler, stopped);
    });
}

TEST(TcpBacklog, ADiallerThatWasStoppedItselfStillLearnsTheTruth) {
    in_network(small_backlog, [] {
        Node dialler("tcp", {.numbers = {{"CONNECT_TIMEOUT", 100}}});
        Node stopped("tcp");
        fill_backlog(dialler, stopped);
        const End& end = dialler.dial(stopped);
        usleep(200'000);
        wait(dialler, [&] { return end.broken.has_value(); });
        EXPECT_EQ(end.broken, WEIR_ERR_LIMIT);
    });
}

TEST(TcpBacklog, AnAcceptedDialOutlastsItsTimeout) {
    Node dialler("tcp", {.numbers = {{"CONNECT_TIMEOUT", 50}}});
    Node stopped("tcp");
    const End& end = dialler.dial(stopped);
    wait(dialler, 50 * millisecond + lateness);
    EXPECT_FALSE(end.broken);
}

TEST(TcpBacklog, ACallerThatLooksLikeAProbeIsServed) {
    Node node("tcp");
    const Descriptor caller =
        Descriptor::open("creating a socket", [] { return socket(AF_INET, SOCK_STREAM, 0); });
    const int marked_segment_size = 541;
    setsockopt(caller.get(), IPPROTO_TCP, TCP_MAXSEG, &marked_segment_size, sizeof marked_segment_size);
    const sockaddr_in address{AF_INET, htons(node.info.port), {htonl(INADDR_LOOPBACK)}};
    ASSERT_EQ(connect(caller.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    wait(node, 20 * millisecond);
    EXPECT_EQ(node.counter("strangers.used"), 0U);  // it is not queued until it speaks
    say_hello(caller);
    wait(node, [&] { return !node.requests.empty(); });
}

TEST(TcpBacklog, AKernelThatCannotSteerStillListens) {
    in_child([] {
        refuse_system_call({BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_setsockopt, 0, 3),
                            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
                            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SO_ATTACH_REUSEPORT_CBPF, 0, 1)},
                           ENOPROTOOPT);
        Node a("tcp");
        Node b("tcp");
        EXPECT_PRED2(mentions, b.logged, "full backlog");
        for (int i = 0; i < 20; ++i) join(a, b);
    });
}

TEST(TcpBacklog, SteeringNeedsNoPrivilege) {
    const Node loaded("tcp");
    in_child([] {
        ASSERT_TRUE(geteuid() != 0 || setuid(12347) == 0);
        EXPECT_EQ(Node("tcp").logged, "");
    });
}

// One of each kind of link to a host that will vanish, and two to a process that is stopped.
struct Watcher {
    Watcher(Time timeout, Node& gone, Node& stopped, const std::string& payload)
        : timeout(timeout), node("tcp", {.numbers = {{"PEER_TIMEOUT", timeout / millisecond}}}) {
        for (const char* name : {"idle", "unprobed", "in flight", "window full"})
            ends[name] = &join(node, gone).near;
        for (const char* name : {"stopped idle", "stopped full"}) ends[name] = &join(node, stopped).near;
        for (const char* name : {"window full", "stopped full"})
            EXPECT_TRUE(ends[name]->try_send_bulk("", payload));
    }

    void step(bool probing) {
        for (const auto& [name, end] : ends) {
            if (probing && !end->broken && name != "unprobed") node.transport->probe(end->link);
        }
        node.sleep(2);
        for (const auto& [name, end] : ends) {
            if (end->broken) broken_at.try_emplace(name, Moment{now(), running_time()});
        }
    }

    Time timeout;
    Node node;
    std::map<std::string, End*> ends;
    struct Moment {
        Time time, running_time;
    };
    std::map<std::string, Moment> broken_at;
};

TEST(TcpSilence, AVanishedHostTimesOutAtHalfTimeButAStoppedProcessNever) {
    in_network("", [] {
        Node gone("tcp");
        Node stopped("tcp");
        const std::string payload = pattern(32 << 20);
        std::deque<Watcher> watchers;
        for (const Time timeout : {1 * second, 2 * second, 6 * second})
            watchers.emplace_back(timeout, gone, stopped, payload);
        Time next_probe = 0;
        const auto run_for = [&](Time duration) {
            for (const Time end = running_time() + duration; running_time() < end;) {
                const bool probing = now() >= next_probe;
                if (probing) next_probe = now() + 200 * millisecond;
                for (Watcher& watcher : watchers) watcher.step(probing);
            }
        };
        for (Watcher& watcher : watchers) watcher.ends["dial"] = &watcher.node.dial(gone);
        run_for(600 * millisecond);

        const Time before = now();
        firewall(gone, "drop");
        const Time after = running_time();
        for (Watcher& watcher : watchers) watcher.ends["in flight"]->send("anyone there?");
        run_for(4600 * millisecond);

        for (Watcher& watcher : watchers) {
            for (const auto& [name, end] : watcher.ends) {
                SCOPED_TRACE(fmt::format("{}, at {} s: {}", name, watcher.timeout / second, end->text));
                if (name.starts_with("stopped")) {
                    EXPECT_FALSE(end->broken);
                    continue;
                }
                const Time half = watcher.timeout / 2;
                const Time idle_spell = name == "in flight" ? 0 : second;
                EXPECT_EQ(end->broken, WEIR_ERR_TIMEOUT);
                EXPECT_GE(watcher.broken_at[name].time, before + half - 50 * millisecond);
                EXPECT_LE(watcher.broken_at[name].running_time,
                          after + idle_spell + std::max(half, second) + 2 * lateness);
            }
        }
    });
}

TEST(TcpSilence, ASocketThatTheKernelGivesUpEarlyHasNotTimedOut) {
    in_network("echo 1 >/proc/sys/net/ipv4/tcp_retries2", [] {
        Node node("tcp");
        Node gone("tcp");
        const End& end = join(node, gone).near;
        firewall(gone, "drop");
        end.send("anyone there?");
        wait(node, [&] { return end.broken.has_value(); });
        EXPECT_EQ(end.broken, WEIR_ERR_PEER_LOST) << end.text;
    });
}

// The node comes to read its socket directly, and has just read it after a lull.
void make_hot(Node& node, const Ends& ends) {
    for (size_t frames = 1; frames <= 20; ++frames) {
        node.step();
        ends.far.send("question");
        drive({&node}, [&] { return ends.near.frames.size() == frames; });
    }
}

TEST(TcpPeek, LeavesNothingThatWakesASleeper) {
    Node node("tcp"), peer("tcp");
    const Ends ends = join(node, peer);
    make_hot(node, ends);
    EXPECT_FALSE(node.sleep(20));
}

TEST(TcpPeek, LeavesASleeperToBeWokenByTheShortestFrame) {
    Node node("tcp"), peer("tcp");
    const Ends ends = join(node, peer);
    make_hot(node, ends);
    node.sleep(0);
    ends.far.send("x");
    EXPECT_TRUE(node.sleep(5000));
}

// An exit would turn unread bytes into a reset, with no close to drop them first.
TEST(TcpPeek, LeavesNothingUnreadBehindAnAnswer) {
    in_network("", [] {
        Node node("tcp"), peer("tcp");
        const Ends ends = join(node, peer);
        make_hot(node, ends);
        ends.near.send("answer");
        drive({&peer}, [&] { return !ends.far.frames.empty(); });
        run("ss -Htn state established | awk '$1 > 0 { unread = 1 } END { exit unread || NR != 2 }'");
    });
}

TEST(TcpPeek, LeavesNothingThatTurnsACloseIntoAReset) {
    in_network("", [] {
        Node node("tcp"), peer("tcp");
        const Ends ends = join(node, peer);
        make_hot(node, ends);
        firewall(peer, "drop");
        ends.near.send("last words");
        ends.near.close(true);
        drive({&node}, [&] { return ends.near.closed; });
        run("nft flush ruleset");
        drive({&peer}, [&] { return ends.far.broken || !ends.far.frames.empty(); });
        EXPECT_EQ(ends.far.frames, std::deque<std::string>{"last words"});
    });
}

TEST(TcpSilence, AHostWithNoRouteTimesOut) {
    in_network("", [] {
        Node node("tcp", {.numbers = {{"PEER_TIMEOUT", 2000}}});
        Node gone("tcp", {.listen = "127.0.0.2:0"});
        const End& end = join(node, gone).near;
        run("ip route add unreachable 127.0.0.2 table local");
        const Time start = now(), run_before = running_time();
        end.send("anyone there?");
        wait(node, [&] {
            if (!end.broken) node.transport->probe(end.link);
            return end.broken.has_value();
        });
        EXPECT_EQ(end.broken, WEIR_ERR_TIMEOUT) << end.text;
        EXPECT_GE(now() - start, second - 50 * millisecond);  // the kernel tells these times in jiffies
        EXPECT_LE(running_time() - run_before, 2 * second + 2 * lateness);
    });
}

}  // namespace
}  // namespace weir::test
