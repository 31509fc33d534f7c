// Meeting by name, restarts, keys, and what a service is told when they go wrong.
#include <algorithm>

#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

uint64_t incarnation(Worker& worker, weir_peer peer) { return worker.query(peer).incarnation; }

Responder::Options listening(int index = 0) { return {.settings = alone(), .listen = fixed_name(index)}; }

TEST(Names, AClientMeetsItsServerThenMovesToTheBestTransport) {
    const Responder server(listening());
    Context context(alone());
    Worker client(context);
    const weir_peer peer = by_name(client, fixed_name());
    EXPECT_EQ(incarnation(client, peer), 0u);
    EXPECT_TRUE(answers(client, peer, MiB));
    EXPECT_NE(incarnation(client, peer), 0u);
    EXPECT_EQ(client.transport_to(peer), transport());
    EXPECT_EQ(client.counter(transport() + ".bytes_sent"), MiB);
    EXPECT_TRUE(answers(client, client.add(server.address)));
}

TEST(Names, AHostNameIsResolved) {
    Job job(1, alone());
    Worker& server = job.join(0, "localhost:0");
    job[0].send(by_name(job[0], name_of(server, "localhost")), 0, pattern(8));
    EXPECT_EQ(server.receive(WEIR_ANY_PEER, 0, 8).succeed().bytes, pattern(8));
}

TEST(Names, AGuestThatIsThenAddedByNameKeepsItsMessages) {
    Job job(1, alone());
    Worker& guest = job.join(0, "127.0.0.1:0");
    for (const uint64_t tag : {1, 2}) guest.send(job[0], tag, pattern(100, tag));
    job[0].await_message(WEIR_ANY_PEER, 2);

    const weir_peer named = by_name(job[0], name_of(guest));
    const Operation too_short = job[0].receive(named, 1, 10);
    const Operation whole = job[0].receive(named, 2, 100);
    EXPECT_EQ(too_short.wait().status, WEIR_ERR_TRUNCATED);
    EXPECT_EQ(whole.succeed().bytes, pattern(100, 2));
    EXPECT_EQ(whole.succeed().peer, named);
}

TEST(Names, ListeningIsOffByDefault) {
    Job job(1, alone());
    uint16_t port = 0;
    EXPECT_NE(weir_worker_port(job[0], &port), WEIR_OK);
}

TEST(Names, AClientMayStartBeforeItsServer) {
    Context context(alone({"CONNECT_TIMEOUT=1s"}));
    Worker client(context);
    const weir_peer peer = by_name(client, fixed_name());
    const Time server_start = now() + scaled(3000) * millisecond;
    do {
        const Completion refusal = ask(client, peer);
        ASSERT_EQ(refusal.status, WEIR_ERR_UNREACHABLE) << refusal.why;
        ASSERT_TRUE(mentions(refusal.why, fixed_name()));
        idle(client, 50 * millisecond);
    } while (now() < server_start);
    const Responder server(listening());
    EXPECT_TRUE(answers(client, peer));
}

TEST(Names, AHandleOutlivesARestartAndTheOldKeyDoesNot) {
    std::optional<Responder> servers[4];
    std::vector<weir_peer> peers;
    Context context(alone({"CONNECT_TIMEOUT=2s"}));
    Worker client(context, WEIR_WORKER_EVENTS);
    for (int index = 0; index < 4; ++index) {
        servers[index].emplace(listening(index));
        peers.push_back(by_name(client, fixed_name(index)));
        client.get(peers[index], servers[index]->key, 0, 64 * KiB).succeed();
    }
    const uint64_t old_key = servers[3]->key, old_incarnation = incarnation(client, peers[3]);
    const weir_address old_address = servers[3]->address;
    client.events.clear();

    servers[3].emplace(listening(3));
    // An operation that is posted before the death is noticed goes down with the old server.
    if (const Completion first = ask(client, peers[3]); first.status != WEIR_OK) {
        EXPECT_EQ(first.status, WEIR_ERR_PEER_LOST) << first.why;
    }
    for (const weir_peer peer : peers) EXPECT_TRUE(answers(client, peer));
    EXPECT_NE(incarnation(client, peers[3]), old_incarnation);
    ASSERT_EQ(client.events.size(), 2u);
    EXPECT_EQ(client.events[0].kind, WEIR_EVENT_PEER_LOST);
    EXPECT_EQ(client.events[1].kind, WEIR_EVENT_PEER_ARRIVED);
    EXPECT_EQ(client.events[1].flags, WEIR_RESTARTED);
    for (const Completion& event : client.events) EXPECT_EQ(event.peer, peers[3]);

    EXPECT_EQ(client.put(peers[3], old_key, 0, Bytes(64 * KiB)).wait().status, WEIR_ERR_ACCESS);
    EXPECT_EQ(client.get(peers[3], servers[3]->key, 0, 64 * KiB).succeed().bytes, pattern(64 * KiB));
    // An address names one worker, never its successor.
    Worker other(context);
    EXPECT_EQ(ask(other, other.add(old_address)).status, WEIR_ERR_UNREACHABLE);
}

