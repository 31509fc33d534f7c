#include "lib/base/rivals.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "support/clock.hpp"

namespace weir::rivals {
namespace {

// A shorter span may hold only one turn.
constexpr Time least_span = 20 * millisecond;

struct Usage {
    Time time, run;
    long sleeps, preemptions;
};

thread_local Usage last_usage{};
thread_local uint64_t last_count = 0;

Usage usage_at(Time time) {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    const auto span = [](const timeval& value) {
        return value.tv_sec * second + value.tv_usec * microsecond;
    };
    return {time, span(usage.ru_utime) + span(usage.ru_stime), usage.ru_nvcsw, usage.ru_nivcsw};
}

}  // namespace

uint64_t count() {
    const Time time = now();
    if (time < last_usage.time + least_span) return last_count;
    const Usage present = usage_at(time);
    const Usage before = std::exchange(last_usage, present);
    const long sleeps = std::max(present.sleeps - before.sleeps, 0L);
    if (before.time == 0 || present.preemptions - before.preemptions <= 4 * sleeps) return last_count = 0;
    const uint64_t threads = (present.time - before.time) / (present.run - before.run + 1);
    return last_count = sleeps > 0 ? std::min(threads, few) : threads;
}

bool crowd_the_host() noexcept {
    constexpr Time lifetime = 250 * millisecond;
    static const uint64_t processors = sysconf(_SC_NPROCESSORS_ONLN);
    thread_local Time read_at = 0;
    thread_local uint64_t runnable = 0;
    // A large crowd takes long to go.
    if (const Time time = now();
        time - read_at > lifetime * std::clamp<uint64_t>(runnable / (few * processors), 1, 16)) {
        read_at = time;
        char buffer[128];  // or opening would allocate, and might throw
        std::ifstream load;
        load.rdbuf()->pubsetbuf(buffer, sizeof buffer);
        load.open("/proc/loadavg");
        double average = 0;
        if (!(load >> average >> average >> average >> runnable)) runnable = few * processors;
    }
    return runnable >= few * processors;
}

void excuse_sleep() { ++last_usage.sleeps; }

}  // namespace weir::rivals
