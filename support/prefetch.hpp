// Asking memory early for cache lines.
#pragma once

#include <cstdint>

namespace weir {

[[gnu::always_inline]] inline void prefetch_line(const void* address) {
    __builtin_prefetch(address);
    asm volatile("");  // GCC drops calls to a function that only prefetches
}

[[gnu::always_inline]] inline void prefetch_span(const void* begin, const void* end) {
    constexpr uintptr_t line = 64;
    const auto last = reinterpret_cast<uintptr_t>(end);
    for (uintptr_t at = reinterpret_cast<uintptr_t>(begin) & -line; at < last; at += line)
        prefetch_line(reinterpret_cast<const void*>(at));
}

}  // namespace weir
