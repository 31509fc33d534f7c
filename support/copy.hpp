// Copies of payloads, whose other end is often in another core's cache.
#pragma once

#include <cstddef>
#include <cstring>

namespace weir {

#ifdef __x86_64__
// Gives how many bytes it copied: all but a part of a line.
[[gnu::target("avx2")]] inline size_t copy_lines(std::byte* to, const std::byte* from, size_t length) {
    using Half [[gnu::vector_size(32), gnu::aligned(1), gnu::may_alias]] = char;
    size_t done = 0;
    for (; done + 64 <= length; done += 64) {
        const Half low = *reinterpret_cast<const Half*>(from + done);
        const Half high = *reinterpret_cast<const Half*>(from + done + 32);
        *reinterpret_cast<Half*>(to + done) = low;
        *reinterpret_cast<Half*>(to + done + 32) = high;
    }
    return done;
}
#endif

// From about 2 KiB, memcpy uses `rep movsb`, which is slow on lines that another core holds.
[[gnu::noinline]] inline void copy_cached(std::byte* to, const std::byte* from, size_t length) {
    size_t done = 0;
#ifdef __x86_64__
    if (length >= 2048 && __builtin_cpu_supports("avx2")) done = copy_lines(to, from, length);
#endif
    if (done < length) std::memcpy(to + done, from + done, length - done);
}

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
    if (!is_tiny(length)) return copy_cached(to, from, length);
    if (length >= 4) return copy_both_ends<4>(to, from, length);
    if (length >= 2) return copy_both_ends<2>(to, from, length);
    if (length == 1) *to = *from;
}

}  // namespace weir
