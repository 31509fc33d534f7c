// Which ports become rails, and what happens to a port under a running job.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

std::string port_fact(int index, const std::string& name, const Settings& settings = {}) {
    set("node", "0");
    const auto report = nlohmann::json::parse(host_report(on_verbs(settings)));
    for (const auto& transport : report["transports"]) {
        if (transport["name"] == "verbs")
            return transport["devices"].at("model" + std::to_string(index)).at("port1." + name);
    }
    return "";
}

nlohmann::json verbs_plan(const Settings& settings) {
    const auto strings = c_strings(settings);
    const auto options = sized<weir_context_options>({.settings = strings.data()});
    const auto job = sized<weir_job>({.ranks = 4096, .ranks_per_node = 1, .transport = "verbs"});
    char* text = nullptr;
    check(weir_report_plan(&options, &job, &text));
    const std::unique_ptr<char, void (*)(void*)> owner(text, std::free);
    return nlohmann::json::parse(text)["transports"]["verbs"];
}

TEST(Ports, TheReportSaysWhyEachIsARailOrIsNot) {
    const Fabric fabric;
    set("adapters", "6");
    set(adapter(0, 0), "speed", "40");
    set(adapter(0, 1), "port", "down");
    set(adapter(0, 2), "mtu", "1024");
    set(adapter(0, 4), "ud", "0");
    EXPECT_TRUE(mentions(port_fact(3, "rail"), {"position 0", "100 Gb/s", "second to none"}));
    EXPECT_TRUE(mentions(port_fact(5, "rail"), {"position 1", "second to none"}));
    EXPECT_TRUE(mentions(port_fact(2, "rail"), {"position 2", "smaller MTU"}));
    EXPECT_TRUE(mentions(port_fact(0, "rail"), {"position 3", "40 Gb/s", "slower"}));
    EXPECT_TRUE(mentions(port_fact(1, "rail"), {"passed over", "is down"}));
    EXPECT_TRUE(mentions(port_fact(4, "rail"), {"passed over", "(UD)"}));

    EXPECT_TRUE(mentions(port_fact(0, "rail", {"VERBS_DEVICE=model0,model3"}), {"position 0"}));
    EXPECT_TRUE(
        mentions(port_fact(3, "rail", {"VERBS_DEVICE=model0,model3"}), {"position 1", "comes later"}));
    EXPECT_TRUE(
        mentions(port_fact(3, "rail", {"VERBS_DEVICE=model0"}), {"passed over", "WEIR_VERBS_DEVICE"}));
    for (const std::string setting :
         {"MAX_RAILS=3", "MAX_CONNECTIONS=8", "MAX_COLD_PEERS=8", "MAX_CQ_ENTRIES=256"}) {
        const std::string name = setting.substr(0, setting.find('='));
        EXPECT_TRUE(mentions(port_fact(2, "rail", {setting}), {"position 2"}));
        EXPECT_TRUE(mentions(port_fact(0, "rail", {setting}), {"passed over", name.c_str(), "only 3"}));
    }
}

TEST(Ports, APlanForSeveralRailsKeepsTheCeilings) {
    const auto one = verbs_plan({"MAX_PINNED=6M"}), eight = verbs_plan({"MAX_PINNED=6M", "MAX_RAILS=8"});
    EXPECT_EQ(eight["descriptors"], 8 * one["descriptors"].get<int>());
    EXPECT_LT(eight["links"], one["links"]);
    EXPECT_LE(eight["queue_pairs"], 128 + 8);
    EXPECT_LE(eight["cq_entries"], 4096);
    EXPECT_LE(eight["pinned_bytes"], 4 * MiB);
}

TEST(Ports, APlanCountsTheBuffersThatMayBeAdded) {
    const size_t fixed = verbs_plan({"MAX_PINNED=1G", "VERBS_BUFFERS=127"})["pinned_bytes"];
    EXPECT_GT(verbs_plan({"MAX_PINNED=1G"})["pinned_bytes"], fixed + 800 * 8 * KiB);
}

TEST(Ports, AGidOfAnotherNetworkNamespaceIsTheLastResort) {
    const Fabric fabric;
    set(0, "link", "roce");
    set(0, "gids", "v2/198.51.100.77@7,v2/127.0.0.1@1");
    EXPECT_TRUE(mentions(port_fact(0, "gid"), {"index 1"}));
    set(0, "gids", "v2/198.51.100.77@7");
    EXPECT_TRUE(mentions(port_fact(0, "gid"), {"index 0", "no address in this network namespace"}));
}

TEST(Ports, AnAdapterThatWillNeverDoIsNamedOnceAndTcpCarriesTheJob) {
    for (const auto& lack : {std::pair("srq", "(SRQ)"), std::pair("ud", "(UD)")}) {
        const Fabric fabric;
        set(0, lack.first, "0");
        EXPECT_TRUE(mentions(host_report(), {"model0 lacks", lack.second}));
        Child process([&](Channel& parent) {
            const Context contexts[2];
            std::string log;
            for (const Context& context : contexts) {
                for (const std::string& line : context.log()) log += line + "\n";
            }
            parent.tell(std::ranges::count(log, '\n') == 1 && mentions(log, {"model0 lacks", lack.second}));
        });
        EXPECT_TRUE(process.hear<bool>());

        Job job(2, {"TRANSPORTS=verbs,tcp"});
        trade(job[0], job[1], MiB);
        EXPECT_EQ(job[0].transport_to(job[1]), "tcp");
        EXPECT_EQ(job.context.log().size(), 1U);
    }
}

// With the device's silence to wait for, each dial would take its whole timeout.
TEST(Ports, NoDialIsMadeOnAPortThatIsDownOrDead) {
    for (const auto& [name, value, words] :
         {std::tuple("port", "down", "model0 port 1 is down"), std::tuple("fatal", "1", "has failed")}) {
        Fabric fabric;
        fabric.add_nodes(2, 1, {"TRANSPORTS=verbs,tcp"});
        set(0, name, value);
        idle(fabric.job(), 5ms);
        fabric[0].send(fabric[1], 1, pattern(8), {.flags = WEIR_DELIVERED});
        fabric[1].receive(WEIR_ANY_PEER, 1, 8).succeed();
        EXPECT_EQ(fabric[0].transport_to(fabric[1]), "tcp");
        EXPECT_EQ(model().counts(0).sends_posted, 0U);
        EXPECT_GE(fabric.lines_logged(0, words), 1U);
    }
}

// The other worker's address still holds, so this one can dial it.
TEST(Ports, NewLinksUseANewLidGidOrPartitionIndex) {
    for (const auto& [name, value] : {std::pair("lid", "40000"), std::pair("gids", ",v2/10.0.9.9"),
                                      std::pair("pkeys", "0x0001,0xffff")}) {
        Fabric fabric;
        for (const int node : {0, 1}) set(node, "link", name == std::string("gids") ? "roce" : "ib");
        fabric.add_nodes(2, 1, {});
        set(0, name, value);
        idle(fabric.job(), 5ms);
        const Operation receive = fabric[1].receive(WEIR_ANY_PEER, 1, MiB);
        fabric[0].send(fabric[1], 1, pattern(MiB)).succeed();
        EXPECT_TRUE(receive.succeed().bytes == pattern(MiB)) << name;
        EXPECT_EQ(fabric.lines_logged(0, "it now has"), name == std::string("pkeys") ? 0U : 1U);
    }
}

}  // namespace
}  // namespace weir::test
