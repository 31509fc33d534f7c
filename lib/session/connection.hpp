// A link as a session uses it: each frame carries our count, and each counted frame is retained.
#pragma once

#include <string>

#include "lib/link/link.hpp"
#include "lib/session/frames.hpp"
#include "lib/session/retention.hpp"
#include "lib/session/session.hpp"
#include "support/copy.hpp"
#include "support/prefetch.hpp"

namespace weir {

struct Probe;

// What a sender wants to hear of a frame.
struct Receipt {
    bool watched = false;  // tell the layer above when it is confirmed
    bool at_once = false;  // ask the peer to acknowledge it now
};

class Connection : public Link {
public:
    static Connection& of(weir_owner* owner) { return static_cast<Connection&>(Link::of(owner)); }

    Session* session() const { return session_; }  // null once the session is free to have another
    // These three are a stripe's.
    Connection& main_connection() const { return static_cast<Connection&>(*main()); }
    uint8_t far_port() const { return far_port_; }
    void count_striped(uint64_t length) {
        fruitful_ = true;
        rail().port_counters(port()).striped_bytes += length;
    }
    // How many of its own it has had.
    uint32_t stripes_opened() const { return stripes_opened_; }  // of a stripe: up to itself

    // It is open, and its own Open has gone.
    bool is_flowing() const { return state() == State::open && said_ == Said::open; }
    // The peer will start nothing more on it.
    bool has_heard_bye() const { return heard_ == Said::bye; }

    // Each message and one-sided operation, either way, counts toward earning a connection, and so does each
    // 256 KiB of a payload.
    void count_use() { ++uses_; }
    void count_payload(uint64_t length) { uses_ += weight(length); }
    // The peer will have to be told of this one, since it went by RDMA.
    void count_unseen_use(uint64_t length) { unseen_ = std::min(unseen_ + 1 + weight(length), most_weight); }

    void prefetch() const { prefetch_span(short_part(), &retention_ + 1); }

    // A frame that ends with the connection.
    template <typename Frame>
    Flow tell(Frame frame, bool is_more_next = false) {
        frame.head.taken = taken_;
        if (!send(bytes_of(frame), is_more_next)) return Flow::blocked;
        note_told(frame.head.kind);
        return Flow::moved;
    }

    // A counted frame that is its own record.
    Flow post(Bytes frame) {
        if (!make_room(frame.size(), true)) return Flow::blocked;
        std::byte* room = reserve(frame.size());
        if (!room) return Flow::blocked;
        auto head = wire::peek<wire::AnyHead>(frame);
        head.taken = taken_;
        if (retention_.is_on_slip()) head.flags |= wire::wants_ack;
        std::memcpy(room, frame.data(), frame.size());
        std::memcpy(room, &head, sizeof head);
        commit(frame.size());
        retention_.append(frame, false);
        note_told(head.kind);
        return Flow::moved;
    }
    template <typename Frame>
    Flow post(const Frame& frame) {
        return post(bytes_of(frame));
    }

    // A counted frame whose record is a memo. send(header) sends it.
    template <typename Frame, typename Memo, typename Send>
    Flow post(Frame frame, const Memo& memo, Send&& send, const Receipt& receipt) {
        static_assert(sizeof memo <= RetentionBudget::slip_size);
        if (!make_room(sizeof memo, true)) return Flow::blocked;
        frame.head.taken = taken_;
        if (receipt.at_once || retention_.is_on_slip()) frame.head.flags |= wire::wants_ack;
        if (!send(bytes_of(frame))) return Flow::blocked;
        retention_.append(bytes_of(memo), receipt.watched);
        note_told(frame.head.kind);
        return Flow::moved;
    }

    // A counted frame that is retained whole, payload and all, needs room in the budget.
    bool has_room_for_copy(size_t length) const { return retention_.has_room(length); }
    bool make_room_for_copy(size_t length) noexcept { return make_room(length, false); }
    // There is room. fill(place) writes the payload.
    template <typename Frame, typename Fill>
    Flow post_copy(Frame frame, size_t length, Fill&& fill) {
        std::byte* room = reserve(sizeof frame + length);
        if (!room) return Flow::blocked;
        frame.head.taken = told_ = taken_;
        std::memcpy(room, &frame, sizeof frame);
        fill(room + sizeof frame);
        commit(sizeof frame + length);
        uint32_t head = 0;
        std::memcpy(&head, &frame, sizeof head);
        std::byte* record = retention_.append(head, sizeof frame + length);
        constexpr size_t rest = sizeof frame - sizeof frame.head;
        std::memcpy(record, bytes_of(frame).last(rest).data(), rest);
        fill(record + rest);
        return Flow::moved;
    }
    // The same for a head, two words and a payload. The copy follows the send, and so adds nothing to
    // latency.
    [[gnu::always_inline]] bool post_short(uint32_t head, uint64_t second, uint64_t third,
                                           const void* payload, size_t length) {
        if (length > most_copied && keeps_payloads()) [[unlikely]]
            return post_kept(head, second, third, payload, length);
        if (!send_short(head | uint64_t{taken_} << 32, second, third, payload, length)) [[unlikely]]
            return false;
        told_ = taken_;
        const size_t whole = 3 * sizeof second + length;
        std::byte* record = retention_.append(head, whole);
        std::memcpy(record, &second, sizeof second);
        std::memcpy(record + sizeof second, &third, sizeof third);
        copy_bytes(record + 2 * sizeof second, payload, length);
        if (!retention_.has_room(whole)) [[unlikely]]
            make_room_for_copy(whole);
        return true;
    }

