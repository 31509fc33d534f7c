// When to repeat a datagram that has had no answer.
#pragma once

#include <algorithm>

#include "support/clock.hpp"

namespace weir::verbs {

class Backoff {
public:
    unsigned attempts() const { return attempts_; }
    Time next() const { return next_; }

    // Gives the time for the next. The clock's low digits are jitter, so that a crowd spreads out.
    Time note_attempt(Time now) {
        const Time wait = first_wait << std::min(attempts_++, doublings);
        return next_ = now + wait / 2 + now * 2654435761 % wait;
    }

private:
    static constexpr Time first_wait = 10 * millisecond;
    static constexpr unsigned doublings = 5;

    unsigned attempts_ = 0;
    Time next_ = 0;
};

}  // namespace weir::verbs
