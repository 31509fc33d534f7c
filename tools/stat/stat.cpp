// weir stat: what live processes use and what they wait for.
#include "tools/stat/stat.hpp"

#include <set>
#include <thread>

#include "tools/process.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr size_t rows_shown = 20;
constexpr size_t cold_peers_shown = 5;
constexpr size_t steps_shown = 6;
constexpr std::chrono::milliseconds between_looks(500);

void section(Report& report, std::string_view alignment, std::vector<Row> rows, uint64_t omitted = 0) {
    if (rows.size() == 1) return;
    report.line("");
    report.table(alignment, std::move(rows));
    if (omitted > 0) report.line("  and {} more", omitted);
}

void show_waits(const Json& process, const Json& worker, bool all, Report& report) {
    std::vector<Json> waits = worker.at("waits");
    // The oldest come first, but MPI's standing receives from anybody are old and explain little.
    std::stable_partition(waits.begin(), waits.end(),
                          [](const Json& wait) { return wait.at("peer") != "any"; });
    waits.resize(all ? waits.size() : std::min(waits.size(), rows_shown));
    std::vector<Row> rows = {{"waiting", "for", "peer", "tag", "ignoring", "bytes", "until"}};
    for (const Json& wait : waits) {
        const std::string operation = text_at(wait, "operation"), ceiling = text_at(wait, "ceiling");
        const bool tagged = operation == "send" || operation == "receive";
        rows.push_back({operation, show_time(wait.at("seconds").get<double>() * second),
                        text_at(wait, "peer"), tagged ? show_tag(process, wait) : "",
                        number_at(wait, "ignore") ? fmt::format("{:#x}", number_at(wait, "ignore")) : "",
                        std::to_string(number_at(wait, "bytes")),
                        text_at(wait, "waiting_for") + (ceiling.empty() ? "" : " (behind " + ceiling + ")")});
    }
    if (waits.empty()) report.line("  It waits for nothing.");
    section(report, "<><>>><", rows,
            worker.at("waits").size() - waits.size() + number_at(worker, "waits_omitted"));

    const Json& unexpected = worker.at("unexpected");
    rows = {{"arrived, with no receive for it, from", "tag", "bytes"}};
    for (const Json& message : unexpected) {
        if (!all && rows.size() > rows_shown) break;
        rows.push_back({text_at(message, "peer"), show_tag(process, message),
                        std::to_string(number_at(message, "bytes"))});
    }
    section(report, "<>>", rows, unexpected.size() + 1 - rows.size());
}

void show_cold_peers(const Json& worker, bool all, Report& report) {
    const Json peers = worker.value("cold_peers", Json::array());
    std::vector<Row> rows = {{"cold peer (no connection, so no ring or RDMA)", "over", "recent operations"}};
    for (const Json& peer : peers) {
        if (!all && rows.size() > cold_peers_shown) break;
        rows.push_back({text_at(peer, "peer"), text_at(peer, "transport"),
                        std::to_string(number_at(peer, "recent_operations"))});
    }
    uint64_t cold = 0;
    for (const auto& counter : worker.at("counters").items()) {
        if (counter.key().ends_with(".cold.used")) cold += counter.value().get<uint64_t>();
    }
    section(report, "<<>", rows, std::max(cold, peers.size()) + 1 - rows.size());
}

void show_clients(const Json& worker, bool all, Report& report) {
    const Json clients = worker.value("clients", Json::array());
    std::vector<Row> rows = {
        {"client", "from", "over", "sent", "received", "errors", "its messages", "operations", ""}};
    for (const Json& client : clients) {
        if (!all && rows.size() > rows_shown) break;
        const auto count = [&](const char* name) { return std::to_string(number_at(client, name)); };
        rows.push_back({text_at(client, "peer"), text_at(client, "network_address"),
                        text_at(client, "transport"), show_bytes(number_at(client, "bytes_sent")),
                        show_bytes(number_at(client, "bytes_received")), count("errors"),
                        count("messages_waiting"), count("operations"), text_at(client, "state")});
    }
    section(report, "<<<>>>>><", rows,
            clients.size() + 1 - rows.size() + worker.value("clients_omitted", uint64_t{0}));
}

