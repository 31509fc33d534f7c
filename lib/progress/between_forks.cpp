#include "lib/progress/between_forks.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>

#include "support/clock.hpp"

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

}  // namespace

void BetweenForks::watch_forks() {
    [[maybe_unused]] static const int registered = pthread_atfork(
        await_progress_threads, [] { --forks_under_way; }, [] { forks_under_way = threads_at_work = 0; });
}

BetweenForks::BetweenForks() {
    while (++threads_at_work, forks_under_way > 0) {
        --threads_at_work;
        while (forks_under_way > 0) nap();
    }
}

BetweenForks::~BetweenForks() { --threads_at_work; }

}  // namespace weir
