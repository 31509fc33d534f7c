// Timing that costs an inner loop one read of the cycle counter and a few instructions.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <functional>

#include "support/clock.hpp"

namespace weir::tool {

using Ticks = uint64_t;

inline Ticks ticks() {
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    Ticks value;
    asm volatile("isb; mrs %0, cntvct_el0" : "=r"(value));
    return value;
#else
    return now();
#endif
}

// Measured against the system's clock at the first call.
double nanoseconds_per_tick();

struct Latency {
    double min, mean, stdev, p50, p99, p999, max;
};

// Any number of samples in a fixed space. Percentiles are within 0.4%; the mean and the extremes are exact.
class Histogram {
public:
    void add(uint64_t sample) {
        const int shift = std::bit_width(sample | (2 * steps - 1)) - step_bits - 1;
        ++buckets_[shift * steps + (sample >> shift)];
        sum_ += sample;
        min_ = std::min(min_, sample);
        max_ = std::max(max_, sample);
    }

    Latency summary(double scale) const;

private:
    static constexpr int step_bits = 7;
    static constexpr uint64_t steps = 1 << step_bits;  // buckets for each power of two

    double value_of(size_t bucket) const;
    double percentile(double fraction, uint64_t count) const;

    std::array<uint64_t, (65 - step_bits) * steps> buckets_{};
    uint64_t sum_ = 0;
    uint64_t min_ = UINT64_MAX;
    uint64_t max_ = 0;
};

inline constexpr uint64_t unlimited = UINT64_MAX;

// Ends a loop after so many iterations or so much time, and tells `watcher` now and then how far it is.
class Pacer {
public:
    using Watcher = std::function<void(double fraction)>;

    Pacer(uint64_t iterations, Time duration, Watcher watcher);

    bool more(uint64_t done, Ticks time) {
        return done < iterations_ && (time < next_look_ || look(done, time));
    }
    double elapsed_nanoseconds() const {
        return static_cast<double>(ticks() - start_) * nanoseconds_per_tick();
    }

private:
    bool look(uint64_t done, Ticks time);

    uint64_t iterations_;
    Watcher watcher_;
    Ticks interval_;
    Ticks start_;
    Ticks end_;
    Ticks next_look_;
};

}  // namespace weir::tool