    // A counted frame with no flag of the session's has been taken by a shorter way. Its count is checked
    // later.
    void count_arrival(uint32_t peers_count) {
        ++taken_;
        peers_count_ = peers_count;
    }

private:
    friend class Admission;
    friend class Connections;
    friend class Departure;
    friend class Dialer;
    friend class Exchange;
    friend class KeepAlives;
    friend class Paths;
    friend class Probes;
    friend class Promotions;
    friend class Sessions;
    friend class Stripes;

    // The last of a side's own frames that has passed.
    enum class Said : uint8_t { nothing, open, bye };
    // Why it is going.
    enum class Fate : uint8_t {
        none,
        dropped,  // by this side, and the session goes on
        failed,   // its path did, and the session goes on
        fatal     // the session ends with it
    };

    // So short a payload costs next to nothing to copy.
    static constexpr size_t most_copied = WEIR_INJECT_SIZE;
    static constexpr uint32_t most_weight = 1 << 16;
    static uint32_t weight(uint64_t length) { return std::min<uint64_t>(length >> 18, most_weight); }

    bool make_room(size_t length, bool essential) noexcept {
        return retention_.has_room(length) || find_room(length, essential);
    }
    bool find_room(size_t length, bool essential) noexcept;
    bool post_kept(uint32_t head, uint64_t second, uint64_t third, const void* payload, size_t length);
    // How much is missing of the last frame that began to arrive, on this connection or an earlier one.
    uint32_t cut() const { return payload_left_ ? payload_left_ : taken_ == cut_at_ ? inherited_cut_ : 0; }
    void inherit_cut(uint32_t cut) { inherited_cut_ = cut, cut_at_ = taken_; }
    // A message may reach the peer by a way that leaves its count for later, so it answers no request for
    // one.
    void note_told(wire::Kind kind) {
        told_ = taken_;
        ack_due_ &= kind == wire::Kind::message;
    }

    uint32_t taken_ = 0;
    uint32_t told_ = 0;
    uint32_t peers_count_ = 0;
    Said said_ = Said::nothing;
    Said heard_ = Said::nothing;
    bool ack_due_ = false;
    uint8_t ack_flags_ = 0;  // for an Ack that must go first
    uint32_t uses_ = 0;      // since the last review
    uint32_t unseen_ = 0;
    uint32_t told_by_pass_ = 0;  // the last one for late acknowledgements
    Session* session_ = nullptr;
    Retention retention_;

    uint64_t payload_left_ = 0;  // of the frame that is arriving
    uint64_t to_drop_ = 0;       // the same, counted even once the link is ending
    bool ack_behind_payload_ = false;
    uint32_t inherited_cut_ = 0;
    uint32_t cut_at_ = 0;

    bool peer_closing_ = false;  // its acknowledgements no longer confirm messages
    bool peer_going_ = false;    // its Bye was its last
    bool said_last_ = false;     // so was ours
    bool fruitful_ = false;      // something of ours has got through
    int quantum_ = 0;            // rounds of frames that may still go before the Bye

    wire::Purpose purpose_{};
    Probe* probe_ = nullptr;
    wire::Nonce nonce_{};  // the hello's, then the reply's challenge
    Time probed_ = 0;
    Time challenged_ = 0;   // when the peer first dialled in its place
    Time next_return_ = 0;  // when to ask again whether a better rail works
    uint8_t returns_tried_ = 0;
    bool verifying_ = false;
    uint8_t verifications_left_ = 8;            // after the first; enough for each address of a part
    weir_status verdict_on_address_ = WEIR_OK;  // how verifying failed, while a pong is awaited

    Time next_bid_ = 0;  // when it may again ask to be promoted
    uint8_t bids_ = 0;
    uint8_t notices_ = 0;  // times that it has been asked for its unseen uses, since its slot is wanted
    Time idle_since_ = 0;
    uint32_t frames_seen_ = 0;   // both ways, when it last was not
    uint32_t traffic_seen_ = 0;  // its rail's, then

    uint8_t ports_told_ = 0;
    uint8_t near_port_ = 0;  // by position: a stripe's two ends, and whence any link was dialled
    uint8_t far_port_ = 0;
    uint32_t stripes_opened_ = 0;
    Time wanted_stripes_at_ = 0;
    Time next_stripe_dials_ = 0;

    Fate fate_ = Fate::none;
    weir_status status_ = WEIR_OK;
    std::string cause_;
};

}  // namespace weir
