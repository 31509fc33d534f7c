// weir fabric: judges each cable of the subnet, and reports.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "support/error.hpp"
#include "tools/fabric/subnet.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

// For a sentence that goes on to name the port's cable in full.
std::string short_name_of(const Subnet& subnet, const Port& port) {
    return fmt::format("\"{}\" port {}", subnet.nodes[port.node].description, port.number);
}

// Width and speed are judged alike.
struct Aspect {
    const char* name;
    std::span<const Grade> grades;
    Masks Port::*masks;
    std::optional<Grade> required;
};

std::optional<Grade> parse_grade(std::span<const Grade> grades, const std::string& typed,
                                 const char* aspect) {
    if (typed.empty()) return std::nullopt;
    std::vector<std::string> names;
    for (const Grade& grade : grades) {
        const std::string name = lower_case(grade.name);
        if (name == lower_case(typed) || name == typed + "x") return grade;
        names.emplace_back(grade.name);
    }
    fail(WEIR_ERR_INVALID, "'{}' is not a {}: choose from {}", typed, aspect, join(names, ", "));
}

// The grade at which most cables run; of equally common ones, the best.
Grade usual_grade(const Subnet& subnet, const Aspect& aspect) {
    std::map<unsigned, size_t> cables;
    for (const Cable& cable : subnet.cables)
        ++cables[best_of(aspect.grades, (cable.ends[0].*aspect.masks).active).bit];
    Grade usual = aspect.grades[0];
    for (const Grade& grade : aspect.grades) {
        if (cables[grade.bit] >= cables[usual.bit]) usual = grade;
    }
    return usual;
}

// Ports often support more than any cable of the site carries, so support alone sets no expectation.
void judge_grades(Subnet& subnet, const Aspect& aspect, Report& report) {
    const Grade usual = usual_grade(subnet, aspect);
    for (Cable& cable : subnet.cables) {
        const Masks& near = cable.ends[0].*aspect.masks;
        const Masks& far = cable.ends[1].*aspect.masks;
        const Grade active = best_of(aspect.grades, near.active);
        const Grade supported = best_of(aspect.grades, near.supported & far.supported);
        const Grade enabled =
            best_of(aspect.grades, near.supported & far.supported & near.enabled & far.enabled);
        const auto falls_short = [&](const Grade& expected, const char* because, const std::string& fix) {
            if (active.value >= expected.value) return false;
            cable.faults.push_back(fmt::format("{} should be {}", aspect.name, expected.name));
            report.problem(fmt::format("{} runs at {} {}, but {} {}", name_of(subnet, cable), aspect.name,
                                       active.name, because, expected.name),
                           fix);
            return true;
        };
        if (falls_short(enabled, "both ports are set for",
                        "reseat the cable, or replace it with one of that rating")) {
            continue;
        }
        const Grade expected = aspect.required.value_or(supported.value < usual.value ? supported : usual);
        const Port& held_back = cable.ends[near.enabled & expected.bit ? 1 : 0];
        falls_short(
            expected, aspect.required ? "you asked for" : "cables like it here run at",
            expected.value > supported.value
                ? "one of the two ports cannot do that: move the cable, or replace the device"
                : fmt::format("{} is set to less: see `ibportstate {} {}`, raise it there and reset the port",
                              short_name_of(subnet, held_back), held_back.lid, held_back.number));
    }
}

void judge_errors(const Subnet& subnet, Cable& cable, const Port& port, const FabricOptions& options,
                  Report& report) {
    const std::string place = fmt::format("{}, on {}", short_name_of(subnet, port), name_of(subnet, cable));
    if (!port.errors) {
        if (!port.active || !subnet.manager) return;  // reported for what it is
        cable.faults.emplace_back("counters unread");
        report.problem(fmt::format("the error counters of {}, could not be read", place),
                       fmt::format("check the route to it with `ibtracert`, and try `perfquery {} {}`",
                                   port.lid, port.number));
        return;
    }
    for (const Counter& counter : *port.errors) {
        const std::string clear =
            fmt::format("clear it with `perfquery -R {} {}` and look again", port.lid, port.number);
        std::string state, fix = clear;
        if (counter.rise > 0) {
            state = fmt::format("rose by {} to {}", counter.rise, counter.total);
            fix = counter.physical ? "clean, reseat or replace the cable; if that fails, try another port"
                                   : "look for a bad cable, congestion, or a wrong route or partition nearby";
        } else if (counter.total == counter.ceiling) {
            state = fmt::format("is stuck at its ceiling of {}", counter.total);
        } else if ((counter.physical && counter.total >= options.threshold) ||
                   (counter.outage && counter.total >= options.flaps)) {
            state = fmt::format("stands at {}", counter.total);
            fix = "reseat or replace the cable unless that has been done, then " + clear;
        } else {
            continue;
        }
        cable.faults.push_back(fmt::format("{} {}", counter.name, state));
        report.problem(fmt::format("{} {} at {}", counter.name, state, place), fix);
    }
}

