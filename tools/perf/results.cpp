#include "tools/perf/results.hpp"

#include <nlohmann/json.hpp>

#include "tools/perf/perftest_results.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

void report_damage(const Damage& damage, const std::string& host, const char* end, uint64_t size,
                   Json& result, Report& report) {
    if (!damage) return;
    result["corruption"].push_back({{"seen_by", end},
                                    {"message", damage.message},
                                    {"offset", damage.offset},
                                    {"expected", damage.expected},
                                    {"found", damage.found},
                                    {"wrong_bytes", damage.bytes}});
    report.problem(
        fmt::format("corrupt data reached the {} on {}: message {} of {} bytes has {:#04x} at offset {}, "
                    "where {:#04x} belongs ({} wrong in all)",
                    end, host, damage.message, size, damage.found, damage.offset, damage.expected,
                    counted(damage.bytes, "byte")),
        "repeat with another --transport, device and host to find the part at fault, and run no jobs on it");
}

void print_heading(const Setup& setup, Report& report) {
    report.line("{}: {} to {}", setup.title(), setup.here, setup.there);
    report.stamp();
    for (const auto& [end, ports] :
         {std::pair("client", &setup.ports_here), {"server", &setup.ports_there}}) {
        const std::string rails = ports->describe(setup.transport);
        if (!rails.empty()) report.line("{}: {}", end, rails);
    }
    if (setup.options.perftest_columns) return print_perftest_heading(setup, report);
    report.line("");
    if (setup.mode.latency) {
        report.line("{:>10} {:>11} {:>10} {:>10} {:>10} {:>10} {:>10} {:>10} {:>10}", "bytes", "iterations",
                    "min[us]", "p50[us]", "mean[us]", "stdev[us]", "p99[us]", "p99.9[us]", "max[us]");
    } else {
        report.line("{:>10} {:>11} {:>18} {:>14}", "bytes", "iterations",
                    fmt::format("bandwidth[{}]", setup.bandwidth_unit()), "rate[Mmsg/s]");
    }
}

std::string row_of(const Setup& setup, const Measurement& result) {
    if (setup.options.lone_figure) {
        const double figure = result.latency ? result.latency->mean / microsecond
                              : setup.options.lone_figure == Figure::bandwidth
                                  ? setup.bandwidth(result)
                                  : result.messages_per_second / 1e6;
        return fmt::format("{:f}", figure);
    }
    if (setup.options.perftest_columns) return perftest_row(setup, result);
    std::string row = fmt::format("{:>10} {:>11}", result.bytes, result.iterations);
    if (!result.latency) {
        return row + fmt::format(" {:>18.{}f} {:>14.6f}", setup.bandwidth(result),
                                 setup.options.gigabits ? 4 : 2, result.messages_per_second / 1e6);
    }
    const Latency& time = *result.latency;
    for (const double figure : {time.min, time.p50, time.mean, time.stdev, time.p99, time.p999, time.max})
        row += fmt::format(" {:>10.3f}", figure / microsecond);
    return row;
}

void judge_floors(const Setup& setup, const Measurement& result, Report& report) {
    const auto judge = [&](double figure, double least, const char* unit) {
        if (figure >= least) return;
        report.problem(
            fmt::format("messages of {} reached {:g} {}, which is below the floor of {:g}",
                        show_bytes(static_cast<double>(result.bytes)), figure, unit, least),
            "run `weir doctor` at both ends, and check the cables between them with `weir fabric`");
    };
    judge(setup.bandwidth(result), setup.options.least_bandwidth, setup.bandwidth_unit());
    judge(result.messages_per_second / 1e6, setup.options.least_million_messages, "Mmsg/s");
}

}  // namespace

std::string Setup::title() const {
    const char* detail = trial.is_ping_pong()  ? ", half a round trip"
                         : trial.latency       ? ", a whole round trip"
                         : trial.bidirectional ? ", both ways summed"
                                               : "";
    return fmt::format("{} over {}{}{}", mode.name, transport, detail,
                       trial.verify ? ", every byte checked" : "");
}

void begin_results(Report& report) { report.json()["results"] = Json::array(); }

void report_setup(const Setup& setup, Report& report) {
    report.json().update({{"mode", setup.mode.name},
                          {"transport", setup.transport},
                          {"client", setup.here},
                          {"server", setup.there},
                          {"client_ports", setup.ports_here.to_json(setup.transport)},
                          {"server_ports", setup.ports_there.to_json(setup.transport)},
                          {"half_round_trip", setup.trial.is_ping_pong()},
                          {"bidirectional", setup.trial.bidirectional != 0},
                          {"verify", setup.trial.verify != 0}});
    if (!setup.options.lone_figure) print_heading(setup, report);
}

void report_measurement(const Setup& setup, const Measurement& result, Report& report) {
    Json json = {{"bytes", result.bytes}, {"iterations", result.iterations}, {"seconds", result.seconds}};
    if (result.latency) {
        const Latency& time = *result.latency;
        json["latency_ns"] = {{"min", time.min}, {"mean", time.mean}, {"stdev", time.stdev},
                              {"p50", time.p50}, {"p99", time.p99},   {"p999", time.p999},
                              {"max", time.max}};
    } else {
        json["messages_per_second"] = result.messages_per_second;
        json["bytes_per_second"] = result.bytes_per_second();
    }
    report.line("{}", row_of(setup, result));
    judge_floors(setup, result, report);
    report_damage(result.damage_there, setup.there, "server", result.bytes, json, report);
    report_damage(result.damage_here, setup.here, "client", result.bytes, json, report);
    if (report.wants_json()) report.json()["results"].push_back(json);
}

}  // namespace weir::tool
