// What a survey should have found and did not: nodes that are silent, and links that have gone.
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "support/error.hpp"
#include "tools/fabric/subnet.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr size_t most_nodes_named = 10;

uint32_t times_downed(const Port& port) {
    for (const Counter& counter : port.errors.value_or(std::vector<Counter>())) {
        if (counter.name == std::string_view("LinkDownedCounter")) return counter.total;
    }
    return 0;
}

}  // namespace

void judge_missing(Subnet& subnet, Report& report) {
    for (const Node& node : subnet.nodes) {
        if (node.unread_ports == 0) continue;
        report.problem(
            fmt::format("switch \"{}\" (GUID {}) does not answer for {} of its ports, so what lies "
                        "beyond them was not checked",
                        node.description, show_guid(node.guid), node.unread_ports),
            "look at its console, and restart it if its management agent has hung");
    }
    for (LooseEnd& end : subnet.loose_ends) {
        const Port& port = end.port;
        if (end.has_link) {
            end.fault = "no answer";
            report.problem(
                fmt::format("{} has a link, but the node at its other end does not answer, so that "
                            "node and what lies beyond it were not checked",
                            name_of(subnet, port)),
                "follow the cable, and restart the switch or the host's driver there; if it has "
                "only just come up, look again");
        } else if (const uint32_t times = times_downed(port)) {
            // Only this counter tells a port that has lost its neighbour from one that never had any.
            end.fault = "link lost";
            report.problem(
                fmt::format("{} had a link and has lost it: it has gone down {}", name_of(subnet, port),
                            counted(times, "time")),
                fmt::format("check the cable, and the power at its other end; if the port is meant "
                            "to be empty, clear its counters with `perfquery -R {} {}`",
                            port.lid, port.number));
        }
    }
}

Baseline read_baseline(const std::string& path) try {
    std::ifstream file(path);
    if (!file) fail_errno("reading " + path);
    const Json earlier = Json::parse(file);
    const auto read_end = [](const Json& end) {
        return PortName{end.at("description"), end.at("guid"), end.at("port"), end.at("lid")};
    };
    Baseline baseline;
    for (const Json& link : earlier.at("links"))
        baseline.push_back({read_end(link.at("from")), read_end(link.at("to"))});
    if (baseline.empty()) fail(WEIR_ERR_INVALID, "{} has no links: save a run that saw the subnet", path);
    return baseline;
} catch (const Json::exception&) {
    fail(WEIR_ERR_INVALID, "{} is no baseline: give a file that `weir fabric --json` wrote", path);
}

void judge_against(const Baseline& baseline, const Subnet& subnet, Report& report) {
    using Socket = std::pair<std::string, int>;
    const auto socket = [&](const Port& port) {
        return Socket(show_guid(subnet.nodes[port.node].guid), port.number);
    };
    std::set<std::string> present;
    for (const Node& node : subnet.nodes) present.insert(show_guid(node.guid));
    std::set<std::set<Socket>> links;
    for (const Cable& cable : subnet.cables) links.insert({socket(cable.ends[0]), socket(cable.ends[1])});

    std::map<std::string, std::string> gone;  // descriptions by GUID
    for (const auto& [near, far] : baseline) {
        if (links.contains({Socket(near.guid, near.number), Socket(far.guid, far.number)})) continue;
        for (const PortName* end : {&near, &far}) {
            if (!present.contains(end->guid)) gone[end->guid] = end->description;
        }
        // A link between two nodes that are both out of sight may well be sound.
        if (!present.contains(near.guid) && !present.contains(far.guid)) continue;
        report.problem(
            fmt::format("the link from {} to {} is in the baseline, but is gone", near.str(), far.str()),
            "check the cable, and the power at both ends; if the change is meant, save a new baseline");
    }
    if (gone.empty()) return;
    std::vector<std::string> names;
    for (const auto& [guid, description] : gone) {
        if (names.size() < most_nodes_named)
            names.push_back(fmt::format("\"{}\" (GUID {})", description, guid));
    }
    if (names.size() < gone.size()) names.push_back(fmt::format("and {} more", gone.size() - names.size()));
    report.problem(fmt::format("{} of the baseline cannot be reached: {}", counted(gone.size(), "node"),
                               join(names, ", ")),
                   "begin with the links that are gone");
}

}  // namespace weir::tool
