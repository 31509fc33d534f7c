// A signal handler may call exit(), whose handlers then call a library that this very thread is inside.
#pragma once

#include <atomic>

namespace weir {

// A stretch in which this thread may hold one of the shared object's locks. It begins before the lock is
// asked for, so a signal finds no gap.
class CriticalSection {
public:
    CriticalSection() { enter(); }
    CriticalSection(const CriticalSection&) = delete;
    ~CriticalSection() { leave(); }

    static void enter() {
        ++depth_;
        std::atomic_signal_fence(std::memory_order_seq_cst);
    }
    static void leave() {
        std::atomic_signal_fence(std::memory_order_seq_cst);
        --depth_;
    }
    // How many this thread is in.
    static int depth() { return depth_; }

private:
    static inline thread_local int depth_ = 0;
};

}  // namespace weir
