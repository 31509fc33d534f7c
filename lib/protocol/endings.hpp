// Ends operations early: cancellation, deadlines and lost peers.
#pragma once

#include <string_view>

#include "lib/protocol/peer.hpp"

namespace weir {

class Worker;

class Endings {
public:
    explicit Endings(Worker& worker) : worker_(worker) {}

    void cancel(void* user);
    // The operation completes with `status`, as soon as nobody else can touch its buffer.
    void stop(Operation& operation, weir_status status);
    void expire(Time time);
    // No transport holds the buffers. Operations that have not begun are spared unless `everything`.
    void fail_operations(Peer& peer, weir_status status, std::string_view cause, bool everything);

    // How long a peer may hold memory, with nothing moving, before its connection is reset.
    static constexpr Time grace = 500 * millisecond;

private:
    Operation* find(void* user);
    bool allow_grace(Operation& operation);
    void leave_queue(Operation& operation);

    Worker& worker_;
    // Made only for an application that cancels much, so that posting costs nothing.
    std::vector<std::pair<void*, uint32_t>> by_user_;
    int scans_ = 0;
};

}  // namespace weir