void judge_states(Subnet& subnet, Report& report) {
    const auto is_up = [](const LooseEnd& end) { return end.is_up; };
    if (subnet.cables.empty() && std::none_of(subnet.loose_ends.begin(), subnet.loose_ends.end(), is_up))
        report.problem("this port is down", "check its cable, and the switch's port");
    if (!subnet.manager) {
        report.problem("no subnet manager answers, so ports that come up get no address and no routes",
                       "start one, for example with `systemctl start opensm`, or enable a switch's own");
        return;
    }
    for (Cable& cable : subnet.cables) {
        if (cable.ends[0].active && cable.ends[1].active) continue;
        cable.faults.emplace_back("not active");
        report.problem(name_of(subnet, cable) + " is up, but the subnet manager has not made it active",
                       "wait for the manager's next sweep, then read its log");
    }
}

void judge_addresses(Subnet& subnet, Report& report) {
    struct Holder {
        const Port* port;
        Cable* cable;
    };
    std::map<unsigned, Holder> holders;
    std::set<size_t> switches;  // each has one address, whatever its number of cables
    for (Cable& cable : subnet.cables) {
        for (const Port& port : cable.ends) {
            const bool is_switch = subnet.nodes[port.node].type == std::string_view("switch");
            if (port.lid == 0 || (is_switch && !switches.insert(port.node).second)) continue;
            for (unsigned lid = port.lid; lid < port.lid + (1U << port.lmc); ++lid) {
                const auto [place, is_new] = holders.try_emplace(lid, Holder{&port, &cable});
                if (is_new) continue;
                const Holder& first = place->second;
                for (Cable* each : std::set{first.cable, &cable})
                    each->faults.push_back(fmt::format("LID {} is not unique", lid));
                report.problem(fmt::format("LID {} belongs both to {}, on {}, and to {}, on {}", lid,
                                           short_name_of(subnet, *first.port), name_of(subnet, *first.cable),
                                           short_name_of(subnet, port), name_of(subnet, cable)),
                               "see that only one subnet manager is master, and have it assign LIDs anew, as "
                               "`opensm -r` does");
                break;
            }
        }
    }
}

Json to_json(const Subnet& subnet, const Port& port) {
    Json errors = port.errors ? Json::object() : Json();
    for (const Counter& counter : port.errors.value_or(std::vector<Counter>())) {
        errors[counter.name] = {{"total", counter.total}, {"rise", counter.rise}};
    }
    const Node& node = subnet.nodes[port.node];
    return {{"guid", show_guid(node.guid)},
            {"description", node.description},
            {"port", port.number},
            {"lid", port.lid},
            {"active", port.active},
            {"errors", errors},
            {"transmit_wait",
             port.errors ? Json{{"total", port.waits.total}, {"rise", port.waits.rise}} : Json()}};
}

void add_json(const Subnet& subnet, Json& json) {
    json["origin"] = subnet.origin;
    json["subnet_manager"] = nullptr;
    if (subnet.manager)
        json["subnet_manager"] = {{"guid", show_guid(subnet.manager->guid)}, {"lid", subnet.manager->lid}};
    for (const Node& node : subnet.nodes) {
        json["nodes"].push_back({{"guid", show_guid(node.guid)},
                                 {"description", node.description},
                                 {"type", node.type},
                                 {"ports", node.ports}});
    }
    for (const Cable& cable : subnet.cables) {
        json["links"].push_back({{"from", to_json(subnet, cable.ends[0])},
                                 {"to", to_json(subnet, cable.ends[1])},
                                 {"width", cable.width().name},
                                 {"speed", cable.speed().name},
                                 {"gigabits_per_second", cable.gigabits_per_second()},
                                 {"faults", cable.faults}});
    }
    for (const LooseEnd& end : subnet.loose_ends) {
        if (!end.fault.empty())
            json["loose_ends"].push_back({{"from", to_json(subnet, end.port)}, {"fault", end.fault}});
    }
}

