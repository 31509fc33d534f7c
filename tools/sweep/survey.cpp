#include "tools/sweep/survey.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "tools/text.hpp"

namespace weir::tool {
namespace {

// Of two middle values, the better.
template <typename Better>
double median(std::vector<double> values, Better better) {
    const auto middle = values.begin() + (values.size() - 1) / 2;
    std::nth_element(values.begin(), middle, values.end(), better);
    return *middle;
}

// Shared memory is no measure for a cable, so each transport has its own norm.
std::map<std::string, Typical> find_typical(const Survey& survey) {
    std::map<std::string, std::vector<double>> bandwidths, latencies;
    for (const auto& [ranks, route] : survey.routes) {
        if (!route.error.empty()) continue;
        bandwidths[route.transport].push_back(route.bytes_per_second);
        latencies[route.transport].push_back(route.latency_ns);
    }
    std::map<std::string, Typical> typical;
    for (const auto& [transport, values] : bandwidths) {
        typical[transport] = {median(values, std::greater()), median(latencies[transport], std::less())};
    }
    return typical;
}

// Each pair once, by its worse direction.
std::vector<const Route*> find_pairs(const Survey& survey) {
    std::vector<const Route*> pairs;
    for (const auto& [ranks, route] : survey.routes) {
        const auto back = survey.routes.find({route.to, route.from});
        const auto weight = [](const Route& r) {
            return std::tuple(r.badness(), r.bandwidth_shortfall, r.to);
        };
        if (back == survey.routes.end() || weight(route) > weight(back->second)) pairs.push_back(&route);
    }
    return pairs;
}

// Blames the group of ranks with the most slow pairs, if most of its pairs are, then looks at the other
// pairs. `groups` names each rank's group.
void blame(const std::vector<std::string>& groups, std::vector<const Route*>& pairs, Survey& survey) {
    while (true) {
        std::map<std::string_view, Suspect> tallies;
        for (const Route* pair : pairs) {
            if (groups[pair->from] == groups[pair->to]) continue;
            for (const uint32_t rank : {pair->from, pair->to}) {
                Suspect& tally = tallies[groups[rank]];
                tally.slow_pairs += survey.is_slow(*pair);
                ++tally.pairs;
            }
        }
        // Between just two groups, nothing tells which of them is at fault.
        if (tallies.size() < 3) return;
        Suspect worst{"", 1, 0};
        for (const auto& [name, tally] : tallies) {
            if (2 * tally.slow_pairs <= tally.pairs || tally.slow_pairs <= worst.slow_pairs) continue;
            worst = {std::string(name), tally.slow_pairs, tally.pairs};
        }
        if (worst.pairs == 0) return;
        std::erase_if(pairs, [&](auto* pair) {
            return groups[pair->from] == worst.name || groups[pair->to] == worst.name;
        });
        survey.suspects.push_back(worst);
    }
}

}  // namespace

double Route::badness() const {
    return error.empty() ? std::max(bandwidth_shortfall, latency_excess) : INFINITY;
}

void Survey::record(const Route& route) {
    const auto [place, is_new] = routes.try_emplace({route.from, route.to}, route);
    Route& best = place->second;
    if (is_new || !best.error.empty()) return;
    best.bytes_per_second = std::max(best.bytes_per_second, route.bytes_per_second);
    best.latency_ns = std::min(best.latency_ns, route.latency_ns);
    best.error = route.error;
}

void Survey::judge() {
    typical = find_typical(*this);
    for (auto& [ranks, route] : routes) {
        if (!route.error.empty()) continue;
        const Typical& norm = typical[route.transport];
        route.bandwidth_shortfall = norm.bytes_per_second / std::max(route.bytes_per_second, 1.0);
        route.latency_excess = norm.latency_ns > 0 ? route.latency_ns / norm.latency_ns : 1;
    }
    std::vector<const Route*> pairs = find_pairs(*this);
    slow = pairs;
    std::erase_if(slow, [&](const Route* pair) { return !is_slow(*pair); });
    std::stable_sort(slow.begin(), slow.end(), [](auto* a, auto* b) { return a->badness() > b->badness(); });

    std::vector<std::string> by_host, by_rank;
    for (uint32_t rank = 0; rank < hosts.size(); ++rank) {
        by_host.push_back("host " + hosts[rank]);
        by_rank.push_back(name_of(rank));
    }
    suspects.clear();
    blame(by_host, pairs, *this);
    blame(by_rank, pairs, *this);
}

std::string Survey::name_of(uint32_t rank) const { return fmt::format("rank {} on {}", rank, hosts[rank]); }

std::string Survey::title() const {
    return fmt::format("{} among {} on {}, with messages of {}",
                       pattern_names[static_cast<size_t>(options.pattern)], counted(hosts.size(), "rank"),
                       counted(std::set(hosts.begin(), hosts.end()).size(), "host"),
                       show_bytes(options.size));
}

std::string Survey::describe(const Route& route) const {
    std::string text = fmt::format("{} to {}", name_of(route.from), name_of(route.to));
    if (!route.error.empty()) return fmt::format("{} failed: {}", text, route.error);
    text += fmt::format(" over {}: {}", route.transport, show_rate(route.bytes_per_second));
    const auto compared = [&](double factor) {
        return factor < options.threshold ? "" : fmt::format(" ({:.1f} times worse than typical)", factor);
    };
    text += compared(route.bandwidth_shortfall);
    if (route.latency_ns > 0) text += ", " + show_time(route.latency_ns) + compared(route.latency_excess);
    return text;
}

}  // namespace weir::tool
