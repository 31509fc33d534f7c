// The subcommands, each with its options. An error that stops one is thrown.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/report.hpp"

namespace weir::tool {

// The library's settings, as "NAME=value". Of two with one name, the later counts.
using Settings = std::vector<std::string>;

enum class Operation : uint32_t { send, write, read, atomic };

struct Mode {
    const char* name;
    Operation operation;
    bool latency;
};

inline constexpr Mode modes[] = {
    {"send-lat", Operation::send, true},     {"send-bw", Operation::send, false},
    {"write-lat", Operation::write, true},   {"write-bw", Operation::write, false},
    {"read-lat", Operation::read, true},     {"read-bw", Operation::read, false},
    {"atomic-lat", Operation::atomic, true}, {"atomic-bw", Operation::atomic, false},
};

enum class Figure : uint32_t { bandwidth, message_rate, latency };
inline constexpr const char* figure_names[] = {"bandwidth", "message_rate", "latency"};

struct PerfOptions {
    std::optional<uint32_t> mode;  // an index into `modes`; a server needs none
    std::string server;
    std::string bind = "0.0.0.0";
    uint64_t port = 18515;
    double wait_seconds = 5;
    double timeout_seconds = 60;
    bool local = false;
    std::vector<int> cpus;
    Settings settings;
    std::vector<uint64_t> sizes;
    uint64_t iterations = 0;
    double seconds = 0;
    std::optional<uint64_t> warmup;
    uint64_t send_depth = 128;
    uint64_t receive_depth = 512;
    bool bidirectional = false;
    bool verify = false;
    bool gigabits = false;
    std::string plot;
    bool compare_swap = false;
    bool endless = false;
    bool dual_port = false;
    bool perftest_columns = false;
    std::optional<Figure> lone_figure;
    std::string perftest_json;   // a file
    double least_bandwidth = 0;  // in the unit that is shown
    double least_million_messages = 0;
    std::vector<std::string> remarks;  // on flags that change nothing

    bool has_floor() const { return least_bandwidth > 0 || least_million_messages > 0; }
};
void perf(const PerfOptions& options, Report& report);

enum class Pattern : uint32_t { pairs, incast, all_to_all };
inline constexpr const char* pattern_names[] = {"pairs", "incast", "all-to-all"};

struct SweepOptions {
    Pattern pattern = Pattern::pairs;
    std::string meet;
    uint64_t local = 0;
    Settings settings;
    uint64_t size = 1 << 20;
    uint64_t iterations = 200;
    double seconds = 0;
    uint64_t root = 0;
    uint64_t parallel = 0;
    double threshold = 2;
    std::optional<double> floor;  // bytes a second
    std::string baseline;
    double timeout_seconds = 60;
    std::string html;
};
void sweep(const SweepOptions& options, Report& report);

void doctor(const Settings& settings, Report& report);

struct RunOptions {
    std::vector<std::string> command;
    Settings settings;
    bool dry_run = false;
};
void run(const RunOptions& options, Report& report);

struct PlanOptions {
    uint64_t ranks = 0;
    uint64_t ranks_per_node = 0;
    uint64_t rails = 0;
    uint64_t max_queue_pairs = 0;
    Settings settings;
};
void plan(const PlanOptions& options, Report& report);

struct StatOptions {
    std::vector<int> pids;
    std::vector<std::string> reports;
    bool all = false;
    bool prometheus = false;
};
void stat(const StatOptions& options, Report& report);

struct FabricOptions {
    std::string device;
    uint64_t port = 0;
    double interval_seconds = 2;
    uint64_t threshold = 100;
    uint64_t flaps = 10;
    std::string baseline;
    std::string width;
    std::string speed;
    bool all = false;
    std::optional<std::string> dot;  // empty: standard output
};
void fabric(const FabricOptions& options, Report& report);

}  // namespace weir::tool
