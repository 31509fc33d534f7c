// The longest that a peer has lately kept this worker waiting, and then come through.
//
// In an overloaded job every peer looks stopped. Breaking links there only adds to the load, so whoever gives
// up on a peer first waits several times as long as this.
#pragma once

#include <algorithm>

#include "support/clock.hpp"

namespace weir::verbs {

class Lag {
public:
    explicit Lag(Time most) : most_(most) {}

    void note(Time wait, Time now) {
        if (wait < value(now)) return;
        peak_ = std::min(wait, most_);
        noted_ = now;
    }

    Time value(Time now) const {
        const Time halvings = (now - std::min(now, noted_)) / (second + 4 * peak_);
        return peak_ >> std::min<Time>(halvings, 63);
    }

    Time patience(Time least, Time now) const { return std::max(least, 4 * value(now)); }

private:
    Time most_;
    Time peak_ = 0;
    Time noted_ = 0;
};

}  // namespace weir::verbs
