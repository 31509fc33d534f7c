#include "shmem/copy.hpp"

#include <algorithm>
#include <cstring>

#include "shmem/layout.hpp"
#include "shmem/processor.hpp"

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

void copy_piece(std::byte* to, const std::byte* from, size_t length, [[maybe_unused]] bool streaming) {
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) {
        done = std::min(length, -reinterpret_cast<uintptr_t>(to) % line_size);
        std::memcpy(to, from, done);
        const auto copy = has_slow_mesh() ? (streaming ? copy_strands<4, true> : copy_strands<4, false>)
                                          : (streaming ? copy_strands<1, true> : copy_strands<1, false>);
        done += copy(to + done, from + done, length - done);
    }
#endif
    std::memcpy(to + done, from + done, length - done);
}

bool LapTimer::add(size_t bytes, Time took) {
    constexpr Time preempted = 50 * microsecond;  // no piece takes so long to copy
    bytes_ += bytes;
    spent_ += std::min(took, preempted);
    if (bytes_ < lane_size) return false;
    cost_ = spent_ * lane_size / bytes_;
    bytes_ = spent_ = 0;
    return true;
}

void StorePolicy::end_lap(Time cost) {
    if (++laps_ < settling_laps) return;
    cost_ = laps_ == settling_laps ? cost : (3 * cost_ + cost) / 4;
    const bool overtaken = cost_ > other_cost_ + other_cost_ / 8;
    if (on_trial_) {
        on_trial_ = false;
        trial_at_ = steady_laps;
        if (cost_ <= other_cost_) return;
    } else if (laps_ >= trial_at_ || (overtaken && laps_ >= 2 * settling_laps)) {
        on_trial_ = true;
    } else {
        return;
    }
    streaming_ = !streaming_;
    other_cost_ = cost_;
    laps_ = 0;
}

}  // namespace weir::shmem
