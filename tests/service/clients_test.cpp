// Who may enter a service, what it knows of them, and how they are spread and reached.
#include <sys/resource.h>

#include <map>

#include "tests/service/hosts.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

const weir_options delivered{.flags = WEIR_DELIVERED};

weir_status try_to_listen(const Settings& settings, uint64_t flags, const char* name) {
    const Context context(alone(settings));
    const auto options = sized<weir_worker_options>({.flags = flags, .listen = name});
    weir_worker* worker = nullptr;
    const weir_status status = weir_worker_open(context, &options, &worker);
    if (worker) check(weir_worker_close(worker, 0));
    return status;
}

TEST(Door, BeyondLoopbackAWorkerNeedsAKeyOrToBePublic) {
    isolated([] {
        enter_sandbox();
        shell("ip address add 192.0.2.1/24 dev lo");
        for (const char* name : {"0.0.0.0:0", ":0", "192.0.2.1:0"}) {
            EXPECT_EQ(try_to_listen({}, 0, name), WEIR_ERR_INVALID) << name;
            EXPECT_TRUE(mentions(weir_last_error(), "WEIR_KEY"));
            EXPECT_EQ(try_to_listen({}, WEIR_WORKER_PUBLIC, name), WEIR_OK) << name;
            EXPECT_EQ(try_to_listen({"KEY=long enough"}, 0, name), WEIR_OK) << name;
        }
        for (const char* name : {"127.0.0.1:0", "127.8.8.8:0", "localhost:0"})
            EXPECT_EQ(try_to_listen({}, 0, name), WEIR_OK) << name;
    });
}

TEST(Door, AnEmptyOrShortKeyIsAnError) {
    for (const char* key : {"KEY=", "KEY=  ", "KEY=hunter2"}) {
        EXPECT_THROW(Context({key}), Error) << key;
        EXPECT_TRUE(mentions(weir_last_error(), "at least 8"));
        EXPECT_FALSE(mentions(weir_last_error(), "hunter"));
    }
}

Completion next_event(Job& job, Worker& server) {
    job.until([&] { return !server.events.empty(); });
    Completion event = server.events.front();
    server.events.pop_front();
    return event;
}

TEST(Clients, OneThatIsTurnedAwayGetsNothingIn) {
    Job job(1, alone());
    Worker &client = job[0], &server = job.join(WEIR_WORKER_SCREENS, "127.0.0.1:0");
    const Region region(server, Bytes(8));
    const weir_peer peer = by_name(client, name_of(server));

    const Operation refused = client.put(peer, region.key, 0, pattern(8));
    const Completion first = next_event(job, server);
    ASSERT_EQ(first.kind, WEIR_EVENT_PEER_ASKS);
    EXPECT_STRNE(server.query(first.peer).network_address, "");
    check(weir_peer_admit(server, first.peer, false));
    EXPECT_EQ(refused.wait().status, WEIR_ERR_ACCESS);
    EXPECT_TRUE(mentions(refused.wait().why, "turned"));
    EXPECT_EQ(region.bytes, Bytes(8));
    EXPECT_TRUE(server.events.empty());

    const Operation admitted = client.put(peer, region.key, 0, pattern(8), delivered);
    const Completion second = next_event(job, server);
    check(weir_peer_admit(server, second.peer, true));
    EXPECT_EQ(weir_peer_admit(server, second.peer, false), WEIR_ERR_NOT_FOUND);
    admitted.succeed();
    EXPECT_EQ(region.bytes, pattern(8));
    EXPECT_EQ(next_event(job, server).kind, WEIR_EVENT_PEER_ARRIVED);
}

TEST(Clients, APointerComesBackInEveryCompletionThatIsTakenLater) {
    Job job(1, alone());
    Worker &client = job[0], &server = job.join(WEIR_WORKER_EVENTS);
    client.send(server, 1, Bytes(8), delivered).succeed();
    const weir_peer peer = next_event(job, server).peer;
    int state = 0;
    const Operation already_complete = server.receive(WEIR_ANY_PEER, 1, 8);
    check(weir_peer_set_user(server, peer, &state));
    EXPECT_EQ(already_complete.succeed().peer_user, &state);
    EXPECT_EQ(server.send(peer, 2, Bytes(8), delivered).succeed().peer_user, &state);
    EXPECT_EQ(server.query(peer).user, &state);
    EXPECT_EQ(server.flush(WEIR_ANY_PEER).succeed().peer_user, nullptr);
    check(client.close());
    EXPECT_EQ(next_event(job, server).peer_user, &state);
}

