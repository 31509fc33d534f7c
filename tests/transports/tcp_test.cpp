// What is particular to tcp: names, interfaces and lent pages.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "tcp/read_pace.hpp"
#include "tcp/record.hpp"
#include "tests/transports/rig.hpp"

namespace weir::test {
namespace {

using tcp::Prefix;

struct Tcp : testing::Test {
    Node a{"tcp"};
    Node b{"tcp"};
};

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

// The time from the start of the last of so many empty reads until the next is due.
Time gap_after(tcp::ReadPace& pace, int reads, Time cost, size_t sockets = 1,
               bool are_amid_payloads = false) {
    while (reads-- > 0) pace.note_empty(second, second + cost, sockets, are_amid_payloads);
    Time gap = 0;
    while (!pace.is_due(second + gap)) ++gap;
    return gap;
}

TEST(ReadPace, FollowsTheLeastCostOfAReadAndIsBounded) {
    tcp::ReadPace pace;
    EXPECT_EQ(gap_after(pace, 100, 200), 450U);
    EXPECT_LT(gap_after(pace, 1, millisecond), 470U);
    EXPECT_EQ(gap_after(pace, 1, 100), 225U);
    EXPECT_EQ(gap_after(pace, 100, 400, 2), 450U);
    EXPECT_LT(gap_after(pace, 1000, millisecond), 2 * microsecond);
    EXPECT_EQ(gap_after(pace, 1, millisecond, 1, true), 6 * microsecond);
}

TEST_F(Tcp, ALyingRecordBreaksTheLink) {
    using Kind = Prefix::Kind;
    for (const Prefix lie : {Prefix{}, Prefix{Kind{9}, 8}, Prefix{Kind::frame, 0}, Prefix{Kind::frame, 8, 1},
                             Prefix{Kind::frame, tcp::frame_limit + 1}, Prefix{Kind::bulk, 8, 0},
                             Prefix{Kind::bulk, WEIR_MAX_HEADER + 1, 1}, Prefix{Kind::bulk, 8, UINT32_MAX},
                             Prefix{Kind::receipt, 8}, Prefix{Kind::receipt}}) {
        const Descriptor liar = call(b);
        say_hello(liar);
        send(liar.get(), &lie, sizeof lie, 0);
        drive({&b}, [&] { return !b.requests.empty(); });
        ASSERT_EQ(b.accept(), WEIR_OK);
        drive({&b}, [&] { return b.ends.back().broken.has_value(); });
        EXPECT_EQ(b.ends.back().broken, WEIR_ERR_PROTOCOL);
        EXPECT_TRUE(b.ends.back().frames.empty());
    }
}

TEST_F(Tcp, ABurstSharesACallOnlyWhileItsSenderPollsSoonAfter) {
    const Ends link = join(a, b);
    const auto writes_for_burst = [&](std::chrono::milliseconds pause) {
        a.step();
        link.far.frames.clear();
        const uint64_t before = a.counter("writes");
        for (int i = 0; i < 8; ++i) link.near.send("x");
        std::this_thread::sleep_for(pause);
        a.step();
        drive({&b}, [&] { return link.far.frames.size() == 8; });
        return a.counter("writes") - before;
    };
    using namespace std::chrono_literals;
    EXPECT_EQ(writes_for_burst(0ms), 8U);
    drive({}, [&] { return writes_for_burst(0ms) == 2; });
    writes_for_burst(1ms);
    for (int round = 0; round < 20; ++round) EXPECT_EQ(writes_for_burst(1ms), 8U);

    // One long burst is proof enough.
    drive({}, [&] {
        writes_for_burst(1ms);
        link.far.frames.clear();
        for (int i = 0; i < 2100; ++i) link.near.send("x");
        a.step();
        drive({&a, &b}, [&] { return link.far.frames.size() == 2100; });
        return writes_for_burst(0ms) == 2;
    });
}

TEST_F(Tcp, ALongBurstLeavesInBatchesWithNoPoll) {
    const Ends link = join(a, b);
    // Each round teaches it that a poll follows soon, unless this thread was held up.
    drive({&b}, [&] {
        a.step();
        const uint64_t before = a.counter("writes");
        for (int i = 0; i < 600; ++i) link.near.send("x");
        const uint64_t writes = a.counter("writes") - before;
        a.step();
        return writes == 3;
    });
}

TEST_F(Tcp, AConnectionWithinTheHostIsNotPaced) {
    join(a, b);
    for (const auto end : {getsockname, getpeername}) {
        char name[16] = "";
        socklen_t size = sizeof name;
        getsockopt(sockets_with(end, b.info.port).at(0), IPPROTO_TCP, TCP_CONGESTION, name, &size);
        EXPECT_STREQ(name, "reno");
    }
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

TEST_F(Tcp, PagesTakenBackAreNeverCounted) {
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
    EXPECT_EQ(link.far.landing_left, payload.size());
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

TEST(TcpBuffers, APollTakesOnlyATurnOfWhatTheKernelHolds) {
    in_network("for side in r w; do echo 4096 16000000 16000000 >/proc/sys/net/ipv4/tcp_${side}mem; done",
               [] {
                   Node a("tcp"), b("tcp");
                   const Ends link = join(a, b);
                   const std::string payload = pattern(1 << 20);
                   for (int i = 0; i < 8; ++i)
                       drive({&a}, [&] { return link.near.try_send_bulk("", payload); });
                   drive({&a}, [&] { return link.near.transfers_pending == 0; });
                   drive({&b}, [&] { return !link.far.frames.empty(); });
                   EXPECT_LT(link.far.frames.size(), 8U);
                   drive({&a, &b}, [&] { return link.far.frames.size() == 8 && link.far.landing_left == 0; });
               });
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

}  // namespace
}  // namespace weir::test
