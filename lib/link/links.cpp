#include "lib/link/links.hpp"

#include "lib/progress/pump.hpp"
#include "lib/worker.hpp"
#include "support/short_frame.hpp"

namespace weir {
namespace {

using enum Link::State;

// Frames that a link may still send once it is to be drained, so that each connection achieves something.
constexpr int drain_quantum = 64;

constexpr Time unsettled_span = 20 * millisecond;

}  // namespace

void Connector::wake(Peer& peer) {
    if (peer.link) return wake(*peer.link);
    worker_.dialer.want(peer);
}

[[gnu::noinline]] bool Connector::advance() {
    bool moved = false;
    if (std::exchange(stirred_, false)) {
        worker_.dialer.route_waiting();
        for (const auto& rail : worker_.rails) serve(*rail);
    }
    // Pumping one link may add others, or itself, but only ever takes its own out.
    for (Link* link = ready_.first(); link;) {
        bool again = false;
        if (link->state == doomed) {
            change(*link, closing);
            link->rail->transport.close(link->carrier, link->graceful);
            moved = true;
        } else if (link->state == knocking) {
            again = worker_.dialer.is_in_the_way(*link->peer);
            if (again) abandon(*link);
        } else if (link->state != closing) {
            const Pumped pumped = pump(worker_, *link);
            moved |= pumped.moved;
            again = pumped.again || link->state == doomed;
        }
        Link* next = ready_.after(*link);
        if (!again) List<Link, Ready>::remove(*link);
        link = next;
    }
    return moved || stirred_;
}

void Connector::on_time(Time time) {
    if (time < due_) return;
    due_ = never;
    worker_.dialer.end_rests(time);
    stir();
}

Link& Connector::create(Rail& rail, Peer& peer, Link::State state) {
    Link& link = links_.take();
    link.state = closing;
    ++in_flux_;
    link.worker = &worker_;
    link.rail = &rail;
    link.peer = &peer;
    link.serial = ++serials_;
    link.dialled = state != accepted;
    change(link, state);
    rail.links.push_back(link);
    rail.connections.add(1);
    List<Peer>::remove(peer);
    peer.link = &link;
    return link;
}

void Connector::discard(Link& link) {
    change(link, closing);
    if (link.peer) link.peer->link = nullptr;
    --in_flux_;
    --link.rail->connections.used;
    List<Link>::remove(link);
    List<Link, Ready>::remove(link);
    link = {};
    links_.give(link);
}

void Connector::change(Link& link, Link::State state) {
    if (link.peer) worker_.express.remove(link.peer->handle);
    link.rail->unanswered -= link.is_unanswered();
    in_flux_ += (link.state == open) - (state == open);
    link.state = state;
    link.flowing = state == open && !link.open_due;
    link.rail->unanswered += link.is_unanswered();
    link.since = now();
    unsettled_until_ = link.since + unsettled_span;
    worker_.pace.hurry();
}

Flow Connector::send_open(Link& link) {
    std::byte* room = link.reserve(sizeof(wire::Open));
    if (!room) return Flow::blocked;
    wire::Open open{.session = link.peer->session, .credit = worker_.credits.first_credit(link)};
    if (link.dialled) {
        open.proposal = link.proposal = random_nonzero<uint32_t>();
        open.response = worker_.handshake.response(link.nonce);
    }
    std::memcpy(room, &open, sizeof open);
    link.commit(sizeof open);
    link.open_due = false;
    link.flowing = link.state == Link::State::open;
    return Flow::moved;
}

void Connector::on_open(Link& link, const wire::Open& frame) {
    Peer& peer = *link.peer;
    uint32_t session = frame.session;
    if (link.state == accepted) {
        wire::require(Handshake::same(frame.response, worker_.handshake.response(link.nonce)),
                      "a wrong response to the challenge of WEIR_KEY");
        if (session == 0 || session != peer.session) session = frame.proposal;
        link.open_due = true;
    } else {
        wire::require(link.state == greeting && !link.open_due, "an Open frame out of turn");
        // A worker's link to itself hears its own Open.
        if (session == 0) session = link.proposal;
    }
    wire::require(session != 0, "an Open frame with no session");
    const weir_link& limits = *link.carrier;
    wire::require(limits.max_frame >= WEIR_MIN_FRAME, "a frame limit that is too small");
    const auto own_send = link.rail->transport.send;
    link.send_short = own_send ? own_send : send_in_steps<Link>;
    link.short_carrier = own_send ? link.carrier : reinterpret_cast<weir_link*>(link.owner());
    link.max_eager = limits.max_frame - sizeof(wire::Message);
    link.max_rdma = link.rail->driver.registrar() ? limits.max_rdma : 0;
    link.last_use = worker_.pace.polls();
    change(link, open);
    ++link.rail->counters.connects;
    if (std::exchange(peer.last_rail, link.rail->index + 1) != link.rail->index + 1) peer.witnessed = false;
    if (Log& log = worker_.context.log; log.wants(WEIR_LOG_DEBUG)) {
        log(WEIR_LOG_DEBUG, "connected to {} over {}", worker_.describe(peer), link.rail->driver.name());
    }
    worker_.dialer.on_open(link);
    if (session != peer.session) worker_.sessions.begin(peer, session);
    worker_.credits.on_credit(link, frame.credit);
    wake(link);
    stir();
}

void Connector::drain(Link& link) {
    if (link.state != open) return;
    change(link, leaving);
    link.quantum = drain_quantum;
    wake(link);
}

Flow Connector::send_bye(Link& link) {
    const uint8_t flags = worker_.stage == Worker::Stage::parting ? wire::Bye::closing : 0;
    if (link.send(wire::Bye{{.flags = flags}}) == Flow::blocked) return Flow::blocked;
    link.bye_sent = true;
    finish_drain(link);
    return Flow::moved;
}

void Connector::on_bye(Link& link, const wire::Bye& bye) {
    drain(link);
    link.bye_received = true;
    link.revoking.reset();  // a Bye follows the peer's last RDMA
    link.revoke_due = false;
    link.peer_closing = bye.head.flags & wire::Bye::closing;
    if (link.peer_closing) link.quantum = 0;
    finish_drain(link);
}

void Connector::finish_drain(Link& link) {
    if (!link.bye_sent || !link.bye_received) return;
    Peer& peer = *link.peer;
    worker_.sessions.on_drained(link);
    link.graceful = true;
    doom(link);
    detach(link);
    if (link.peer_closing) {
        peer.closed = true;
        worker_.sessions.lose(peer, WEIR_ERR_PEER_CLOSED, "it closed its worker");
    }
}

void Connector::abandon(Link& link) {
    doom(link);
    detach(link);
}

void Connector::break_link(Link& link, weir_status status, std::string_view cause) {
    if (link.is_ending()) return;
    if (link.is_up()) {
        // The peer's operations end only when the transport has let go of their buffers.
        link.failure = status == WEIR_AGAIN || status == WEIR_OK ? WEIR_ERR_PEER_LOST : status;
        doom(link);
        link.cause = fmt::format("over {}, {}", link.rail->driver.name(), cause);
    } else if (link.dialled) {
        worker_.dialer.on_broken(link, status, cause);
    } else {
        worker_.context.log(WEIR_LOG_INFO, "a dial from {} came to nothing: {}", worker_.describe(*link.peer),
                            cause);
        abandon(link);
    }
}

void Connector::on_closed(Link& link) noexcept {
    Peer* const peer = link.peer;
    const weir_status failure = link.failure;
    const std::string cause = std::move(link.cause);
    if (peer && link.unflushed) peer->unflushed = true;
    if (peer && (link.has_sent || link.unflushed)) peer->unconfirmed = true;
    link.rail->starved_until = 0;
    worker_.credits.take_back(link);
    discard(link);
    stir();
    weir_reason reason;  // with no memory for their completions, the operations end at the next failed dial
    if (peer) guarded(&reason, [&] { worker_.sessions.lose(*peer, failure, cause); });
}

void Connector::detach(Link& link) {
    Peer& peer = *std::exchange(link.peer, nullptr);
    peer.link = nullptr;
    worker_.dialer.want(peer);
}

void Connector::doom(Link& link) {
    change(link, doomed);
    wake(link);
    stir();
}

}  // namespace weir
