// What Striping keeps: on a link, the payloads that its stripes are moving; on a stripe, its share of them.
#pragma once

#include <deque>
#include <list>
#include <optional>

#include "lib/link/link.hpp"
#include "lib/protocol/frames.hpp"
#include "lib/protocol/operation.hpp"

namespace weir {

struct Piece;

struct Remote {
    uint64_t address;
    uint64_t key;
};

// A stretch of one operation's buffer, which is cut into slices as stripes have room.
struct Load {
    Piece* token;
    Operation* operation;
    std::span<std::byte> bytes;
    Direction direction = Direction::write;
    wire::Slice heading{};  // without RDMA: that of its first slice
    uint64_t address = 0;   // with RDMA: where its first byte is at the peer
    HeldKeys keys{};
    size_t cut = 0;
    uint32_t flights = 0;
    bool is_readable = false;  // there
    bool is_refused = false;   // or its lease has been revoked
};

// A slice on its way.
struct Flight {
    Load* load;
    size_t length;
    Time began;
    uint8_t awaited;  // of the transport's letting go, and the proof that it is in place
    bool awaits_answer = false;
    std::byte read_back{};
};

struct Loads {
    // Of a link.
    std::list<Load> queue;
    std::optional<wire::Keys> keys;  // for the clearance or the lease that follows

    // Of a stripe that this worker has dialled.
    std::deque<Flight> flights;
    uint64_t backlog = 0;         // their bytes
    std::optional<Remote> fence;  // the last byte of the last, while nothing has followed that write
    // Fading sums, whose ratio is its speed.
    double bytes_moved = 0;
    double time_taken = 0;
    Time last_landing = 0;

    // Of one that the peer has.
    wire::Slice arriving{};
    uint64_t missing = 0;
    std::deque<wire::Landed> answers;  // the last is of the slice that is arriving, if one is
};

}  // namespace weir
