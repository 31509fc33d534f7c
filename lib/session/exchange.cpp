#include "lib/session/exchange.hpp"

namespace weir {
namespace {

constexpr int rounds_per_pump = 64;
// A link that is to be drained may still send a whole turn, so that each connection achieves something.
constexpr int drain_quantum = rounds_per_pump;

// Among many peers each is heard from seldom, and a prompt acknowledgement would follow every message.
Time ack_period(uint64_t links, uint32_t slowdown) {
    const Time for_links = std::max(std::min(links * 2 * millisecond, second), links * 100 * microsecond);
    return std::max(for_links * slowdown, 50 * millisecond);
}

}  // namespace

// ---- Sending ----

Pumped Exchange::pump(Connection& link) {
    using Said = Connection::Said;
    Pumped pumped;
    const auto went = [&](Flow flow) {
        pumped.moved |= flow == Flow::moved;
        pumped.again |= flow == Flow::blocked;
        return flow != Flow::blocked;
    };
    const bool may_open = link.state() == Link::State::greeting || link.is_up();
    if (may_open && link.said_ == Said::nothing && !went(send_open(link))) return pumped;
    if (!link.is_up() || (link.ack_flags_ && !went(send_ack(link)))) return pumped;

    if (link.retention_.has_watched()) take_count(link, link.peers_count_);
    if (link.said_ == Said::open) {
        if (paths_.has_news_for(link) && !went(paths_.tell(link))) return pumped;
        const Flow flow = send_rounds(link, pumped.moved);
        pumped.again = flow != Flow::idle;
        if (flow == Flow::idle && link.state() == Link::State::draining && link.tokens() == 0)
            went(send_bye(link));
    }
    if (link.is_up()) take_count(link, link.peers_count_);
    if (link.ack_due_ && link.is_up()) went(send_ack(link));
    finish_drain(link);
    return pumped;
}

[[gnu::noinline]] Flow Exchange::send_open(Connection& link) {
    std::byte* room = link.reserve(sizeof(wire::Open));
    if (!room) return Flow::blocked;
    wire::Open open{};
    sessions_.describe(link, open);
    open.head.taken = link.told_ = link.taken_;
    open.terms = events_.terms(link);
    if (link.was_dialled()) open.response = handshake_.response(link.nonce_);
    std::memcpy(room, &open, sizeof open);
    link.commit(sizeof open);
    link.said_ = Connection::Said::open;
    return Flow::moved;
}

[[gnu::noinline]] Flow Exchange::send_ack(Connection& link) {
    const uint32_t kept = link.ack_flags_ & wire::Ack::closing ? sessions_.kept(*link.session_) : 0;
    const Flow flow = link.tell(wire::Ack{{.flags = link.ack_flags_}, kept, link.unseen_});
    if (flow == Flow::moved) link.unseen_ = link.ack_flags_ = 0;
    return flow;
}

// A full ring ends a turn of frames, but nothing would end one of single copies.
Flow Exchange::send_rounds(Connection& link, bool& moved) {
    const uint64_t enough = link.single_copy_bytes() + Link::largest_single_copy;
    for (int round = 0; round < rounds_per_pump && link.single_copy_bytes() < enough; ++round) {
        if (!link.is_up()) return Flow::idle;
        const bool draining = link.state() == Link::State::draining;
        const Flow flow = events_.send_round(link, draining && link.quantum_ <= 0);
        if (flow != Flow::moved) return flow;
        moved = true;
        ++headway_;
        link.quantum_ -= link.quantum_ > 0;
        link.note_use(pace_.polls());
    }
    link.quantum_ = 0;
    return Flow::moved;
}

void Exchange::signal(Connection& link, uint8_t flags) {
    link.ack_flags_ |= flags;
    owe_ack(link);
}

void Exchange::ask_in(Connection& link) {
    link.session_->was_asked_in_ = true;
    signal(link, wire::Ack::call_in);
}

void Exchange::owe_ack(Connection& link) {
    link.ack_due_ = true;
    links_.wake(link);
}

// ---- Receiving ----

void Exchange::on_open(Connection& link, const wire::Open& open) {
    if (link.state() == Link::State::accepted) {
        wire::require(Handshake::same(open.response, handshake_.response(link.nonce_)),
                      "a wrong response to the challenge of WEIR_KEY");
    } else {
        wire::require(link.state() == Link::State::greeting && link.said_ == Connection::Said::open,
                      "an Open frame out of turn");
    }
    links_.open(link);
    link.heard_ = Connection::Said::open;
    sessions_.resume(link, open);
    events_.on_open(link, open.terms);
    if (link.rail().is_routed()) paths_.refresh_soon();
    // Our Open may have gone before the worker began to close.
    if (sessions_.is_closing()) signal(link, wire::Ack::closing);
}

uint8_t Exchange::on_frame(Connection& link, Bytes frame, size_t bulk) {
    const auto head = wire::peek<wire::AnyHead>(frame);
    wire::require(link.is_up() && (!link.has_heard_bye() || head.kind == wire::Kind::ack),
                  "a frame before its Open or after its Bye");
    if (head.kind == wire::Kind::ack && bulk == 0) {
        const auto ack = wire::take<wire::Ack>(frame);
        on_ack(link, ack);
        return ack.head.flags;
    }
    // A frame is not kept waiting for the sake of chunks that a later send can free as well.
    const bool can_wait = wire::is_counted(head.kind) && !link.retention_.has_watched();
    can_wait ? void(link.peers_count_ = head.taken) : take_count(link, head.taken);
    if (head.kind == wire::Kind::bye && bulk == 0) {
        on_bye(link, wire::take<wire::Bye>(frame));
        return 0;
    }
    if (head.kind == wire::Kind::port && bulk == 0) {
        Paths::hear(*link.session_, wire::take<wire::Port>(frame));
        return 0;
    }
    link.note_use(pace_.polls());
    ++headway_;
    events_.received(link, head.kind, frame, bulk);
    if (!wire::is_counted(head.kind)) return 0;
    link.payload_left_ = bulk;
    const bool is_costly = head.kind == wire::Kind::message && is_costly_to_keep(link, frame.size());
    link.ack_behind_payload_ = (head.flags & wire::wants_ack) || is_costly;
    on_payload(link, 0);
    return 0;
}

void Exchange::on_payload(Connection& link, size_t length) {
    link.payload_left_ -= length;
    if (link.payload_left_ > 0) return;
    ++link.taken_;
    ++counted_frames_;
    if (link.ack_behind_payload_) owe_ack(link);
}

void Exchange::on_done(Connection& link, void* token) {
    link.take_back_token();
    ++headway_;
    link.fruitful_ |= link.max_rdma() > 0;  // an RDMA transfer is done only when it has arrived
    if (link.tokens() == 0 && link.state() == Link::State::draining) links_.wake(link);
    events_.done(link, token);
}

[[gnu::noinline]] void Exchange::on_ack(Connection& link, const wire::Ack& ack) {
    if ((ack.head.flags & wire::Ack::closing) && !link.peer_closing_) {
        if (link.retention_.covers(ack.kept)) take_count(link, ack.kept);
        link.peer_closing_ = true;
    }
    take_count(link, ack.head.taken);
    link.uses_ += std::min(ack.unseen, Connection::most_weight);
    if (ack.head.flags & wire::Ack::call_in) link.session_->calls_in_ = true;
    if (ack.head.flags & wire::Ack::ping) signal(link, wire::Ack::pong);
    if (ack.head.flags & wire::wants_ack) owe_ack(link);
    finish_drain(link);
}

[[gnu::noinline]] void Exchange::take_count(Connection& link, uint32_t count) {
    link.peers_count_ = count;
    if (count == link.retention_.confirmed()) return;
    wire::require(link.retention_.covers(count), "a count of frames that is impossible");
    link.fruitful_ = true;
    ++headway_;
    sessions_.confirm(*link.session_, link.retention_, count, link.peer_closing_);
}

// ---- Draining ----

void Exchange::drain(Connection& link) {
    if (link.state() != Link::State::open) return;
    link.quantum_ = drain_quantum;
    links_.drain(link);
    events_.on_pause(link);
}

[[gnu::noinline]] Flow Exchange::send_bye(Connection& link) {
    const bool last = sessions_.is_leaving(*link.session_);
    const bool is_promoted = link.session_->claim_ == Session::Claim::earned;
    const uint8_t flags = (last ? wire::Bye::closing : 0) | (is_promoted ? wire::Bye::promoted : 0);
    if (link.tell(wire::Bye{{.flags = flags}}) == Flow::blocked) return Flow::blocked;
    link.said_ = Connection::Said::bye;
    link.said_last_ = last;
    return Flow::moved;
}

[[gnu::noinline]] void Exchange::on_bye(Connection& link, const wire::Bye& bye) {
    drain(link);
    link.heard_ = Connection::Said::bye;
    link.peer_going_ = bye.head.flags & wire::Bye::closing;
    if (link.peer_going_) link.quantum_ = 0;
    if ((bye.head.flags & wire::Bye::promoted) && link.bids_ > 0)
        link.session_->claim_ = Session::Claim::earned;
    if (link.told_ != link.taken_) owe_ack(link);
    finish_drain(link);
}

void Exchange::finish_drain(Connection& link) {
    const bool both_said_bye = link.said_ == Connection::Said::bye && link.has_heard_bye();
    if (link.is_up() && both_said_bye && link.retention_.empty() && link.told_ == link.taken_)
        sessions_.on_drained(link);
}

// ---- Late acknowledgements ----

uint64_t Exchange::arrivals() const {
    uint64_t count = counted_frames_;
    rails_.for_each([&](const Rail& rail) { count += rail.counters.messages_received; });
    return count;
}

Time Exchange::due() const { return arrivals() == arrivals_acked_ && !has_put_off_ ? never : next_acks_; }

// A link that has told its count since the last pass is likely to again, so it waits for one more.
void Exchange::on_time(Time time) {
    if (time < next_acks_ || due() == never) return;
    uint64_t links = 0;
    arrivals_acked_ = arrivals();
    has_put_off_ = false;
    rails_.for_each([&](Rail& rail) {
        links += rail.connections().used;
        for (Link& each : rail.links()) {
            auto& link = static_cast<Connection&>(each);
            if (!link.is_up()) continue;
            const bool is_talking = std::exchange(link.told_by_pass_, link.told_) != link.told_;
            if (link.told_ != link.taken_ && is_talking) {
                has_put_off_ = true;
            } else if (link.told_ != link.taken_) {
                link.told_by_pass_ = link.taken_;
                owe_ack(link);
            }
            if (link.peers_count_ != link.retention_.confirmed()) links_.wake(link);
        }
    });
    next_acks_ = time + ack_period(links, pace_.slowdown());
}

}  // namespace weir
