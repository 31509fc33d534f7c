// The frames of messages and their flow control.
#pragma once

#include "lib/base/wire.hpp"

namespace weir::wire {

// Flags of Message and RequestToSend.
inline constexpr uint8_t has_data = 0x1;
inline constexpr uint8_t untagged = 0x2;

inline uint8_t flags_for(uint32_t options) {
    static_assert(WEIR_WITH_DATA >> 2 == has_data && WEIR_UNTAGGED >> 2 == untagged);
    return (options & (WEIR_WITH_DATA | WEIR_UNTAGGED)) >> 2;
}

inline uint32_t options_for(uint8_t flags) { return (flags & (has_data | untagged)) << 2; }

// An eager message; its payload follows.
struct Message {
    Head<Kind::message> head;
    uint64_t tag;
    uint64_t data;
};

// Begins a rendezvous: the payload stays at the sender until the message is matched.
struct RequestToSend {
    Head<Kind::request_to_send> head;
    uint64_t tag;
    uint64_t data;
    uint64_t length;
    uint64_t send;
};

// May follow a RequestToSend: the receiver is welcome to read the payload where it lies. It then reads the
// word at `pledge`, which holds pledge_for() as long as the send stands.
struct Offer {
    uint64_t address;
    uint64_t pledge;
};

inline uint64_t pledge_for(uint32_t session, uint64_t send) {
    return (send ^ session * 0x9e3779b97f4a7c15) | uint64_t{1} << 63;
}

// The receiver asks for the next `length` bytes. One that may yet decline them for now leaves `last` to
// another of these, for no bytes.
struct ClearToSend {
    static constexpr uint8_t last = 0x1;
    static constexpr uint8_t rdma = 0x2;  // they may be written or deposited at `address`, by this link only
    static constexpr uint8_t fetched = 0x4;  // it has read them itself, and they were the last
    static constexpr uint8_t striped = 0x8;  // the Keys just before it are for those bytes
    Head<Kind::clear_to_send> head;
    uint64_t send;
    uint64_t receive;
    uint64_t length;
    uint64_t address;
    uint64_t key;
};

// The next bytes for a receive or a get follow.
struct Data {
    Head<Kind::data> head;
    uint64_t operation;
};

// The next bytes for a receive or a get were placed by RDMA, or by slices.
struct Written {
    Head<Kind::written> head;
    uint64_t receive;
    uint64_t length;
};

// The keys, by the position of its sender's port, to the memory that the next ClearToSend or Lease names.
// head.code has a bit for each.
struct Keys {
    Head<Kind::keys> head;
    uint64_t keys[WEIR_MAX_RAILS];
};

// On a stripe. Bytes follow, for a receive or a get; or for a put, whose whole range it then
// names.
struct Slice {
    static constexpr uint8_t of_put = 0x1;
    static constexpr uint8_t written =
        0x2;  // no bytes follow: it only asks whether the RDMA writes before it are in place

    Head<Kind::slice> head;
    uint64_t target;  // the operation, or the region's key
    uint64_t offset;
    uint64_t length;
    uint64_t at;  // within the operation
};

// Answers each Slice in turn.
struct Landed {
    static constexpr uint8_t refused = 0x1;

    Head<Kind::landed> head;
    uint64_t region;  // the serial of the one that any of its bytes went to
};

// The sender gives up a rendezvous, and will send no more of it. It also answers a ClearToSend that crossed
// it.
struct Withdraw {
    static constexpr uint8_t matched = 0x1;  // `receive` is known
    static constexpr uint8_t rewound = 0x2;  // it gives up nothing, and only answers a Decline
    Head<Kind::withdraw> head;
    uint64_t send;
    uint64_t receive;
};

// The receiver wants no more of a rendezvous.
struct Decline {
    static constexpr uint8_t closing = 0x1;
    static constexpr uint8_t for_now = 0x2;  // it will be cleared again, from its first byte
    static constexpr uint8_t last = 0x4;     // of those; it wants an answer
    static constexpr uint8_t stalled = 0x8;  // no program chose this: the sender kept others from the buffer
    Head<Kind::decline> head;
    uint64_t send;
};

// Leave to send so many more messages, and so many more bytes of eager payload, on this connection.
struct Credit {
    static constexpr uint8_t held = 0x1;     // no more until further notice, even on a new connection
    static constexpr uint8_t request = 0x2;  // it only asks
    static constexpr uint8_t answer = 0x4;   // to `wanted`
    static constexpr uint8_t no_room = 0x8;  // for all of that
    Head<Kind::credit> head;
    uint32_t messages;
    uint32_t wanted;  // asks for bytes: the cost of messages that wait to go the other way
    uint64_t bytes;
};

}  // namespace weir::wire