TEST(Names, EachMistakeGetsItsOwnSentence) {
    Job job(1, alone());
    for (const char* name : {"", "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:7x", "[::1:7400"}) {
        weir_peer peer = 0;
        EXPECT_EQ(weir_peer_add_by_name(job[0], name, &peer), WEIR_ERR_INVALID) << name;
        EXPECT_TRUE(mentions(weir_last_error(), name));
    }

    const auto refusal = [](const Settings& settings, const std::string& name) -> std::string {
        try {
            Job(0, settings).join(0, name.c_str());
        } catch (const std::exception& error) {
            return error.what();
        }
        return "no refusal";
    };
    const std::string taken = name_of(job.join(0, "127.0.0.1:0"));
    EXPECT_TRUE(mentions(refusal(alone(), taken), taken));
    EXPECT_TRUE(mentions(refusal(alone(), taken), "in use"));
    EXPECT_TRUE(mentions(refusal({"TRANSPORTS=pigeon"}, "127.0.0.1:0"), "pigeon"));
    EXPECT_TRUE(mentions(refusal({"TRANSPORTS=tcp", "TCP_INTERFACE=absent0"}, "127.0.0.1:0"), "absent0"));
}

// ---- Keys ----

constexpr const char* key = "KEY=correct horse battery staple";

struct Keys {
    const char *name, *server, *client;
};

class Mismatch : public testing::TestWithParam<Keys> {};

TEST_P(Mismatch, NeitherANameNorAnAddressLetsTheClientIn) {
    Context stranger_context(alone({GetParam().client}));
    Job job(1, alone({GetParam().server}));
    Worker& server = job.join(WEIR_WORKER_EVENTS, "127.0.0.1:0");
    const Region region(server, pattern(64));
    const Operation receive = server.receive(WEIR_ANY_PEER, 0, 8);

    for (const bool named : {true, false}) {
        Worker& stranger = job.join(0, nullptr, stranger_context);
        const weir_peer peer = named ? by_name(stranger, name_of(server)) : stranger.peer(server);
        const Completion sent = stranger.send(peer, 0, Bytes(8), {.flags = WEIR_DELIVERED}).wait();
        EXPECT_EQ(sent.status, WEIR_ERR_ACCESS) << sent.why;
        EXPECT_TRUE(mentions(sent.why, "WEIR_KEY"));
        EXPECT_FALSE(mentions(sent.why, "horse"));
        const Completion got = stranger.get(peer, region.key, 0, 64).wait();
        EXPECT_EQ(got.status, WEIR_ERR_ACCESS) << got.why;
        EXPECT_EQ(got.bytes, Bytes(64));
    }
    EXPECT_TRUE(server.events.empty());
    EXPECT_FALSE(receive.done());

    job[0].send(by_name(job[0], name_of(server)), 0, pattern(8));
    EXPECT_EQ(receive.succeed().bytes, pattern(8));
    EXPECT_EQ(server.transport_to(receive.wait().peer), transport());
}

INSTANTIATE_TEST_SUITE_P(Key, Mismatch,
                         testing::Values(Keys{"Wrong", key, "KEY=correct horse battery stable"},
                                         Keys{"NoneAtTheClient", key, "LOG=warning"},
                                         Keys{"NoneAtTheServer", "LOG=warning", key}),
                         [](const auto& keys) { return keys.param.name; });

TEST(Key, IsNeverShown) {
    const Settings settings = alone({key, "LOG=debug", "STATS=yes"});
    Job job(2, settings);
    job[0].send(job[1], 0, Bytes(8), {.flags = WEIR_DELIVERED}).succeed();
    EXPECT_FALSE(mentions(process_report(), "horse"));
    EXPECT_FALSE(mentions(host_report(settings), "horse"));
    check(job[0].close());
    for (const std::string& line : job.context.log()) EXPECT_FALSE(mentions(line, "horse"));
}

// ---- Logging ----

// Talks to a peer and closes. Gives what went to standard error; nothing may go to standard output.
std::string standard_error_of(const Settings& settings, weir_log_function log = nullptr,
                              void* user = nullptr) {
    const Responder process;
    const auto strings = c_strings(settings);
    const auto options =
        sized<weir_context_options>({.settings = strings.data(), .log = log, .log_user = user});
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    weir_context* context = nullptr;
    check(weir_context_open(&options, &context));
    Worker worker(context);
    check(ask(worker, worker.add(process.address)).status);
    check(worker.close());
    check(weir_context_close(context));
    EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
    return testing::internal::GetCapturedStderr();
}

TEST(Log, GoesToStandardErrorAndIsSilentWhenAllIsWell) {
    EXPECT_EQ(standard_error_of(alone()), "");
    EXPECT_TRUE(mentions(standard_error_of(alone({"LOG=debug"})), transport()));
}

TEST(Log, ACallbackGetsEveryLineOnTheCallersThread) {
    struct Lines {
        pthread_t thread = pthread_self();
        std::string text;
    } lines;
    const auto collect = [](void* user, weir_log_level, const char* line) {
        auto& self = *static_cast<Lines*>(user);
        EXPECT_TRUE(pthread_equal(self.thread, pthread_self())) << line;
        EXPECT_FALSE(mentions(line, "\n"));
        self.text += line;
    };
    EXPECT_EQ(standard_error_of(alone({"LOG=debug", "STATS=yes"}), collect, &lines), "");
    EXPECT_TRUE(mentions(lines.text, transport() + ".messages_sent=1"));
}

}  // namespace
}  // namespace weir::test
