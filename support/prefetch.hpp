// Asking memory for several cache lines at once.
#pragma once

#include <cstdint>

namespace weir {

[[gnu::always_inline]] inline void prefetch_span(const void* begin, const void* end) {
    constexpr uintptr_t line = 64;
    for (uintptr_t at = reinterpret_cast<uintptr_t>(begin) & -line; at < reinterpret_cast<uintptr_t>(end);
         at += line)
        __builtin_prefetch(reinterpret_cast<const void*>(at));
}

}  // namespace weir
