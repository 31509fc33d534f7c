// The core's side of one connection.
//
//   dialler:   dialing -> greeting -+-> open -> leaving -+-> doomed -> closing
//   acceptor:             accepted -+                    any state may go straight to doomed
//
// Meetings and knocks are dials that are always refused.
// Nothing but the two Open frames travels before `open`, so an earlier end loses nothing.
#pragma once

#include <optional>
#include <string>

#include "lib/base/wire.hpp"
#include "lib/link/rail.hpp"
#include "lib/protocol/peer.hpp"

namespace weir {

// The outcome of an attempt to send one frame. That of several attempts is the least of theirs.
enum class Flow { moved, blocked, idle };

struct Credit {
    int64_t messages = 0;
    int64_t bytes = 0;
};

// What a message costs of credit. The smallest are part of their envelope.
inline size_t eager_cost(size_t length) { return length > WEIR_INJECT_SIZE ? length : 0; }

// Where the payload of the present frame goes.
struct Arrival {
    uint64_t remaining = 0;
    uint64_t operation = 0;  // ours for Data; the peer's for Put
    bool is_put = false;
    bool last = false;  // it is to be answered
    wire::Refusal refusal{};
    uint64_t key = 0;
    uint64_t offset = 0;
};

struct Ready;  // the list of links with something to do

struct Link : Hook<>, Hook<Ready> {
    enum class State : uint8_t {
        meeting,
        knocking,
        dialing,
        greeting,
        accepted,
        open,
        leaving,
        doomed,
        closing
    };

    static Link& of(weir_owner* owner) { return *reinterpret_cast<Link*>(owner); }
    static Link& of(weir_link* short_carrier) { return *reinterpret_cast<Link*>(short_carrier); }
    weir_owner* owner() { return reinterpret_cast<weir_owner*>(this); }

    bool is_up() const { return state == State::open || state == State::leaving; }
    bool is_ending() const { return state >= State::doomed; }
    bool is_unanswered() const { return state <= State::dialing; }

    std::byte* reserve(size_t length) {
        return static_cast<std::byte*>(rail->transport.reserve(carrier, length));
    }
    void commit(size_t length) { rail->transport.commit(carrier, length); }

    template <typename Frame>
    Flow send(const Frame& frame) {
        return send(bytes_of(frame));
    }

    Flow send(Bytes frame) {
        std::byte* room = reserve(frame.size());
        if (!room) return Flow::blocked;
        std::memcpy(room, frame.data(), frame.size());
        commit(frame.size());
        return Flow::moved;
    }

    bool fits_whole(size_t length) const {
        return length <= WEIR_INJECT_SIZE ||
               (length <= max_eager && static_cast<int64_t>(length) <= allowed.bytes);
    }

    // Counts a message that has left with so much payload.
    void spend(size_t length, uint64_t polls) {
        allowed.messages -= 1;
        has_sent = true;
        if (length > WEIR_INJECT_SIZE) allowed.bytes -= static_cast<int64_t>(length);
        last_use = polls;
        rail->counters.messages_sent += 1;
        rail->counters.bytes_sent += length;
    }

    void count_arrival(size_t length, uint64_t polls) {
        last_use = polls;
        rail->counters.messages_received += 1;
        rail->counters.bytes_received += length;
    }

    State state{};
    bool flowing = false;  // open, and its own Open has gone
    bool has_sent = false;
    Worker* worker = nullptr;
    Rail* rail = nullptr;
    weir_link* carrier = nullptr;
    // The transport's send() and the carrier; or, if it has none, the core's own and this link.
    decltype(weir_transport::send) send_short = nullptr;
    weir_link* short_carrier = nullptr;
    Peer* peer = nullptr;  // null once the peer is free to have another link
    size_t max_eager = 0;
    size_t max_rdma = 0;
    uint64_t last_use = 0;  // in polls

    Credit allowed;  // what we may still send
    Credit lent;     // what the peer may still send,
    Credit low;      // the level at which that is renewed,
    Credit booked;   // and what the budgets still set aside for it
    std::optional<wire::Credit> unsent_credit;
    bool renewed = false;
    bool credit_due = false;
    bool wants_bytes = false;

    Arrival arrival;
    uint32_t transfers = 0;  // tokens with the transport
    uint32_t advances = 0;   // pieces of payload moved

    // As initiator.
    std::vector<wire::Lease> leases;
    bool lease_asked = false;
    std::optional<uint64_t> revoked_due;
    bool unflushed = false;  // no read has followed the last RDMA write
    // As target.
    std::optional<uint64_t> lease_due;
    std::optional<uint64_t> revoking;  // a key whose revocation is not confirmed,
    bool revoke_due = false;           // or not even sent

    uint64_t serial = 0;
    Time since = 0;  // of the present state
    Time probed = 0;
    bool dialled = false;
    bool open_due = false;
    uint32_t proposal = 0;
    wire::Nonce nonce{};  // the hello's, then the reply's challenge

    int quantum = 0;  // frames that may still go before the Bye
    bool bye_sent = false;
    bool bye_received = false;
    bool peer_closing = false;

    bool graceful = false;
    weir_status failure = WEIR_OK;  // befalls the peer once the transport has let go
    std::string cause;
};

}  // namespace weir
