// What is particular to tcp: names, interfaces, lent pages and hosts that vanish.
#include <linux/filter.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/socket.h>

#include <csignal>
#include <fstream>

#include "support/stream/greeting.hpp"
#include "tcp/record.hpp"
#include "tests/transports/rig.hpp"

namespace weir::test {
namespace {

using tcp::Prefix;

struct Tcp : testing::Test {
    Node a{"tcp"};
    Node b{"tcp"};
};

bool mentions(const std::string& text, const char* words) { return text.find(words) != std::string::npos; }

std::string failure_of(const Options& options) {
    try {
        const Node node("tcp", options);
    } catch (const Error& error) {
        return error.what();
    }
    return "it opened";
}

// This process's connected sockets that have `port` at one end.
std::vector<int> sockets_with(decltype(&getsockname) end, uint16_t port) {
    std::vector<int> found;
    for (int socket = 0; socket < 1024; ++socket) {
        sockaddr_in6 address{};
        auto* any = reinterpret_cast<sockaddr*>(&address);
        socklen_t size = sizeof address;
        if (getpeername(socket, any, &size) != 0 || any->sa_family == AF_UNIX) continue;
        if (end(socket, any, &size) == 0 && ntohs(address.sin6_port) == port) found.push_back(socket);
    }
    return found;
}

// Runs `body` in a private network, once `setup` has built it. Loopback is up, and has IPv6.
void in_network(const std::string& setup, const std::function<void()>& body) {
    if (std::system("unshare --net true 2>/dev/null") != 0) GTEST_SKIP() << "a network namespace needs root";
    in_child([&] {
        ASSERT_EQ(unshare(CLONE_NEWNET), 0);
        ASSERT_EQ(std::system(("set -e; ip link set lo up; " + setup).c_str()), 0);
        body();
    });
}

TEST_F(Tcp, ALyingRecordBreaksTheLink) {
    using Kind = Prefix::Kind;
    for (const Prefix lie : {Prefix{}, Prefix{Kind{9}, 8}, Prefix{Kind::frame, 0}, Prefix{Kind::frame, 8, 1},
                             Prefix{Kind::frame, tcp::frame_limit + 1}, Prefix{Kind::bulk, 8, 0},
                             Prefix{Kind::bulk, WEIR_MAX_HEADER + 1, 1}, Prefix{Kind::bulk, 8, UINT32_MAX},
                             Prefix{Kind::receipt, 8}, Prefix{Kind::receipt}}) {
        const Descriptor liar = call(b);
        const auto hello = stream::Greeting::make(stream::Greeting::Kind::hello, "hello", 5);
        send(liar.get(), &hello, sizeof hello, 0);
        send(liar.get(), &lie, sizeof lie, 0);
        drive({&b}, [&] { return !b.requests.empty(); });
        ASSERT_EQ(b.accept(), WEIR_OK);
        drive({&b}, [&] { return b.ends.back().broken.has_value(); });
        EXPECT_EQ(b.ends.back().broken, WEIR_ERR_PROTOCOL);
        EXPECT_TRUE(b.ends.back().frames.empty());
    }
}

TEST_F(Tcp, TheFirstFrameOfABurstLeavesAtOnceAndTheRestShareACall) {
    const Ends link = join(a, b);
    a.step();
    const uint64_t before = a.counter("writes");
    for (int i = 0; i < 64; ++i) link.near.send("x");
    drive({&b}, [&] { return link.far.frames.size() == 1; });
    drive({&a, &b}, [&] { return link.far.frames.size() == 64; });
    EXPECT_EQ(a.counter("writes") - before, 2U);
}

TEST_F(Tcp, LentPagesAreDoneOnlyOnceTheReceiverHasThem) {
    const Ends link = join(a, b);
    const std::string payload = pattern(256 << 10);
    ASSERT_TRUE(link.near.try_send_bulk("", payload, WEIR_BULK_LEND_PAGES));
    for (int i = 0; i < 100; ++i) a.step();
    EXPECT_EQ(link.near.transfers_pending, 1U);
    drive({&a, &b}, [&] { return link.near.transfers_pending == 0; });
    EXPECT_TRUE(link.far.frames.at(0) == payload);
    EXPECT_EQ(a.counter("bytes_lent"), payload.size());
}

TEST_F(Tcp, PagesTakenBackNeverCompleteAFrame) {
    const Ends link = join(a, b);
    std::string payload = pattern(256 << 10);
    const int roomy = 4 << 20;
    setsockopt(sockets_with(getsockname, b.info.port).at(0), SOL_SOCKET, SO_RCVBUF, &roomy, sizeof roomy);
    ASSERT_TRUE(link.near.try_send_bulk("", payload, WEIR_BULK_LEND_PAGES));
    drive({&a}, [&] { return a.counter("bytes_lent") == payload.size(); });
    link.near.close(false);
    drive({&a}, [&] { return link.near.closed; });
    std::fill(payload.begin(), payload.end(), 'x');
    drive({&b}, [&] { return link.far.broken.has_value(); });
    EXPECT_GT(link.far.landing_left, 0U);
}

TEST_F(Tcp, AStoppedPeerHoldingThePipeDelaysNobody) {
    Node stopped("tcp");
    const std::string payload = pattern(32 << 20);
    ASSERT_TRUE(join(a, stopped).near.try_send_bulk("", payload, WEIR_BULK_LEND_PAGES));
    const Ends link = join(a, b);
    ASSERT_TRUE(link.near.try_send_bulk("", payload, WEIR_BULK_LEND_PAGES));
    drive({&a, &b}, [&] { return link.near.transfers_pending == 0; });
    EXPECT_TRUE(link.far.frames.at(0) == payload);
}

TEST_F(Tcp, LendingToABrokenPipeRaisesNoSignal) {
    const Ends link = join(a, b);
    const std::string payload = pattern(32 << 20);
    ASSERT_TRUE(link.near.try_send_bulk("", payload, WEIR_BULK_LEND_PAGES));
    a.step();
    std::signal(SIGPIPE, SIG_DFL);
    shutdown(sockets_with(getpeername, b.info.port).at(0), SHUT_WR);
    drive({&a}, [&] { return link.near.broken.has_value(); });
    EXPECT_EQ(link.near.broken, WEIR_ERR_PEER_LOST);
    EXPECT_EQ(link.near.transfers_pending, 1U);
}

TEST_F(Tcp, NamesWorkAsPeopleTypeThem) {
    const auto resolve = [&](const std::string& name) -> std::string {
        std::array<weir_part, 4> parts{};
        size_t count = parts.size();
        if (a.transport->resolve(name.c_str(), parts.data(), &count, &a.reason) != WEIR_OK)
            return a.reason.text;
        const auto is_b = [&](const weir_part& part) {
            return std::memcmp(&part, &b.info.part, sizeof part) == 0;
        };
        return std::any_of(parts.begin(), parts.begin() + count, is_b) ? "b" : "another";
    };
    for (const char* host : {"127.0.0.1:", " LocalHost : ", "TCP://localhost:", "[127.0.0.1]:", ":"}) {
        EXPECT_EQ(resolve(fmt::format("{}{}\r\n", host, b.info.port)), "b") << host;
    }
    EXPECT_PRED2(mentions, resolve("localhost"), "has no port");
    EXPECT_PRED2(mentions, resolve("[::1]"), "has no port");
    EXPECT_PRED2(mentions, resolve("::1:80"), "needs brackets");
    EXPECT_PRED2(mentions, resolve("localhost:0"), "port 0");
    for (const char* name : {"localhost:", "localhost:65536", "localhost:-1", "localhost:80x"}) {
        EXPECT_PRED2(mentions, resolve(name), "0 to 65535");
    }
}

TEST(TcpListener, ARestartGetsItsPortBackButARivalDoesNot) {
    in_network("", [] {
        Node client("tcp");
        for (int life = 0; life < 3; ++life) {
            Node server("tcp", {.listen = "localhost:7000"});
            EXPECT_EQ(server.info.port, 7000);
            join(client, server).far.send("unread");
            EXPECT_PRED2(mentions, failure_of({.listen = "localhost:7000"}), "choose another port");
        }
    });
}

TEST(TcpListener, BothFamiliesWorkAndCarryTheDscpBothWays) {
    in_network("", [] {
        const std::map<std::string, int64_t> marked{{"DSCP", 26}};
        for (const char* name : {"127.0.0.1:0", "[::1]:0", "*:0"}) {
            Node client("tcp", {marked});
            Node server("tcp", {.numbers = marked, .listen = name});
            const bool v6 = name[0] == '[';
            EXPECT_EQ(server.info.part.length, v6 ? 18 : 6);
            join(client, server);
            for (const auto end : {getsockname, getpeername}) {
                int bits = 0;
                socklen_t size = sizeof bits;
                getsockopt(sockets_with(end, server.info.port).at(0), v6 ? IPPROTO_IPV6 : IPPROTO_IP,
                           v6 ? IPV6_TCLASS : IP_TOS, &bits, &size);
                EXPECT_EQ(bits >> 2, 26) << name;
            }
        }
    });
}

TEST(TcpListener, DrainedLinksLeaveNoTimeWait) {
    in_network("", [] {
        Node a("tcp");
        Node b("tcp");
        for (int i = 0; i < 100; ++i) {
            const Ends link = join(a, b);
            link.near.send("bye");
            drive({&a, &b}, [&] { return !link.far.frames.empty(); });
            link.far.send("bye");
            link.far.close(true);
            drive({&a, &b}, [&] { return !link.near.frames.empty(); });
            link.near.close(true);
            drive({&a, &b}, [&] { return link.near.closed && link.far.closed; });
        }
        std::ifstream table("/proc/self/net/tcp");
        int waiting = 0;
        for (std::string line; std::getline(table, line);) waiting += mentions(line, " 06 ");
        EXPECT_LT(waiting, 10);
    });
}

TEST(TcpInterface, TheBestIsAdvertised) {
    in_network("", [] {
        const auto after = [](const char* change, const char* wanted = "") {
            EXPECT_EQ(std::system(change), 0) << change;
            const weir_part part = Node("tcp", {.interface = wanted}).info.part;
            return fmt::format("{}.{}.{}.{}", part.bytes[2], part.bytes[3], part.bytes[4], part.bytes[5]);
        };
        EXPECT_EQ(after(":"), "127.0.0.1");
        EXPECT_EQ(after("ip link add docker0 up type bridge && ip address add 172.17.0.1/16 dev docker0"),
                  "172.17.0.1");
        EXPECT_EQ(after("ip link add one up type veth peer name two && ip link set two up && "
                        "ip address add 10.1.0.1/24 dev one"),
                  "10.1.0.1");
        EXPECT_EQ(after("ip address add 10.2.0.1/24 dev two && ip route add default dev two metric 9"),
                  "10.2.0.1");
        EXPECT_EQ(after("ip route add default dev one metric 5"), "10.1.0.1");
        EXPECT_EQ(after(":", " Docker0 "), "172.17.0.1");
        EXPECT_EQ(after(":", "10.2.0.1"), "10.2.0.1");
        EXPECT_PRED2(mentions, failure_of({.interface = "eth9"}), "one (10.1.0.1)");
    });
}

// To its peer, a socket that drops every packet and sends none is on a host that has vanished.
void vanish(int socket) {
    sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
    const sock_fprog filter{1, &drop};
    const int off = 0;
    ASSERT_EQ(setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &off, sizeof off), 0);
    ASSERT_EQ(setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter), 0);
}

