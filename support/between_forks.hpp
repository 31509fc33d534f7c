// Keeps weir's own threads still while the process forks.
//
// fork() copies a pinned page at once instead of protecting it, so a thread that runs meanwhile leaves the
// child a heap that never existed. One free() is enough to make the child's malloc() abort.
#pragma once

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "support/clock.hpp"

namespace weir {

// A stretch of such a thread's work, or the opening of a context or worker, which may be loading a transport
// or setting up a library. It waits for a fork to end, and a fork waits up to 200 ms for it.
class BetweenForks {
public:
    // The application may be in a handler of the fork, so its threads need a deadline, as do those that it
    // awaits.
    static constexpr Time longest_wait = second;

    explicit BetweenForks(Time deadline = never) {
        watch_forks();
        while (++threads_at_work_, forks_under_way_ > 0 && now() < deadline) {
            --threads_at_work_;
            wait_while([] { return forks_under_way_ > 0; }, deadline);
        }
    }
    BetweenForks(const BetweenForks&) = delete;
    ~BetweenForks() { --threads_at_work_; }

    // libc frees a thread's cached memory as it ends, after the last of our code. Each such thread outlasts
    // the one before, so a fork need wait for the last alone.
    void extend_to_end_of_thread() const { await_end_of(last_to_end_.exchange(gettid()), now() + patience); }

    // Before a thread is started, so that no fork is already past the point at which it would wait.
    static void watch_forks() {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, [] {
            pthread_atfork(
                await_stillness, [] { --forks_under_way_; }, [] { forks_under_way_ = threads_at_work_ = 0; });
        });
    }

private:
    // A thread may need a lock that an earlier handler has taken for this fork, or be blocked on the network.
    // Then it is still already.
    static constexpr Time patience = 200 * millisecond;

    static void wait_while(auto&& condition, Time deadline) {
        while (condition() && now() < deadline) usleep(50);
    }
    static void await_end_of(pid_t thread, Time deadline) {
        wait_while([&] { return thread != 0 && tgkill(getpid(), thread, 0) == 0; }, deadline);
    }
    static void await_stillness() {
        ++forks_under_way_;
        const Time deadline = now() + patience;
        wait_while([] { return threads_at_work_ > 0; }, deadline);
        pid_t last = last_to_end_;
        await_end_of(last, deadline);
        last_to_end_.compare_exchange_strong(last, 0);  // its number may pass to another thread
    }

    // Each side raises its own count and then reads the other's, so at least one of them waits.
    static inline std::atomic<int> forks_under_way_ = 0, threads_at_work_ = 0;
    static inline std::atomic<pid_t> last_to_end_ = 0;
};

}  // namespace weir
