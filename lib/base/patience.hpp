// How long a thread spins before it yields, beside one that computes.
//
// A yield then costs a whole turn, so a spin of a part of that is worth trying. It is in vain if the other
// thread is the one that is awaited, and is then tried less and less often.
#pragma once

#include <algorithm>
#include <utility>

#include "support/clock.hpp"

namespace weir {

class Patience {
public:
    // A thread that keeps the processor for so long is computing, not waiting.
    static constexpr Time costly_yield = 500 * microsecond;

    Time span() const { return span_; }
    // It spins where it would have yielded.
    void note_spin() { is_spinning_ = true; }
    void note_work() {
        if (std::exchange(is_spinning_, false)) score_ = std::min(std::max(score_, 0) + 1, best_score);
    }
    // `cost` is 0 unless it was costly. Only the first yield of a wait is judged, and a long wait stops
    // spinning.
    void note_yield(Time cost, bool is_first) {
        const bool was_in_vain = std::exchange(is_spinning_, false);
        if (is_first && was_in_vain) {
            score_ = std::max(score_ - 1, worst_score);
            skips_ = std::max(passing_score - score_, 0);
        } else if (is_first && cost > 0) {
            skips_ -= skips_ > 0;
        }
        spins_left_ = is_first ? spins_per_wait : spins_left_ - (spins_left_ > 0);
        span_ = skips_ > 0 || spins_left_ == 0 ? 0 : std::min(cost / 2, longest_span);
    }

private:
    static constexpr Time longest_span = 2 * millisecond;
    static constexpr int best_score = 16, passing_score = -4, worst_score = -32;
    static constexpr int spins_per_wait = 5;

    Time span_ = 0;
    bool is_spinning_ = false;
    int score_ = 0;  // spins that work ended, less those that a yield did
    int skips_ = 0;  // waits to go without a spin
    int spins_left_ = 0;
};

}  // namespace weir
