// The parts of weir stat. `processes` is a list, each with its pid, name and workers.
#pragma once

#include <optional>
#include <string>

#include "tools/json.hpp"

namespace weir::tool {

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

// Each step is a process and its wait for the next. Empty if no waits form a circle.
Json find_cycle(const Json& processes);

// The same, among the workers that have moved nothing since the `earlier` look.
Json find_deadlock(const Json& earlier, Json processes);

// In Prometheus's text format.
void print_metrics(const Json& processes, Report& report);

}  // namespace weir::tool
