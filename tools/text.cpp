#include "tools/text.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <optional>

#include "support/error.hpp"

namespace weir::tool {
namespace {

struct Unit {
    std::string_view spellings;  // separated by '|'
    double factor;
};

std::optional<double> parse_quantity(std::string_view typed, std::initializer_list<Unit> units) {
    std::string text = lower_case(typed);
    std::erase_if(text, [](unsigned char c) { return std::isspace(c) || c == '_'; });
    double number = 0;
    const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
    if (parsed.ec != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
    for (const Unit& unit : units) {
        for (const std::string& spelling : split(unit.spellings, '|')) {
            if (spelling == parsed.ptr) return number * unit.factor;
        }
    }
    return std::nullopt;
}

bool is_whole(const std::optional<double>& value) {
    return value && *value <= 0x1p53 && std::abs(*value - std::round(*value)) < 1e-6;
}

// Takes the commas out of 1,000,000, but leaves those of 1,5 to be refused.
std::string without_thousands_commas(std::string_view text) {
    const std::vector<std::string> groups = split(text, ',');
    const bool grouped =
        std::all_of(groups.begin() + 1, groups.end(), [](const auto& group) { return group.size() == 3; });
    return grouped ? join(groups, "") : std::string(text);
}

std::string show_scaled(double value, double step, std::initializer_list<std::string_view> units) {
    const auto* unit = units.begin();
    for (; value >= step && unit + 1 != units.end(); ++unit) value /= step;
    return value >= 100 ? fmt::format("{:.0f} {}", value, *unit) : fmt::format("{:.3g} {}", value, *unit);
}

// The length of the character that `text` begins with, or 0 if it is malformed or unsafe to show.
size_t safe_character(std::string_view text) {
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) return lead >= ' ' && lead != 0x7f ? 1 : 0;
    const size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
    if (length == 0 || length > text.size()) return 0;
    uint32_t code = lead & (0x7fU >> length);
    for (const unsigned char next : text.substr(1, length - 1)) {
        if ((next & 0xc0) != 0x80) return 0;
        code = code << 6 | (next & 0x3f);
    }
    const auto within = [&](uint32_t low, uint32_t high) { return code >= low && code <= high; };
    constexpr uint32_t least[] = {0, 0, 0xa0, 0x800, 0x10000};  // below 0xa0 lie the C1 controls
    const bool malformed =
        !within(least[length], 0x10ffff) || within(0xd800, 0xdfff) || within(0xfffe, 0xffff);
    const bool reorders = within(0x2028, 0x202e) || within(0x2066, 0x2069);
    return malformed || reorders ? 0 : length;
}

std::string replace(std::string_view text, std::initializer_list<std::pair<char, const char*>> rules) {
    std::string result;
    for (const char c : text) {
        const auto* rule = std::find_if(rules.begin(), rules.end(), [&](auto& r) { return r.first == c; });
        result += rule == rules.end() ? std::string_view(&c, 1) : rule->second;
    }
    return result;
}

}  // namespace

uint64_t parse_size(std::string_view text) {
    const auto size = parse_quantity(
        text,
        {{"|b|byte|bytes", 1}, {"k|kb|ki|kib", 0x1p10}, {"m|mb|mi|mib", 0x1p20}, {"g|gb|gi|gib", 0x1p30}});
    if (!is_whole(size)) {
        fail(WEIR_ERR_INVALID, "'{}' is not a size: give whole bytes, as in 4096, 64k or 1.5MiB", text);
    }
    return std::llround(*size);
}

std::vector<uint64_t> parse_sizes(std::string_view text) {
    std::vector<uint64_t> sizes;
    for (const std::string& item : split(text, ',')) {
        if (item.size() > 1 && item[0] == '0' && std::isdigit(static_cast<unsigned char>(item[1]))) {
            fail(WEIR_ERR_INVALID, "in '{}', commas separate sizes: write each without them", text);
        }
        const size_t colon = item.find(':');
        const uint64_t first = parse_size(item.substr(0, colon));
        const uint64_t last = colon == std::string::npos ? first : parse_size(item.substr(colon + 1));
        if (first == 0) fail(WEIR_ERR_INVALID, "a message needs at least 1 byte");
        if (first > last) fail(WEIR_ERR_INVALID, "the range '{}' must begin with its smaller size", item);
        for (uint64_t size = first; size <= last; size *= 2) sizes.push_back(size);
    }
    return sizes;
}

uint64_t parse_count(std::string_view text) {
    const auto count =
        parse_quantity(without_thousands_commas(text), {{"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}});
    if (!is_whole(count)) {
        fail(WEIR_ERR_INVALID, "'{}' is not a count: give a whole number, as in 5000, 10k or 1e6", text);
    }
    return std::llround(*count);
}

double parse_seconds(std::string_view text) {
    const auto seconds = parse_quantity(
        text, {{"|s|sec|secs|second|seconds", 1}, {"ms", 1e-3}, {"m|min|minute|minutes", 60}, {"h", 3600}});
    if (!seconds || *seconds > 1e6) {
        fail(WEIR_ERR_INVALID, "'{}' is not a time of up to a million seconds, such as 5, 250ms or 2min",
             text);
    }
    return *seconds;
}

double parse_rate(std::string_view text) {
    std::string amount(text);
    if (lower_case(amount).ends_with("/s")) amount.resize(amount.size() - 2);
    if (amount.ends_with('b') && !lower_case(amount).ends_with("ib")) amount += "it";
    const auto rate = parse_quantity(amount, {{"|b", 1},
                                              {"k|kb|kib", 0x1p10},
                                              {"m|mb|mib", 0x1p20},
                                              {"g|gb|gib", 0x1p30},
                                              {"mbit|mbps", 1e6 / 8},
                                              {"gbit|gbps", 1e9 / 8}});
    if (!rate) fail(WEIR_ERR_INVALID, "'{}' is not a rate, such as 10GiB/s or 80Gb/s", text);
    return *rate;
}

std::string show_bytes(double bytes) { return show_scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB", "TiB"}); }
std::string show_rate(double bytes_per_second) { return show_bytes(bytes_per_second) + "/s"; }
std::string show_time(double nanoseconds) { return show_scaled(nanoseconds, 1000, {"ns", "us", "ms", "s"}); }

std::string counted(uint64_t count, std::string_view noun) {
    const char* plural = noun.ends_with("ch") || noun.ends_with('s') ? "es" : "s";
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : plural);
}

std::string lower_case(std::string_view text) {
    std::string result(text);
    for (char& c : result) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts(1);
    for (const char c : text) {
        if (c == separator) {
            parts.emplace_back();
        } else {
            parts.back() += c;
        }
    }
    return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string result;
    for (const std::string& part : parts) result.append(&part == parts.data() ? "" : separator).append(part);
    return result;
}

std::string printable(std::string_view text) {
    std::string result;
    while (!text.empty()) {
        const size_t length = safe_character(text);
        if (length == 0) result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
        result += text.substr(0, length);
        text.remove_prefix(std::max<size_t>(length, 1));
    }
    return result;
}

std::string for_markup(std::string_view text) {
    return replace(printable(text),
                   {{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}, {'\'', "&#39;"}});
}

// Graphviz expands both backslash escapes and HTML entities in a label.
std::string for_dot(std::string_view text) {
    return replace(printable(text), {{'\\', "\\\\"}, {'"', "\\\""}, {'&', "&amp;"}});
}

std::string for_shell(std::string_view text) {
    const auto plain = [](unsigned char c) {
        return std::isalnum(c) || std::string_view("%+,-./:=@_").find(c) != std::string_view::npos;
    };
    if (!text.empty() && std::all_of(text.begin(), text.end(), plain)) return std::string(text);
    if (printable(text) == text) return fmt::format("'{}'", replace(text, {{'\'', "'\\''"}}));
    return fmt::format("$'{}'", printable(replace(text, {{'\\', "\\\\"}, {'\'', "\\'"}})));
}

}  // namespace weir::tool
