// Whether the later frames of a burst may wait for the next poll, and share a system call. They may while the
// caller has been coming back promptly; one that goes on to compute would leave them lying.
#pragma once

#include <utility>

#include "support/clock.hpp"

namespace weir::tcp {

class Batching {
public:
    // More would save little, and a long burst would look like a caller that had gone away.
    static constexpr uint32_t most_frames = 256;

    bool is_on() const { return trials_left_ == 0; }

    // A frame waits, or has just been written where it would have waited.
    void note_follower() {
        if (since_ == 0 || !is_on()) since_ = now();
    }
    // A full batch has gone.
    void note_flush() { since_ = 0; }
    void note_poll() {
        if (since_ == 0) return;
        const bool was_late = now() - std::exchange(since_, 0) > longest_wait;
        trials_left_ = was_late ? trials : trials_left_ - (trials_left_ > 0);
    }

private:
    static constexpr Time longest_wait = 300 * microsecond;
    static constexpr int trials = 8;  // bursts in a row that a poll must follow promptly

    Time since_ = 0;
    int trials_left_ = trials;
};

}  // namespace weir::tcp
