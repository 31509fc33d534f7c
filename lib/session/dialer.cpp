#include "lib/session/dialer.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

constexpr Time first_back_off = 100 * microsecond;
// Up to 0.2 s; but a worker that stays busy may have thousands of diallers, which wait up to 1.6 s.
constexpr uint8_t most_doublings = 11;
constexpr uint8_t most_doublings_when_busy = 14;
constexpr uint8_t most_broken_greetings = 3;
// Silence on one transport is waited out only so long while another remains to be tried.
constexpr uint32_t patience_before_falling_ms = 5'000;
constexpr uint32_t least_patience_ms = 1'000;

}  // namespace

Dialer::Dialer(Worker& worker)
    : worker_(worker), timeout_ms_(worker.context.settings.number("CONNECT_TIMEOUT")) {}

bool Dialer::has_traffic(Peer& peer) {
    return !peer.control.empty() || !peer.streams.empty() || Initiator::can_start(peer) ||
           (!peer.messages.empty() && !peer.held) || peer.excused;
}

bool Dialer::has_work(Peer& peer) const {
    return worker_.stage != Worker::Stage::parting && (peer.sought || has_traffic(peer));
}

void Dialer::want(Peer& peer) {
    if (is_in_the_way(peer)) List<Peer>::remove(peer);
    if (peer.resting || List<Peer>::contains(peer)) return;
    unrouted_.push_back(peer);
    worker_.connector.stir();
}

void Dialer::route_waiting() {
    while (Peer* peer = unrouted_.pop_front()) route(*peer);
}

void Dialer::route(Peer& peer) {
    if (peer.link || peer.resting) return;
    if (!has_work(peer)) return stand_down(peer);
    if (worker_.peers.address(peer.handle).identity() == worker_.address.identity()) {
        return worker_.rail_to_self().dialers.push_back(peer);
    }
    Rail* const knock_rail = peer.doubted || !has_traffic(peer) ? worker_.knocks.rail_for(peer) : nullptr;
    if (peer.knocking && !knock_rail)
        peer.dial_began = 0;  // a knock that gives way uses none of a dial's time
    peer.knocking = knock_rail;
    if (knock_rail) return knock_rail->dialers.push_back(peer);
    if (worker_.names.must_meet(peer)) {
        try {
            if (!worker_.names.resolve(peer)) return back_off(peer);
            return worker_.names.door().dialers.push_back(peer);
        } catch (const std::exception&) {
            weir_reason reason;
            const weir_status status = explain_exception(reason);
            return give_up(peer, status, reason.text);
        }
    }
    if (peer.closed) return give_up(peer, WEIR_ERR_PEER_CLOSED, "it closed its worker");
    if (Rail* rail = next_rail(peer, peer.rail)) {
        peer.rail = rail->index;
        return rail->dialers.push_back(peer);
    }
    const Trail trail = trails_[&peer];
    give_up(peer, trail.status,
            trail.text.empty()
                ? "it has no transport in common with this worker; check WEIR_TRANSPORTS at both ends"
                : trail.text);
}

// Its work has ended early, so the next dial has its whole time.
void Dialer::stand_down(Peer& peer) {
    List<Peer>::remove(peer);
    peer.dial_began = peer.doubts = 0;
    peer.doubted = false;
}

Rail* Dialer::next_rail(const Peer& peer, size_t from) {
    const Address& address = worker_.peers.address(peer.handle);
    for (; from < worker_.rails.size(); ++from) {
        Rail& rail = *worker_.rails[from];
        if (rail.driver.carries_data() && address.part(rail.transport.id)) return &rail;
    }
    return nullptr;
}

// What is left of the timeout, since a dial may be abandoned for its slot and made again.
uint64_t Dialer::patience_ms(Peer& peer, Link::State state) {
    if (peer.knocking && worker_.knocks.needs_witness(peer)) return Knocks::witness_timeout / millisecond;
    if (!peer.dial_began) peer.dial_began = worker_.milliseconds();
    const bool last = state != Link::State::dialing || peer.proven || !next_rail(peer, peer.rail + 1);
    const uint32_t whole = last ? timeout_ms_ : std::min(timeout_ms_, patience_before_falling_ms);
    const uint32_t spent = std::min(worker_.milliseconds() - peer.dial_began, whole);
    return std::max(whole - spent, std::min(whole, least_patience_ms));
}

