// Settings: defaults, then the environment, then the application's own.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weir {

enum class Unit { text, secret, count, bytes, duration, toggle, log_level };

struct SettingRule {
    std::string_view name;
    Unit unit;
    std::string_view preset;  // "auto" also allows that word
    std::string_view least;
    std::string_view most;
    std::string_view meaning;
};

std::span<const SettingRule> setting_rules();

class Settings {
public:
    static constexpr int64_t automatic = -1;

    struct Value {
        const SettingRule* rule;
        std::string text;
        int64_t number;
        std::string_view source;
    };

    struct Fault {
        std::string problem;
        std::string fix;
        bool fatal;  // false for an unknown name in the environment
    };

    // A bad value leaves the earlier one in force, and a fault.
    explicit Settings(const char* const* overrides);

    int64_t number(std::string_view name) const { return find(name).number; }
    const std::string& text(std::string_view name) const { return find(name).text; }
    bool is_default(std::string_view name) const { return find(name).source == "default"; }
    const std::vector<Value>& values() const { return values_; }
    const std::vector<Fault>& faults() const { return faults_; }

    // MAX_PINNED, within what `ulimit -l` allows.
    size_t pinned_limit() const;

private:
    void assign(std::string_view assignment, std::string_view source);
    const Value& find(std::string_view name) const;

    std::vector<Value> values_;
    std::vector<Fault> faults_;
    const Value unknown_{nullptr, "", automatic, "default"};  // a newer transport may ask
};

}  // namespace weir
