#include "lib/base/pace.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "lib/base/patience.hpp"
#include "lib/base/rivals.hpp"

namespace weir {
namespace {

// Polls between looks. A look costs as much as several, so while messages flow it comes about once in a short
// interval.
constexpr Time usual_stride = 64, longest_stride = 1024;
constexpr Time idle_after = 50 * microsecond;
constexpr Time short_interval = 20 * microsecond;
// With no recent event, the progress thread's watch catches the next one.
constexpr Time long_interval = millisecond;
constexpr Time eventful_span = 100 * millisecond;
// Polls that are further apart than this are not a spin: their caller computes or yields between them.
constexpr Time spin_gap = 2 * microsecond;
constexpr Time rare_gap = 100 * microsecond;
constexpr int yields_per_count = 16;
// Idleness belongs to the thread: MPI stacks poll an unused worker beside the busy one.
struct ThreadPace {
    Time last_work = 0;
    Time last_look = 0;
    Time last_yield = 0;
    long switches = 0;
    int crowded = 0;  // yields to go until the next count
    bool spinning = false;
    Patience patience;

    // How often the kernel has run another thread in this one's place, since the last call.
    long count_switches() {
        rusage usage{};
        getrusage(RUSAGE_THREAD, &usage);
        return usage.ru_nivcsw - std::exchange(switches, usage.ru_nivcsw);
    }
};

thread_local ThreadPace thread_pace;

}  // namespace

bool Pace::look(Time time, bool unsettled) {
    ThreadPace& thread = thread_pace;
    const bool worked = std::exchange(worked_, false);
    if (worked) thread.last_work = time, thread.patience.note_work();
    const Time gap = thread.crowded ? time - thread.last_look : (time - clock_) / stride_;
    thread.last_look = time;
    thread.spinning = gap < spin_gap;
    // A second yield beside the caller's own would be waste.
    if (!thread.spinning && thread.last_work < thread.last_yield) thread.crowded = 0;
    const Time stride =
        worked ? std::clamp(short_interval / (gap + 1), usual_stride, longest_stride) : usual_stride;
    stride_ = (gap > rare_gap && !worked) || unsettled || thread.crowded ? 1 : static_cast<int>(stride);
    look_at_.store(polls() + stride_ - 1, std::memory_order_relaxed);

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
    const Time before = thread.last_look;
    const bool worth_trying = thread.spinning && before - thread.last_work > idle_after &&
                              before - thread.last_yield > short_interval;
    if (!thread.crowded && !worth_trying) return;
    if (!thread.crowded && before - std::max(thread.last_work, thread.last_yield) < thread.patience.span())
        return thread.patience.note_spin();
    sched_yield();
    const Time after = now();
    const bool is_costly = after - before > Patience::costly_yield && !rivals::crowd_the_host();
    thread.patience.note_yield(is_costly ? after - before : 0, thread.last_work > thread.last_yield);
    if (is_costly) {
        thread.crowded = 0;
    } else if (!thread.crowded) {
        // Time alone would mislead: in a virtual machine even a yield to nobody can be slow.
        if (after - before > spin_gap && thread.count_switches() > 0) thread.crowded = yields_per_count;
    } else if (--thread.crowded == 0 && thread.count_switches() >= yields_per_count / 2) {
        thread.crowded = yields_per_count;
    }
    thread.last_look = thread.last_yield = after;
}

bool Pace::is_crowded() { return thread_pace.crowded > 0; }

}  // namespace weir
