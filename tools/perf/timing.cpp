#include "tools/perf/timing.hpp"

#include <cmath>
#include <numeric>
#include <thread>

namespace weir::tool {
namespace {

struct Instant {
    Time time;
    Ticks tick;
};

// Of several readings, the one that was least disturbed.
Instant read_both_clocks() {
    Instant best{};
    Ticks narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 16; ++attempt) {
        const Ticks before = ticks();
        const Time time = now();
        const Ticks gap = ticks() - before;
        if (gap < narrowest) best = {time, before + gap / 2};
        narrowest = std::min(narrowest, gap);
    }
    return best;
}

Ticks in_ticks(Time time) { return static_cast<Ticks>(static_cast<double>(time) / nanoseconds_per_tick()); }

}  // namespace

double nanoseconds_per_tick() {
    static const double ratio = [] {
        const Instant first = read_both_clocks();
        std::this_thread::sleep_for(std::chrono::milliseconds(5));
        const Instant last = read_both_clocks();
        return static_cast<double>(last.time - first.time) / static_cast<double>(last.tick - first.tick);
    }();
    return ratio;
}

double Histogram::value_of(size_t bucket) const {
    const int shift = static_cast<int>(std::max<size_t>(bucket / steps, 1)) - 1;
    const double middle = std::ldexp(bucket - shift * steps, shift) + (std::ldexp(1, shift) - 1) / 2;
    return std::clamp<double>(middle, min_, max_);
}

double Histogram::percentile(double fraction, uint64_t count) const {
    const auto rank = static_cast<uint64_t>(std::ceil(fraction * static_cast<double>(count)));
    size_t bucket = 0;
    for (uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
    return value_of(bucket);
}

Latency Histogram::summary(double scale) const {
    const uint64_t count = std::accumulate(buckets_.begin(), buckets_.end(), uint64_t{0});
    if (count == 0) return {};
    const double mean = static_cast<double>(sum_) / count;
    double squares = 0;
    for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
        if (buckets_[bucket] > 0) squares += buckets_[bucket] * std::pow(value_of(bucket) - mean, 2);
    }
    return {.min = scale * min_,
            .mean = scale * mean,
            .stdev = scale * std::sqrt(squares / count),
            .p50 = scale * percentile(0.5, count),
            .p99 = scale * percentile(0.99, count),
            .p999 = scale * percentile(0.999, count),
            .max = scale * max_};
}

Pacer::Pacer(uint64_t iterations, Time duration, Watcher watcher)
    : iterations_(iterations),
      watcher_(std::move(watcher)),
      interval_(in_ticks(200 * millisecond)),
      start_(ticks()),
      end_(duration == never ? UINT64_MAX : start_ + in_ticks(duration)),
      next_look_(std::min(start_ + interval_, end_)) {}

bool Pacer::look(uint64_t done, Ticks time) {
    if (time >= end_) return done == 0;
    if (watcher_) {
        watcher_(std::max(static_cast<double>(done) / static_cast<double>(iterations_),
                          static_cast<double>(time - start_) / static_cast<double>(end_ - start_)));
    }
    next_look_ = std::min(time + interval_, end_);
    return true;
}

}  // namespace weir::tool