TEST(TcpSilence, AVanishedHostIsLostButAStoppedProcessIsNot) {
    if (geteuid() != 0) GTEST_SKIP() << "filtering a TCP socket needs root";
    Node node("tcp", {.numbers = {{"PEER_TIMEOUT", 2000}}});
    Node gone("tcp");
    Node stopped("tcp");
    const std::string payload = pattern(32 << 20);
    End& idle = join(node, gone).near;
    End& in_flight = join(node, gone).near;
    End& window_full = join(node, gone).near;
    End& stopped_idle = join(node, stopped).near;
    End& stopped_full = join(node, stopped).near;
    ASSERT_TRUE(window_full.try_send_bulk("", payload) && stopped_full.try_send_bulk("", payload));
    while (node.sleep(300)) continue;
    for (const int socket : sockets_with(getsockname, gone.info.port)) vanish(socket);
    in_flight.send("anyone there?");

    const Time start = now();
    drive({}, [&] {
        node.sleep(100);
        for (End& end : node.ends) node.transport->probe(end.link);
        return idle.broken && in_flight.broken && window_full.broken && now() - start > 4 * second;
    });
    for (const End* end : {&idle, &in_flight, &window_full}) {
        EXPECT_EQ(end->broken, WEIR_ERR_PEER_LOST);
        EXPECT_PRED2(mentions, end->text, "WEIR_PEER_TIMEOUT");
    }
    EXPECT_FALSE(stopped_idle.broken || stopped_full.broken);
}

}  // namespace
}  // namespace weir::test
