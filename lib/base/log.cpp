#include "lib/base/log.hpp"

#include <cstdio>

#include "lib/base/best_effort.hpp"
#include "support/text.hpp"

namespace weir {
namespace {

constexpr size_t most_deferred = 256;
constexpr Time quiet_span = 60 * second;
thread_local bool own_thread = false;

}  // namespace

Log::~Log() {
    best_effort([&] {
        for (const auto& [topic, repeats] : repeats_) write_count(topic, repeats.count);
    });
}

weir_log_level Log::level_for(std::string_view topic) {
    std::unique_lock lock(mutex_);
    Repeats& repeats = repeats_[topic];
    if (now() < repeats.quiet_until) {
        ++repeats.count;
        return WEIR_LOG_INFO;
    }
    const uint64_t count = std::exchange(repeats, {now() + quiet_span}).count;
    lock.unlock();
    write_count(topic, count);
    return WEIR_LOG_WARNING;
}

void Log::write_count(std::string_view topic, uint64_t count) {
    if (count == 0 || wants(WEIR_LOG_INFO)) return;
    (*this)(WEIR_LOG_WARNING, "left out {} more warning{} of {}; WEIR_LOG=info shows each", count,
            count == 1 ? "" : "s", topic);
}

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
