// Counts the operations that have ended, well and badly.
#pragma once

#include "waitable.hpp"

namespace weir::ofi {

class Counter : public Member<Counter, fid_cntr>, public Waitable {
public:
    static int open(Domain& domain, const fi_cntr_attr& attributes, fid_cntr*& counter, void* context);

    bool is_in_use() const { return is_attached_or_awaited(); }
    int control(int command, void* value);
    int try_wait();

    void count(bool success) {
        ++(success ? successes_ : failures_);
        stirred_ = true;
    }

private:
    using Tally = uint64_t Counter::*;

    Counter(Domain& domain, const fi_cntr_attr& attributes, void* context);
    void progress();

    template <Tally tally>
    static uint64_t read(fid_cntr* counter);
    template <Tally tally, bool relative>
    static int change(fid_cntr* counter, uint64_t value);
    static int wait(fid_cntr* counter, uint64_t threshold, int timeout_ms);

    uint64_t successes_ = 0;
    uint64_t failures_ = 0;
    uint64_t failures_read_ = 0;
    uint64_t total_at_last_try_ = 0;
};

}  // namespace weir::ofi
