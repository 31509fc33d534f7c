// Waiting without spinning, in weir_wait() or on the application's own epoll.
//
// While anyone may be asleep, the gate's detour stays up. Whoever then leaves the worker without arming it
// rings the bell, since it may have made completions or used up a transport's wake-up.
#pragma once

#include <weir/weir.h>

#include <atomic>

#include "lib/link/watches.hpp"

namespace weir {

class Worker;

class Sleep {
public:
    explicit Sleep(Worker& worker) : worker_(worker) {}

    // Enters and leaves the gate by itself. False on timeout.
    bool wait(weir_completion* to, size_t capacity, size_t& count, Time deadline);
    void wake();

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
    bool is_tended() const { return tended_; }
    void on_tended();

private:
    bool arm(bool silence);
    void alert_sleepers();

    Worker& worker_;
    Bell bell_;
    Descriptor outer_;  // the application's: the watches and the bell
    std::atomic<bool> woken_ = false;
    std::atomic<bool> asleep_ = false;  // a thread in wait() has everything in hand
    std::atomic<bool> tended_ = false;
    uint64_t offers_ = 0;
    int sleepers_ = 0;
    bool application_listens_ = false;
    bool armed_ = false;
    bool rung_ = false;
};

}  // namespace weir
