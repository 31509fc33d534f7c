// Waiting without spinning, in weir_wait() or on the application's own epoll.
//
// While anyone may be asleep, the gate's detour stays up. Whoever then leaves the worker without arming it
// rings the bell, since it may have made completions or used up a transport's wake-up.
#pragma once

#include <weir/weir.h>

#include <atomic>

#include "lib/progress/engine.hpp"
#include "lib/progress/gate.hpp"
#include "lib/progress/progress_thread.hpp"

namespace weir {

class Sleep {
public:
    Sleep(Gate& gate, Pace& pace, Watches& watches, Engine& engine, const Completions& completions,
          ProgressThread& progress_thread, Log& log)
        : gate_(gate),
          pace_(pace),
          watches_(watches),
          engine_(engine),
          completions_(completions),
          progress_thread_(progress_thread),
          log_(log) {}

    // Enters and leaves the gate by itself. False on timeout.
    bool wait(weir_completion* to, size_t capacity, size_t& count, Time deadline);
    void wake();
    bool is_awaited_by_another_thread() const;

    // These need the gate's lock.
    int descriptor();
    bool arm_for_application();
    void on_poll();
    // A wake that ends every present wait.
    void offer_room() { ++offers_, wake(); }

    // The two ends of a locked Visit.
    void on_return();
    void on_leave();

    // For the progress thread. A tended worker is its to drive, until the owner returns.
    bool is_asleep() const { return asleep_; }
    bool is_listened_to() const { return application_listens_; }
    bool is_tended() const { return tended_; }
    void on_tended();

private:
    class Waiter;

    bool arm(bool silence);
    void alert_sleepers();

    Gate& gate_;
    Pace& pace_;
    Watches& watches_;
    Engine& engine_;
    const Completions& completions_;
    ProgressThread& progress_thread_;
    Log& log_;
    Bell bell_;
    Descriptor outer_;  // the application's: the watches and the bell
    std::atomic<bool> woken_ = false;
    std::atomic<bool> asleep_ = false;  // a thread in wait() has everything in hand
    std::atomic<bool> tended_ = false;
    std::atomic<int> waiters_ = 0;  // threads in wait(), asleep or not
    uint64_t offers_ = 0;
    int sleepers_ = 0;
    bool application_listens_ = false;
    bool armed_ = false;
    bool rung_ = false;
};

// The owner's stay inside the gate, for one call.
class Visit {
public:
    Visit(Gate& gate, Sleep& sleep, bool lock = false)
        : gate_(gate), sleep_(sleep), locked_(lock || !gate.try_enter()) {
        if (locked_) [[unlikely]]
            sleep.on_return();
    }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() {
        if (locked_) [[unlikely]] {
            sleep_.on_leave();
        } else {
            gate_.leave();
        }
    }

    bool is_locked() const { return locked_; }

private:
    Gate& gate_;
    Sleep& sleep_;
    const bool locked_;
};

}  // namespace weir