void Dialer::dial(Rail& rail, Peer& peer) {
    if (!has_work(peer)) return stand_down(peer);
    const Address& address = worker_.peers.address(peer.handle);
    using enum Link::State;
    const bool to_self = address.identity() == worker_.address.identity();
    const Link::State state = to_self                         ? greeting
                              : peer.knocking                 ? knocking
                              : worker_.names.must_meet(peer) ? meeting
                                                              : dialing;
    const wire::Hello hello =
        state == meeting    ? worker_.handshake.hello(wire::Purpose::meet, 0)
        : state == knocking ? worker_.handshake.hello(wire::Purpose::knock, address.identity(), peer.session)
                            : worker_.handshake.hello(wire::Purpose::link, address.identity());
    const weir_dial dial{.size = sizeof dial,
                         .incarnation = state == meeting ? 0 : address.incarnation(),
                         .part = state == meeting ? worker_.names.part(peer)
                                                  : address.part(rail.transport.id).value_or(weir_part{}),
                         .hello = &hello,
                         .hello_length = sizeof hello,
                         .timeout_ms = patience_ms(peer, state)};

    Connector& connector = worker_.connector;
    Link& link = connector.create(rail, peer, state);
    link.nonce = hello.nonce;
    weir_reason reason{};
    const weir_status status =
        rail.transport.connect(rail.endpoint, &dial, link.owner(), &link.carrier, &reason);
    if (status == WEIR_OK) {
        link.open_due = to_self;  // it needs no introduction
        return connector.wake(link);
    }
    connector.discard(link);
    if (status == WEIR_ERR_LIMIT && connector.starve(rail, reason.text)) return rail.dialers.push_front(peer);
    if (status == WEIR_AGAIN) return back_off(peer);
    if (state == knocking) return worker_.knocks.on_failed(peer, status, reason.text);
    fall(rail, peer, status, reason.text);
}

void Dialer::on_reply(Link& link, bool accepted, Bytes bytes) {
    wire::require(link.is_unanswered(), "a second reply to one dial");
    const auto reply = wire::take<wire::Reply>(bytes);
    wire::require(reply.magic == wire::magic, "a reply that is not weir's");
    Rail& rail = *link.rail;
    Peer& peer = *link.peer;
    if (link.state == Link::State::knocking) {
        if (reply.verdict == wire::Verdict::alive) return worker_.knocks.on_alive(link, reply);
        worker_.connector.abandon(link);
        if (reply.verdict == wire::Verdict::closed) return on_refusal(rail, peer, reply);
        return worker_.knocks.on_failed(peer, WEIR_ERR_UNREACHABLE, {});
    }
    const bool meeting = link.state == Link::State::meeting;
    if (reply.verdict != (meeting ? wire::Verdict::met : wire::Verdict::welcome) || accepted == meeting) {
        worker_.connector.abandon(link);
        return on_refusal(rail, peer, reply);
    }
    if (!worker_.handshake.is_genuine(reply, link.nonce)) {
        fail(WEIR_ERR_ACCESS, "it does not hold this worker's WEIR_KEY; set the same at both ends");
    }
    peer.dial_began = 0;
    worker_.peers.remember_process(peer, reply.pid, text_of(reply.host));
    if (meeting) {
        const Address address = worker_.handshake.address_in(reply);
        worker_.connector.abandon(link);
        trails_.erase(&peer);
        return worker_.names.on_met(peer, address);
    }
    link.nonce = reply.challenge;
    link.open_due = true;
    worker_.connector.change(link, Link::State::greeting);
    worker_.connector.wake(link);
    worker_.connector.stir();
}

void Dialer::on_refusal(Rail& rail, Peer& peer, const wire::Reply& reply) {
    using enum wire::Verdict;
    switch (reply.verdict) {
        case busy: peer.dial_began = 0; return back_off(peer, true);
        case closed: peer.closed = true; return give_up(peer, WEIR_ERR_PEER_CLOSED, "it closed its worker");
        case wrong_key:
            return give_up(peer, WEIR_ERR_ACCESS,
                           "its WEIR_KEY differs from this worker's; set the same at both ends");
        case too_many_guests:
            return give_up(peer, WEIR_ERR_LIMIT,
                           "it admits no more workers that it has not added; raise WEIR_MAX_GUESTS there");
        case unable:
            return fall(rail, peer, WEIR_ERR_UNREACHABLE, "it could not make a connection; its log says why");
        case wrong_worker:
            return fall(rail, peer, WEIR_ERR_UNREACHABLE,
                        "another worker answers there: it has restarted, or its address leads elsewhere from "
                        "this host");
        default:
            return fall(rail, peer, WEIR_ERR_PROTOCOL,
                        fmt::format("it speaks wire version {} and did not follow ours, {}", reply.version,
                                    wire::version));
    }
}

