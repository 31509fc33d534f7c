// Keeps a worker's owner and the progress thread apart, at almost no cost to the owner.
//
// The owner raises `inside_` and reads `detour_` with plain accesses. The progress thread raises `detour_`,
// has the kernel run a barrier on every thread (membarrier), and reads `inside_`; so one of them sees the
// other. An owner that finds `detour_` takes the mutex instead, as every caller of a thread-safe worker does.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "support/clock.hpp"

namespace weir {

class Gate {
public:
    explicit Gate(bool thread_safe);

    bool try_enter() {
        inside_.store(true, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        // Acquire: pairs with a progress thread that lowered it again.
        return !detour_.load(std::memory_order_acquire);
    }
    // Release: the progress thread may take over from here.
    void leave() { inside_.store(false, std::memory_order_release); }

    // The owner's way in after try_enter() failed, or to change the detour.
    void lock();
    // The progress thread's way in. It waits for the owner to step out until `deadline`.
    bool seize(Time deadline);
    void unlock(bool keep_detour);

    struct Unlock {
        void operator()(Gate* gate) const { gate->unlock(true); }
    };
    using Held = std::unique_ptr<Gate, Unlock>;

    bool is_thread_safe() const { return thread_safe_; }
    bool is_contended() const { return waiting_.load(std::memory_order_relaxed) > 0; }

private:
    std::atomic<bool> inside_ = false;
    std::atomic<bool> detour_;  // written under the mutex
    const bool thread_safe_;
    const bool always_lock_;
    std::atomic<int> waiting_ = 0;
    std::mutex mutex_;
};

}  // namespace weir
