// How weir perf shows its measurements: as rows, as JSON and as a picture.
#pragma once

#include <string>
#include <vector>

#include "tools/commands.hpp"
#include "tools/perf/bench.hpp"
#include "tools/ports.hpp"

namespace weir::tool {

// What was measured, and between whom.
struct Setup {
    const PerfOptions& options;
    Mode mode;
    Trial trial;
    std::string transport;
    std::string here;   // the client
    std::string there;  // the server
    Ports ports_here;
    Ports ports_there;

    std::string title() const;

    // perftest's units: an MB is 2^20 bytes, a Gb 10^9 bits.
    const char* bandwidth_unit() const { return options.gigabits ? "Gb/s" : "MiB/s"; }
    double bandwidth(const Measurement& result) const {
        return result.bytes_per_second() * (options.gigabits ? 8e-9 : 0x1p-20);
    }
};

void begin_results(Report& report);
void report_setup(const Setup& setup, Report& report);
void report_measurement(const Setup& setup, const Measurement& result, Report& report);

std::string plot(const Setup& setup, std::vector<Measurement> results);

}  // namespace weir::tool
