// Random numbers that cost nothing to seed, so that both ends of a message can derive its shape.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace weir::test {

class Random {
public:
    Random(std::initializer_list<uint64_t> seeds) {
        for (const uint64_t seed : seeds) state_ = next() ^ seed;
    }

    uint64_t next() {  // SplitMix64
        uint64_t value = state_ += 0x9e3779b97f4a7c15;
        value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
        value = (value ^ value >> 27) * 0x94d049bb133111eb;
        return value ^ value >> 31;
    }
    uint64_t below(uint64_t limit) { return next() % limit; }
    bool one_in(uint64_t odds) { return below(odds) == 0; }

private:
    uint64_t state_ = 0;
};

}  // namespace weir::test
