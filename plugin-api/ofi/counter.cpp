#include "counter.hpp"

#include "endpoint.hpp"

namespace weir::ofi {

int Counter::open(Domain& domain, const fi_cntr_attr& attributes, fid_cntr*& counter, void* context) {
    if (attributes.flags != 0) return refuse_flags(attributes.flags, "fi_cntr_open");
    if (attributes.events != FI_CNTR_EVENTS_COMP)
        return refuse(FI_ENOSYS, "a counter counts only completions");
    if (const int error = check_wait_object(attributes.wait_obj)) return error;
    counter = new Counter(domain, attributes, context);
    return 0;
}

Counter::Counter(Domain& domain, const fi_cntr_attr& attributes, void* context)
    : Member(domain, FI_CLASS_CNTR, context), Waitable(domain, attributes.wait_obj) {
    static fi_ops_cntr operations = {
        .size = sizeof operations,
        .read = read<&Counter::successes_>,
        .readerr = read<&Counter::failures_>,
        .add = change<&Counter::successes_, true>,
        .set = change<&Counter::successes_, false>,
        .wait = wait,
        .adderr = change<&Counter::failures_, true>,
        .seterr = change<&Counter::failures_, false>,
    };
    ops = &operations;
}

int Counter::control(int command, void* value) { return describe_wait_object(wait_object(), command, value); }

void Counter::progress() {
    for (Endpoint* endpoint : endpoints_) endpoint->progress();
}

template <Counter::Tally tally>
uint64_t Counter::read(fid_cntr* counter) {
    Counter& self = of(counter);
    const auto guard = self.guard();
    attempt([&] { return self.progress(), 0; });
    if (tally == &Counter::failures_) self.failures_read_ = self.failures_;
    return self.*tally;
}

template <Counter::Tally tally, bool relative>
int Counter::change(fid_cntr* counter, uint64_t value) {
    return enter(counter, [&](Counter& self) {
        self.*tally = relative ? self.*tally + value : value;
        // Clearing the failures is no news of one.
        if (tally == &Counter::failures_ && !relative) self.failures_read_ = value;
        self.stirred_ = true;
        return 0;
    });
}

// A failure ends the wait even if it came just before it, unless the application has read it.
int Counter::wait(fid_cntr* counter, uint64_t threshold, int timeout_ms) {
    Counter& self = of(counter);
    if (const int error = self.check_waiting()) return error;
    return attempt([&] {
        int result = -FI_ETIMEDOUT;
        std::optional<uint64_t> known_failures;
        self.wait_until(timeout_ms, [&] {
            if (!known_failures) known_failures = self.failures_read_;
            self.progress();
            if (self.successes_ >= threshold) {
                result = 0;
            } else if (self.failures_ != *known_failures) {
                self.failures_read_ = self.failures_;
                result = -FI_EAVAIL;
            }
            return result != -FI_ETIMEDOUT;
        });
        return result;
    });
}

int Counter::try_wait() {
    if (const int error = check_waiting()) return error;
    const auto has_changed = [this] {
        const uint64_t total = successes_ + failures_;
        return std::exchange(total_at_last_try_, total) != total;
    };
    return prepare_sleep(has_changed) ? 0 : -FI_EAGAIN;
}

}  // namespace weir::ofi
