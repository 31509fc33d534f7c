// A caller waits briefly for a helper thread, since the kernel usually has the peer's MAC, and the helper may
// need the caller's processor.
#pragma once

#include <algorithm>
#include <chrono>

#include "support/clock.hpp"

namespace weir::verbs {

inline constexpr int most_lost_arps = 3;  // in a row; the kernel asks only once for each call

// When to see again whether a helper thread has its answer: the longer it has taken, the less often.
inline Time next_look_for_arp(Time since, Time now) {
    const Time waited = now - std::min(now, since);
    return now + std::clamp(waited / 4, 200 * microsecond, 10 * millisecond);
}

class ArpPatience {
public:
    template <typename Errand>
    void await(const Errand& errand, Time started_at) {
        const Time time = now(), end = started_at + answered_arp;
        if (time >= end || time < impatient_until_) return;
        if (!errand.has_ended(std::chrono::microseconds((end - time) / microsecond)))
            impatient_until_ = end + impatience;
    }

private:
    static constexpr Time answered_arp = 2 * millisecond;
    // After a wait in vain there is none for this long, so that many vanished hosts cost no more than one.
    static constexpr Time impatience = 100 * millisecond;

    Time impatient_until_ = 0;
};

}  // namespace weir::verbs
