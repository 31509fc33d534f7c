#include "lib/session/departure.hpp"

namespace weir {
namespace {

// For the Bye of a peer that has confirmed everything. It is likely stopped.
constexpr Time bye_patience = 250 * millisecond;

}  // namespace

void Departure::begin() {
    sessions_.begin_closing();
    rails_.for_each([&](Rail& rail) {
        for (Link& link : rail.links()) {
            if (link.is_up())
                exchange_.signal(static_cast<Connection&>(link), wire::Ack::closing | wire::wants_ack);
        }
    });
}

bool Departure::part() {
    if (!sessions_.is_parting()) {
        sessions_.begin_parting();
        send_goodbyes();
    }
    bool gone = true;
    rails_.for_each([&](Rail& rail) {
        for (Link& link : rail.links()) gone &= part(static_cast<Connection&>(link));
    });
    return gone && !sessions_.has_interruptions() && send_goodbyes();
}

bool Departure::part(Connection& link) {
    if (link.probe_) return true;
    if (!link.session_ || link.is_ending() || !sessions_.is_leaving(*link.session_)) return false;
    if (link.state() == Link::State::open) {
        exchange_.drain(link);
    } else if (link.state() == Link::State::draining) {
        if (link.said_ == Connection::Said::bye && link.retention_.empty() &&
            now() - link.since() > bye_patience)
            sessions_.drop(link);
    } else if (!sessions_.is_interrupted(*link.session_)) {
        sessions_.abandon(link);
    }
    return false;
}

// To the peers with no connection. False if some must stay.
bool Departure::send_goodbyes() {
    bool to_all = true;
    peers_.states().for_each([&](Session& session) {
        if (!session.is_live()) return;
        if (session.link_ || sessions_.is_interrupted(session) || !sessions_.is_leaving(session)) {
            to_all = false;
            return;
        }
        Rail& rail = probes_.rail_for(session);
        if (!rails_.is_to_self(rail)) probes_.send(session, Probe::Errand::goodbye, rail);
        Sessions::take_leave(session);
    });
    return to_all;
}

// If part() was never true, a peer that it still waited for has kept back the goodbyes of others.
bool Departure::say_goodbyes() {
    send_goodbyes();
    probes_.cancel_stale();
    return !probes_.has_goodbyes();
}

const Session* Departure::find_owed() {
    const Session* owed = nullptr;
    peers_.states().for_each([&](const Session& session) {
        const Retention* sent = owed ? nullptr : sessions_.retention(session);
        if (sent && sent->has_unconfirmed(wire::Kind::message)) owed = &session;
    });
    return owed;
}

bool Departure::has_moved() {
    uint64_t undelivered = 0;
    rails_.for_each([&](Rail& rail) {
        for (const Link& link : rail.links()) undelivered += link.undelivered();
        for (const Link& stripe : rail.stripes()) undelivered += stripe.undelivered();
    });
    const bool has_moved = exchange_.headway() != headway_ || undelivered < undelivered_;
    headway_ = exchange_.headway();
    undelivered_ = undelivered;
    return has_moved;
}

}  // namespace weir
