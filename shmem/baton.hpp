// One line of a connection that its ends write in turns: whoever has taken a short frame from it may put the
// next there. An answer then goes back in the line that brought the question, which distant cores pass in
// three quarters of the time that a line of the other ring would take.
#pragma once

#include <utility>

#include "shmem/layout.hpp"
#include "support/clock.hpp"

namespace weir::shmem {

class Baton {
public:
    using Tag = BatonLine::Tag;
    static constexpr size_t most_bytes = sizeof(BatonLine::body);

    Baton(BatonLine& line, bool is_dialler) : line_(line), is_dialler_(is_dialler), is_held_(is_dialler) {}

    std::byte* body() { return line_.body.data(); }

    // Whether it has come, with a frame that is next at this position of the peer's ring.
    bool has_come(uint64_t read, Tag& tag) const {
        if (is_held_) return false;
        tag = line_.tag.load(std::memory_order_acquire);
        return tag.serial == Stamp::serial_at(read) && tag.is_diallers != is_dialler_;
    }
    // Its frame has been read.
    void take(Tag tag) { is_held_ = true, answered_ = tag.answered; }

    // Cores that share a cache are quicker by the rings, and only they can take turns so fast. An end that
    // talks to others as well answers too late for the line to be still there.
    static constexpr uint8_t turns_per_timing = 128;
    void note_turns(Time now, bool is_only_peer) {
        constexpr Time quick_turn = 400;  // nanoseconds
        is_worthwhile_ = now - std::exchange(timed_at_, now) > turns_per_timing * quick_turn && is_only_peer;
    }

    // It only slows ends that speak at the same time. So if its frame crossed a record of ours, it rests
    // until the ring has moved on.
    bool is_ready(uint64_t written) const {
        constexpr uint16_t resting_lines = 64;
        return is_worthwhile_ && is_held_ &&
               static_cast<uint16_t>(written / line_size - answered_ - 1) >= resting_lines;
    }
    void pass(uint64_t written, uint64_t read, size_t length) {
        line_.tag.store({Stamp::serial_at(written), static_cast<uint16_t>(read / line_size), is_dialler_,
                         static_cast<uint8_t>(length)},
                        std::memory_order_release);
        is_held_ = false;
    }

private:
    BatonLine& line_;
    const uint8_t is_dialler_;
    bool is_held_;
    bool is_worthwhile_ = true;
    uint16_t answered_ = 0;
    Time timed_at_ = 0;
};

}  // namespace weir::shmem
