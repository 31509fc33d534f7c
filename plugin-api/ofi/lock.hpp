// A mutex that never waits for a holder who will not come back: this very thread, beneath a signal handler,
// or a thread that only the parent process has.
#pragma once

#include <mutex>

#include "support/critical_section.hpp"
#include "support/per_process.hpp"

namespace weir::ofi {

// No call takes one of these inside another.
class Lock {
public:
    void lock() {
        CriticalSection::enter();
        if (is_needed()) mutex_.lock();
    }
    void unlock() {
        if (is_needed()) mutex_.unlock();
        CriticalSection::leave();
    }

private:
    bool is_needed() const { return CriticalSection::depth() == 1 && !origin_.is_inherited(); }

    std::mutex mutex_;
    Origin origin_;
};

}  // namespace weir::ofi
