// The frames by which a session begins, keeps count on, and leaves a connection.
#pragma once

#include "lib/link/greeting.hpp"

namespace weir::wire {

// What the layer above says first on each connection.
using Terms = std::array<std::byte, 24>;

// The session that a worker last ended with this peer.
struct Former {
    uint32_t session = 0;
    uint32_t taken = 0;
    uint32_t promised = 0;  // if so many of its frames arrived, every send that had completed did
};

// Each side's first frame, the dialler's first. head.taken says where the other is to go on.
struct Open {
    static constexpr uint8_t live = 0x1;     // the dialler's: `session` is agreed, and not only proposed
    static constexpr uint8_t closing = 0x2;  // as in Ack
    Head<Kind::open> head;
    uint32_t session;
    uint32_t cut;  // how much of the payload of the last frame taken never came
    uint32_t kept;
    Former former;
    Terms terms;
    Signature response;  // the dialler's, with a key: of the reply's challenge
};

// Carries head.taken when no other frame does. It alone may follow a Bye.
struct Ack {
    static constexpr uint8_t closing = 0x1;  // the worker drops messages that follow the first `kept` frames
    static constexpr uint8_t ping = 0x2;     // asks for a pong
    static constexpr uint8_t pong = 0x4;
    static constexpr uint8_t promote = 0x8;  // on a cold link: the worker has a connection for this session
    // A dial may not reach the peer. So whenever that has no link, it is to ask whether it is wanted.
    static constexpr uint8_t call_in = 0x10;
    Head<Kind::ack> head;
    uint32_t kept;
    uint32_t unseen;  // the weight of its accesses by RDMA since its last Ack
};

// One of its sender's ports, in place of whatever it has said of that one before.
struct Port {
    Head<Kind::port> head;
    uint32_t megabits;
    std::array<uint8_t, 16> place;
    weir_part part;
    uint8_t transport;
    uint8_t position;
    uint8_t unused[6];
};

// The dialler's first frame on a stripe.
struct Join {
    Head<Kind::join> head;
    Signature response;  // as in Open
};

// Each side's last frame on a connection that is drained.
struct Bye {
    static constexpr uint8_t closing = 0x1;   // the worker itself is going
    static constexpr uint8_t promoted = 0x2;  // the session's next link is to be a connection
    Head<Kind::bye> head;
};

}  // namespace weir::wire
