// Devices, ports, GIDs, MTUs, partitions and traffic classes.
#include <nlohmann/json.hpp>
#include <set>

#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

ibv_qp_attr connection(int node) {
    const auto found = queue_pairs(node, IBV_QPT_RC);
    EXPECT_EQ(found.size(), 1U);
    return found.at(0).attr;
}

void use_roce(int node, const std::string& gids) {
    set(node, "link", "roce");
    set(node, "gids", gids);
}

std::string failure_to_reach(Worker& from, Worker& to) {
    const Completion end = from.send(to, 1, pattern(8), {.flags = WEIR_DELIVERED}).wait();
    EXPECT_EQ(end.status, WEIR_ERR_UNREACHABLE);
    return end.why;
}

struct GidCase {
    const char* name;
    const char* tables[2];
    int indices[2];
};

class Gids : public testing::TestWithParam<GidCase> {};

TEST_P(Gids, TheRoutableOneIsChosenAtEachEnd) {
    Fabric fabric;
    for (const int node : {0, 1}) {
        use_roce(node, GetParam().tables[node]);
        set(node, "segment", std::to_string(node));
        fabric.add(node);
    }
    trade(fabric[0], fabric[1], 100 * KiB);
    for (const int node : {0, 1})
        EXPECT_EQ(connection(node).ah_attr.grh.sgid_index, GetParam().indices[node]);
}

INSTANTIATE_TEST_SUITE_P(
    Tables, Gids,
    testing::Values(
        GidCase{
            "LinkLocalFirst", {"v2/fe80::1,v2/169.254.0.1,v2/10.0.0.1", "v2/fe80::2,v2/10.1.0.2"}, {2, 1}},
        GidCase{"VersionPairs", {"v1/10.0.0.1,v2/10.0.0.1", "v2/10.1.0.2,v1/10.1.0.2"}, {1, 0}},
        GidCase{"Gaps", {"v1/fe80::1,,,,v2/10.0.0.1", ",v2/10.1.0.2"}, {4, 1}},
        GidCase{"OnlyIpv6", {"v2/fe80::1,v2/fd00::1", "v1/fd01::2,v2/fe80::2,v2/fd01::2"}, {1, 2}},
        GidCase{"DualToIpv6", {"v2/10.0.0.1,v2/fd00::1", "v2/fd01::2"}, {1, 0}},
        GidCase{"NearestSubnet", {"v2/172.17.0.1,v2/10.1.0.1", "v2/10.1.0.2"}, {1, 0}}),
    [](const auto& test) { return test.param.name; });

TEST(Addressing, TheHostReportExplainsTheGid) {
    const Fabric fabric;
    use_roce(0, "v2/fe80::1,v2/10.0.0.1");
    const auto report = nlohmann::json::parse(host_report(on_verbs()));
    const auto& transports = report["transports"];
    const auto verbs = std::find_if(transports.begin(), transports.end(),
                                    [](const auto& transport) { return transport["name"] == "verbs"; });
    ASSERT_NE(verbs, transports.end());
    const std::string gid = verbs->at("devices").at("model0").at("port1.gid");
    EXPECT_TRUE(mentions(gid, {"index 1", "10.0.0.1", "routable"}));
}

TEST(Addressing, DifferentKindsOfNetworkAreNamed) {
    Fabric fabric;
    use_roce(1, "v2/10.0.0.2");
    fabric.add_nodes(2, 1, {});
    EXPECT_TRUE(mentions(failure_to_reach(fabric[0], fabric[1]),
                         {"RoCE v2 IPv4", "InfiniBand", "WEIR_VERBS_DEVICE"}));
}

TEST(Addressing, ARoutingHeaderIsUsedWhereAPortNeedsIt) {
    Fabric fabric;
    set(1, "grh_required", "1");
    fabric.add_nodes(2, 1, {});
    trade(fabric[0], fabric[1]);
    EXPECT_TRUE(connection(0).ah_attr.is_global && connection(1).ah_attr.is_global);
}

TEST(Addressing, TheSmallerMtuIsAgreedWhoeverDials) {
    for (const int dialler : {0, 1}) {
        Fabric fabric;
        set(0, "mtu", "1024");
        fabric.add_nodes(2, 1, {});
        for (const size_t length : {size_t{1025}, 4 * KiB, MiB})
            trade(fabric[dialler], fabric[1 - dialler], length);
        for (const int node : {0, 1}) EXPECT_EQ(connection(node).path_mtu, IBV_MTU_1024);
    }
}

TEST(Addressing, TheMtuCanBeLowered) {
    Fabric fabric;
    fabric.add_nodes(2, 1, {"VERBS_MTU=1k"});
    trade(fabric[0], fabric[1], MiB);
    EXPECT_EQ(connection(0).path_mtu, IBV_MTU_1024);
    EXPECT_TRUE(mentions(refusal({"VERBS_MTU=1500"}), {"WEIR_VERBS_MTU", "1024"}));
}

