// What a sweep has measured between each two ranks, and what follows from it.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "tools/commands.hpp"

namespace weir::tool {

// What a route's bandwidth is held against.
enum class Yardstick { median, best, port, floor, baseline };

// One direction between two ranks.
struct Route {
    uint32_t from = 0;
    uint32_t to = 0;
    std::string transport;
    double bytes_per_second = 0;
    double latency_ns = 0;  // the median of half a round trip; 0 where the pattern measures none
    std::string error;

    // Set by Survey::judge(). The first two say how many times worse it is than it should be.
    double bandwidth_shortfall = 1;
    double latency_excess = 1;
    Yardstick yardstick = Yardstick::median;
    double expected_bytes_per_second = 0;
    bool fell_back = false;  // to tcp, where other hosts or the baseline use verbs
    bool latency_by_baseline = false;

    double badness() const;
};

struct Typical {
    double bytes_per_second;
    double latency_ns;
};

// An earlier run. Ranks move between runs, so it goes by hosts, in lower case.
struct EarlierSweep {
    struct Figures {
        std::string transport;
        double bytes_per_second;
        double latency_ns;
    };
    std::set<std::string> hosts;
    std::map<std::pair<std::string, std::string>, Figures> routes;  // the medians between two hosts
};

// A host or a rank that slow pairs have in common.
struct Suspect {
    std::string name;
    size_t slow_pairs;
    size_t pairs;
    size_t fallen_back = 0;  // of its slow pairs
};

struct Survey {
    const SweepOptions& options;
    std::vector<std::string> hosts;  // by rank
    std::map<std::pair<uint32_t, uint32_t>, Route> routes;
    std::vector<double> port_rates;            // by rank: nominal, or 0
    std::map<uint32_t, std::string> left_out;  // the ranks that have no worker, and why

    std::optional<EarlierSweep> baseline;

    // Set by judge().
    std::map<std::string, Typical> typical;  // by transport
    std::vector<const Route*> slow;          // each slow pair's worse direction, worst first
    std::vector<Suspect> suspects;
    bool slow_everywhere = false;
    size_t routes_in_baseline = 0;
    bool has_outside_yardstick = false;  // without one, all may be slow unnoticed

    // Of several measurements of a route, the best figures count: noise only ever slows.
    void record(const Route& route);
    void judge();

    bool is_slow(const Route& route) const { return route.badness() >= options.threshold; }
    bool crosses_hosts(const Route& route) const { return hosts[route.from] != hosts[route.to]; }
    std::string name_of(uint32_t rank) const;
    std::string title() const;
    std::string describe(const Route& route) const;
};

EarlierSweep read_earlier_sweep(const SweepOptions& options);

class Ports;
void report_survey(const Survey& survey, const std::vector<Ports>& ports, Report& report);
std::string heat_map(const Survey& survey);

}  // namespace weir::tool
