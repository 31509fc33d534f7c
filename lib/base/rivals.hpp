// How many threads share the calling one's processor, as the kernel's accounts show it.
#pragma once

#include <cstdint>

namespace weir::rivals {

// Time that a thread has not run may also have been slept, so one that sleeps counts at most so many.
inline constexpr uint64_t few = 4;

// Of late, and with itself; or 0 if it has seldom been preempted.
uint64_t count();
// Whether the host has several times as many threads that could run as processors, or does not say.
bool crowd_the_host() noexcept;
// The thread has slept, but only for a moment.
void excuse_sleep();

}  // namespace weir::rivals
