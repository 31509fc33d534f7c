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
[[gnu::target("avx2")]] size_t stream_lines(std::byte* to, const std::byte* from, size_t length) {
    auto* out = reinterpret_cast<__m256i*>(to);
    const auto* in = reinterpret_cast<const __m256i*>(from);
    const size_t count = length / line_size * 2;
    for (size_t i = 0; i < count; i += 2) {
        const __m256i low = _mm256_loadu_si256(in + i);
        const __m256i high = _mm256_loadu_si256(in + i + 1);
        _mm256_stream_si256(out + i, low);
        _mm256_stream_si256(out + i + 1, high);
    }
    _mm_sfence();  // a release store does not order these
    return count * sizeof(__m256i);
}
#endif

}  // namespace

void copy_streaming(std::byte* to, const std::byte* from, size_t length) {
    size_t done = 0;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2")) done = stream_lines(to, from, length);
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
