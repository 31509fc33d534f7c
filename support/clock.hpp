// Monotonic time in nanoseconds, as the transport interface counts it.
#pragma once

#include <cstdint>
#include <ctime>

namespace weir {

using Time = uint64_t;

inline constexpr Time microsecond = 1'000;
inline constexpr Time millisecond = 1'000'000;
inline constexpr Time second = 1'000'000'000;
inline constexpr Time never = UINT64_MAX;

inline Time now() {
    timespec time{};
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * second + time.tv_nsec;
}

}  // namespace weir
