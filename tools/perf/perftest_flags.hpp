// Those of perftest's flags that are not weir's own: what each stands for, or why it cannot apply.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace weir::tool {

// A flag of perftest's that weir has no use for. One that only tunes perftest is passed over with a remark.
// One that asks for another measurement is refused, since the figure would not be the one that was meant.
struct ForeignFlag {
    const char* names;
    enum { lone, valued } form;
    enum { passed_over, refused } fate;
    const char* reason;
    const char* harmless = nullptr;  // the value that asks for what weir does anyway
};

std::span<const ForeignFlag> foreign_flags();

// Those of weir perf's long options, given as `names`, that getopt would take `typed` for in perftest.
std::vector<std::string> long_options_meant(std::string_view typed, const std::vector<std::string>& names);

// Each of these takes a value as it was typed, and gives the setting that stands for it.
std::string setting_for_traffic_class(std::string_view typed);
std::string setting_for_timeout_exponent(std::string_view typed);

// Any file that a node's processes all have can name its XRC domain.
inline constexpr const char* xrc_setting = "XRC_DOMAIN=/proc/self/exe";

}  // namespace weir::tool
