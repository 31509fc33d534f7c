// What transport.h promises, on both stream transports.
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <random>
#include <set>
#include <thread>

#include "support/stream/greeting.hpp"
#include "tests/transports/rig.hpp"

namespace weir::test {
namespace {

struct Transport : testing::TestWithParam<std::string> {
    Node a{GetParam()};
    Node b{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(, Transport, testing::Values("shmem", "tcp"),
                         [](const auto& info) { return info.param; });

// Sends until the link is full, and its worker is free to sleep.
size_t fill(Node& node, const End& end, const std::string& frame) {
    size_t sent = 0;
    drive({}, [&] {
        while (end.try_send(frame)) ++sent;
        return !node.sleep(0);
    });
    return sent;
}

std::set<int> connected_sockets() {
    std::set<int> found;
    for (int socket = 0; socket < 1024; ++socket) {
        sockaddr address{};
        socklen_t size = sizeof address;
        if (getpeername(socket, &address, &size) == 0) found.insert(socket);
    }
    return found;
}

TEST_P(Transport, TheEndpointSaysWhatItsDialsAndItsPartMean) {
    EXPECT_EQ(a.info.flags,
              WEIR_ENDPOINT_DESCRIPTORS | (GetParam() == "tcp" ? WEIR_ENDPOINT_ROUTED | WEIR_ENDPOINT_LOOPBACK
                                                               : WEIR_ENDPOINT_SHORT_PART));
}

TEST_P(Transport, GreetingsAndRefusalsArrive) {
    EXPECT_EQ(join(a, b).near.text, "welcome");
    End& end = a.dial(b);
    drive({&a, &b}, [&] { return !b.requests.empty(); });
    b.transport->refuse(b.requests.front(), "busy", 4);
    drive({&a}, [&] { return end.refused; });
    EXPECT_EQ(end.text, "busy");
    end.close(false);
    drive({&a}, [&] { return end.closed; });
}

TEST_P(Transport, AnEndedWorkerIsNotFoundAndADamagedAddressFails) {
    std::optional<Node> gone(GetParam());
    const auto [incarnation, part] = std::pair(gone->incarnation, gone->info.part);
    gone.reset();
    End& end = a.dial(incarnation, part);
    drive({&a}, [&] { return end.broken.has_value(); });
    EXPECT_EQ(end.broken, WEIR_ERR_NOT_FOUND);
    EXPECT_TRUE(a.dial(b.incarnation, {200}).broken);
}

TEST_P(Transport, AnAbandonedHelloIsStillRead) {
    for (const int pause_us : {0, 100'000}) {  // before and after it is acknowledged
        b.requests.clear();
        {
            Node leaver(GetParam());
            const End& end = leaver.dial(b);
            leaver.step();
            usleep(pause_us);
            end.close(false);
            drive({&leaver}, [&] { return end.closed; });
        }
        drive({&b}, [&] { return !b.requests.empty(); });
    }
}

TEST_P(Transport, AHelloThatCameWhileWeWereStoppedIsNotTooLate) {
    const Descriptor caller = call(b);
    drive({&b}, [&] { return b.counter("strangers.used") == 1; });
    say_hello(caller);
    b.transport->tick(b.endpoint, now() + 10 * second);
    EXPECT_EQ(b.requests.size(), 1U);
}

TEST_P(Transport, AbandonedDialsWedgeNobody) {
    const size_t idle = open_descriptors();
    constexpr size_t count = 100;
    for (size_t i = 0; i < count; ++i) {
        const End& end = a.dial(b);
        a.step();
        end.close(false);
    }
    for (size_t i = 0; i < count; ++i) {
        drive({&a, &b}, [&] { return !b.requests.empty(); });
        if (i % 2 == 0) {
            b.transport->refuse(b.requests.front(), "", 0);
            b.requests.pop_front();
            continue;
        }
        ASSERT_EQ(b.accept(), WEIR_OK);
        const End& end = b.ends.back();
        drive({&b}, [&] { return end.broken.has_value(); });
        EXPECT_EQ(end.broken, WEIR_ERR_PEER_LOST);
        end.close(false);
    }
    EXPECT_EQ(open_descriptors(), idle);
    join(a, b);
}

TEST_P(Transport, ALinkCutInMidPayloadHasDeliveredAPrefix) {
    const std::string sent = pattern(16 << 20);
    std::minstd_rand random(1);
    // Each end is closed, or has its socket shut down in each of the three ways.
    constexpr int by_close = SHUT_RDWR + 1;
    for (int round = 0; round < 32; ++round) {
        const int how = round % 4;
        const int side = round / 4 % 2;
        const uint64_t flags = round / 8 % 2 * WEIR_BULK_LEND_PAGES;
        SCOPED_TRACE(fmt::format("round {}", round));
        const std::set<int> others = connected_sockets();
        const Ends link = join(a, b);
        std::vector<int> sockets;
        std::ranges::set_difference(connected_sockets(), others, std::back_inserter(sockets));

        std::string payload = sent;
        link.far.landing_step = round < 16 ? SIZE_MAX : 50'000;
        ASSERT_TRUE(link.near.try_send_bulk("", payload, flags));
        const size_t cut = random() % (2 << 20);
        drive({&a, &b},
              [&] { return !link.far.frames.empty() && link.far.landing_left < sent.size() - cut; });
        a.step();

        End* closer = how != by_close ? nullptr : side == 0 ? &link.near : &link.far;
        closer ? closer->close(false) : void(shutdown(sockets.at(side), how));
        std::set<const End*> open{&link.near, &link.far};
        open.erase(closer);
        const Time start = now();
        drive({}, [&] {
            for (const auto& [node, end] : {std::pair(&a, &link.near), std::pair(&b, &link.far)}) {
                node->sleep(1);
                if (end->broken && open.erase(end)) end->close(false);
                node->step();
                if (link.near.closed && payload[0] == sent[0])
                    std::memset(payload.data(), ~sent[0], payload.size());
            }
            return link.near.closed && link.far.closed;
        });
        EXPECT_LT(now() - start, 2 * second);
        for (const End* end : {&link.near, &link.far})
            EXPECT_TRUE(end == closer || end->broken == WEIR_ERR_PEER_LOST) << end->text;
        const size_t landed = sent.size() - link.far.landing_left;
        EXPECT_EQ(link.far.frames.at(0).compare(0, landed, sent, 0, landed), 0);
        link.far.frames.clear();
    }
}

TEST_P(Transport, FramesAndPayloadsOfEverySizeKeepTheirOrder) {
    const Ends link = join(a, b);
    std::mt19937 random(1);
    const auto length_up_to = [&](size_t most) {
        return 1 + random() % std::max<size_t>(most >> random() % 16, 1);
    };
    std::deque<std::string> payloads;
    std::deque<std::string> expected;
    for (unsigned i = 0; i < 3000; ++i) {
        link.far.landing_step = i % 500 < 100 ? 1000 : SIZE_MAX;
        if (random() % 4 != 0) {
            expected.push_back(pattern(
                i % 97 == 0 ? link.near.link->max_frame : length_up_to(link.near.link->max_frame), i));
            drive({&a, &b}, [&] { return link.near.try_send(expected.back()); });
            continue;
        }
        const std::string header = pattern(random() % (WEIR_MAX_HEADER + 1), i);
        const std::string& payload = payloads.emplace_back(pattern(length_up_to(1 << 20), i));
        expected.push_back(header + payload);
        drive({&a, &b},
              [&] { return link.near.try_send_bulk(header, payload, i % 2 * WEIR_BULK_LEND_PAGES); });
    }
    drive({&a, &b}, [&] {
        return link.far.frames.size() == expected.size() &&
               link.far.landing_left + link.near.transfers_pending == 0;
    });
    EXPECT_TRUE(link.far.frames == expected);
}

TEST_P(Transport, APayloadCanBeDropped) {
    const Ends link = join(a, b);
    link.far.drops_payloads = true;
    const std::string payload = pattern(3 << 20);
    ASSERT_TRUE(link.near.try_send_bulk("header", payload, WEIR_BULK_LEND_PAGES));
    drive({&a, &b}, [&] { return link.near.try_send("next"); });
    drive({&a, &b}, [&] { return link.far.frames.size() == 2 && link.near.transfers_pending == 0; });
    EXPECT_EQ(link.far.frames, (std::deque<std::string>{"header", "next"}));
}

TEST_P(Transport, ManyLinksAllDeliver) {
    std::vector<Ends> links;
    links.reserve(100);
    while (links.size() < 100) links.push_back(join(a, b));
    for (size_t round = 1; round <= 20; ++round) {
        for (const Ends& link : links) link.near.send("x");
        for (const Ends& link : links) drive({&a, &b}, [&] { return link.far.frames.size() == round; });
    }
}

TEST_P(Transport, AGracefulCloseDeliversWhatWasCommitted) {
    const Ends link = join(a, b);
    const size_t sent = fill(a, link.near, pattern(5000));
    link.near.close(true);
    drive({&a, &b}, [&] { return link.near.closed && link.far.broken; });
    EXPECT_EQ(link.far.frames.size(), sent);
}

TEST_P(Transport, AGracefulCloseEndsThoughThePeerNeverReads) {
    Node hasty(GetParam(), {.numbers = {{"CONNECT_TIMEOUT", 100}}});
    const Ends link = join(b, hasty);
    const std::string payload = pattern(32 << 20);
    ASSERT_TRUE(link.far.try_send_bulk("", payload));
    link.far.close(true);
    drive({&hasty}, [&] { return link.far.closed; });
}

TEST_P(Transport, AKilledPeersFramesComeBeforeItsDeath) {
    // What exceeds TCP's first window may still be in the sender's kernel, and never arrive.
    const size_t count = GetParam() == std::string_view("tcp") ? 8 : 500;
    const pid_t child = fork();
    if (child == 0) {
        Node doomed(GetParam());
        End& end = doomed.dial(b);
        drive({&doomed}, [&] { return end.connected; });
        for (size_t i = 0; i < count; ++i) end.send("last words");
        doomed.step();
        raise(SIGKILL);
    }
    drive({&b}, [&] { return !b.requests.empty(); });
    ASSERT_EQ(b.accept(), WEIR_OK);
    waitpid(child, nullptr, 0);
    End& end = b.ends.back();
    for (int i = 0; i < 3; ++i) end.try_send("to the dead");
    drive({&b}, [&] { return end.broken.has_value(); });
    EXPECT_EQ(end.broken, WEIR_ERR_PEER_LOST);
    EXPECT_EQ(end.frames.size(), count);
}

TEST_P(Transport, LinksLeaveNoDescriptorsAndThePlanCountsThem) {
    const size_t before = open_descriptors();
    Node c(GetParam());
    EXPECT_EQ(open_descriptors() - before, c.plan(0)["descriptors"] + 1);  // and the rig's epoll
    const size_t idle = open_descriptors();
    for (int i = 0; i < 200; ++i) {
        const Ends link = join(c, b);
        link.near.close(i % 2);
        link.far.close(i % 3);
        drive({&c, &b}, [&] { return link.near.closed && link.far.closed; });
    }
    EXPECT_EQ(open_descriptors(), idle);
}

TEST_P(Transport, NoWakeUpForDataIsLost) {
    const Ends link = join(a, b);
    // The spins vary, so that a frame finds its reader hot, cooling and asleep.
    const auto play = [](Node& node, End& end, bool serves) {
        std::minstd_rand random(serves);
        for (int round = 0; round < 10'000; ++round) {
            if (serves) end.send("ping");
            for (unsigned spin = random() % 24; spin > 0; --spin) node.transport->poll(node.endpoint);
            while (end.frames.empty()) ASSERT_TRUE(node.sleep(patience_ms)) << "round " << round;
            end.frames.pop_front();
            if (!serves) end.send("pong");
        }
        node.sleep(0);  // the last frame may wait for this
    };
    std::thread other([&] { play(b, link.far, false); });
    play(a, link.near, true);
    other.join();
}

TEST_P(Transport, NoWakeUpForRoomIsLost) {
    const Ends link = join(a, b);
    constexpr size_t count = 4000;
    const std::string frame = pattern(9000);
    const std::string payload = pattern(1'500'000);
    link.far.drops_payloads = true;
    std::thread reader([&] {
        for (size_t seen = 0; seen < count || link.far.landing_left > 0; link.far.frames.clear()) {
            ASSERT_TRUE(b.sleep(patience_ms));
            seen += link.far.frames.size();
        }
    });
    const auto try_send = [&](size_t i) {
        return i % 100 == 99 ? link.near.try_send_bulk("", payload, WEIR_BULK_LEND_PAGES)
                             : link.near.try_send(frame);
    };
    for (size_t i = 0; i < count && !HasFailure(); ++i) {
        while (!try_send(i) && !HasFailure()) EXPECT_TRUE(a.sleep(patience_ms));
    }
    while (link.near.transfers_pending > 0 && !HasFailure()) EXPECT_TRUE(a.sleep(patience_ms));
    a.sleep(0);  // the last piece may wait for this
    reader.join();
}

TEST_P(Transport, JunkIsDroppedUnheard) {
    stream::Greeting too_long = stream::Greeting::make(stream::Greeting::Kind::hello, "hello", 5);
    too_long.length = 255;
    const stream::Greeting not_hello = stream::Greeting::make(stream::Greeting::Kind::accepted, "hello", 5);
    for (const std::string& junk :
         {std::string("GET / HTTP/1.1\r\n"), pattern(5000),
          std::string(reinterpret_cast<const char*>(&too_long), sizeof too_long),
          std::string(reinterpret_cast<const char*>(&not_hello), sizeof not_hello)}) {
        const Descriptor stranger = call(b);
        send(stranger.get(), junk.data(), junk.size(), MSG_NOSIGNAL);
        drive({&b}, [&] { return has_ended(stranger); });
        char reply = 0;
        EXPECT_LE(recv(stranger.get(), &reply, 1, 0), 0);
    }
    EXPECT_TRUE(b.requests.empty());
    EXPECT_EQ(b.counter("strangers.dropped"), 4U);
}

TEST_P(Transport, SilentStrangersAreCappedExpireAndDelayNobody) {
    std::vector<Descriptor> strangers(100);
    for (Descriptor& stranger : strangers) stranger = call(b);
    send(strangers.back().get(), "weir", 4, MSG_NOSIGNAL);
    join(a, b);
    EXPECT_GE(b.counter("strangers.dropped"), 100 - b.counter("strangers.limit"));
    b.transport->tick(b.endpoint, now() + 10 * second);
    EXPECT_EQ(b.counter("strangers.used"), 0U);
    for (const Descriptor& stranger : strangers) drive({}, [&] { return has_ended(stranger); });
}

TEST_P(Transport, UnansweredRequestsWaitInTheKernel) {
    Node small(GetParam(), {.max_links = 4});
    for (int i = 0; i < 30; ++i) a.dial(small);
    drive({&a, &small}, [&] { return small.requests.size() >= 2; });
    drive({&a}, [&] { return !small.sleep(0); });
    EXPECT_LE(small.requests.size(), 2 + small.counter("strangers.limit"));
    drive({&a, &small}, [&] {
        for (; !small.requests.empty(); small.requests.pop_front())
            small.transport->refuse(small.requests[0], "", 0);
        return std::all_of(a.ends.begin(), a.ends.end(), [](const End& end) { return end.refused; });
    });
}

TEST_P(Transport, WithoutDescriptorsLinksGoOnAndCallersWait) {
    in_child([&] {
        rlimit limit{};
        getrlimit(RLIMIT_NOFILE, &limit);
        const rlimit tight{64, limit.rlim_max};
        setrlimit(RLIMIT_NOFILE, &tight);
        Node server(GetParam());
        EXPECT_EQ(server.info.max_links, 12U);
        setrlimit(RLIMIT_NOFILE, &limit);
        Node clients(GetParam());
        const Ends old = join(clients, server);
        while (clients.ends.size() <= 200) clients.dial(server);
        for (int i = 0; i < 20; ++i) clients.step();

        setrlimit(RLIMIT_NOFILE, &tight);  // the clients hold all of those
        drive({&server}, [&] { return server.counter("accept_stalls") > 0; });
        EXPECT_NE(server.logged.find("raise `ulimit -n` from 64"), std::string::npos) << server.logged;
        EXPECT_GT(server.shortages, 0);
        ASSERT_EQ(server.requests.size(), 1U);
        EXPECT_EQ(server.accept(), WEIR_ERR_LIMIT);
        const Time start = now();
        for (int i = 0; i < 1000; ++i) server.step();
        EXPECT_LE(server.counter("accept_stalls"), 2 + (now() - start) / (50 * millisecond));
        old.near.send("still here");
        drive({&clients, &server}, [&] { return !old.far.frames.empty(); });

        setrlimit(RLIMIT_NOFILE, &limit);
        drive({&clients, &server}, [&] {
            if (!server.requests.empty()) server.accept();
            return std::all_of(clients.ends.begin(), clients.ends.end(),
                               [](const End& end) { return end.connected; });
        });
    });
}

}  // namespace
}  // namespace weir::test
