// Whether the later frames of a burst may wait for the next poll, and share a system call. They may while the
// caller has been coming back promptly; one that goes on to compute would leave them lying.
#pragma once

#include <algorithm>
#include <utility>

#include "support/clock.hpp"

namespace weir::tcp {

class Batching {
public:
    // More would save little, and a long burst would look like a caller that had gone away.
    static constexpr uint32_t most_frames = 256;

    bool is_on() const { return proof_due_ == 0; }

    // A frame waits, or has just been written where it would have waited.
    void note_follower() {
        ++followers_;
        if (since_ == 0 || !is_on()) since_ = now();
    }
    // A full batch has gone.
    void note_flush() { since_ = 0; }
    void note_poll() {
        if (since_ == 0) return;
        const bool was_late = now() - std::exchange(since_, 0) > longest_wait;
        const uint64_t proof = std::max<uint64_t>(std::exchange(followers_, 0), most_frames);
        proof_due_ = was_late ? whole_proof : proof_due_ - std::min(proof_due_, proof);
    }

private:
    static constexpr Time longest_wait = 300 * microsecond;
    // Eight bursts in a row that a poll follows promptly, or fewer that are so long that their system calls
    // cost more than a wrong guess would.
    static constexpr uint64_t whole_proof = uint64_t{8} * most_frames;

    Time since_ = 0;
    uint64_t followers_ = 0;
    uint64_t proof_due_ = whole_proof;
};

}  // namespace weir::tcp
