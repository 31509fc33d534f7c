// A measurement in perftest's columns and in its JSON, for the scripts that read those.
#pragma once

#include <string>

#include "tools/perf/results.hpp"

namespace weir::tool {

// Scripts find the last row as the line above the closing one of these.
inline std::string perftest_rule() { return fmt::format("{:-<87}", ""); }

void print_perftest_heading(const Setup& setup, Report& report);
std::string perftest_row(const Setup& setup, const Measurement& result);
std::string perftest_json(const Setup& setup, const Measurement& result, Report& report);

}  // namespace weir::tool
