#include "tools/perf/display.hpp"

#include <algorithm>

#include "tools/perf/perftest_results.hpp"

namespace weir::tool {

void require_figures_of(const Mode& mode, const PerfOptions& options) {
    if (options.lone_figure && (options.lone_figure == Figure::latency) != mode.latency)
        fail(WEIR_ERR_INVALID, "--output names a figure that {} does not measure", mode.name);
    if (mode.latency && options.has_floor())
        fail(WEIR_ERR_INVALID, "-w and -y are for the bandwidth modes only");
}

void Display::show(const Trial& trial, const Measurement& result, const std::string& transport) {
    const bool is_first = setup_.transport.empty();
    setup_.trial = trial;
    setup_.transport = transport;
    setup_.mode = *std::find_if(std::begin(modes), std::end(modes), [&](const Mode& mode) {
        return mode.operation == trial.operation && mode.latency == (trial.latency != 0);
    });
    if (is_first) {
        require_what_was_asked();
        report_setup(setup_, report_);
    }
    report_measurement(setup_, result, report_);
    const std::string& path = setup_.options.perftest_json;
    if (!path.empty()) OutputFile(path).write(perftest_json(setup_, result, report_));
}

void Display::finish() {
    if (setup_.options.perftest_columns && !setup_.options.lone_figure) report_.line("{}", perftest_rule());
}

// A server follows its client, which may have been told otherwise.
void Display::require_what_was_asked() const {
    const PerfOptions& options = setup_.options;
    require_figures_of(setup_.mode, options);
    if (options.mode && modes[*options.mode].name != std::string_view(setup_.mode.name)) {
        fail(WEIR_ERR_INVALID, "the client runs {}, not {}: start the same test at both ends",
             setup_.mode.name, modes[*options.mode].name);
    }
    if (options.dual_port &&
        std::min(setup_.ports_here.count(setup_.transport), setup_.ports_there.count(setup_.transport)) < 2)
        fail(WEIR_ERR_UNSUPPORTED, "-O needs two rails at each end: give it at both, and see `weir doctor`");
}

}  // namespace weir::tool