TEST(Clients, AnEventThatOutlivesItsHandleHasThePointerThatWasSetLast) {
    int first = 0, second = 0;
    for (int* last : {&second, static_cast<int*>(nullptr)}) {
        Job job(1, alone({"MAX_GUESTS=1"}));
        Worker &client = job[0], &server = job.join(WEIR_WORKER_EVENTS), &newcomer = job.join();
        client.send(server, 1, Bytes(8), delivered).succeed();
        const weir_peer peer = next_event(job, server).peer;
        check(weir_peer_set_user(server, peer, &first));
        check(weir_peer_disconnect(server, peer));
        check(weir_peer_set_user(server, peer, last));

        // The newcomer gets the only place, while the server takes no completion.
        server.away = true;
        eventually([&] {
            const Operation send = newcomer.send(server, 1, Bytes(8), delivered);
            job.until([&] {
                weir_completion none;
                size_t count = 0;
                return check(weir_poll(server, &none, 0, &count)), send.done();
            });
            return send.wait().status == WEIR_OK;
        });
        ASSERT_EQ(weir_peer_retain(server, peer), WEIR_ERR_PEER_LOST);
        server.away = false;
        const Completion lost = next_event(job, server);
        EXPECT_EQ(lost.kind, WEIR_EVENT_PEER_LOST);
        EXPECT_EQ(lost.peer_user, last);
    }
}

TEST(Clients, AnAddedPeerIsNoneThoughItsNameWasReleased) {
    Job job(1, alone());
    Worker &worker = job[0], &other = job.join(0, "127.0.0.1:0");
    const weir_peer added = worker.peer(other), named = by_name(worker, name_of(other));
    const Operation send = worker.send(named, 1, Bytes(8), delivered);
    check(weir_peer_release(worker, named));
    send.succeed();
    EXPECT_EQ(worker.query(added).flags & WEIR_PEER_CLIENT, 0u);
}

TEST(Clients, TheirBytesErrorsAndBacklogAreCounted) {
    Job job(1, alone());
    Worker &server = job[0], &client = job.join();
    const Region region(server, Bytes(MiB));
    client.send(server, 1, Bytes(300 * KiB));
    const weir_peer peer = server.receive(WEIR_ANY_PEER, 1, 300 * KiB).succeed().peer;
    for (int waiting = 0; waiting < 3; ++waiting) client.send(server, 2, Bytes(100), delivered).succeed();
    client.put(server, region.key, 0, Bytes(5000)).succeed();
    client.get(server, region.key, 0, 7000).succeed();
    EXPECT_EQ(client.get(server, region.key, MiB, 1).wait().status, WEIR_ERR_ACCESS);
    server.send(peer, 3, Bytes(MiB));

    job.until([&] { return server.query(peer).bytes_sent == 7000; });
    const weir_peer_info info = server.query(peer);
    EXPECT_EQ(info.flags, WEIR_PEER_CLIENT);
    EXPECT_EQ(info.bytes_received, 300 * KiB + 300 + 5000);
    EXPECT_EQ(info.errors, 1u);
    if (transport() == "shmem") {
        EXPECT_EQ(server.counter("shmem.single_copy_bytes"), 0u)
            << "it would wait for the client's page faults";
    }
    EXPECT_EQ(info.messages_waiting, 3u);
    EXPECT_EQ(info.operations, 1u);
    if (transport() != "verbs") {
        EXPECT_TRUE(mentions(info.network_address, transport() == "tcp" ? "127.0.0.1:" : "localhost"));
    }
    EXPECT_TRUE(mentions(process_report(), info.network_address));
    EXPECT_EQ(client.query(server).flags, 0u);
}

TEST(Clients, AQueryOfTheFirstReleaseGetsOnlyItsOwnFields) {
    Job job(2, alone());
    weir_peer_info info{.size = offsetof(weir_peer_info, user), .user = &job};
    check(weir_peer_query(job[0], job[0].peer(job[1]), &info));
    EXPECT_NE(info.incarnation, 0u);
    EXPECT_EQ(info.user, &job);
}

TEST(Clients, WorkersAtOnePortGetThemInTurnAndServeOneRegion) {
    Job job(0, alone());
    std::vector<Worker*> servers = {&job.join(WEIR_WORKER_SHARES_PORT, "127.0.0.1:0")};
    const std::string name = name_of(*servers[0]);
    for (int more = 0; more < 2; ++more) servers.push_back(&job.join(WEIR_WORKER_SHARES_PORT, name.c_str()));
    EXPECT_EQ(try_to_listen({}, 0, name.c_str()), WEIR_ERR_SYSTEM);
    uint64_t counter = 0;
    const auto options = sized<weir_region_options>({.flags = WEIR_REGION_OWN_KEY, .key = 7});
    weir_region* region = nullptr;
    for (Worker* server : servers)
        check(weir_region_open(*server, &counter, sizeof counter, read_write, &options, &region));

    std::map<uint64_t, int> clients_of;
    const auto add_one = [&] {
        Worker& client = job.join();
        const weir_peer peer = by_name(client, name);
        const uint64_t one = 1;
        client.atomic(peer, 7, 0, {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one}).succeed();
        ++clients_of[client.query(peer).incarnation];
    };
    for (int client = 0; client < 6; ++client) add_one();
    EXPECT_EQ(clients_of.size(), 3u);
    for (const auto& [server, clients] : clients_of) EXPECT_EQ(clients, 2);

    // The port outlives the worker that opened it, and goes with the last.
    check(servers[0]->close());
    for (int client = 0; client < 2; ++client) add_one();
    EXPECT_EQ(counter, 8u);
    check(servers[1]->close());
    check(servers[2]->close());
    EXPECT_EQ(try_to_listen({}, 0, name.c_str()), WEIR_OK);
}

