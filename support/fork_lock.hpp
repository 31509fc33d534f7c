// A mutex that a fork holds, so that the child finds what it guards whole. The forking thread may still pass,
// since the program's own fork handlers can call weir meanwhile.
#pragma once

#include <pthread.h>

#include <atomic>
#include <mutex>

namespace weir {

class ForkLock {
public:
    void lock() {
        if (forker_ != pthread_self()) mutex_.lock();
    }
    void unlock() {
        if (forker_ != pthread_self()) mutex_.unlock();
    }

    void begin_fork() {
        mutex_.lock();
        forker_ = pthread_self();
    }
    // In the parent and in the child.
    void end_fork() {
        forker_ = pthread_t{};
        mutex_.unlock();
    }

private:
    std::mutex mutex_;
    std::atomic<pthread_t> forker_{};
};

}  // namespace weir
