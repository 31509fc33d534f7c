// A peer's writes into this process's memory, which cannot be recalled once the kernel has begun them.
//
// The writer's one system call raises a flag here, touches a gate, copies the payload and lowers the flag.
// The kernel's locks keep those steps in order, and it gives up at the first page that it cannot write. So a
// shut gate lets no later payload in, and a writer that is held outside the call has its flag down. Both
// pages are at random addresses, which another program under this pid is most unlikely to have.
#pragma once

#include "shmem/layout.hpp"
#include "shmem/mapping.hpp"
#include "support/descriptor.hpp"

namespace weir::shmem {

class Deposits {
public:
    // The hatch must outlast it. 0 is the pid of a process that this one cannot see.
    Deposits(Hatch& hatch, pid_t writer) : hatch_(hatch), writer_(writer) {}

    // Lets the peer write. False if the end of its write to `buffer` could not be told from here.
    bool admit(const void* buffer) noexcept;
    // The peer is to begin no more. `socket`, which ends if it dies in the midst of one, is kept meanwhile.
    void end(Descriptor socket) noexcept;
    // After end(): no payload can land any more.
    bool have_ended() noexcept;

private:
    void open_hatch();
    bool is_flag_raised() const { return flag_->is_raised.load(std::memory_order_acquire) != 0; }
    bool try_shut_gate();
    bool has_writer_left_call() const;

    Hatch& hatch_;
    const pid_t writer_;
    Mapping<DepositFlag> flag_;  // both exist once the peer is admitted
    Mapping<uint8_t> gate_;
    bool was_asked_ = false;
    bool is_gate_shut_ = false;
    Descriptor lingering_;
};

}  // namespace weir::shmem