// The faults, and then the counters that are above zero without being one.
std::vector<std::string> notes_on(const Cable& cable) {
    std::vector<std::string> notes = cable.faults;
    for (const Port& port : cable.ends) {
        for (const Counter& counter : port.errors.value_or(std::vector<Counter>())) {
            const auto names_it = [&](const std::string& fault) { return fault.starts_with(counter.name); };
            if (std::any_of(cable.faults.begin(), cable.faults.end(), names_it)) continue;
            notes.push_back(fmt::format("{} {}", counter.name, counter.total));
        }
    }
    return notes;
}

void print(const Subnet& subnet, bool all, Report& report) {
    const size_t switches = std::count_if(subnet.nodes.begin(), subnet.nodes.end(), [](const Node& node) {
        return node.type == std::string_view("switch");
    });
    report.line(
        "{}, {}, {}; {}", counted(switches, "switch"), counted(subnet.nodes.size() - switches, "end node"),
        counted(subnet.cables.size(), "cable"),
        subnet.manager ? fmt::format("subnet manager at LID {}", subnet.manager->lid) : "no subnet manager");
    report.stamp();
    report.line("Seen from {}", subnet.origin);
    constexpr size_t screenful = 40;
    std::vector<Row> rows = {{"from", "port", "to", "port", "width", "speed", "Gb/s", "notes"}};
    for (const Cable& cable : subnet.cables) {
        const std::vector<std::string> notes = notes_on(cable);
        if (notes.empty() && !all && subnet.cables.size() > screenful) continue;
        const auto& [near, far] = cable.ends;
        rows.push_back({subnet.nodes[near.node].description, std::to_string(near.number),
                        subnet.nodes[far.node].description, std::to_string(far.number), cable.width().name,
                        cable.speed().name, fmt::format("{:g}", cable.gigabits_per_second()),
                        join(notes, "; ")});
    }
    const size_t left_out = subnet.cables.size() - (rows.size() - 1);
    report.line("");
    if (rows.size() > 1) report.table("<><>><><", rows);
    if (left_out > 0) report.line("  {} without a blemish: --all lists them", counted(left_out, "cable"));
}

}  // namespace

void fabric(const FabricOptions& options, Report& report) {
    report.json()["nodes"] = Json::array();
    report.json()["links"] = Json::array();
    report.json()["loose_ends"] = Json::array();
    const bool dot_on_output = options.dot && (options.dot->empty() || options.dot == "-");
    if (dot_on_output && report.wants_json())
        fail(WEIR_ERR_INVALID, "with --json, --dot needs a file's name");
    if (dot_on_output) report.leave_standard_output();
    const Aspect width{"width", widths, &Port::width, parse_grade(widths, options.width, "width")};
    const Aspect speed{"speed", speeds, &Port::speed, parse_grade(speeds, options.speed, "speed")};
    const Baseline baseline = options.baseline.empty() ? Baseline() : read_baseline(options.baseline);
    OutputFile picture(dot_on_output ? "" : options.dot.value_or(""));

    Subnet subnet = survey(options);
    judge_states(subnet, report);
    judge_missing(subnet, report);
    judge_against(baseline, subnet, report);
    judge_addresses(subnet, report);
    judge_grades(subnet, width, report);
    judge_grades(subnet, speed, report);
    for (Cable& cable : subnet.cables) {
        for (const Port& port : cable.ends) judge_errors(subnet, cable, port, options, report);
    }

    add_json(subnet, report.json());
    print(subnet, options.all, report);
    report_down_ports(subnet, report);
    report_congestion(subnet, options.all, report);
    if (picture) picture.write(draw(subnet));
    if (dot_on_output) std::fputs(draw(subnet).c_str(), stdout);
}

}  // namespace weir::tool
