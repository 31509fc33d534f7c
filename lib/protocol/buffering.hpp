// Sends that are too long for a frame, and yet so short that MPI libraries buffer them. Programs count on
// that, so one that goes unmatched for a moment is copied and completes. Until then it costs no copy.
#pragma once

#include "lib/protocol/operations.hpp"

namespace weir {

class Buffering {
public:
    explicit Buffering(Operations& operations) : operations_(operations) {}

    // It has been announced, and leaves the list as it takes its next step. A completed send cannot be
    // canceled.
    void consider(Operation& send) {
        constexpr uint32_t deciding = WEIR_NO_CANCEL | WEIR_MATCHED | WEIR_DELIVERED | WEIR_QUIET;
        if (send.buffer.size() < too_long && (send.flags & deciding) == WEIR_NO_CANCEL && send.is_visible())
            unmatched_.push_back(send);
    }

    Time due() const { return unmatched_.empty() ? never : unmatched_.front().began + patience; }
    void on_time(Time time) {
        while (due() <= time) operations_.complete_from_copy(*unmatched_.pop_front());
    }

private:
    static constexpr size_t too_long = 64 << 10;  // Open MPI's eager limit on TCP, the highest in common use
    static constexpr Time patience = millisecond;

    Operations& operations_;
    List<Operation> unmatched_;
};

}  // namespace weir
