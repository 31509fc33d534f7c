// Ends operations early: cancellation, deadlines and lost peers.
#pragma once

#include "lib/protocol/receiver.hpp"

namespace weir {

class Endings {
public:
    Endings(Operations& operations, Receiver& receiver, Sessions& sessions)
        : operations_(operations), receiver_(receiver), sessions_(sessions) {}

    void cancel(void* user);
    // The operation completes with `status`, as soon as nobody else can touch its buffer. If memory runs out,
    // this throws and changes nothing.
    void stop(Operation& operation, weir_status status);
    void expire(Time time);
    void shrink() noexcept { by_user_ = decltype(by_user_)(); }
    // No transport holds the buffers.
    Aftermath fail_operations(Peer& peer, const Ending& ending) noexcept;

    // How long a peer may hold memory, with nothing moving, before its connection is dropped.
    static constexpr Time grace = 500 * millisecond;

private:
    Operation* find(void* user);
    void stop_flush(Operation& flush, weir_status status);
    void tell_peer(Operation& operation);
    bool allow_grace(Operation& operation) noexcept;
    void take_back(Operation& operation);
    void leave_queue(Operation& operation) noexcept;

    Operations& operations_;
    Receiver& receiver_;
    Sessions& sessions_;
    // Made only for an application that cancels much, so that posting costs nothing.
    std::vector<std::pair<void*, uint32_t>> by_user_;
    int scans_ = 0;
};

}  // namespace weir
