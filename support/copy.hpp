// Copies of payloads, which are often only a word or two.
#pragma once

#include <cstddef>
#include <cstring>

namespace weir {

// A word or two, for which a call would cost more than the copy.
inline bool is_tiny(size_t length) { return length <= 16; }

template <size_t width>
void copy_both_ends(std::byte* to, const std::byte* from, size_t length) {
    std::memcpy(to, from, width);
    std::memcpy(to + length - width, from + length - width, width);
}

[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const void* source, size_t length) {
    const auto* from = static_cast<const std::byte*>(source);
    if (length - 8 <= 8) [[likely]]
        return copy_both_ends<8>(to, from, length);
    if (!is_tiny(length)) return void(std::memcpy(to, from, length));
    if (length >= 4) return copy_both_ends<4>(to, from, length);
    if (length >= 2) return copy_both_ends<2>(to, from, length);
    if (length == 1) *to = *from;
}

}  // namespace weir
