// Lines for standard error or the application's callback.
#pragma once

#include <fmt/format.h>
#include <weir/weir.h>

#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "support/clock.hpp"
#include "support/error.hpp"

namespace weir {

class Log {
public:
    Log(weir_log_function function, void* user, weir_log_level threshold)
        : function_(function), user_(user), threshold_(threshold) {}
    Log(const Log&) = delete;
    ~Log();

    bool wants(weir_log_level level) const { return level <= threshold_; }

    template <typename... Args>
    void operator()(weir_log_level level, fmt::format_string<Args...> format, const Args&... args) {
        if (wants(level)) write(level, fmt::vformat(format_text(format), fmt::make_format_args(args...)));
    }

    // For a warning that each of many peers can cause: a warning for the first in a minute, and info for the
    // rest, which are counted. `topic` is a literal, such as "lost peers".
    weir_log_level level_for(std::string_view topic);

    // Whatever the threshold.
    void write(weir_log_level level, std::string_view text);

    // weir's own threads run no user code, so their lines wait for flush() on an application thread.
    static void mark_own_thread();
    void flush();

private:
    struct Repeats {
        Time quiet_until = 0;
        uint64_t count = 0;
    };

    void write_count(std::string_view topic, uint64_t count);

    weir_log_function function_;
    void* user_;
    weir_log_level threshold_;
    std::mutex mutex_;
    std::vector<std::pair<weir_log_level, std::string>> deferred_;
    std::map<std::string_view, Repeats> repeats_;
};

}  // namespace weir
