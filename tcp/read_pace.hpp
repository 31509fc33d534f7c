// How often hot sockets are read while they are empty. A read takes the socket's lock and lines from the core
// that is delivering to it. A delivery holds that lock as long as two or three empty reads take, and a read
// that begins meanwhile gets its bytes, so more reads would only slow it down.
#pragma once

#include <algorithm>

#include "support/clock.hpp"

namespace weir::tcp {

class ReadPace {
public:
    bool is_due(Time time) const { return time >= next_; }

    // A read that took long has met a delivery and finished it, and then the next is due at once.
    // In the midst of payloads what comes next is a full segment, which takes its sender much longer.
    void note_empty(Time began, Time ended, size_t sockets, bool are_amid_payloads) {
        cost_ = std::min({(ended - began) / sockets, cost_ + drift, dearest});
        next_ = began + (are_amid_payloads ? cost_ * 12 : cost_ * 9 / 4);
    }

private:
    static constexpr Time drift = 4;  // lets the least cost rise again
    static constexpr Time dearest = microsecond / 2;

    Time cost_ = 0;  // the least that an empty read has lately taken
    Time next_ = 0;
};

}  // namespace weir::tcp
