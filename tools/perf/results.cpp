#include "tools/perf/results.hpp"

#include <nlohmann/json.hpp>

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
                          {"half_round_trip", setup.trial.is_ping_pong()},
                          {"bidirectional", setup.trial.bidirectional != 0},
                          {"verify", setup.trial.verify != 0}});
    report.line("{}: {} to {}", setup.title(), setup.here, setup.there);
    report.line("");
    if (setup.mode.latency) {
        report.line("{:>10} {:>11} {:>10} {:>10} {:>10} {:>10} {:>10} {:>10} {:>10}", "bytes", "iterations",
                    "min[us]", "p50[us]", "mean[us]", "stdev[us]", "p99[us]", "p99.9[us]", "max[us]");
    } else {
        report.line("{:>10} {:>11} {:>18} {:>14}", "bytes", "iterations",
                    fmt::format("bandwidth[{}]", setup.bandwidth_unit()), "rate[Mmsg/s]");
    }
}

void report_measurement(const Setup& setup, const Measurement& result, Report& report) {
    Json json = {{"bytes", result.bytes}, {"iterations", result.iterations}, {"seconds", result.seconds}};
    if (result.latency) {
        const Latency& time = *result.latency;
        json["latency_ns"] = {{"min", time.min}, {"mean", time.mean}, {"stdev", time.stdev},
                              {"p50", time.p50}, {"p99", time.p99},   {"p999", time.p999},
                              {"max", time.max}};
        std::string row = fmt::format("{:>10} {:>11}", result.bytes, result.iterations);
        for (const double figure :
             {time.min, time.p50, time.mean, time.stdev, time.p99, time.p999, time.max}) {
            row += fmt::format(" {:>10.3f}", figure / microsecond);
        }
        report.line("{}", row);
    } else {
        json["messages_per_second"] = result.messages_per_second;
        json["bytes_per_second"] = result.bytes_per_second();
        report.line("{:>10} {:>11} {:>18.{}f} {:>14.6f}", result.bytes, result.iterations,
                    setup.bandwidth(result), setup.gigabits ? 4 : 2, result.messages_per_second / 1e6);
    }
    report_damage(result.damage_there, setup.there, "server", result.bytes, json, report);
    report_damage(result.damage_here, setup.here, "client", result.bytes, json, report);
    report.json()["results"].push_back(json);
}

}  // namespace weir::tool
