#include "lib/base/settings.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <charconv>
#include <cmath>
#include <numeric>
#include <optional>

#include "support/error.hpp"
#include "support/text.hpp"

namespace weir {
namespace {

// The spellings of one word, separated by spaces, and its value.
struct Word {
    std::string_view spellings;
    int64_t value;
};

constexpr Word toggles[] = {{"no n false off 0", 0}, {"yes y true on 1", 1}};
constexpr Word log_levels[] = {{"error errors", WEIR_LOG_ERROR},
                               {"warning warnings warn", WEIR_LOG_WARNING},
                               {"info", WEIR_LOG_INFO},
                               {"debug", WEIR_LOG_DEBUG}};
constexpr Word multiples[] = {{"b byte bytes", 1},
                              {"k ki kb kib", int64_t{1} << 10},
                              {"m mi mb mib", int64_t{1} << 20},
                              {"g gi gb gib", int64_t{1} << 30},
                              {"t ti tb tib", int64_t{1} << 40}};
constexpr Word durations[] = {{"ms msec millisecond milliseconds", 1},
                              {"s sec secs second seconds", 1'000},
                              {"m min mins minute minutes", 60'000},
                              {"h hour hours", 3'600'000}};

std::optional<int64_t> look_up(std::span<const Word> words, std::string_view typed) {
    for (const Word& word : words) {
        for (const std::string& spelling : split(word.spellings, " ")) {
            if (spelling == typed) return word.value;
        }
    }
    return std::nullopt;
}

std::optional<int64_t> parse_quantity(Unit unit, std::string_view typed) {
    const char* end = typed.data() + typed.size();
    if (typed.starts_with("0x") && unit != Unit::duration) {
        int64_t value = 0;
        const auto result = std::from_chars(typed.data() + 2, end, value, 16);
        return result.ec == std::errc{} && result.ptr == end ? std::optional(value) : std::nullopt;
    }
    double value = 0;
    const auto result = std::from_chars(typed.data(), end, value);
    if (result.ec != std::errc{}) return std::nullopt;
    const std::string_view suffix = trim({result.ptr, end});
    // A duration without a unit could be seconds or milliseconds, so it is refused.
    const auto scale = unit == Unit::duration ? look_up(durations, suffix)
                       : suffix.empty()       ? 1
                                              : look_up(multiples, suffix);
    if (!scale || std::isnan(value) || (*scale == 1 && value != std::floor(value))) return std::nullopt;
    return std::llround(std::clamp(value * static_cast<double>(*scale), -1e18, 1e18));
}

std::optional<int64_t> parse(Unit unit, std::string_view text) {
    const std::string typed = lower_case(text);
    switch (unit) {
        case Unit::text:
        case Unit::secret: return 0;
        case Unit::toggle: return look_up(toggles, typed);
        case Unit::log_level: return look_up(log_levels, typed);
        default: return parse_quantity(unit, typed);
    }
}

std::string_view expectation(Unit unit) {
    switch (unit) {
        case Unit::toggle: return "yes or no";
        case Unit::log_level: return "error, warning, info or debug";
        case Unit::bytes: return "a size, such as 8 MiB";
        case Unit::duration: return "a time with its unit, such as 500 ms or 30 s";
        default: return "a whole number";
    }
}

size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        size_t diagonal = row[0]++;
        for (size_t at = 1; at < row.size(); ++at) {
            const size_t replaced = diagonal + (letter != to[at - 1]);
            diagonal = row[at];
            row[at] = std::min({replaced, row[at] + 1, row[at - 1] + 1});
        }
    }
    return row.back();
}

std::string_view nearest_name(std::string_view typed) {
    const auto rules = setting_rules();
    const auto nearer = [&](const SettingRule& left, const SettingRule& right) {
        return edit_distance(typed, lower_case(left.name)) < edit_distance(typed, lower_case(right.name));
    };
    return std::min_element(rules.begin(), rules.end(), nearer)->name;
}

// The kernel lets a process with this capability pin past `ulimit -l`.
bool may_lock_any_amount() {
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3]{};
    return syscall(SYS_capget, &header, sets) == 0 && (sets[0].effective & CAP_TO_MASK(CAP_IPC_LOCK));
}

Settings::Value preset_of(const SettingRule& rule) {
    const int64_t number = parse(rule.unit, rule.preset).value_or(Settings::automatic);
    return {&rule, std::string(rule.preset), number, "default"};
}

constexpr std::string_view prefix = "weir_";
constexpr size_t longest_value = 4096;
constexpr size_t shortest_secret = 8;

}  // namespace

