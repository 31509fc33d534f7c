#include "lib/progress/between_forks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>

namespace weir {
namespace {

// Each side raises its own count and then reads the other's, so at least one of them waits.
std::atomic<int> forks_under_way = 0;
std::atomic<int> threads_at_work = 0;

void nap() { usleep(50); }

// A progress thread may need a lock that an earlier handler has taken for this fork. Then it is still
// already.
void await_progress_threads() {
    ++forks_under_way;
    for (const Time deadline = now() + 200 * millisecond; threads_at_work > 0 && now() < deadline;) nap();
}

void watch_forks() {
    pthread_atfork(
        await_progress_threads, [] { --forks_under_way; }, [] { forks_under_way = threads_at_work = 0; });
}

}  // namespace

BetweenForks::BetweenForks(Time deadline) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    const auto must_wait = [&] { return forks_under_way > 0 && now() < deadline; };
    while (++threads_at_work, must_wait()) {
        --threads_at_work;
        while (must_wait()) nap();
    }
}

BetweenForks::~BetweenForks() { --threads_at_work; }

}  // namespace weir
