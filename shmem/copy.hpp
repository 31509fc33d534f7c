// Copying payloads to and from shared memory, and choosing how.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "support/policy.hpp"

namespace weir::shmem {

// Where the processor lacks one of these, it is a plain copy.
enum class Stores : uint8_t {
    string,     // one instruction, which may overwrite whole lines without fetching them
    vector,     // through the caches
    strands,    // the same in four stretches side by side, for where lines are slow to come
    streaming,  // past the caches
    streaming_strands,
};

void copy_piece(std::byte* to, const std::byte* from, size_t length, Stores way);

// Adds up the time spent copying each lap of a lane or a ring.
class LapTimer {
public:
    explicit LapTimer(size_t lap) : lap_(lap) {}

    // True when that ends a lap.
    bool add(size_t bytes, Time took);
    Time cost() const { return cost_; }

private:
    size_t lap_;
    size_t bytes_ = 0;
    Time spent_ = 0;
    Time cost_ = 0;
};

// The same for a ring, whose copies are so short that only some are timed.
class RingTimer {
public:
    // From so many bytes on, the way of copying matters more than the cost of choosing it.
    static constexpr size_t long_copy = 2048;

    // True when that ends a lap.
    template <typename Copy>
    bool run(size_t bytes, Copy&& copy) {
        is_timing_ = bytes >= long_copy && ++copies_ % copies_per_timing == 0;
        return add(bytes, copy);
    }
    // Work that belongs to the last copy.
    template <typename Work>
    void run_also(Work&& work) {
        add(0, work);
    }
    Time cost() const { return timer_.cost(); }

private:
    static constexpr uint8_t copies_per_timing = 16;

    template <typename Work>
    bool add(size_t bytes, Work&& work) {
        const Time start = is_timing_ ? now() : 0;
        work();
        if (!is_timing_) return false;
        std::atomic_thread_fence(std::memory_order_seq_cst);  // the stores may still be queued
        return timer_.add(bytes, now() - start);
    }

    LapTimer timer_{32 * 1024};
    uint8_t copies_ = 0;
    bool is_timing_ = false;
};

// Which stores are fastest depends on the processor, and on whether the two cores share a cache.
using StorePolicy = Policy<Stores>;

}  // namespace weir::shmem
