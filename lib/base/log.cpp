#include "lib/base/log.hpp"

#include <cstdio>

#include "support/text.hpp"

namespace weir {
namespace {

constexpr size_t most_deferred = 256;
thread_local bool own_thread = false;

}  // namespace

void Log::mark_own_thread() { own_thread = true; }

void Log::write(weir_log_level level, std::string_view text) {
    std::string line = printable(text);
    if (!function_) {
        std::fputs(fmt::format("weir: {}\n", line).c_str(), stderr);  // one write, so ranks' lines don't mix
    } else if (own_thread) {
        const std::lock_guard lock(mutex_);
        if (deferred_.size() < most_deferred) deferred_.emplace_back(level, std::move(line));
    } else {
        function_(user_, level, line.c_str());
    }
}

void Log::flush() {
    decltype(deferred_) lines;
    {
        const std::lock_guard lock(mutex_);
        lines.swap(deferred_);
    }
    for (const auto& [level, line] : lines) function_(user_, level, line.c_str());
}

}  // namespace weir
