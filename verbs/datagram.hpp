// The datagrams by which links are made and ended, and those that carry a cold link's frames. Any of them may
// be lost, repeated or overtaken.
//
// A dialler draws an even random epoch, and the acceptor's end of that link has the next number. Each
// datagram names the epoch of the end that it is for, so none can be mistaken for another link's.
#pragma once

#include <cstddef>

#include "verbs/address.hpp"

namespace weir::verbs {

enum class Message : uint8_t {
    request,   // terms and a hello; repeated until it is answered
    wait,      // the request was heard, and has no answer yet
    accept,    // terms and a reply
    refuse,    // a reply
    closed,    // the sender has no such link, or no longer, and has nothing in flight on it
    bind,      // XRC: frames will come through this pair; with no target, a request to make one
    bound,     // XRC: agreed; with no target, there is no room to make one
    evicted,   // XRC: the sender has stopped this target
    closing,   // XRC: the sender is ending the link, and still has requests in flight; repeated
    finished,  // XRC: the same, with none; it keeps its target until it hears this too, or `closed`
    retire,    // XRC: the sender wants this target back, once the requests in flight are through
    retired,   // XRC: nothing more will come through this pair
    packet,    // cold: it is a Packet, and not a Datagram
};

enum class Carrier : uint8_t { rc, xrc, datagrams };

// What each end of a link tells the other.
struct Terms {
    uint32_t index;  // of the link, to come back as each frame's immediate data
    uint32_t max_frame;
    uint32_t max_transfer;
    uint32_t number;  // RC: the queue pair; XRC: the shared receive queue; cold: the longest datagram
    uint32_t psn;
    uint32_t probe_key;  // XRC: memory that a probe may write
    uint64_t probe_address;
    uint8_t reads_served;
    Carrier carrier;
    uint8_t unused[6];
};

inline bool sound(const Terms& terms) {
    return terms.max_frame >= WEIR_MIN_FRAME && terms.max_transfer >= 2 * WEIR_MIN_FRAME &&
           terms.reads_served > 0 && terms.carrier <= Carrier::datagrams &&
           (terms.carrier != Carrier::datagrams || terms.number >= WEIR_MIN_FRAME);
}

struct Binding {
    uint32_t generation;  // of the initiator's pair
    uint32_t initiator;
    uint32_t psn;
    uint32_t target;
    uint32_t unused;
    uint32_t insist;  // bind: make room if there is none
};

struct Datagram {
    static constexpr uint8_t present_version = 1;

    uint8_t version = present_version;
    Message message{};
    uint8_t greeting_length = 0;
    uint8_t unused[2]{};
    Address from{};
    uint64_t epoch = 0;
    Terms terms{};
    Binding binding{};
    uint8_t greeting[WEIR_MAX_GREETING]{};

    size_t length() const { return offsetof(Datagram, greeting) + greeting_length; }
    // Whether a worker that has no such link should say `closed`.
    bool asks_about_link() const {
        using enum Message;
        return message == accept || message == bind || message == closing || message == finished ||
               message == retire || message == packet;
    }
};
static_assert(sizeof(Datagram) == 104 + WEIR_MAX_GREETING, "no padding travels");

// A cold link is a stream of frames, each behind its length and padded to 8, cut into numbered packets. This
// heads each, and begins as a Datagram does. One with no bytes behind it has no number of its own, and only
// informs.
struct Packet {
    static constexpr uint32_t most_window = 32;

    uint8_t version = Datagram::present_version;
    Message message = Message::packet;
    uint8_t window = 0;     // how many packets may follow those received
    uint8_t waiting = 0;    // how many its sender has ready, from `sequence` on
    uint8_t crowd : 5 = 0;  // the bit width of the number of its sender's cold links
    uint8_t asks : 1 = 0;   // for an answer, which one with bytes always does
    uint8_t answers : 1 = 0;
    uint8_t unused : 1 = 0;
    Address from{};
    uint64_t epoch = 0;
    uint32_t sequence = 0;
    uint32_t received = 0;  // all before this one,
    uint32_t beyond = 0;    // and a bit for each that follows it
    uint32_t sent_at = 0;   // in microseconds, by its sender's clock
    uint32_t echo = 0;      // that of the packet that it answers
    uint32_t reserved = 0;
};
static_assert(sizeof(Packet) == 64 && offsetof(Packet, epoch) == offsetof(Datagram, epoch));

inline uint64_t other_end(uint64_t epoch) { return epoch ^ 1; }

}  // namespace weir::verbs