void show_rails(const Json& counters, Report& report) {
    std::vector<Row> rows = {{"rail", "links", "opened", "broken", "messages sent", "received", "striped"}};
    for (const auto& counter : counters.items()) {
        const std::optional<RailCounter> rail = as_rail_counter(counter.key());
        if (!rail || rail->part != "links") continue;
        const auto part = [&](const char* name) {
            return counters.value(fmt::format("rails.{}.{}", rail->name, name), uint64_t{0});
        };
        rows.push_back({rail->name, std::to_string(part("links")), std::to_string(part("connects")),
                        std::to_string(part("breaks")), show_bytes(part("bytes_sent")),
                        show_bytes(part("bytes_received")), show_bytes(part("striped_bytes"))});
    }
    section(report, "<>>>>>>", rows);
}

void show_counters(const Json& counters, bool all, Report& report) {
    std::vector<Row> budgets = {{"budget", "used", "peak", "limit", ""}}, others = {{"counter", "value"}};
    for (const auto& counter : counters.items()) {
        const auto budget = as_budget_counter(counter.key(), counters);
        if (!budget && !as_rail_counter(counter.key()) && (all || counter.value() != 0))
            others.push_back({counter.key(), counter.value().dump()});
        if (!budget || budget->part != "limit") continue;
        const std::string& name = budget->name;
        const auto part = [&](const char* suffix) { return counters.value(name + suffix, uint64_t{0}); };
        const auto show = [&](const char* suffix) {
            if (!counters.contains(name + suffix)) return std::string("-");
            return name == "pinned" || name == "unexpected" || name == "retained"
                       ? show_bytes(part(suffix))
                       : std::to_string(part(suffix));
        };
        budgets.push_back({name, show(".used"), show(".peak"), show(".limit"),
                           part(".used") >= part(".limit")   ? "at its ceiling"
                           : part(".peak") >= part(".limit") ? "has reached its ceiling"
                                                             : ""});
    }
    section(report, "<>>><", budgets);
    section(report, "<>", others);
}

void show_process(const Json& process, bool all, Report& report) {
    const std::string who = fmt::format("{}, {}", text_at(process, "name"), show_process_name(process));
    if (process.at("workers").empty()) report.line("{} has no worker that answers.", who);
    for (const Json& worker : process.at("workers")) {
        report.line("{}, worker {}", who, text_at(worker, "incarnation"));
        show_waits(process, worker, all, report);
        show_clients(worker, all, report);
        show_cold_peers(worker, all, report);
        show_rails(worker.at("counters"), report);
        show_counters(worker.at("counters"), all, report);
        report.line("");
    }
}

// A message that has come with another tag is the usual cause.
void show_unmatched(const Json& processes, const std::string& name, Report& report) {
    for (const Json& process : processes) {
        for (const Json& worker : process.at("workers")) {
            const Json& unexpected = worker.at("unexpected");
            if (unexpected.empty() || show_process_name(process) != name) continue;
            report.line("    A message with tag {} has arrived there, with no receive for it.",
                        show_tag(process, unexpected.front()));
        }
    }
}

void show_cycle(const Json& processes, const Json& cycle, bool moves, Report& report) {
    if (cycle.empty()) return;
    report.line("These wait for each other{}:", moves ? ", but messages are moving" : "");
    for (size_t index = 0; index < std::min(cycle.size(), steps_shown); ++index) {
        const Json& step = cycle[index];
        report.line("  {} has waited {} for {}, in {}", text_at(step, "process"),
                    show_time(step.at("wait").at("seconds").get<double>() * second), text_at(step, "awaited"),
                    text_at(step, "operation"));
        show_unmatched(processes, text_at(step, "process"), report);
    }
    if (cycle.size() > steps_shown) report.line("  and {} more", cycle.size() - steps_shown);
}

void name_deadlock(const Json& cycle, Report& report) {
    std::vector<std::string> names;
    for (const Json& step : cycle) names.push_back(text_at(step, "process"));
    if (names.size() > steps_shown)
        names.resize(steps_shown), names.emplace_back("another, and so on until one");
    report.problem(
        fmt::format("{} waits for {}, and nothing moves: unless one of them has other work to do "
                    "first, that is a deadlock",
                    join(names, " waits for "), names[0]),
        "compare each wait's peer and tag with the messages that arrived with no receive, and post "
        "receives before waiting for sends");
}

void name_cut_short(const Json& processes, Report& report) {
    std::vector<std::string> names = find_cut_short(processes);
    if (names.empty()) return;
    if (names.size() > steps_shown) names.resize(steps_shown), names.emplace_back("and more");
    report.problem(fmt::format("a deadlock cannot be ruled out, since a report leaves out some of the peers "
                               "that are waited for: that of {}",
                               join(names, ", ")),
                   "run `weir stat PID` on the peers, to see whether one waits for that process in turn");
}

