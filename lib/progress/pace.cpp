#include "lib/progress/pace.hpp"

#include <sched.h>

#include <utility>

namespace weir {
namespace {

constexpr int longest_stride = 64;
constexpr Time idle_after = 50 * microsecond;
constexpr Time short_interval = 20 * microsecond;
// With no recent event, the caretaker's watch catches the next one.
constexpr Time long_interval = millisecond;
constexpr Time eventful_span = 100 * millisecond;
// Anything that takes this long has let another thread run.
constexpr Time switch_time = 2 * microsecond;
constexpr int memory_in_polls = 4;

// Idleness belongs to the thread: MPI stacks poll an unused worker beside the busy one.
struct ThreadPace {
    Time last_work = 0;
    Time last_look = 0;
    Time last_rest = 0;
    Time last_yield = 0;
    int crowded = 0;        // quick yields to go until the processor counts as ours alone
    int caller_yields = 0;  // polls to go for which we leave yielding to the caller
};

thread_local ThreadPace thread_pace;

}  // namespace

bool Pace::look(Time time, bool unsettled) {
    ThreadPace& thread = thread_pace;
    const bool worked = std::exchange(worked_, false);
    if (worked) thread.last_work = time;
    thread.last_look = time;
    const bool polled_rarely = !worked && time - clock_ > stride_ * switch_time;
    countdown_ = stride_ = polled_rarely || unsettled || thread.crowded ? 1 : longest_stride;

    const bool alerted = alerts_.load(std::memory_order_relaxed) && (alerts_.exchange(0) & descriptors);
    const bool has_leisure = unsettled || (thread.crowded && !worked) || time - thread.last_work > idle_after;
    const Time interval = unsettled || time - last_event_ < eventful_span ? short_interval : long_interval;
    if (!alerted && !(has_leisure && time - checked_ > interval)) return false;
    checked_ = time;
    return true;
}

void Pace::note_event() {
    last_event_ = clock_;
    worked_ = true;
}

[[gnu::noinline]] void Pace::rest() {
    ThreadPace& thread = thread_pace;
    if (!thread.crowded) {
        if (thread.last_look - thread.last_work < idle_after ||
            thread.last_look - thread.last_yield < short_interval)
            return;
    } else if (thread.last_look - thread.last_rest > switch_time) {
        thread.caller_yields =
            memory_in_polls;  // it has yielded or computed since; a second yield would be waste
    }
    const Time before = thread.last_rest = now();
    if (thread.crowded && thread.caller_yields > 0) {
        --thread.caller_yields;
        return;
    }
    sched_yield();
    thread.last_look = thread.last_yield = thread.last_rest = now();
    if (thread.last_yield - before > switch_time) {
        thread.crowded = memory_in_polls;
    } else if (thread.crowded > 0) {
        --thread.crowded;
    }
}

bool Pace::is_crowded() { return thread_pace.crowded > 0; }

}  // namespace weir
