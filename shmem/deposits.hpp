// A peer's writes into this process's memory, which cannot be recalled once the kernel has begun them.
//
// The writer's one system call raises a flag here, touches a gate, copies the payload and lowers the flag,
// and it ends at the first page that it cannot write. So a raised flag means that the kernel is at work,
// however the writer may be stopped or frozen as it leaves; and a shut gate lets no later payload in. Both
// pages are at random addresses, so a call that finds another program under this pid ends at once too.
#pragma once

#include "shmem/layout.hpp"
#include "shmem/mapping.hpp"
#include "support/descriptor.hpp"

namespace weir::shmem {

class Deposits {
public:
    // The hatch must outlast it.
    explicit Deposits(Hatch& hatch) : hatch_(hatch) {}

    // Lets the peer write. False if there is no place for the two pages.
    bool admit() noexcept;
    // The peer is to begin no more. `socket`, which ends if it dies in the midst of one, is kept meanwhile.
    void end(Descriptor socket) noexcept;
    // After end(): no payload can land any more.
    bool have_ended() noexcept;

private:
    bool shut_gate();
    bool is_flag_raised() const { return flag_->load(std::memory_order_acquire) != 0; }

    Hatch& hatch_;
    Mapping<std::atomic<uint8_t>> flag_;
    Mapping<uint8_t> gate_;
    bool was_asked_ = false;
    bool is_gate_shut_ = false;
    Descriptor lingering_;
};

}  // namespace weir::shmem
