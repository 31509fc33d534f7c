// What has gone or got worse since an earlier run.
#include <set>

#include "tools/fabric/subnet.hpp"
#include "tools/json.hpp"
#include "tools/saved_run.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr size_t most_nodes_named = 10;

using Socket = std::pair<std::string, int>;  // a node's GUID, and a port

Socket socket_of(const PortName& port) { return {port.guid, port.number}; }

Socket socket_of(const Subnet& subnet, const Port& port) {
    return {show_guid(subnet.nodes[port.node].guid), port.number};
}

void judge_wear(const EarlierCable& earlier, const Subnet& subnet, Cable& cable, Report& report) {
    if (cable.gigabits_per_second() < earlier.gigabits_per_second) {
        cable.faults.emplace_back("slower than the baseline");
        report.problem(
            fmt::format("{} runs at {:g} Gb/s, but in the baseline at {:g}", name_of(subnet, cable),
                        cable.gigabits_per_second(), earlier.gigabits_per_second),
            "reseat or replace the cable; if the change is meant, save a new baseline");
    }
    for (const Port& port : cable.ends) {
        const auto& errors = earlier.errors[socket_of(subnet, port) == socket_of(earlier.ends[0]) ? 0 : 1];
        if (!errors) continue;
        for (const Counter& counter : port.errors.value_or(std::vector<Counter>())) {
            const auto found = errors->find(counter.name);
            const uint32_t before = found == errors->end() ? 0 : found->second;
            if (!counter.physical || counter.total <= before) continue;
            cable.faults.push_back(fmt::format("{} was {}", counter.name, before));
            report.problem(fmt::format("{} has risen from the baseline's {} to {} at {}, on {}", counter.name,
                                       before, counter.total, name_of(subnet, port), name_of(subnet, cable)),
                           "reseat or replace the cable; if a restart explains it, save a new baseline");
        }
    }
}

}  // namespace

Baseline read_baseline(const std::string& path) {
    Baseline baseline;
    read_saved_baseline(path, "fabric", [&](const Json& earlier) {
        for (const Json& cable : earlier.at("links")) {
            EarlierCable& taken = baseline.emplace_back();
            taken.gigabits_per_second = cable.at("gigabits_per_second");
            for (const size_t side : {0, 1}) {
                const Json& end = cable.at(side == 0 ? "from" : "to");
                taken.ends[side] = {end.at("description"), end.at("guid"), end.at("port"), end.at("lid")};
                if (end.at("errors").is_null()) continue;
                auto& errors = taken.errors[side].emplace();
                for (const auto& counter : end.at("errors").items())
                    errors[counter.key()] = counter.value().at("total");
            }
        }
        if (baseline.empty())
            fail(WEIR_ERR_INVALID, "{} has no cables: save a run that saw the subnet", path);
    });
    return baseline;
}

void judge_against(const Baseline& baseline, Subnet& subnet, Report& report) {
    std::set<std::string> present;
    for (const Node& node : subnet.nodes) present.insert(show_guid(node.guid));
    std::map<std::set<Socket>, Cable*> cables;
    for (Cable& cable : subnet.cables)
        cables[{socket_of(subnet, cable.ends[0]), socket_of(subnet, cable.ends[1])}] = &cable;

    std::map<std::string, std::string> gone;  // descriptions by GUID
    for (const EarlierCable& cable : baseline) {
        const auto& [near, far] = cable.ends;
        if (const auto found = cables.find({socket_of(near), socket_of(far)}); found != cables.end()) {
            judge_wear(cable, subnet, *found->second, report);
            continue;
        }
        for (const PortName& end : cable.ends) {
            if (!present.contains(end.guid)) gone[end.guid] = end.description;
        }
        // A cable between two nodes that are both out of sight may well be sound.
        if (!present.contains(near.guid) && !present.contains(far.guid)) continue;
        report.problem(
            fmt::format("the cable from {} to {} is in the baseline, but is gone", near.str(), far.str()),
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
                   "begin with the cables that are gone");
}

}  // namespace weir::tool
