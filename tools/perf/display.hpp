// Shows each measurement as it comes, if it is the one that was asked for.
#pragma once

#include "tools/perf/results.hpp"

namespace weir::tool {

// Fails if the options ask for a figure that the mode does not measure.
void require_figures_of(const Mode& mode, const PerfOptions& options);

class Display {
public:
    Display(Setup setup, Report& report) : setup_(std::move(setup)), report_(report) {}

    const Setup& setup() const { return setup_; }

    // Which transport carries the traffic is known only once there has been some.
    void show(const Trial& trial, const Measurement& result, const std::string& transport);
    void finish();

private:
    void require_what_was_asked() const;

    Setup setup_;
    Report& report_;
};

}  // namespace weir::tool
