#include "lib/progress/sleep.hpp"

#include <sys/epoll.h>

#include "lib/base/rivals.hpp"

namespace weir {
namespace {

// About what a sleep and its wake-up cost.
constexpr Time spin_span = 30 * microsecond;

thread_local const Sleep* awaited_here = nullptr;

}  // namespace

class Sleep::Waiter {
public:
    explicit Waiter(Sleep& sleep) : sleep_(sleep), outer_(std::exchange(awaited_here, &sleep)) {
        ++sleep_.waiters_;
    }
    Waiter(const Waiter&) = delete;
    ~Waiter() {
        awaited_here = outer_;
        --sleep_.waiters_;
    }

private:
    Sleep& sleep_;
    const Sleep* const outer_;
};

bool Sleep::is_awaited_by_another_thread() const { return waiters_ > (awaited_here == this ? 1 : 0); }

bool Sleep::wait(weir_completion* to, size_t capacity, size_t& count, Time deadline) {
    const Waiter waiter(*this);
    Time spin_until = now() + spin_span;
    std::optional<uint64_t> offers;
    Pace::Rest rest;  // a loop of waits with no time is a spin too
    for (bool slept = false, rang = false;;) {
        Time until = deadline;
        {
            const Visit visit(gate_, *this, true);
            if (slept) pace_.hurry();
            sleepers_ -= std::exchange(slept, false);
            if (!offers) offers = offers_;
            on_poll();
            count = engine_.poll(to, capacity);
            if (count > 0 || woken_.exchange(false) || offers != offers_) return true;
            const Time time = now();
            if (time >= deadline) return rest.after_poll(pace_), false;
            if (pace_.has_worked()) spin_until = time + spin_span;
            if (time < spin_until && !Pace::is_crowded()) continue;
            if (!arm(std::exchange(rang, false))) continue;
            until = std::min(until, engine_.due());
            ++sleepers_;
            asleep_ = slept = true;
        }
        rang = watches_.wait(until, &bell_);
    }
}

void Sleep::wake() {
    const int error = errno;  // this may be a signal handler
    woken_ = true;
    bell_.ring();
    errno = error;
}

// The bell is silenced before the flag is read, and wake() does the opposite, so no wake is lost.
bool Sleep::arm(bool silence) {
    if (std::exchange(rung_, false) || silence) bell_.silence();
    armed_ = !woken_ && completions_.empty() && engine_.arm() && completions_.empty();
    return armed_;
}

int Sleep::descriptor() {
    if (outer_) return outer_.get();
    Descriptor outer = open_epoll();
    for (const int inner : {watches_.descriptor(), bell_.descriptor()}) {
        epoll_event event{.events = EPOLLIN};
        if (epoll_ctl(outer.get(), EPOLL_CTL_ADD, inner, &event) != 0)
            fail_errno("making the worker's descriptor");
    }
    outer_ = std::move(outer);
    return outer_.get();
}

bool Sleep::arm_for_application() {
    if (arm(true)) return application_listens_ = true;
    // A poll would not show a wake, so the descriptor must.
    if (!woken_ || !completions_.empty()) return false;
    if (sleepers_ == 0) woken_ = false;
    bell_.ring();
    return true;
}

// With one thread, a poll shows that it is awake.
void Sleep::on_poll() { application_listens_ &= gate_.is_thread_safe(); }

[[gnu::noinline]] void Sleep::on_return() {
    gate_.lock();
    armed_ = false;
    if (!asleep_ && !tended_) return;
    if (tended_ && !asleep_) progress_thread_.judge_takeover(rivals::count());
    asleep_ = tended_ = false;
    progress_thread_.rouse();
    log_.flush();
}

[[gnu::noinline]] void Sleep::on_leave() {
    if (!armed_) alert_sleepers();
    gate_.unlock(sleepers_ > 0 || application_listens_);
}

void Sleep::on_tended() {
    tended_ = true;
    if (!completions_.empty() || sleepers_ > 0) alert_sleepers();
}

void Sleep::alert_sleepers() {
    if ((sleepers_ > 0 || application_listens_) && !std::exchange(rung_, true)) bell_.ring();
}

}  // namespace weir
