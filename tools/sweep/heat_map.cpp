// A sweep as one HTML page, with no script and nothing to fetch.
#include <algorithm>
#include <cmath>

#include "tools/sweep/survey.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr size_t most_cells_across = 96;
constexpr size_t most_cells_with_figures = 16;
constexpr size_t most_pairs_listed = 100;

constexpr const char* head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>weir sweep</title>
<style>
body { font: 15px/1.5 sans-serif; color: #212529; background: white; margin: 2em; }
h1 { font-size: 1.4em; } h2 { font-size: 1.1em; margin: 1.6em 0 0.2em; }
p { color: #495057; margin: 0.3em 0 0.8em; }
table { border-spacing: 2px; font-size: 12px; }
th { font-weight: normal; color: #495057; white-space: nowrap; padding: 0 6px; }
th[scope=row] { text-align: right; }
td { min-width: 72px; height: 30px; padding: 0 4px; text-align: center; white-space: nowrap; background: #f8f9fa; }
.dense { border-spacing: 1px; font-size: 9px; line-height: 1; }
.dense td { min-width: 9px; height: 9px; padding: 0; }
.dense th[scope=col] { padding: 0; text-align: left; }
.slow { color: white; font-weight: bold; }
.key span { padding: 3px 10px; }
</style></head><body>
)";

// Pale for what is typical, warmer towards the threshold, and dark red from there on.
std::string paint(double factor, double threshold) {
    if (factor >= threshold) return R"(class="slow" style="background:#a61e1e")";
    const double heat = std::log(std::max(factor, 1.0)) / std::log(threshold);
    const auto blend = [&](int cool, int hot) { return std::lround(cool + heat * (hot - cool)); };
    return fmt::format(R"(style="background:#{:02x}{:02x}{:02x}")", blend(222, 253), blend(235, 150),
                       blend(247, 70));
}

struct Measure {
    const char* name;
    double Route::*value;
    double Route::*factor;
    std::string (*show)(double);

    double badness(const Route& route) const {
        return route.error.empty() && !route.fell_back ? route.*factor : INFINITY;
    }
};

// In a large job a cell stands for a block of ranks, and shows its worst route.
std::string grid(const Survey& survey, const Measure& measure) {
    const size_t ranks = survey.hosts.size();
    const size_t block = (ranks + most_cells_across - 1) / most_cells_across;
    const size_t across = (ranks + block - 1) / block;
    const bool dense = across > most_cells_with_figures;
    std::vector<const Route*> cells(across * across);
    for (const auto& [pair, route] : survey.routes) {
        const Route*& cell = cells[route.from / block * across + route.to / block];
        if (!cell || measure.badness(route) > measure.badness(*cell)) cell = &route;
    }

    std::string html = fmt::format(
        "<h2>{}</h2>\n<p>Rows send, columns receive.{} Point at a cell for more.</p>\n", measure.name,
        block > 1 ? fmt::format(" A cell is the worst of {0} by {0} ranks.", block) : "");
    html += fmt::format("<table{}>\n<tr><th></th>", dense ? " class=\"dense\"" : "");
    for (size_t column = 0, span = dense ? 4 : 1; column < across; column += span) {
        html += fmt::format(R"(<th scope="col" colspan="{}">{}</th>)", std::min(span, across - column),
                            column * block);
    }
    for (size_t row = 0; row < across; ++row) {
        const std::string label =
            block > 1 ? fmt::format("{} to {}", row * block, std::min((row + 1) * block, ranks) - 1)
                      : fmt::format("{} &middot; {}", for_markup(survey.hosts[row]), row);
        html += fmt::format("</tr>\n<tr><th scope=\"row\">{}</th>", label);
        for (size_t column = 0; column < across; ++column) {
            const Route* route = cells[row * across + column];
            if (!route) {
                html += "<td></td>";
                continue;
            }
            const std::string figure = route->error.empty() ? measure.show(route->*measure.value) : "failed";
            html += fmt::format(R"(<td {} title="{}">{}</td>)",
                                paint(measure.badness(*route), survey.options.threshold),
                                for_markup(survey.describe(*route)), dense ? "" : figure);
        }
    }
    return html + "</tr>\n</table>\n";
}

std::string findings(const Survey& survey) {
    std::string html =
        fmt::format("<h2>{}</h2>\n<ul>\n",
                    survey.slow.empty() ? "No slow pair" : counted(survey.slow.size(), "slow pair"));
    for (size_t index = 0; index < std::min(survey.slow.size(), most_pairs_listed); ++index) {
        html += fmt::format("<li>{}</li>\n", for_markup(survey.describe(*survey.slow[index])));
    }
    return html + "</ul>\n";
}

}  // namespace

std::string heat_map(const Survey& survey) {
    const double threshold = survey.options.threshold, halfway = std::sqrt(threshold);
    std::string html = head + fmt::format("<h1>weir sweep: {}</h1>\n", for_markup(survey.title()));
    for (const auto& [rank, reason] : survey.left_out) {
        html += fmt::format("<p><b>{} was not measured: {}</b></p>\n", for_markup(survey.name_of(rank)),
                            for_markup(reason));
    }
    for (const Suspect& suspect : survey.suspects) {
        html += fmt::format("<p><b>{} is in {} slow pairs</b></p>\n", for_markup(suspect.name),
                            suspect.slow_pairs);
    }
    for (const auto& [transport, norm] : survey.typical) {
        html += fmt::format("<p>Typical of {}: {}{}</p>\n", for_markup(transport),
                            show_rate(norm.bytes_per_second),
                            norm.latency_ns > 0 ? ", " + show_time(norm.latency_ns) : "");
    }
    html += fmt::format(
        "<p class=\"key\"><span {}>typical or better</span> <span {}>{:.2g} times worse</span> "
        "<span {}>{:g} times worse or more</span></p>\n",
        paint(1, threshold), paint(halfway, threshold), halfway, paint(threshold, threshold), threshold);
    html += grid(survey, {"Bandwidth", &Route::bytes_per_second, &Route::bandwidth_shortfall, show_rate});
    if (survey.options.pattern == Pattern::pairs) {
        html += grid(survey, {"Latency", &Route::latency_ns, &Route::latency_excess, show_time});
    }
    return html + findings(survey) + "</body></html>\n";
}

}  // namespace weir::tool
