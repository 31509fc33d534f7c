// Reads what an earlier sweep printed with --json.
#include <algorithm>

#include "tools/json.hpp"
#include "tools/saved_run.hpp"
#include "tools/sweep/survey.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

void require_like_run(const Json& earlier, const SweepOptions& options) {
    const std::string pattern = text_at(earlier, "pattern");
    const uint64_t size = number_at(earlier, "bytes");
    if (pattern == pattern_names[static_cast<size_t>(options.pattern)] && size == options.size) return;
    fail(WEIR_ERR_INVALID, "{} measured something else: to compare with it, run `weir sweep {} -s {}`",
         options.baseline, pattern, size);
}

}  // namespace

EarlierSweep read_earlier_sweep(const SweepOptions& options) {
    EarlierSweep sweep;
    read_saved_baseline(options.baseline, "sweep", [&](const Json& earlier) {
        require_like_run(earlier, options);
        std::vector<std::string> hosts;
        for (const Json& host : earlier.at("hosts")) hosts.push_back(lower_case(host.get<std::string>()));
        std::map<std::pair<std::string, std::string>, std::vector<EarlierSweep::Figures>> measured;
        for (const Json& result : earlier.at("results")) {
            if (result.contains("error") || result.at("bytes_per_second").get<double>() <= 0) continue;
            measured[{hosts.at(number_at(result, "from")), hosts.at(number_at(result, "to"))}].push_back(
                {result.at("transport"), result.at("bytes_per_second"), result.value("latency_ns", 0.0)});
        }
        if (measured.empty())
            fail(WEIR_ERR_INVALID, "{} has no results: save a run that measured some", options.baseline);
        sweep.hosts = {hosts.begin(), hosts.end()};
        for (auto& [ends, routes] : measured) {
            const auto middle = routes.begin() + std::ssize(routes) / 2;
            std::ranges::nth_element(routes, middle, {}, &EarlierSweep::Figures::latency_ns);
            const double latency = middle->latency_ns;
            std::ranges::nth_element(routes, middle, {}, &EarlierSweep::Figures::bytes_per_second);
            sweep.routes[ends] = {middle->transport, middle->bytes_per_second, latency};
        }
    });
    return sweep;
}

}  // namespace weir::tool
