// When a polling owner reads the clock, looks at descriptors and gives up the processor. While messages flow
// it does the first rarely and the others never.
#pragma once

#include <atomic>

#include "support/clock.hpp"

namespace weir {

class Pace {
public:
    enum Alert : uint8_t { timers = 1, descriptors = 2 };

    bool is_look_due() const { return polls() >= look_at_.load(std::memory_order_relaxed); }
    void count_poll() { polls_.store(polls() + 1, std::memory_order_relaxed); }
    // True if the descriptors are due a look too.
    bool look(Time time, bool unsettled);

    void note_work() { worked_ = true; }
    void note_event();
    void hurry() { look_at_.store(0, std::memory_order_relaxed); }
    // From any thread. One that crosses a look is seen at the next.
    void alert(Alert alert) {
        alerts_.fetch_or(alert, std::memory_order_relaxed);
        hurry();
    }

    // Yields, if that may help, as it is destroyed. So it is made before the gate is entered.
    class Rest {
    public:
        Rest() = default;
        Rest(const Rest&) = delete;
        ~Rest() {
            if (is_due_) [[unlikely]]
                rest();
        }
        // It is due after a poll that looked around and found nothing.
        void after_poll(const Pace& pace) {
            const uint64_t next_look = pace.look_at_.load(std::memory_order_relaxed);
            is_due_ = next_look == pace.polls() + pace.stride_ - 1 && !pace.worked_;
        }

    private:
        bool is_due_ = false;
    };

    // Other threads want this one's processor.
    static bool is_crowded();
    // By how much to lengthen the periods of chores over many peers, which a thread with a small share of a
    // processor would otherwise spend its turns on.
    uint32_t slowdown() const { return slowdown_; }
    void set_slowdown(uint32_t factor) { slowdown_ = factor; }

    uint64_t polls() const { return polls_.load(std::memory_order_relaxed); }
    bool has_worked() const { return worked_; }
    Time clock() const { return clock_; }
    void set_clock(Time time) { clock_ = time; }

private:
    static void rest();

    std::atomic<uint64_t> polls_ = 0;  // the progress thread sees from this whether the owner is away
    std::atomic<uint64_t> look_at_ = 0;
    std::atomic<uint8_t> alerts_ = 0;
    bool worked_ = false;

    int stride_ = 1;
    uint32_t slowdown_ = 1;
    Time clock_ = now();
    Time checked_ = 0;
    Time last_event_ = 0;
};

}  // namespace weir
