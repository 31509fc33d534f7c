#include "lib/progress/dispatcher.hpp"

namespace weir {

// ---- Sessions ----

Demand Dispatcher::demand(Session& session) {
    Peer& peer = Peer::of(session);
    if (peer.operations == 0 && !peer.excused) return peer.envelopes > 0 ? Demand::messages : Demand::none;
    const bool has_traffic = !peer.control.empty() || !peer.streams.empty() || !peer.fetches.empty() ||
                             Initiator::can_start(peer) || (!peer.messages.empty() && !peer.held) ||
                             peer.excused;
    return has_traffic ? Demand::traffic : Demand::waiting;
}

void Dispatcher::on_begin(Session& session, const Beginning& beginning) {
    if (!to_.rails.is_to_self(to_.rails[session.last_rail()]))
        to_.losses.on_begin(Peer::of(session), beginning);
}

Aftermath Dispatcher::on_end(Session& session, const Ending& ending) noexcept {
    Peer& peer = Peer::of(session);
    to_.credits.holds.on_end(peer);
    peer.withdrawn = 0;
    Initiator::on_end(peer);
    to_.regions.on_end(peer);
    const bool has_gap = to_.receiver.drop_requests(peer, ending.status != WEIR_ERR_CANCELED);
    Aftermath aftermath = to_.endings.fail_operations(peer, ending);
    aftermath.reported = to_.losses.on_end(peer, ending, aftermath.reported);
    peer.after_gap |= has_gap && !aftermath.reported;
    if (ending.status == WEIR_ERR_CANCELED) to_.receiver.discard_messages(&peer);
    to_.receiver.bring_back(peer);
    return aftermath;
}

void Dispatcher::on_merge(Session& named_session, Session& kept_session,
                          const std::function<void()>& finish) {
    Peer& named = Peer::of(named_session);
    Peer& kept = Peer::of(kept_session);
    to_.express.remove(kept.handle());
    kept.requests.take(named.requests);
    kept.messages.take(named.messages);
    kept.backlog += named.backlog;
    List<Operation> receives;
    to_.receiver.reassign(named, kept, receives);
    to_.operations.for_each(&named, [&](Operation& operation) { to_.operations.assign(operation, &kept); });
    to_.losses.on_forget(named);
    finish();
    while (Operation* receive = receives.pop_front()) to_.receiver.start(*receive);
}

// ---- Connections ----

wire::Terms Dispatcher::terms(Connection& link) {
    return std::bit_cast<wire::Terms>(to_.credits.first_credit(Channel::of(link)));
}

void Dispatcher::on_open(Connection& connection, const wire::Terms& terms) {
    Channel& link = Channel::of(connection);
    link.choose_path();
    Initiator::on_open(link.peer());
    to_.credits.on_open(link, std::bit_cast<wire::Credit>(terms));
}

void Dispatcher::on_pause(Connection& link) noexcept {
    Channel::of(link).takes_short_path = false;
    to_.express.remove(link.session()->handle());
}

void Dispatcher::on_close(Connection& connection, bool drained) noexcept {
    RmaChannel& link = RmaChannel::of(connection);
    to_.credits.on_close(link, drained);
    to_.regions.on_close(link);
    if (drained) return;
    to_.initiator.on_broken(link);
    to_.transfers.on_broken(link);
}

// ---- Sending ----

// Control frames overtake all else. Then messages, requests, fetches and bulk data get a turn each.
Flow Dispatcher::send_round(Connection& connection, bool link_only) {
    RmaChannel& link = RmaChannel::of(connection);
    if (link.main()) [[unlikely]]
        return to_.striping.send_next(link);
    if (const Flow flow = send_link_frame(link); flow != Flow::idle || link_only) return flow;
    if (const Flow flow = send_control(link); flow != Flow::idle || link.initiator.has_revocation())
        return flow;
    Flow flow = to_.sender.send_next(link);
    flow = std::min(flow, to_.initiator.start_next(link));
    if (Operation* receive = link.peer().fetches.first())
        flow = std::min(flow, to_.placements.fetch(link, *receive));
    return std::min(flow, send_stream(link));
}

Flow Dispatcher::send_link_frame(RmaChannel& link) {
    if (link.account.is_renewal_due()) return to_.credits.renew(link);
    if (link.target.has_frames_due()) return to_.regions.send_due(link);
    if (link.initiator.has_usage_due(link.state() != Link::State::open)) return Initiator::send_usage(link);
    return link.initiator.has_revocation() ? Initiator::confirm_revocation(link) : Flow::idle;
}

Flow Dispatcher::send_control(RmaChannel& link) {
    Operation* operation = link.peer().control.first();
    if (!operation) return Flow::idle;
    if (operation->step == Step::clearing) return to_.placements.send_clearance(link, *operation);
    const Bytes frame(operation->buffer.data(), operation->buffer.size());
    if (link.loads && wire::peek<wire::Kind>(frame) == wire::Kind::withdraw &&
        to_.striping.holds_back(link, wire::peek<wire::Withdraw>(frame)))
        return Flow::idle;
    if (link.post(frame) == Flow::blocked) return Flow::blocked;
    to_.operations.release(*operation);
    return Flow::moved;
}

Flow Dispatcher::send_stream(RmaChannel& link) {
    Operation* operation = link.peer().streams.first();
    if (!operation) return Flow::idle;
    if (operation->transfer.may_fault && !to_.regions.try_next_piece(link, *operation)) return Flow::moved;
    return operation->step == Step::accessing ? to_.initiator.proceed(link, *operation)
                                              : to_.sender.stream(link, *operation);
}

void Dispatcher::done(Connection& connection, void* token) {
    RmaChannel& link = RmaChannel::of(connection);
    if (link.main()) return to_.striping.on_done(link, *static_cast<Flight*>(token));
    if (link.tokens() == 0 && link.initiator.has_revocation()) to_.sessions.wake(link);
    to_.transfers.on_done(link, *static_cast<Piece*>(token));
}

// ---- Receiving. A malformed frame throws, and that ends the session ----

[[gnu::flatten]] void Dispatcher::received(Connection& connection, wire::Kind kind, Bytes frame,
                                           size_t bulk) {
    RmaChannel& link = RmaChannel::of(connection);
    if (link.main()) [[unlikely]]
        return receive_on_stripe(link, kind, frame, bulk);
    if (kind != wire::Kind::message || bulk != 0) [[unlikely]]
        return receive_other(link, kind, frame, bulk);
    const auto message = wire::take<wire::Message>(frame);
    to_.receiver.on_message(link, message, frame);
}

[[gnu::noinline]] void Dispatcher::receive_other(RmaChannel& link, wire::Kind kind, Bytes frame,
                                                 size_t bulk) {
    using enum wire::Kind;
    using wire::take;
    const bool has_payload = kind == data || kind == put;
    wire::require(bulk == 0 || (has_payload && bulk <= UINT32_MAX),
                  "a payload behind a frame that takes none");
    switch (kind) {
        case request_to_send: {
            const auto request = take<wire::RequestToSend>(frame);
            return to_.receiver.on_request(link, request, frame);
        }
        case clear_to_send: return to_.sender.on_clearance(link, take<wire::ClearToSend>(frame));
        case data: {
            const auto header = take<wire::Data>(frame);
            to_.placements.on_data(link, header, frame.size() + bulk);
            return land(link, frame);
        }
        case written: return to_.placements.on_written(link, take<wire::Written>(frame));
        case withdraw: return to_.receiver.on_withdraw(link, take<wire::Withdraw>(frame));
        case decline: return to_.sender.on_decline(link, take<wire::Decline>(frame));
        case put: {
            const auto header = take<wire::Put>(frame);
            if (bulk == 0 && header.sent == 0 && header.length == frame.size())
                return to_.regions.on_whole_put(link, header, frame);
            to_.regions.on_put(link, header, frame.size() + bulk);
            return land(link, frame);
        }
        case get: return to_.regions.on_get(link, take<wire::Get>(frame));
        case atomic: return to_.regions.on_atomic(link, take<wire::Atomic>(frame));
        case fence: return to_.regions.answer(link.peer(), take<wire::Fence>(frame).operation);
        case result: return to_.initiator.on_result(link, take<wire::Result>(frame));
        case credit: return to_.credits.on_credit(link, take<wire::Credit>(frame));
        case ask_lease: return to_.regions.on_ask_lease(link, take<wire::AskLease>(frame));
        case lease: return to_.initiator.on_lease(link, take<wire::Lease>(frame));
        case revoke: return to_.initiator.on_revoke(link, take<wire::Revoke>(frame));
        case revoked: return to_.regions.on_revoked(link, take<wire::Revoked>(frame));
        case keys: return Striping::on_keys(link, take<wire::Keys>(frame));
        case usage: return to_.regions.on_usage(link, take<wire::Usage>(frame));
        default: fail(WEIR_ERR_PROTOCOL, "it sent a frame of unknown kind {}", static_cast<int>(kind));
    }
}

[[gnu::noinline]] void Dispatcher::receive_on_stripe(RmaChannel& stripe, wire::Kind kind, Bytes frame,
                                                     size_t bulk) {
    if (kind == wire::Kind::slice) return to_.striping.on_slice(stripe, wire::take<wire::Slice>(frame), bulk);
    wire::require(kind == wire::Kind::landed && bulk == 0, "a frame that has no place on a stripe");
    to_.striping.on_landed(stripe, wire::take<wire::Landed>(frame));
}

// The part of a payload that came inside the frame.
void Dispatcher::land(RmaChannel& link, Bytes bytes) {
    while (!bytes.empty()) {
        size_t room = bytes.size();
        if (std::byte* place = destination(link, room)) std::memcpy(place, bytes.data(), room);
        bytes = bytes.subspan(room);
        placed(link, room);
    }
}

std::byte* Dispatcher::destination(Connection& connection, size_t& room) {
    RmaChannel& link = RmaChannel::of(connection);
    if (link.main()) {
        const wire::Slice& slice = link.loads->arriving;
        return slice.head.flags & wire::Slice::of_put
                   ? to_.regions.place(slice, link.loads->answers.back(), room)
                   : to_.placements.place(RmaChannel::of(link.main_connection()), slice, room);
    }
    return link.target.is_put_arriving() ? to_.regions.place(link, room) : to_.placements.place(link, room);
}

void Dispatcher::placed(Connection& connection, size_t length) {
    RmaChannel& link = RmaChannel::of(connection);
    if (link.main()) {
        const wire::Slice& slice = link.loads->arriving;
        if (!(slice.head.flags & wire::Slice::of_put))
            to_.placements.on_placed(Channel::of(link.main_connection()), slice, length);
        return to_.striping.on_placed(link, length);
    }
    link.target.is_put_arriving() ? to_.regions.on_placed(link, length)
                                  : to_.placements.on_placed(link, length);
}

}  // namespace weir
