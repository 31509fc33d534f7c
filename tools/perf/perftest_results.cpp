#include "tools/perf/perftest_results.hpp"

#include <nlohmann/json.hpp>

namespace weir::tool {
namespace {

struct Column {
    std::string heading;
    const char* key;  // in perftest's JSON
    double value;
    int decimals = 2;
};

std::vector<Column> columns_of(const Setup& setup, const Measurement& result) {
    std::vector<Column> columns = {
        {"#bytes", "MsgSize", static_cast<double>(result.bytes), 0},
        {"#iterations", "n_iterations", static_cast<double>(result.iterations), 0}};
    const auto add = [&](std::initializer_list<Column> more) { columns.insert(columns.end(), more); };
    const Latency time = result.latency.value_or(Latency{});
    if (!setup.mode.latency) {
        const char* unit = setup.options.gigabits ? "Gb/sec" : "MB/sec";
        const double bandwidth = setup.bandwidth(result);
        const int decimals = bandwidth < 0.1 ? 6 : 2;
        // A send completes once it is copied, so a peak would overstate. perftest too prints 0 for none.
        add({{fmt::format("BW peak[{}]", unit), "BW_peak", 0, decimals},
             {fmt::format("BW average[{}]", unit), "BW_average", bandwidth, decimals},
             {"MsgRate[Mpps]", "MsgRate", result.messages_per_second / 1e6, 6}});
    } else if (setup.trial.duration != never) {
        add({{"t_avg[usec]", "t_avg", time.mean / microsecond},
             {"tps average", "tps_average", result.messages_per_second}});
    } else {
        add({{"t_min[usec]", "t_min", time.min / microsecond},
             {"t_max[usec]", "t_max", time.max / microsecond},
             {"t_typical[usec]", "t_typical", time.p50 / microsecond},
             {"t_avg[usec]", "t_avg", time.mean / microsecond},
             {"t_stdev[usec]", "t_stdev", time.stdev / microsecond},
             {"99% percentile[usec]", "percentile_99", time.p99 / microsecond},
             {"99.9% percentile[usec]", "percentile_99.9", time.p999 / microsecond}});
    }
    return columns;
}

template <typename Cell>
std::string in_columns(const std::vector<Column>& columns, Cell cell) {
    std::string line;
    for (const Column& column : columns)
        line += fmt::format(" {:<{}}", cell(column), column.heading.size() + 3);
    return line.erase(line.find_last_not_of(' ') + 1);
}

}  // namespace

void print_perftest_heading(const Setup& setup, Report& report) {
    report.line("{}", perftest_rule());
    report.line("{}", in_columns(columns_of(setup, {}), [](const Column& column) { return column.heading; }));
}

std::string perftest_row(const Setup& setup, const Measurement& result) {
    return in_columns(columns_of(setup, result), [](const Column& column) {
        return fmt::format("{:.{}f}", column.value, column.decimals);
    });
}

std::string perftest_json(const Setup& setup, const Measurement& result, Report& report) {
    Json json = {{"test_info",
                  {{"test", setup.title()},
                   {"version", weir_version()},
                   {"time", report.json()["time"]},
                   {"problems", report.json()["problems"]},
                   {"client_ports", setup.ports_here.to_json(setup.transport)},
                   {"server_ports", setup.ports_there.to_json(setup.transport)}}}};
    for (const Column& column : columns_of(setup, result)) {
        json["results"][column.key] =
            column.decimals == 0 ? Json(static_cast<uint64_t>(column.value)) : Json(column.value);
    }
    return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

}  // namespace weir::tool