Settings::Settings(const char* const* overrides) {
    for (const SettingRule& rule : setting_rules()) values_.push_back(preset_of(rule));
    for (char** entry = environ; entry && *entry; ++entry) {
        if (std::string_view(*entry).starts_with("WEIR_")) assign(*entry, "environment");
    }
    for (; overrides && *overrides; ++overrides) assign(*overrides, "application");
}

void Settings::assign(std::string_view assignment, std::string_view source) {
    const size_t equals = assignment.find('=');
    const std::string_view typed_name = trim(assignment.substr(0, equals)).substr(0, 100);
    if (equals == std::string_view::npos) {
        faults_.push_back(
            {fmt::format("the setting '{}' has no value", typed_name), "write NAME=value", true});
        return;
    }
    std::string name = lower_case(typed_name);
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
    const auto value = std::find_if(values_.begin(), values_.end(),
                                    [&](const Value& each) { return lower_case(each.rule->name) == name; });
    if (value == values_.end()) {
        faults_.push_back({fmt::format("{} is not a setting", typed_name),
                           fmt::format("did you mean WEIR_{}?", nearest_name(name)),
                           source == "application"});
        return;
    }

    const SettingRule& rule = *value->rule;
    const std::string_view text = trim(assignment.substr(equals + 1));
    const auto refuse = [&](std::string_view why, std::string fix) {
        const std::string_view shown =
            rule.unit == Unit::secret && !text.empty() ? "..." : text.substr(0, 60);
        faults_.push_back({fmt::format("WEIR_{}='{}' {}", rule.name, shown, why), std::move(fix), true});
    };
    // An empty one is likely a variable that a script forgot to set.
    if (rule.unit == Unit::secret && text.size() < shortest_secret) {
        return refuse(
            text.empty() ? "is empty" : "is too short",
            fmt::format(
                "give at least {} characters, as from `head -c 32 /dev/urandom | base64`, or unset it",
                shortest_secret));
    }
    if (text.empty()) {
        *value = preset_of(rule);
        return;
    }
    if (text.size() > longest_value)
        return refuse("is too long", fmt::format("{} bytes is the most", longest_value));
    if (rule.preset == "auto" && lower_case(text) == "auto") {
        *value = {&rule, "auto", automatic, source};
        return;
    }
    const auto number = parse(rule.unit, text);
    if (!number) return refuse("is not understood", fmt::format("give {}", expectation(rule.unit)));
    if (!rule.least.empty() && number < parse(rule.unit, rule.least)) {
        return refuse("is too small", fmt::format("the minimum is {}", rule.least));
    }
    if (!rule.most.empty() && number > parse(rule.unit, rule.most)) {
        return refuse("is too large", fmt::format("the maximum is {}", rule.most));
    }
    *value = {&rule, std::string(text), *number, source};
}

const Settings::Value& Settings::find(std::string_view name) const {
    const auto value = std::find_if(values_.begin(), values_.end(),
                                    [&](const Value& each) { return each.rule->name == name; });
    return value == values_.end() ? unknown_ : *value;
}

size_t Settings::pinned_limit() const {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    const int64_t asked = number("MAX_PINNED");
    if (asked == automatic) return std::min<size_t>(limit.rlim_cur, size_t{4} << 30);
    return may_lock_any_amount() ? asked : std::min<size_t>(limit.rlim_cur, asked);
}

}  // namespace weir
