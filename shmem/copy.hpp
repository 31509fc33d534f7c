// Copying payloads through a lane, and choosing how.
#pragma once

#include <cstddef>
#include <cstdint>

#include "support/clock.hpp"

namespace weir::shmem {

// A streaming copy writes past the caches, where the processor can.
void copy_piece(std::byte* to, const std::byte* from, size_t length, bool streaming);

// Adds up the time spent copying each lap of a lane.
class LapTimer {
public:
    // True when that ends a lap.
    bool add(size_t bytes, Time took);
    Time cost() const { return cost_; }

private:
    size_t bytes_ = 0;
    Time spent_ = 0;
    Time cost_ = 0;
};

// Between cores that share a cache, cached stores are the faster by far; between others, streaming ones.
// Threads move, so the writer now and then tries the other way for a few laps, and keeps the better.
class StorePolicy {
public:
    bool streaming() const { return streaming_; }
    // `cost` is that of the slower end, which sets the pace.
    void end_lap(Time cost);

private:
    static constexpr unsigned settling_laps = 3;  // the reader's figure trails by up to two
    static constexpr unsigned steady_laps = 128;

    bool streaming_ = false;
    bool on_trial_ = false;
    unsigned laps_ = 0;  // since the last choice
    unsigned trial_at_ = 2 * settling_laps;
    Time cost_ = 0;        // of the present way, smoothed
    Time other_cost_ = 0;  // as last seen
};

}  // namespace weir::shmem
