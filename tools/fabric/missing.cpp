// What a survey should have found and did not: nodes that are silent, and ports that have gone down.

#include "tools/fabric/subnet.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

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
        if (end.is_up) {
            end.fault = "no answer";
            report.problem(
                fmt::format("{} is up, but the node at its cable's other end does not answer, so that "
                            "node and what lies beyond it were not checked",
                            name_of(subnet, port)),
                "follow the cable, and restart the switch or the host's driver there; if it has "
                "only just come up, look again");
        } else if (const uint32_t times = times_downed(port)) {
            // Only this counter tells a port that has lost its neighbour from one that never had any.
            end.fault = "link lost";
            report.problem(
                fmt::format("{} was up and is now down: it has gone down {}", name_of(subnet, port),
                            counted(times, "time")),
                fmt::format("check the cable, and the power at its other end; if the port is meant "
                            "to be empty, clear its counters with `perfquery -R {} {}`",
                            port.lid, port.number));
        }
    }
}

}  // namespace weir::tool
