// Writes into a peer's own memory, and the peer's into ours.
//
// A write that has begun cannot be recalled. But the kernel takes its target from the shared hatch, and a
// thread that is stopped is not in the call. So an end that has wiped the target need wait only for a peer
// that runs.
#pragma once

#include <weir/weir.h>

#include "shmem/layout.hpp"
#include "support/clock.hpp"
#include "support/descriptor.hpp"

namespace weir::shmem {

class Deposits {
public:
    // The hatches must outlast it. 0 is the pid of a process that this one cannot see.
    Deposits(Hatch& in, Hatch& out, pid_t pid) : in_(in), out_(out), pid_(pid) {}

    // `socket` ends when the peer does.
    weir_status write(int socket, uint64_t address, const void* from, size_t length);

    // Lets the peer write. False if a stop of its could not be seen from here.
    bool admit() noexcept;
    // No write begins after this. It keeps the socket while one may be under way.
    void shut(Descriptor socket) noexcept;
    // After shut(): the peer can write no more.
    bool have_ended() noexcept;

private:
    enum class Admission : uint8_t { unasked, given, impossible };

    bool is_peer_stopped() const;

    Hatch& in_;
    Hatch& out_;
    const pid_t pid_;
    Admission admission_ = Admission::unasked;
    bool is_refused_ = false;  // by the kernel, which may log each refusal
    Time seen_alive_ = 0;
    Descriptor lingering_;
};

}  // namespace weir::shmem
