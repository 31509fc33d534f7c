// The parts of weir stat.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/json.hpp"

namespace weir::tool {

// Lists of processes. Each has its pid, name and host, and a rank if a launcher gave it one.
struct Census {
    Json processes = Json::array();     // with their workers
    Json silent = Json::array();        // with an error
    std::vector<std::string> failures;  // of whole hosts
};

// Those of this user's that have loaded the library.
std::vector<int> find_processes();
Census ask_processes(const std::vector<int>& pids, bool were_named);
Census read_reports(const std::vector<std::string>& paths);

// Of the peer of a wait; "" if it names none.
std::string incarnation_in(const std::string& peer);
std::string show_process_name(const Json& process);
// Of a wait or of a message.
std::string show_tag(const Json& process, const Json& message);
std::string show_operation(const Json& process, const Json& wait);
// Those that are waited for, and wait for nobody in particular themselves.
void report_culprits(const Census& census, bool as_text, Report& report);

// A budget is up to three counters: NAME.used, NAME.peak and NAME.limit.
struct BudgetCounter {
    std::string name;
    std::string part;
};
std::optional<BudgetCounter> as_budget_counter(const std::string& counter, const Json& counters);

// Such as "rails.eth0.7.links", whose name is "eth0.7".
struct RailCounter {
    std::string name, part;
};
std::optional<RailCounter> as_rail_counter(const std::string& counter);

// Those that a worker lists, and one for each other peer that it waits for.
std::vector<const Json*> known_waits(const Json& worker);
// Names the processes whose reports leave out a peer that is waited for, unless they were seen moving.
std::vector<std::string> find_cut_short(const Json& processes);

// Each step is a process and its wait for the next. Empty if no waits form a circle.
Json find_cycle(const Json& processes);

// Marks as "still" the workers that have moved nothing since the `earlier` look.
void mark_still(const Json& earlier, Json& processes);
// As find_cycle(), among those.
Json find_deadlock(Json processes);
// As find_cycle(), among those that no second look has seen moving.
Json find_possible_deadlock(Json processes);

// In Prometheus's text format.
void print_metrics(const Census& census, Report& report);

}  // namespace weir::tool
