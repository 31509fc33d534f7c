#include "shmem/copy.hpp"

#include <algorithm>
#include <cstring>

#include "shmem/layout.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace weir::shmem {
namespace {

#ifdef __x86_64__
// Copies whole lines, in so many stretches side by side: each has a prefetcher to itself. `to` starts on a
// line. Gives how many bytes it copied.
template <size_t strands, bool streaming>
[[gnu::target("avx2")]] size_t copy_strands(std::byte* to, const std::byte* from, size_t length) {
    const size_t stretch = length / strands / line_size * line_size;
    for (size_t done = 0; done < stretch; done += line_size) {
        for (size_t strand = 0; strand < strands; ++strand) {
            const auto* in = reinterpret_cast<const __m256i*>(from + strand * stretch + done);
            auto* out = reinterpret_cast<__m256i*>(to + strand * stretch + done);
            const __m256i low = _mm256_loadu_si256(in);
            const __m256i high = _mm256_loadu_si256(in + 1);
            streaming ? _mm256_stream_si256(out, low) : _mm256_store_si256(out, low);
            streaming ? _mm256_stream_si256(out + 1, high) : _mm256_store_si256(out + 1, high);
        }
    }
    if (streaming) _mm_sfence();  // a release store does not order these
    return strands * stretch;
}
#endif

}  // namespace

void copy_piece(std::byte* to, const std::byte* from, size_t length, [[maybe_unused]] Stores way) {
    size_t done = 0;
#ifdef __x86_64__
    if (way == Stores::string) {
        asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
        return;
    }
    if (__builtin_cpu_supports("avx2")) {
        done = std::min(length, -reinterpret_cast<uintptr_t>(to) % line_size);
        std::memcpy(to, from, done);
        const auto copy = way == Stores::vector      ? copy_strands<1, false>
                          : way == Stores::strands   ? copy_strands<4, false>
                          : way == Stores::streaming ? copy_strands<1, true>
                                                     : copy_strands<4, true>;
        done += copy(to + done, from + done, length - done);
    }
#endif
    std::memcpy(to + done, from + done, length - done);
}

bool LapTimer::add(size_t bytes, Time took) {
    constexpr Time preempted = 50 * microsecond;  // no piece takes so long to copy
    bytes_ += bytes;
    spent_ += std::min(took, preempted);
    if (bytes_ < lap_) return false;
    cost_ = spent_ * lap_ / bytes_;
    bytes_ = spent_ = 0;
    return true;
}

}  // namespace weir::shmem
