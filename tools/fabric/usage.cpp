// Which ports carry nothing, and which have more than they can carry.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "tools/fabric/subnet.hpp"
#include "tools/text.hpp"

namespace weir::tool {

void report_down_ports(const Subnet& subnet, Report& report) {
    Json& json = report.json()["down_ports"] = Json::array();
    std::map<size_t, std::vector<std::string>> by_node;
    for (const LooseEnd& end : subnet.loose_ends) {
        if (end.is_up) continue;
        const Node& node = subnet.nodes[end.port.node];
        json.push_back({{"guid", show_guid(node.guid)},
                        {"description", node.description},
                        {"port", end.port.number},
                        {"disabled", end.disabled}});
        by_node[end.port.node].push_back(
            fmt::format("{}{}", end.port.number, end.disabled ? " (disabled)" : ""));
    }
    if (by_node.empty()) return;
    std::vector<Row> rows = {{"node", "GUID", "ports that are down"}};
    for (const auto& [node, ports] : by_node)
        rows.push_back(
            {subnet.nodes[node].description, show_guid(subnet.nodes[node].guid), join(ports, ", ")});
    report.line("");
    report.table("<<<", rows);
}

void report_congestion(const Subnet& subnet, bool all, Report& report) {
    constexpr size_t usual_rows = 10;
    struct Direction {
        const Port* from;
        const Port* to;
    };
    std::vector<Direction> waiting;
    for (const Cable& cable : subnet.cables) {
        for (const size_t side : {0, 1}) {
            if (cable.ends[side].waits.total > 0)
                waiting.push_back({&cable.ends[side], &cable.ends[1 - side]});
        }
    }
    if (waiting.empty()) return;
    const auto weight = [](const Direction& way) {
        return std::pair(way.from->waits.rise, way.from->waits.total);
    };
    std::stable_sort(waiting.begin(), waiting.end(),
                     [&](auto one, auto other) { return weight(one) > weight(other); });
    const size_t shown = all ? waiting.size() : std::min(waiting.size(), usual_rows);
    std::vector<Row> rows = {{"PortXmitWait", "rise", "congested from", "to"}};
    for (const Direction& way : std::span(waiting).first(shown)) {
        const Waits& waits = way.from->waits;
        rows.push_back({std::to_string(waits.total),
                        waits.total == UINT32_MAX ? "stuck" : std::to_string(waits.rise),
                        name_of(subnet, *way.from), name_of(subnet, *way.to)});
    }
    report.line("");
    report.table(">><<", rows);
    if (shown < waiting.size())
        report.line("  {} more have waited: --all lists them", waiting.size() - shown);
}

}  // namespace weir::tool