void Dialer::on_broken(Link& link, weir_status status, std::string_view cause) {
    Rail& rail = *link.rail;
    Peer& peer = *link.peer;
    if (link.state == Link::State::knocking) {
        worker_.connector.abandon(link);
        // One that a stopped peer's kernel had accepted is dropped when that peer is killed; the next is
        // refused.
        if (status == WEIR_AGAIN && peer.witnessed && peer.attempts < most_doublings) return back_off(peer);
        return worker_.knocks.on_failed(peer, status, cause);
    }
    // Our Open may be lost, and with it the word that the peer is no longer held back.
    peer.excused |= link.state == Link::State::greeting;
    // A peer that has been here before is plainly alive if it drops a dial, only too busy to say so.
    if (status == WEIR_AGAIN && peer.session) peer.dial_began = worker_.milliseconds();
    // An acceptor may drop a link before it has heard from us, so a break then says little. A new dial will
    // tell.
    const bool retry = link.state == Link::State::greeting
                           ? status == WEIR_ERR_PEER_LOST && ++peer.broken_greetings < most_broken_greetings
                           : status == WEIR_AGAIN && worker_.milliseconds() - peer.dial_began < timeout_ms_;
    worker_.connector.abandon(link);
    if (retry) return back_off(peer);
    fall(rail, peer, status, cause);
}

void Dialer::on_open(Link& link) {
    Peer& peer = *link.peer;
    const auto trail = trails_.find(&peer);
    Rail* fault = link.dialled && trail != trails_.end() ? trail->second.first_fault : nullptr;
    if (fault && !std::exchange(fault->warned_of_fall, true)) {
        worker_.context.log(WEIR_LOG_WARNING, "reaching {} over {}, which is slower ({})",
                            worker_.describe(peer), link.rail->driver.name(), trail->second.text);
    }
    const bool proven = link.dialled || peer.proven;
    const uint8_t rail = peer.rail;
    reset(peer);
    peer.proven = proven;
    peer.rail = proven ? rail : 0;
    peer.attempts = 0;
    peer.deaf = false;
    peer.closed = false;
}

void Dialer::reset(Peer& peer) {
    trails_.erase(&peer);
    worker_.names.unmeet(peer);
    List<Peer>::remove(peer);
    peer.rail = peer.broken_greetings = 0;
    peer.dial_began = 0;
    peer.doubts = 0;
    peer.proven = peer.sought = peer.resting = peer.knocking = peer.doubted = false;
}

void Dialer::fall(Rail& rail, Peer& peer, weir_status status, std::string_view cause) {
    Trail& trail = trails_[&peer];
    trail.text += fmt::format("{}{}: {}", trail.text.empty() ? "" : "; ", rail.driver.name(), cause);
    if (status == WEIR_ERR_LIMIT || status == WEIR_ERR_ACCESS || status == WEIR_ERR_PROTOCOL)
        trail.status = status;
    peer.dial_began = 0;
    peer.broken_greetings = 0;
    if (worker_.names.must_meet(peer) ? !worker_.names.try_next_part(peer) : peer.proven) {
        return give_up(peer, trail.status, std::string(trail.text));
    }
    if (!worker_.names.must_meet(peer)) {
        if (status != WEIR_ERR_UNSUPPORTED && !trail.first_fault) trail.first_fault = &rail;
        ++peer.rail;
    }
    want(peer);
}

void Dialer::give_up(Peer& peer, weir_status status, const std::string& cause) {
    const bool was_there = peer.session != 0 && status == WEIR_ERR_UNREACHABLE;
    worker_.sessions.lose(peer, was_there ? WEIR_ERR_PEER_LOST : status, cause);
    back_off(peer);
}

void Dialer::back_off(Peer& peer, bool busy) {
    peer.attempts = std::min(peer.attempts, busy ? most_doublings_when_busy : most_doublings);
    const Time span = first_back_off << peer.attempts++;
    const Time time = now();
    const Time until = time + span / 2 + mix(time, peer.handle) % span;
    rests_.emplace(until, peer.handle);
    List<Peer>::remove(peer);
    peer.resting = true;
    peer.rest = static_cast<uint32_t>(until);
    worker_.connector.stir_at(until);
}

void Dialer::end_rests(Time time) {
    for (; !rests_.empty() && rests_.top().first <= time; rests_.pop()) {
        Peer* peer = worker_.peers.state_if_current(rests_.top().second);
        if (!peer || !peer->resting || peer->rest != static_cast<uint32_t>(rests_.top().first)) continue;
        peer->resting = false;
        worker_.connector.wake(*peer);
    }
    if (!rests_.empty()) worker_.connector.stir_at(rests_.top().first);
}

}  // namespace weir
