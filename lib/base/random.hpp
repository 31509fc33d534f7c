// Randomness, and hashing that a peer cannot steer.
#pragma once

#include <sodium/randombytes.h>

#include <cstdint>

namespace weir {

// Unguessable, and never zero.
template <typename T>
T random_nonzero() {
    T value{};
    while (value == 0) randombytes_buf(&value, sizeof value);
    return value;
}

inline uint64_t mix(uint64_t left, uint64_t right) {
    static const uint64_t seed = random_nonzero<uint64_t>();
    const auto fold = [](uint64_t value) {
        const __uint128_t product = static_cast<__uint128_t>(value) * 0x9e3779b97f4a7c15U;
        return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
    };
    return fold(fold(left ^ seed) + right);
}

}  // namespace weir
