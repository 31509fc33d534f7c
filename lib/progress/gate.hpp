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
#include "support/critical_section.hpp"
#include "support/list.hpp"

namespace weir {

class Gate : public Hook<> {
public:
    explicit Gate(bool thread_safe);
    ~Gate();

    bool try_enter() {
        inside_.store(true, std::memory_order_relaxed);
        std::atomic_signal_fence(std::memory_order_seq_cst);
        // Acquire: pairs with a progress thread that lowered it again.
        return !detour_.load(std::memory_order_acquire);
    }
    // Release: the progress thread may take over from here.
    void leave() { inside_.store(false, std::memory_order_release); }

    // The owner's way in after try_enter() failed, or to change the detour. Throws where the mutex might
    // never come free: in a forked child, and under a signal that has interrupted its holder.
    void lock();
    // The progress thread's way in. It waits for the owner to step out until `deadline`.
    bool seize(Time deadline);
    void unlock(bool keep_detour);

    struct Unlock {
        void operator()(Gate* gate) const { gate->unlock(true); }
    };
    using Held = std::unique_ptr<Gate, Unlock>;

    bool is_thread_safe() const { return thread_safe_; }
    // For the owner, between calls: one has not returned, so this is a signal handler or an exit handler.
    bool is_interrupted() const {
        return CriticalSection::depth() > 0 || (!thread_safe_ && inside_.load(std::memory_order_relaxed));
    }
    static constexpr const char* interruption =
        "another call to weir has not returned, perhaps because a signal interrupted it; nothing was done";
    bool is_contended() const { return waiting_.load(std::memory_order_relaxed) > 0; }

private:
    static void watch_forks();

    std::atomic<bool> inside_ = false;
    std::atomic<bool> detour_;  // written under the mutex
    const bool thread_safe_;
    const bool always_lock_;
    bool inherited_ = false;
    std::atomic<int> waiting_ = 0;
    std::mutex mutex_;
};

}  // namespace weir
