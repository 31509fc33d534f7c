// Results against message size, as SVG.
#include <cmath>

#include "tools/perf/results.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr double width = 860, height = 480;
constexpr double left = 84, right = width - 30, top = 84, bottom = height - 60;

struct Series {
    const char* name;
    const char* colour;
    std::vector<double> values;
};

struct Axis {
    bool logarithmic;
    std::vector<double> marks;  // the first and the last are its ends

    double fraction(double value) const {
        const auto scale = [&](double x) { return logarithmic ? std::log(std::max(x, marks.front())) : x; };
        return (scale(value) - scale(marks.front())) / (scale(marks.back()) - scale(marks.front()));
    }
};

Axis decades(double least, double most) {
    Axis axis{true, {std::pow(10, std::floor(std::log10(std::max(least, 1.0))))}};
    while (axis.marks.size() < 2 || axis.marks.back() < most) axis.marks.push_back(axis.marks.back() * 10);
    return axis;
}

Axis from_zero(double most) {
    most = std::max(most, 1e-9);
    double step = std::pow(10, std::floor(std::log10(most)) - 1);
    for (const double factor : {2.0, 2.5, 2.0, 2.0}) {
        if (most / step > 8) step *= factor;
    }
    Axis axis{false, {0}};
    while (axis.marks.back() < most) axis.marks.push_back(step * axis.marks.size());
    return axis;
}

Axis powers_of_two(uint64_t least, uint64_t most) {
    const int first = std::bit_width(least) - 1;
    const int factor = std::bit_width(most) - first > 12 ? 4 : 2;
    Axis axis{true, {std::ldexp(1, first)}};
    while (axis.marks.size() < 2 || axis.marks.back() < most)
        axis.marks.push_back(axis.marks.back() * factor);
    return axis;
}

std::vector<Series> series_of(const Setup& setup, const std::vector<Measurement>& results) {
    std::vector<Series> all = {
        {"median", "#1864ab"}, {"99%", "#e67700"}, {"99.9%", "#9c36b5"}, {"maximum", "#868e96"}};
    if (!setup.mode.latency) all = {{"bandwidth", "#1864ab"}};
    for (const Measurement& result : results) {
        const auto& time = result.latency;
        const auto values = time ? std::vector{time->p50, time->p99, time->p999, time->max}
                                 : std::vector{setup.bandwidth(result)};
        for (size_t index = 0; index < all.size(); ++index) all[index].values.push_back(values[index]);
    }
    return all;
}

std::string label(double x, double y, std::string_view attributes, std::string_view text) {
    return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes, for_markup(text));
}

std::string rule(double x1, double y1, double x2, double y2, std::string_view colour, int thickness = 1) {
    return fmt::format("<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" stroke=\"{}\" stroke-width=\"{}\"/>\n", x1,
                       y1, x2, y2, colour, thickness);
}

}  // namespace

std::string plot(const Setup& setup, std::vector<Measurement> results) {
    std::sort(results.begin(), results.end(), [](const auto& a, const auto& b) { return a.bytes < b.bytes; });
    const bool latency = setup.mode.latency;
    const std::vector<Series> all = series_of(setup, results);
    const double least = *std::min_element(all.front().values.begin(), all.front().values.end());
    const double most = *std::max_element(all.back().values.begin(), all.back().values.end());
    const Axis across = powers_of_two(results.front().bytes, results.back().bytes);
    const Axis up = latency ? decades(least, most) : from_zero(most);
    const auto x = [&](double bytes) { return left + (right - left) * across.fraction(bytes); };
    const auto y = [&](double value) { return bottom - (bottom - top) * up.fraction(value); };

    std::string svg = fmt::format(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
        "font-family=\"sans-serif\" font-size=\"12\" fill=\"#343a40\">\n"
        "<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n",
        width, height);
    svg += label(left, 28, R"(font-size="17" font-weight="bold")", setup.title());
    svg += label(left, 47, R"(fill="#6c757d")", setup.here + " to " + setup.there);
    for (const double mark : across.marks) {
        svg += rule(x(mark), top, x(mark), bottom, "#e9ecef");
        svg += label(x(mark), bottom + 19, R"(text-anchor="middle")", show_bytes(mark));
    }
    for (const double mark : up.marks) {
        svg += rule(left, y(mark), right, y(mark), mark == up.marks.front() ? "#868e96" : "#e9ecef");
        svg += label(left - 8, y(mark) + 4, R"(text-anchor="end")",
                     latency ? show_time(mark) : fmt::format("{:g}", mark));
    }
    svg += label((left + right) / 2, height - 16, R"(text-anchor="middle")", "message size");
    svg += label(-(top + bottom) / 2, 22, R"svg(text-anchor="middle" transform="rotate(-90)")svg",
                 latency ? "latency" : fmt::format("bandwidth, {}", setup.bandwidth_unit()));

    double legend = left;
    for (const Series& series : all) {
        std::string points;
        for (size_t index = 0; index < results.size(); ++index) {
            const double cx = x(results[index].bytes), cy = y(series.values[index]);
            points += fmt::format("{:.1f},{:.1f} ", cx, cy);
            svg += fmt::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"3\" fill=\"{}\"/>\n", cx, cy,
                               series.colour);
        }
        svg += fmt::format("<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"2\"/>\n",
                           points, series.colour);
        if (all.size() == 1) continue;
        svg += rule(legend, top - 16, legend + 20, top - 16, series.colour, 3) +
               label(legend + 26, top - 12, "", series.name);
        legend += 100;
    }
    return svg + "</svg>\n";
}

}  // namespace weir::tool
