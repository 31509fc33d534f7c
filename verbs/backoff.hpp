// When to repeat a datagram that has had no answer.
#pragma once

#include <algorithm>

#include "support/clock.hpp"

namespace weir::verbs {

class Backoff {
public:
    static constexpr Time shortest = 10 * millisecond;

    Backoff() = default;
    Backoff(Time first, Time longest) : wait_(first), longest_(longest) {}

    unsigned attempts() const { return attempts_; }
    Time pause() const { return wait_; }
    Time next() const { return next_; }

    // Gives the time for the next. The clock's low digits are jitter, so that a crowd spreads out.
    Time note_attempt(Time now) {
        ++attempts_;
        next_ = now + wait_ / 2 + now * 2654435761 % wait_;
        wait_ = std::min(2 * wait_, longest_);
        return next_;
    }

private:
    Time wait_ = shortest;
    Time longest_ = 32 * shortest;
    unsigned attempts_ = 0;
    Time next_ = 0;
};

}  // namespace weir::verbs
