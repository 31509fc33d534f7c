// Hosts with several networks, or a firewall. Each test runs in namespaces of its own.
#include "tests/service/hosts.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

// A worker on each of two hosts, which share 10.77.0.0/24 and whatever `wire` adds.
class TwoHosts {
public:
    TwoHosts(const std::function<void(const Network&)>& wire, Settings settings) {
        wire(network);
        settings.emplace_back("TRANSPORTS=tcp");
        // Under another host name, so that its kernel is not asked about it directly.
        const auto move_away = [&] {
            network.enter(1);
            if (unshare(CLONE_NEWUTS) != 0 || sethostname("far", 3) != 0) fail_errno("renaming the host");
        };
        server.emplace(Responder::Options{.settings = settings, .prepare = move_away});
        network.enter(0);
        context_.emplace(settings);
        client.emplace(*context_);
        peer = client->add(server->address);
    }

    bool trade() { return answers(*client, peer, MiB); }
    std::string path() { return client->query(peer).network_address; }

    const Network network{2};
    std::optional<Responder> server;

private:
    std::optional<Context> context_;

public:
    std::optional<Worker> client;
    weir_peer peer = 0;
};

void await_carrier(const Network& network, size_t host, const char* interface) {
    network.run(host,
                fmt::format("until ip link show {} | grep -q 'state UP'; do sleep 0.02; done", interface));
}

// Each host's default route leads to a network of its own, where both have the same address or not.
void add_uplinks(const Network& network, bool are_alike) {
    for (const size_t host : {0, 1}) {
        network.run(host, fmt::format("ip link add uplink up type veth peer name far; ip link set far up; "
                                      "ip address add 10.88.{0}.15/24 dev uplink; "
                                      "ip route add default via 10.88.{0}.1",
                                      are_alike ? 0 : host));
        await_carrier(network, host, "uplink");
    }
}

// 10.99.0.0/24, on an interface that has another name on each host.
void add_cable(const Network& network) {
    network.run(0, "ip link add data0 up type veth peer name data1; ip address add 10.99.0.1/24 dev data0");
    network.hand_over("data1", 0, 1);
    network.run(1, "ip link set data1 up; ip address add 10.99.0.2/24 dev data1");
    await_carrier(network, 0, "data0");
    await_carrier(network, 1, "data1");
}

TEST(Networks, TheOneThatIsSharedIsFoundBesideTheDefaultRoutes) {
    for (const bool are_alike : {false, true}) {
        isolated([&] {
            enter_sandbox();
            TwoHosts hosts([&](const Network& network) { add_uplinks(network, are_alike); }, {});
            EXPECT_TRUE(hosts.trade());
            EXPECT_TRUE(hosts.path().starts_with("10.77.0.2:")) << hosts.path();
        });
    }
}

TEST(Networks, OneSettingChoosesTheInterfaceOnEveryHost) {
    for (const char* wanted : {"data0, DATA1", "data*", " 10.99.0.0/24 ", "^eth0", "data?,eth0"}) {
        SCOPED_TRACE(wanted);
        isolated([&] {
            enter_sandbox();
            TwoHosts hosts(add_cable, {fmt::format("TCP_INTERFACE={}", wanted)});
            EXPECT_TRUE(hosts.trade());
            EXPECT_TRUE(hosts.path().starts_with("10.99.0.2:")) << hosts.path();
        });
    }
}

TEST(Networks, ASessionMovesToTheOtherWhenOneGoesSilent) {
    isolated([] {
        enter_sandbox();
        TwoHosts hosts(add_cable, {"TCP_INTERFACE=eth0,data*"});
        EXPECT_TRUE(hosts.trade());
        EXPECT_TRUE(hosts.path().starts_with("10.77.0.2:")) << hosts.path();
        hosts.network.cut_off(1, true);
        EXPECT_TRUE(hosts.trade());
        EXPECT_TRUE(hosts.path().starts_with("10.99.0.2:")) << hosts.path();
    });
}

TEST(Networks, AFirewallThatResetsOnOneLosesNoPeerAndHidesNoKill) {
    isolated([] {
        enter_sandbox();
        TwoHosts hosts(add_cable, {"TCP_INTERFACE=eth0,data*"});
        EXPECT_TRUE(hosts.trade());
        EXPECT_TRUE(hosts.path().starts_with("10.77.0.2:")) << hosts.path();
        // The server must not be the one to find the way.
        shell(
            "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };"
            "add rule ip wall in tcp flags == syn drop'");
        hosts.network.run(
            1,
            "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };"
            "add rule ip wall in iifname eth0 meta l4proto tcp reject with tcp reset'");
        EXPECT_TRUE(hosts.trade());
        EXPECT_TRUE(hosts.path().starts_with("10.99.0.2:")) << hosts.path();
        EXPECT_EQ(hosts.client->counter("peers.lost"), 0U);

        const Operation receive = hosts.client->receive(hosts.peer, Responder::unheard, 8);
        hosts.server->kill();
        const Completion& ending = receive.wait();
        EXPECT_EQ(ending.status, WEIR_ERR_PEER_LOST);
        EXPECT_TRUE(mentions(ending.why, "it has ended"));
    });
}

TEST(Networks, AClientThatCameByNameMovesToTheServersOtherAddress) {
    isolated([] {
        enter_sandbox();
        const Network network(2);
        network.add_second_rail();
        const Settings settings = {"TRANSPORTS=tcp", "KEY=a key for two rails"};
        const Responder server(
            {.settings = settings, .listen = "0.0.0.0:7300", .prepare = [&] { network.enter(1); }});
        network.enter(0);
        // The server must not be the one to find the way.
        shell(
            "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };"
            "add rule ip wall in tcp flags == syn drop'");
        Context context(settings);
        Worker client(context);
        weir_peer peer = 0;
        check(weir_peer_add_by_name(client, "10.77.0.2:7300", &peer));
        EXPECT_TRUE(answers(client, peer));
        network.cut_rail(0, true);
        EXPECT_TRUE(answers(client, peer));
        EXPECT_STREQ(client.query(peer).network_address, "10.78.0.2:7300");
        ASSERT_EQ(context.log().size(), 1U);
        EXPECT_TRUE(mentions(context.log()[0], "over eth1, since another rail has failed"));
    });
}

TEST(Networks, WorkersListenWithinTheirRangeOfPorts) {
    isolated([] {
        enter_sandbox();
        Job job(2, {"TRANSPORTS=tcp", "TCP_INTERFACE=lo", "TCP_PORTS= 20100 - 20101"});
        shell(
            "nft 'add table ip wall; add chain ip wall in { type filter hook input priority 0; };"
            "add rule ip wall in tcp flags == syn tcp dport != 20100-20101 drop'");
        job[0].send(job[1], 1, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
        try {
            job.join();
            ADD_FAILURE() << "a third worker found a port";
        } catch (const Error& error) {
            EXPECT_TRUE(mentions(error.what(), "none of the 2 ports of WEIR_TCP_PORTS"));
        }
    });
}

}  // namespace
}  // namespace weir::test
