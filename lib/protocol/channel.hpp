// A connection as the protocol extends it: its credit, and the payloads that pass through it.
#pragma once

#include <optional>

#include "lib/protocol/copy_choice.hpp"
#include "lib/protocol/frames.hpp"
#include "lib/protocol/loads.hpp"
#include "lib/protocol/peer.hpp"
#include "lib/session/connection.hpp"

namespace weir {

struct Credit {
    int64_t messages = 0;
    int64_t bytes = 0;
};

// What a message costs in bytes of credit. The smallest are part of their envelope.
inline size_t eager_cost(size_t length) { return length > WEIR_INJECT_SIZE ? length : 0; }

// One connection's credit, both ways.
class Account {
public:
    bool may_send() const { return held_.messages > 0; }
    bool fits_eagerly(size_t length) const {
        return length <= WEIR_INJECT_SIZE ||
               (length <= max_eager_ && static_cast<int64_t>(length) <= held_.bytes);
    }
    size_t max_eager() const { return max_eager_; }
    void spend(size_t length) {
        held_.messages -= 1;
        if (length > WEIR_INJECT_SIZE) held_.bytes -= static_cast<int64_t>(length);
    }

    // One more message of this cost would call for a renewal.
    bool is_running_low(size_t cost) const {
        return lent_.messages - 1 <= low_.messages ||
               (cost > 0 && lent_.bytes - static_cast<int64_t>(cost) < low_.bytes);
    }
    // Nearly half of the loan is spent, and a message of this length from the peer would call for its
    // renewal.
    bool is_near_renewal(size_t length) const {
        const auto cost = static_cast<int64_t>(length);
        return length > WEIR_INJECT_SIZE && renews_early_ && lent_.bytes - cost < low_.bytes &&
               4 * cost <= low_.bytes;
    }
    void charge(size_t cost) { lent_.messages -= 1, lent_.bytes -= static_cast<int64_t>(cost); }
    bool is_renewal_due() const { return renewal_due_ || unsent_; }
    void call_for_renewal() { renewal_due_ = true; }
    void repeat_hold() {
        if (!is_renewal_due()) unsent_ = wire::Credit{{.flags = wire::Credit::held}};
    }
    bool awaits_bytes() const { return request_ == Request::made; }
    // The peer's budget may have room again.
    void forget_refusal() {
        if (request_ == Request::refused) request_ = Request::none;
    }

private:
    friend class Credits;
    enum class Request : uint8_t { none, made, refused };

    size_t max_eager_ = 0;
    Credit held_;    // what we may still send
    Credit lent_;    // what the peer may still send,
    Credit low_;     // the level at which that is renewed,
    Credit booked_;  // and what the budgets still set aside for it
    std::optional<wire::Credit> unsent_;
    bool renewal_due_ = false;
    bool wants_bytes_ = false;
    bool renews_early_ = false;  // the transport can send two frames as one
    Request request_ = Request::none;
    uint32_t asked_ = 0;  // bytes that the peer wants, until it is answered
};

// Part of an operation's buffer that the transport holds. It is the transport's token.
struct Piece : Hook<> {
    Operation* operation = nullptr;
    uint64_t offset = 0;
    bool by_rdma = false;
};

// What the Transfers know of one connection.
class Pipeline {
public:
    uint32_t advances() const { return advances_; }
    void advance() { ++advances_; }

private:
    friend class Transfers;

    List<Piece> pieces_;        // oldest first
    uint32_t advances_ = 0;     // pieces of payload moved, either way
    bool receipt_due_ = false;  // a send waits for an acknowledgement that nothing has asked for
    uint64_t unasked_ = 0;      // bytes sent since then
};

struct Channel : Connection {
    static Channel& of(Connection& link) { return static_cast<Channel&>(link); }
    Peer& peer() const { return Peer::of(*session()); }

    // There is room for its copy. False if the link is full.
    [[gnu::always_inline]] bool post_message(uint32_t options, uint64_t tag, uint64_t data,
                                             const void* payload, size_t length) {
        const uint32_t head = static_cast<uint8_t>(wire::Kind::message) | wire::flags_for(options) << 8;
        return post_short(head, tag, data, payload, length);
    }

    // Each counts a message with so much payload.
    void count_departure(size_t length, uint64_t polls) {
        account.spend(length);
        count_use();
        note_use(polls);
        rail().counters.messages_sent += 1;
        bytes_sent += length;
    }
    void count_message(size_t length, uint64_t polls) {
        count_use();
        note_use(polls);
        rail().counters.messages_received += 1;
        bytes_received += length;
    }

    void choose_path() { takes_short_path = state() == State::open && peer().is_plain_sender(); }

    bool takes_short_path = false;  // a message may arrive by it
    Account account;
    Pipeline pipeline;
    uint64_t arriving_for = 0;                // the operation whose Data is arriving
    std::unique_ptr<Loads> loads;             // null until stripes are used
    std::unique_ptr<CopyChoice> copy_choice;  // null until a buffer is offered
};

inline Channel* Peer::channel() const { return static_cast<Channel*>(link()); }

inline bool is_receiving(const Operation& operation) {
    return operation.kind == WEIR_RECEIVE &&
           (operation.step == Step::fetching || operation.step == Step::clearing ||
            operation.step == Step::receiving);
}

// The peer may be writing there by RDMA until it answers, or the connection on which it was cleared has gone.
inline bool is_open_to_writes(const Operation& operation) {
    const Connection* link = operation.peer ? operation.peer->link() : nullptr;
    return operation.step == Step::receiving && link && link->serial() == operation.transfer.rdma_link;
}

}  // namespace weir
