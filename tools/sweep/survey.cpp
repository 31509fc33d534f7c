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

// The median finds a few slow routes among many. When most are slow, it takes something else to show it.
class Yardsticks {
public:
    explicit Yardsticks(const Survey& survey) : survey_(survey), options_(survey.options) {
        for (const std::string& host : survey.hosts) ++ranks_on_[host];
        for (const auto& [ranks, route] : survey.routes) {
            if (!route.error.empty() || !survey.crosses_hosts(route)) continue;
            best_[route.transport] = std::max(best_[route.transport], route.bytes_per_second);
        }
    }

    // Shared memory is not held to what is asked of a network, unless the job has nothing else.
    bool is_subject(const Route& route) const {
        return ranks_on_.size() == 1 || survey_.crosses_hosts(route);
    }

    // Only large messages, between two hosts that do nothing else, can fill a cable. A floor takes its place.
    double port_rate(const Route& route) const {
        constexpr uint64_t least_size = 64 << 10;
        const std::vector<double>& rates = survey_.port_rates;
        if (!is_alone(route) || route.transport != "verbs" || rates.empty()) return 0;
        if (options_.floor || options_.size < least_size) return 0;
        return std::min(rates[route.from], rates[route.to]) / sharers(route);
    }

    void apply(Route& route, double median) const {
        const auto raise = [&](Yardstick yardstick, double expected, double weight = 1) {
            const double shortfall = weight * expected / std::max(route.bytes_per_second, 1.0);
            if (yardstick != Yardstick::median && shortfall <= route.bandwidth_shortfall) return;
            route.bandwidth_shortfall = shortfall;
            route.yardstick = yardstick;
            route.expected_bytes_per_second = expected;
        };
        raise(Yardstick::median, median);
        const double best = is_alone(route) ? best_.at(route.transport) / sharers(route) : 0;
        if (best >= options_.threshold * median) raise(Yardstick::best, best);
        raise(Yardstick::port, port_rate(route));
        // A floor allows no margin: weighted so, to be below it is to be past the threshold.
        if (is_subject(route) && route.bytes_per_second < options_.floor.value_or(0))
            raise(Yardstick::floor, options_.floor.value_or(0), options_.threshold);
        route.fell_back = route.transport == "tcp" && survey_.crosses_hosts(route) && best_.contains("verbs");
    }

private:
    bool is_alone(const Route& route) const {
        return options_.pattern == Pattern::pairs && survey_.crosses_hosts(route);
    }

    // How many pairs may have been using one of the route's ports at once.
    double sharers(const Route& route) const {
        const uint64_t ranks =
            std::max(ranks_on_.at(survey_.hosts[route.from]), ranks_on_.at(survey_.hosts[route.to]));
        return static_cast<double>(options_.parallel ? std::min(ranks, options_.parallel) : ranks);
    }

    const Survey& survey_;
    const SweepOptions& options_;
    std::map<std::string, uint64_t> ranks_on_;
    std::map<std::string, double> best_;  // between hosts, by transport
};

// Whether the baseline has the route's two hosts.
bool hold_to_baseline(const Survey& survey, Route& route) {
    if (!survey.baseline) return false;
    const auto found = survey.baseline->routes.find(
        {lower_case(survey.hosts[route.from]), lower_case(survey.hosts[route.to])});
    if (found == survey.baseline->routes.end()) return false;
    const EarlierSweep::Figures& earlier = found->second;
    route.fell_back |= route.transport == "tcp" && earlier.transport == "verbs";
    const double shortfall = earlier.bytes_per_second / std::max(route.bytes_per_second, 1.0);
    if (shortfall > route.bandwidth_shortfall) {
        route.bandwidth_shortfall = shortfall;
        route.yardstick = Yardstick::baseline;
        route.expected_bytes_per_second = earlier.bytes_per_second;
    }
    const double excess = earlier.latency_ns > 0 ? route.latency_ns / earlier.latency_ns : 0;
    route.latency_by_baseline = excess > route.latency_excess;
    route.latency_excess = std::max(route.latency_excess, excess);
    return true;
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
                tally.fallen_back += pair->fell_back;
                ++tally.pairs;
            }
        }
        // Between just two groups, nothing tells which of them is at fault.
        if (tallies.size() < 3) return;
        Suspect worst{"", 1, 0};
        for (const auto& [name, tally] : tallies) {
            if (2 * tally.slow_pairs <= tally.pairs || tally.slow_pairs <= worst.slow_pairs) continue;
            worst = {std::string(name), tally.slow_pairs, tally.pairs, tally.fallen_back};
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
    return error.empty() && !fell_back ? std::max(bandwidth_shortfall, latency_excess) : INFINITY;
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
    const Yardsticks yardsticks(*this);
    has_outside_yardstick = options.floor || baseline;
    routes_in_baseline = 0;
    for (auto& [ranks, route] : routes) {
        if (!route.error.empty()) continue;
        const Typical& norm = typical[route.transport];
        yardsticks.apply(route, norm.bytes_per_second);
        has_outside_yardstick |= yardsticks.port_rate(route) > 0;
        route.latency_excess = norm.latency_ns > 0 ? route.latency_ns / norm.latency_ns : 1;
        routes_in_baseline += hold_to_baseline(*this, route);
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
    // With no sound pair to compare, one host is as much to blame as another.
    const auto is_subject = [&](const Route* pair) { return yardsticks.is_subject(*pair); };
    const auto subjects = std::count_if(pairs.begin(), pairs.end(), is_subject);
    slow_everywhere = subjects > 1 && std::count_if(slow.begin(), slow.end(), is_subject) == subjects;
    if (slow_everywhere) return;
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
    const auto compared = [&](double factor, const std::string& with) {
        return factor < options.threshold ? "" : fmt::format(" ({:.1f} times worse than {})", factor, with);
    };
    const std::string expected = show_rate(route.expected_bytes_per_second);
    if (route.yardstick == Yardstick::floor) {
        text += fmt::format(" (below the floor of {})", expected);
    } else if (route.yardstick == Yardstick::baseline) {
        text += compared(route.bandwidth_shortfall, "the baseline's " + expected);
    } else if (route.yardstick == Yardstick::port) {
        text += compared(route.bandwidth_shortfall, fmt::format("the {} that its port offers", expected));
    } else {
        text += compared(route.bandwidth_shortfall,
                         route.yardstick == Yardstick::best ? "the best pair" : "typical");
    }
    if (route.latency_ns > 0) {
        text += ", " + show_time(route.latency_ns) +
                compared(route.latency_excess, route.latency_by_baseline ? "the baseline" : "typical");
    }
    if (route.fell_back)
        text += baseline ? ", where other hosts or the baseline use verbs" : ", where other hosts use verbs";
    return text;
}

}  // namespace weir::tool
