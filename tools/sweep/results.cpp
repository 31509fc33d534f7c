// A sweep's findings, as text and as JSON.
#include <nlohmann/json.hpp>
#include <set>

#include "tools/ports.hpp"
#include "tools/sweep/survey.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

Json to_json(const Survey& survey, const Route& route) {
    Json json = {{"from", route.from}, {"to", route.to}, {"slow", survey.is_slow(route)}};
    if (!route.error.empty()) {
        json["error"] = route.error;
        return json;
    }
    json["transport"] = route.transport;
    json["bytes_per_second"] = route.bytes_per_second;
    json["expected_bytes_per_second"] = route.expected_bytes_per_second;
    if (route.latency_ns > 0) json["latency_ns"] = route.latency_ns;
    return json;
}

void add_json(const Survey& survey, Json& json) {
    json["pattern"] = pattern_names[static_cast<size_t>(survey.options.pattern)];
    json["bytes"] = survey.options.size;
    json["hosts"] = survey.hosts;
    json["typical"] = Json::object();
    for (const char* list : {"slow_pairs", "suspects", "left_out", "results"}) json[list] = Json::array();
    for (const auto& [rank, reason] : survey.left_out)
        json["left_out"].push_back({{"rank", rank}, {"error", reason}});
    for (const auto& [transport, norm] : survey.typical) {
        json["typical"][transport]["bytes_per_second"] = norm.bytes_per_second;
        if (norm.latency_ns > 0) json["typical"][transport]["latency_ns"] = norm.latency_ns;
    }
    for (const Route* pair : survey.slow) json["slow_pairs"].push_back(to_json(survey, *pair));
    for (const Suspect& suspect : survey.suspects) {
        json["suspects"].push_back(
            {{"name", suspect.name}, {"slow_pairs", suspect.slow_pairs}, {"pairs", suspect.pairs}});
    }
    for (const auto& [ranks, route] : survey.routes) json["results"].push_back(to_json(survey, route));
}

void print_matrix(const Survey& survey, Report& report) {
    const auto ranks = static_cast<uint32_t>(survey.hosts.size());
    std::vector<uint32_t> columns;
    for (uint32_t to = 0; to < ranks; ++to) {
        if (survey.options.pattern != Pattern::incast || to == survey.options.root) columns.push_back(to);
    }
    std::vector<Row> rows = {{"MiB/s from", ""}};
    for (const uint32_t to : columns) rows[0].push_back(fmt::format("to {} ", to));
    for (uint32_t from = 0; from < ranks; ++from) {
        Row& row = rows.emplace_back(Row{survey.hosts[from], std::to_string(from)});
        for (const uint32_t to : columns) {
            const auto found = survey.routes.find({from, to});
            if (found == survey.routes.end()) {
                row.emplace_back("- ");
                continue;
            }
            const Route& route = found->second;
            const double rate = route.bytes_per_second * 0x1p-20;
            row.push_back(route.error.empty() ? fmt::format("{:.{}f}{}", rate, rate < 10 ? 2 : 0,
                                                            survey.is_slow(route) ? '*' : ' ')
                                              : "failed*");
        }
    }
    report.line("");
    report.table(fmt::format("<{}", std::string(columns.size() + 1, '>')), rows);
}

void print_summary(const Survey& survey, Report& report) {
    std::vector<Row> rows = {{"transport", "directions", "worst", "median", "best", "median latency"}};
    double total = 0;
    for (const auto& [transport, norm] : survey.typical) {
        double worst = norm.bytes_per_second, best = worst;
        size_t count = 0;
        for (const auto& [ranks, route] : survey.routes) {
            if (route.transport != transport || !route.error.empty()) continue;
            worst = std::min(worst, route.bytes_per_second);
            best = std::max(best, route.bytes_per_second);
            total += route.bytes_per_second;
            ++count;
        }
        rows.push_back({transport, std::to_string(count), show_rate(worst), show_rate(norm.bytes_per_second),
                        show_rate(best), norm.latency_ns > 0 ? show_time(norm.latency_ns) : "-"});
    }
    report.line("");
    report.table("<>>>>>", rows);
    if (survey.options.pattern == Pattern::pairs) return;
    report.json()["total_bytes_per_second"] = total;
    report.line("  All together: {}", show_rate(total));
}