TEST(Clients, OneWhoseWorkerClosesAsTheyMeetGoesToAnother) {
    Job job(0, alone());
    Worker& steady = job.join(WEIR_WORKER_SHARES_PORT, "127.0.0.1:0");
    const std::string name = name_of(steady);
    for (int polls = 0; polls < 16; ++polls) {
        Worker &passing = job.join(WEIR_WORKER_SHARES_PORT, name.c_str()), &client = job.join();
        const weir_peer peer = by_name(client, name);
        const Operation send = client.send(peer, 1, pattern(8), {.flags = WEIR_DELIVERED});
        for (int poll = 0; poll < polls / 2; ++poll) job.progress();
        check(passing.close());
        EXPECT_NE(send.wait().status, WEIR_ERR_UNREACHABLE) << send.wait().why;
    }
}

// ---- Clients that can only dial out ----

// A process of subscribers, each with a receive for any peer. It says how many got in, and then how many were
// sent something.
class Subscribers : public Child {
public:
    Subscribers(const Network& network, const char* interface, size_t count)
        : Child([&](Channel& parent) {
              network.enter(1);
              Job job(0, {"TRANSPORTS=tcp", std::string("TCP_INTERFACE=") + interface});
              const std::string name = fmt::format("{}:{}", Network::address(0), parent.hear<uint16_t>());
              std::vector<Operation> receives;
              while (job.size() < count) {
                  Worker& client = job.join();
                  const Completion sent = client.send(by_name(client, name), 1, {}, delivered).wait();
                  if (sent.status == WEIR_OK) receives.push_back(client.receive(WEIR_ANY_PEER, 2, 8));
                  if (sent.status != WEIR_OK && !mentions(sent.why, "ulimit -n"))
                      throw Error(sent.status, sent.why);
              }
              parent.tell(receives.size());
              succeed(receives);
              parent.tell(receives.size());
              parent.hear<char>();
          }) {}
};

// Gives how many there were.
size_t publish(Worker& server, Subscribers& subscribers) {
    uint16_t port = 0;
    check(weir_worker_port(server, &port));
    subscribers.tell(port);
    eventually([&] { return idle(server, millisecond), subscribers.has_news(); });
    std::vector<Operation> sends;
    for (auto left = subscribers.hear<size_t>(); left > 0; --left)
        sends.push_back(
            server.send(server.receive(WEIR_ANY_PEER, 1, 0).succeed().peer, 2, pattern(8), delivered));
    succeed(sends);
    return subscribers.hear<size_t>();
}

class OutOfReach : public testing::TestWithParam<bool> {
protected:
    // They advertise an address to which there is no route, or else a firewall drops the server's dials.
    static Subscribers subscribers(const Network& network, size_t count) {
        network.run(
            1, GetParam()
                   ? "ip address add 192.0.2.9/32 dev lo"
                   : "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };"
                     "add rule ip wall in tcp flags == syn drop'");
        return {network, GetParam() ? "192.0.2.9" : "eth0", count};
    }
};

TEST_P(OutOfReach, ClientsThatWereEvictedStillGetWhatIsPublished) {
    isolated([] {
        enter_sandbox();
        const Network network(2);
        Subscribers clients = subscribers(network, 12);
        network.enter(0);
        Job job(0, {"TRANSPORTS=tcp", "MAX_CONNECTIONS=4"});
        Worker& server = job.join(WEIR_WORKER_PUBLIC, "0.0.0.0:0");
        EXPECT_EQ(publish(server, clients), 12u);
        EXPECT_GE(server.counter("tcp.evictions"), 8u);
        EXPECT_LE(server.counter("tcp.connections.peak"), 4u);
    });
}

INSTANTIATE_TEST_SUITE_P(Door, OutOfReach, testing::Bool(),
                         [](const auto& each) { return each.param ? "Nat" : "Firewall"; });

TEST(Door, PastTheLimitOfDescriptorsANewcomerIsRefusedAndNobodyIsEvicted) {
    isolated([] {
        enter_sandbox();
        const Network network(2);
        network.run(1, "ip address add 192.0.2.9/32 dev lo");
        Subscribers clients(network, "192.0.2.9", 60);
        network.enter(0);
        const rlimit few{96, 96};
        setrlimit(RLIMIT_NOFILE, &few);
        Job job(0, {"TRANSPORTS=tcp"});
        Worker& server = job.join(WEIR_WORKER_PUBLIC, "0.0.0.0:0");
        const size_t admitted = publish(server, clients);
        EXPECT_GT(admitted, 40u);
        EXPECT_LT(admitted, 60u);
        EXPECT_EQ(server.counter("tcp.evictions"), 0u);
    });
}

}  // namespace
}  // namespace weir::test