TEST(Addressing, APartitionIsChosenByValue) {
    Fabric fabric;
    set(0, "pkeys", "0x7fff,0x8001");
    set(1, "pkeys", "0x7fff,,0x8001");
    set(2, "pkeys", "0x8002,0x8003,,0x0001");
    fabric.add_nodes(2, 1, {});
    trade(fabric[0], fabric[1]);
    EXPECT_EQ(connection(0).pkey_index, 1);
    EXPECT_EQ(connection(1).pkey_index, 2);
    trade(fabric.add(2, {"VERBS_PKEY=0x8001"}), fabric[0]);
    EXPECT_EQ(connection(2).pkey_index, 3);
}

TEST(Addressing, APartitionMismatchIsReported) {
    Fabric fabric;
    set(0, "pkeys", "0x8001");
    set(1, "pkeys", "0x8002");
    set(2, "pkeys", "0x7fff");
    set(3, "pkeys", "0x7fff");
    fabric.add_nodes(4, 1, {});
    EXPECT_TRUE(mentions(failure_to_reach(fabric[0], fabric[1]), {"0x8001", "0x8002", "WEIR_VERBS_PKEY"}));
    EXPECT_TRUE(mentions(failure_to_reach(fabric[2], fabric[3]), {"0x7fff", "full member"}));
    EXPECT_TRUE(mentions(refusal({"VERBS_PKEY=0x8002"}), {"not in partition 0x8002", "0x8001"}));
}

TEST(Addressing, TrafficClassLevelAndHopLimitApplyBothWays) {
    Fabric fabric;
    for (const int node : {0, 1}) set(node, "link", "roce");
    for (const int dscp : {26, 46}) {
        const Settings settings{"DSCP=" + std::to_string(dscp), "VERBS_SERVICE_LEVEL=3", "VERBS_HOP_LIMIT=9"};
        Worker& one = fabric.add(0, settings);
        trade(one, fabric.add(1, settings));
    }
    for (const int node : {0, 1}) {
        std::set<int> classes;
        for (const verbs_model_qp& qp : queue_pairs(node, IBV_QPT_RC)) {
            classes.insert(qp.attr.ah_attr.grh.traffic_class >> 2);
            EXPECT_EQ(qp.attr.ah_attr.sl, 3);
            EXPECT_EQ(qp.attr.ah_attr.grh.hop_limit, 9);
        }
        EXPECT_EQ(classes, (std::set{26, 46}));
    }
    EXPECT_TRUE(mentions(refusal({"DSCP=180"}), {"DSCP", "63"}));
}

TEST(Addressing, EachReasonToRejectADeviceIsItsOwn) {
    const Fabric fabric;
    for (const std::string wanted : {"Model0", "mlx5_9, model0:1", "model*", "^mlx5_*"})
        EXPECT_EQ(refusal({"VERBS_DEVICE=" + wanted}), "");
    for (const std::string wanted : {"^model0", "model0:2"})
        EXPECT_TRUE(mentions(refusal({"VERBS_DEVICE=" + wanted}), {"no RDMA device is named"}));
    EXPECT_TRUE(mentions(refusal({"VERBS_DEVICE=10.0.0.0/33"}), {"no subnet"}));
    EXPECT_TRUE(mentions(refusal({"VERBS_DEVICE=mlx5_9"}), {"no RDMA device is named \"mlx5_9\"", "model0"}));
    EXPECT_TRUE(mentions(refusal({"VERBS_PORT=7"}), {"has no port 7"}));
    EXPECT_TRUE(mentions(refusal({"VERBS_GID_INDEX=200"}), {"no GID at index 200"}));
    EXPECT_TRUE(mentions(refusal({"XRC_DOMAIN=/no/such/file"}), {"WEIR_XRC_DOMAIN", "No such file"}));
    set(0, "port", "down");
    EXPECT_TRUE(mentions(refusal({}), {"model0 port 1 is down", "cable"}));
    set(0, "port", "up");
    set(0, "max_cqe", "31");
    EXPECT_TRUE(mentions(refusal({}), {"model0 lacks large enough completion queues"}));
}

TEST(Addressing, PeersWithDifferentSettingsAndDevicesInteroperate) {
    Fabric fabric;
    set(1, "max_inline", "0");
    set(1, "max_rd_atomic", "1");
    set(1, "max_msg_sz", "4K");
    set(1, "max_qp_wr", "8");
    set(2, "xrc", "0");
    fabric.add(0, with_xrc);
    fabric.add(1, with_xrc + Settings{"VERBS_BUFFERS=4", "MAX_CQ_ENTRIES=64"});
    fabric.add(2, with_xrc + Settings{"VERBS_TIMEOUT=3s"});
    fabric.add(3, {"MAX_CONNECTIONS=2"});
    for (const size_t length : {size_t{0}, size_t{150}, 8 * KiB, 100 * KiB}) {
        for (int one = 0; one < 4; ++one) {
            for (int other = 0; other < one; ++other) trade(fabric[one], fabric[other], length);
        }
    }
    EXPECT_EQ(queue_pairs(0, IBV_QPT_XRC_SEND).size(), 1U);
    EXPECT_EQ(queue_pairs(2, IBV_QPT_XRC_SEND).size(), 0U);
}

}  // namespace
}  // namespace weir::test
