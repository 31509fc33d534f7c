// When a polling owner reads the clock, looks at descriptors and gives up the processor. While messages flow
// it does the first rarely and the others never.
#pragma once

#include <atomic>

#include "support/clock.hpp"

namespace weir {

class Pace {
public:
    enum Alert : uint8_t { timers = 1, descriptors = 2 };

    // True when it is time for look().
    bool count_poll() {
        polls_.store(polls() + 1, std::memory_order_relaxed);
        return --countdown_ <= 0 || alerts_.load(std::memory_order_relaxed);
    }
    // True if the descriptors are due a look too.
    bool look(Time time, bool unsettled);

    void note_work() { worked_ = true; }
    void note_event();
    void hurry() { countdown_ = 0; }
    void alert(Alert alert) { alerts_.fetch_or(alert, std::memory_order_relaxed); }  // from any thread

    // Whether this poll looked around and found nothing; then call rest(), outside the gate.
    bool may_rest() const { return countdown_ == stride_ && !worked_; }
    static void rest();
    // Other threads want this one's processor.
    static bool is_crowded();

    uint64_t polls() const { return polls_.load(std::memory_order_relaxed); }
    bool has_worked() const { return worked_; }
    Time clock() const { return clock_; }
    void set_clock(Time time) { clock_ = time; }

private:
    std::atomic<uint64_t> polls_ = 0;  // the caretaker sees from this whether the owner is away
    std::atomic<uint8_t> alerts_ = 0;
    bool worked_ = false;
    int countdown_ = 0;
    int stride_ = 1;
    Time clock_ = now();
    Time checked_ = 0;
    Time last_event_ = 0;
};

}  // namespace weir
