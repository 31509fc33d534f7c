// Moves the payload of a large operation piece by piece, and keeps count of what the transport holds.
#pragma once

#include "lib/link/link.hpp"

namespace weir {

enum class Direction { write, read };

struct Remote {
    uint64_t address;
    uint64_t key;
};

// One frame: the header, then bytes of the buffer.
Flow send_copy(Link& link, Bytes header, Buffer& buffer, size_t offset, size_t length);

// Each piece starts at the operation's `done`, and advances it.
class Transfers {
public:
    explicit Transfers(Worker& worker) : worker_(worker) {}

    // Up to `most` bytes behind the header. Gives how many, or 0 if the link is full.
    size_t send_piece(Link& link, Operation& operation, Bytes header, uint64_t most);

    // Pins the next piece, of up to `most` bytes, and gives its length; 0 means that it is to be copied.
    size_t pin(Link& link, Operation& operation, uint64_t most, uint32_t access);
    // From the pin if there is one, and then the operation leaves its queue until the piece is done.
    Flow start_rdma(Link& link, Operation& operation, Direction direction, Remote remote, size_t length);
    // A read whose bytes are dropped: it ends only when earlier writes are visible.
    Flow read_back(Link& link, Operation& operation, const wire::Lease& lease);
    void on_done(Link& link, Operation& operation);

    // It has more to move.
    void resume(Operation& operation);
    // It has no more to move, and completes when the transport has let go.
    void end(Operation& operation);

private:
    void lend(Link& link, Operation& operation);

    Worker& worker_;
};

}  // namespace weir