void name_left_out(const Survey& survey, Report& report) {
    std::map<std::string, std::set<std::string>> hosts;  // by reason
    for (const auto& [rank, reason] : survey.left_out) hosts[reason].insert(survey.hosts[rank]);
    for (const auto& [reason, names] : hosts) {
        report.problem(fmt::format("no worker opened on {}, whose ranks were not measured: {}",
                                   join({names.begin(), names.end()}, ", "), reason),
                       "run `weir doctor` there with the same options, and see to what it names");
    }
}

// A job's ranks mostly differ only in their addresses, so the text gives one rank's ports, and JSON all.
void name_ports(const Survey& survey, const std::vector<Ports>& ports, Report& report) {
    Json& json = report.json()["ports"] = Json::object();
    for (const auto& [transport, norm] : survey.typical) {
        bool named = false;
        for (uint32_t rank = 0; rank < ports.size(); ++rank) {
            json[transport].push_back(ports[rank].to_json(transport));
            const std::string rails = named ? "" : ports[rank].describe(transport);
            if (rails.empty()) continue;
            report.line("{}: {}", survey.name_of(rank), rails);
            named = true;
        }
    }
}

void compare_with_baseline(const Survey& survey, Report& report) {
    if (!survey.baseline) return;
    std::set<std::string> missing = survey.baseline->hosts;
    for (const std::string& host : survey.hosts) missing.erase(lower_case(host));
    report.json()["baseline"] = {{"compared", survey.routes_in_baseline}, {"missing_hosts", missing}};
    report.line("  The baseline has {} of these {}.", survey.routes_in_baseline,
                counted(survey.routes.size(), "direction"));
    if (survey.routes_in_baseline == 0)
        report.problem("no pair could be compared with the baseline", "give a baseline that has these hosts");
    if (missing.empty()) return;
    report.problem(fmt::format("{} of the baseline took no part: {}", counted(missing.size(), "host"),
                               join({missing.begin(), missing.end()}, ", ")),
                   "start a rank on each; if the change is meant, save a new baseline");
}

void name_problems(const Survey& survey, Report& report) {
    name_left_out(survey, report);
    compare_with_baseline(survey, report);
    if (survey.slow_everywhere) {
        report.problem(
            "the job is slow everywhere, so no one host is to blame",
            "look at what all share: the switches, with `weir fabric`, and the hosts' PCIe slots and "
            "settings; if the fabric is oversubscribed by design, lower --parallel or give --floor");
    }
    for (const Suspect& suspect : survey.suspects) {
        if (suspect.fallen_back == suspect.slow_pairs) {
            report.problem(
                fmt::format("{} is reached over tcp, where other hosts use verbs", suspect.name),
                "run `weir doctor --transport verbs` there, to see what keeps it from its adapter");
            continue;
        }
        report.problem(
            fmt::format("{} is in {} slow pairs, of the {} that it is part of", suspect.name,
                        suspect.slow_pairs, suspect.pairs),
            "run `weir doctor` there, look for other load on it, and check its cable with `weir fabric`");
    }
    const size_t named = std::min<size_t>(survey.slow.size(), 10);
    for (size_t index = 0; index < named; ++index) {
        report.problem(survey.describe(*survey.slow[index]),
                       "measure these two alone with `weir perf`, and check the cables between them");
    }
    if (named < survey.slow.size()) {
        report.problem(fmt::format("{} more pairs are slow", survey.slow.size() - named),
                       "--json and --html show them all");
    }
    if (survey.slow.empty() && !survey.routes.empty()) {
        report.line("");
        report.line("No pair is {:g} times worse than the median{}.", survey.options.threshold,
                    survey.routes_in_baseline > 0 ? " or the baseline" : "");
        if (!survey.has_outside_yardstick)
            report.line(
                "Pairs were only compared with each other. To find all slow, give --floor or --baseline.");
    }
}

}  // namespace

void report_survey(const Survey& survey, const std::vector<Ports>& ports, Report& report) {
    constexpr size_t widest_matrix = 16;
    if (report.wants_json()) add_json(survey, report.json());
    report.line("{}", survey.title());
    report.stamp();
    name_ports(survey, ports, report);
    if (survey.hosts.size() <= widest_matrix) print_matrix(survey, report);
    print_summary(survey, report);
    name_problems(survey, report);
}

}  // namespace weir::tool
