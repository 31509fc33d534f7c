// A number of packets that links may have under way together. What a link has held for a whole period is
// written off, since its peer may never come through. It does not count if it returns after all, or each
// period would add to what circulates.
#pragma once

#include <algorithm>
#include <cstdint>

namespace weir::verbs {

class Allowance {
public:
    // What a link took in `period`, and in the one before.
    struct Share {
        uint32_t period = 0;
        uint16_t fresh = 0;
        uint16_t old = 0;
    };

    explicit Allowance(uint32_t most) : most_(std::max(most, 1U)) {}

    uint32_t left() const { return most_ - all_.fresh - all_.old; }
    void take(Share& share, uint16_t count) {
        age(share, all_.period);
        share.fresh += count, all_.fresh += count;
    }
    void give_back(Share& share, uint32_t count) {
        age(share, all_.period);
        const uint16_t old = std::min<uint32_t>(count, share.old);
        const uint16_t fresh = std::min<uint32_t>(count - old, share.fresh);
        share.old -= old, all_.old -= old;
        share.fresh -= fresh, all_.fresh -= fresh;
    }
    void begin_period() { age(all_, all_.period + 1); }

private:
    static void age(Share& share, uint32_t period) {
        if (share.period != period)
            share = {period, 0, share.period + 1 == period ? share.fresh : uint16_t{}};
    }

    const uint32_t most_;
    Share all_;
};

}  // namespace weir::verbs
