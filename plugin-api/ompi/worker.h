// The rank's one worker, which messages and windows share.
#pragma once

#include "host.h"

extern weir_worker* worker;  // NULL unless weir is the PML

bool open_worker(void);
// `may_lose_peers`: some have been disconnected, and their ends are not this job's concern.
void close_worker(bool may_lose_peers);

// The worker is not a thread-safe one, because a session may ask for threads after it has been opened. This
// lock is taken from then on, and never held while Open MPI's code runs.
//
// Many programs ask for threads and call MPI from one. So the thread that opened the worker enters with plain
// accesses, until another raises `is_shared` and has the kernel run a barrier on it. Then all take a mutex.
struct worker_lock {
    void* first_thread;
    int first_depth;  // only that thread writes it
    int mutex_depth;
    bool is_shared;
};
extern struct worker_lock worker_lock;
__attribute__((cold)) void lock_among_threads(void);
__attribute__((cold)) bool try_lock_among_threads(void);
__attribute__((cold)) void unlock_among_threads(void);

static inline bool enter_alone(void) {
    if (worker_lock.first_thread != __builtin_thread_pointer()) return false;
    const int depth = worker_lock.first_depth;
    __atomic_store_n(&worker_lock.first_depth, depth + 1, __ATOMIC_RELAXED);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (OPAL_LIKELY(!__atomic_load_n(&worker_lock.is_shared, __ATOMIC_RELAXED)) || depth > 0) return true;
    __atomic_store_n(&worker_lock.first_depth, 0, __ATOMIC_RELEASE);
    return false;
}

static inline void leave_among_threads(void) {
    if (worker_lock.mutex_depth > 0) return unlock_among_threads();
    __atomic_store_n(&worker_lock.first_depth, worker_lock.first_depth - 1, __ATOMIC_RELEASE);
}

// Above 1 only in a signal handler that has interrupted a call, as one that finalizes and exits may.
extern int calls_under_way;

static inline __attribute__((always_inline)) void lock_worker(void) {
    if (OPAL_UNLIKELY(opal_using_threads()) && !enter_alone()) lock_among_threads();
    ++calls_under_way;
}

static inline __attribute__((always_inline)) bool try_lock_worker(void) {
    if (OPAL_UNLIKELY(opal_using_threads()) && !enter_alone() && !try_lock_among_threads()) return false;
    ++calls_under_way;
    return true;
}

static inline __attribute__((always_inline)) weir_status unlock_worker(weir_status status) {
    --calls_under_way;
    if (OPAL_UNLIKELY(opal_using_threads())) leave_among_threads();
    return status;
}

#define LOCKED(call) (lock_worker(), unlock_worker(call))

// Makes the call until weir accepts it. `since` is 0 at first.
__attribute__((cold)) void await_room(weir_status refusal, double* since);
#define POST(call)                                                                                    \
    do {                                                                                              \
        double since_ = 0;                                                                            \
        for (weir_status status_; (status_ = LOCKED(call)) != WEIR_OK;) await_room(status_, &since_); \
    } while (0)

// An error left in a request might never be looked at, while other ranks wait for what was lost.
_Noreturn void end_job(const char* format, ...) __attribute__((format(printf, 1, 2)));

double seconds(void);