bool waits_for_a_peer(const Json& processes) {
    for (const Json& process : processes) {
        for (const Json& worker : process.at("workers")) {
            if (std::ranges::any_of(worker.at("waits"),
                                    [](const Json& wait) { return wait.at("peer") != "any"; }))
                return true;
        }
    }
    return false;
}

// The ranks of a sound job wait for each other all the time, so a circle takes a second look. In a report
// that is to be merged, any wait may turn out to be part of one.
Census ask_host(const StatOptions& options, bool may_be_merged) {
    const bool are_named = !options.pids.empty();
    std::vector<int> pids = are_named ? options.pids : find_processes();
    std::set<int> met;
    std::erase_if(pids, [&](int pid) { return !met.insert(pid).second; });
    Census first = ask_processes(pids, are_named);
    if (options.prometheus) return first;
    const bool may_be_stuck =
        may_be_merged ? waits_for_a_peer(first.processes) : !find_cycle(first.processes).empty();
    if (!may_be_stuck && find_cut_short(first.processes).empty()) return first;
    std::this_thread::sleep_for(between_looks);
    Census second = ask_processes(pids, are_named);
    mark_still(first.processes, second.processes);
    return second;
}

}  // namespace

std::optional<BudgetCounter> as_budget_counter(const std::string& counter, const Json& counters) {
    const size_t dot = counter.rfind('.');
    if (dot == std::string::npos) return std::nullopt;
    const std::string name = counter.substr(0, dot), part = counter.substr(dot + 1);
    const bool is_part = part == "used" || part == "peak" || part == "limit";
    if (!is_part || !counters.contains(name + ".limit")) return std::nullopt;
    return BudgetCounter{name, part};
}

std::optional<RailCounter> as_rail_counter(const std::string& counter) {
    constexpr std::string_view prefix = "rails.";
    const size_t dot = counter.rfind('.');
    if (!counter.starts_with(prefix) || dot < prefix.size()) return std::nullopt;
    return RailCounter{counter.substr(prefix.size(), dot - prefix.size()), counter.substr(dot + 1)};
}

void stat(const StatOptions& options, Report& report) try {
    const Census census = options.reports.empty()
                              ? ask_host(options, report.wants_json() && options.pids.empty())
                              : read_reports(options.reports);
    std::vector<std::string> failures = census.failures;
    for (const Json& process : census.silent) failures.push_back(text_at(process, "error"));
    for (const Json& process : census.processes) {
        if (process.value("workers_silent", 0) > 0)
            failures.push_back(show_process_name(process) +
                               " has a worker that is stuck in a call and does not answer");
    }
    if (failures.size() > steps_shown) failures.resize(steps_shown), failures.emplace_back("and more");
    if (census.processes.empty() && failures.empty())
        failures.emplace_back(options.reports.empty()
                                  ? "no process of yours on this host has a weir context open"
                                  : "the reports have no process");
    if (!failures.empty()) report.error(join(failures, "; "));
    if (options.prometheus) return print_metrics(census, report);

    const Json deadlock = find_deadlock(census.processes);
    const bool stuck = !deadlock.empty();
    const Json suspect = stuck ? deadlock : find_possible_deadlock(census.processes);
    const Json cycle = suspect.empty() ? find_cycle(census.processes) : suspect;
    if (stuck) name_deadlock(cycle, report);
    if (!stuck) name_cut_short(census.processes, report);
    if (!stuck && !suspect.empty()) {
        report.problem(
            "some processes wait for each other, and their reports do not show whether messages move",
            "run `weir stat --json` on each host without pids, so that it looks twice");
    }
    report.json().update(
        {{"processes", census.processes}, {"silent", census.silent}, {"cycle", cycle}, {"deadlock", stuck}});
    const bool is_job = census.processes.size() + census.silent.size() > 1;
    if (options.all || !is_job) {
        for (const Json& process : census.processes) show_process(process, options.all, report);
    }
    report_culprits(census, is_job || !options.reports.empty(), report);
    show_cycle(census.processes, cycle, suspect.empty(), report);
    if (is_job && !options.all) report.line("`weir stat PID` shows one process whole, and --all each.");
} catch (const Json::exception& error) {
    fail(WEIR_ERR_INVALID, "a report in {} is damaged or from another version of weir: {}",
         options.reports.empty() ? "a process" : join(options.reports, ", "), explain_json_error(error));
}

}  // namespace weir::tool
