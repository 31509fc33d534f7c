#include "lib/session/keep_alives.hpp"

namespace weir {
namespace {

constexpr Time watchful_period = 200 * millisecond;
constexpr Time idle_period = 2 * second;
constexpr Time idle_period_per_link = 50 * millisecond;  // of those that are cold
constexpr Time period_per_session = millisecond;         // since a sweep looks at each
constexpr Time unconfirmed_lifetime = 5 * second;        // of a link that was accepted and has had no Open
constexpr Time suspect_silence = 300 * millisecond;
constexpr size_t probes_per_sweep = 8;  // beyond free slots; each may cost an eviction
constexpr size_t most_probes_per_sweep = 200;
constexpr uint32_t longest_pause = 2048;    // beats
constexpr uint32_t pause_for_callers = 15;  // beats; theirs come much sooner
constexpr Time first_return = 250 * millisecond;
constexpr int most_return_doublings = 3;

// Visits the sessions once round from `cursor`, until `visit` has returned true `most` times.
template <typename Visit>
bool go_round(Store<Session>& sessions, uint32_t& cursor, size_t most, Visit&& visit) {
    const uint32_t size = sessions.size();
    for (uint32_t left = size; left > 0 && most > 0; --left) {
        cursor = (cursor + 1) % size;
        Session& session = sessions[cursor];
        if (!session.is_vacant() && visit(session)) --most;
    }
    return most == 0;
}

bool is_due(const Recollection& session, Time time, uint32_t first_pause) {
    const uint32_t pause = std::min((first_pause + 1) << session.pause_doublings_, longest_pause) - 1;
    return static_cast<uint16_t>(Recollection::beats(time) - session.seen_at_) >= pause;
}

}  // namespace

Time KeepAlives::due(bool awaited, uint32_t slowdown) const {
    const bool watchful = awaited || calls_in_ || sessions_.has_departures() || sessions_.is_closing() ||
                          liveness_.has_outages() || links_.in_flux() > 0 || surplus_guests() > 0;
    Time period = peers_.states().size() * period_per_session;
    if (!liveness_.has_outages()) period *= slowdown;  // sweeps keep the clock that those are timed by
    return swept_ + (watchful ? std::clamp(period, watchful_period, idle_period) : idle_period);
}

void KeepAlives::sweep(Time time) {
    swept_ = time;
    verifications_left_ = verifications_per_sweep;
    liveness_.awake_clock();
    probes_.cancel_stale();
    rails_.for_each([&](Rail& rail) {
        if (rails_.is_to_self(rail)) return;
        for (Link& link : rail.links()) check(static_cast<Connection&>(link), time);
    });

    shed_guests();

    // A peer with no connection is asked while it is waited on, and a guest at leisure.
    const uint64_t spare = spare_slots();
    calls_in_ = false;
    go_round(peers_.states(), waiting_cursor_, probes_per_sweep + spare, [&](Session& session) {
        const bool calls_in = session.calls_in_ && !session.link_;
        calls_in_ |= calls_in;
        return (calls_in || events_.demand(session) >= Demand::waiting) &&
               visit(session, time, session.was_asked_in_ && !calls_in ? pause_for_callers : 0);
    });
    const uint32_t guests_pause = watches_guests_ ? 8 : 256;
    peers_.wake_guests(1 + spare,
                       [&](const Recollection& guest) { return is_due(guest, time, guests_pause); });
    go_round(peers_.states(), guest_cursor_, 1 + spare, [&](Session& session) {
        return session.is_live() && peers_.is_guest(session) && visit(session, time, guests_pause);
    });
    peers_.states().for_each([&](Session& session) {
        if (!probes_.has(session)) sessions_.let_lie(session);
    });
}

uint64_t KeepAlives::spare_slots() const {
    uint64_t spare = most_probes_per_sweep;
    for (const auto& rail : rails_) {
        if (rail->carries_data()) spare = std::min<uint64_t>(spare, rail->for_callers().free_slots() / 2);
    }
    return spare;
}

// ---- Connections ----

void KeepAlives::check(Connection& link, Time time) {
    if (link.is_ending()) return;
    if (link.state() == Link::State::accepted) {
        if (time > link.since() + std::max(unconfirmed_lifetime, link.rail().long_wait()))
            sessions_.abandon(link);
        return;
    }
    const bool is_open = link.state() == Link::State::open;
    const bool awaited =
        !is_open || !link.retention_.empty() || events_.demand(*link.session_) >= Demand::waiting;
    const Time crowds_period =
        link.rail().is_cold() && !watches_guests_ ? link.rail().connections().used * idle_period_per_link : 0;
    if (awaited || time >= link.probed_ + std::max(idle_period, crowds_period)) {
        link.probed_ = time;
        link.probe();
    }
    if (!is_open || sessions_.is_closing()) return;
    if (link.fruitful_ && liveness_.has_outages()) liveness_.end_outage(*link.session_);
    verify(link);
    try_to_return(link, time);
}

void KeepAlives::on_open(Connection& link) {
    Session& session = *link.session_;
    if (rails_.is_to_self(link.rail())) return;
    probes_.cancel(session.handle_);
    session.pause_doublings_ = 0;
    link.next_return_ = now() + (first_return << session.relapses_);
    verify(link);
}

// While the peer is known to live, finds out whether a refusal at its tcp address could be believed later.
void KeepAlives::verify(Connection& link) {
    Session& session = *link.session_;
    if (session.trust_ != Session::Trust::unknown || link.verifying_ || verifications_left_ == 0) return;
    Rail& rail = probes_.rail_for(session);
    if (!rail.reaches_kernels() || !rail.has_spare_slot() || probes_.has(session) ||
        !peers_.address(session.handle_).part(rail.transport.id))
        return;
    // Such a dial is likely to meet silence, and must not make the pool evict.
    if (session.is_elsewhere_ && rail.free_slots() < rail.slots() / 4) return;
    --verifications_left_;
    link.verifying_ = true;
    probes_.send(session, Probe::Errand::verify, rail);
}

// The better rails take turns.
void KeepAlives::try_to_return(Connection& link, Time time) {
    Session& session = *link.session_;
    if (!session.fallen_ || link.rail().index == 0 || time < link.next_return_ || probes_.has(session))
        return;
    Rail& rail = rails_[link.returns_tried_ % link.rail().index];
    const int doublings = std::min(link.returns_tried_ / link.rail().index, most_return_doublings);
    ++link.returns_tried_;
    if (!peers_.address(session.handle_).part(rail.transport.id) || !rail.for_callers().has_spare_slot())
        return;
    link.next_return_ = time + (first_return << doublings);
    probes_.send(session, Probe::Errand::go_back, rail);
}

// ---- Peers with no connection ----

// A dial on a silent rail would not show a kill.
void KeepAlives::on_break(Session& session) {
    if (!session.is_live()) return;
    Rail& rail = probes_.rail_for(session);
    if (rail.index + 1 != session.last_rail_) probes_.send(session, Probe::Errand::keep_alive, rail);
}

bool KeepAlives::on_call(Session& session, const Rail& rail) {
    if (!session.was_asked_in_ || (session.link_ && session.link_->state() != Link::State::dialing))
        return false;
    session.seen_at_ = Session::beats(now());
    session.pause_doublings_ = crowding();
    session.sought_ = false;
    liveness_.note_life(session);
    return rail.carries_data() && sessions_.needs_connection(session);
}

bool KeepAlives::visit(Session& session, Time time, uint32_t first_pause) {
    const Connection* link = session.link_;
    if ((link && link->state() != Link::State::dialing) || sessions_.is_leaving(session)) return false;
    const bool is_dialling = link || session.sought_ || sessions_.needs_connection(session);
    if (!session.is_live()) {
        if (is_dialling) return false;
        session.sought_ = true;
        sessions_.want(session);
        return true;
    }
    if (!is_due(session, time, first_pause) || probes_.has(session)) return false;
    Rail& rail = probes_.rail_for(session);
    if (rails_.is_to_self(rail)) return false;
    if (is_dialling) {
        // That dial will tell as much, unless it is on a silent rail.
        const bool is_suspect =
            link ? link->rail().is_silent() && link->age() > suspect_silence << (session.crowding_ - 1)
                 : session.silences > 0;
        if (!is_suspect || rail.index + 1 == session.last_rail_) return false;
    }
    session.seen_at_ = Session::beats(time);
    session.pause_doublings_ = std::min(session.pause_doublings_ + 1, 8);
    probes_.send(session, Probe::Errand::keep_alive, rail);
    return true;
}

// ---- Guests ----

bool KeepAlives::recycle_guest() {
    peers_.wake_guests(1, [](const Recollection&) { return true; });
    return go_round(peers_.states(), guest_cursor_, 1, [&](Session& session) {
        if (!sessions_.is_idle_guest(session)) return false;
        sessions_.end(session, WEIR_ERR_LIMIT, "it was idle, and WEIR_MAX_GUESTS was reached");
        sessions_.forget(session);
        return true;
    });
}

// A peer that is released becomes one, whatever their number. Its link is drained first, so nothing is lost.
void KeepAlives::shed_guests() {
    while (surplus_guests() > 0 && !sessions_.is_closing() && recycle_guest()) {
    }
    if (surplus_guests() == 0) return;
    go_round(peers_.states(), guest_cursor_, surplus_guests(), [&](Session& session) {
        Connection* link = session.link_;
        if (!link || !peers_.is_guest(session) || events_.demand(session) != Demand::none) return false;
        if (link->state() == Link::State::open) links_.evict(*link);
        return true;
    });
}

// That keeps a worker to about a thousand keep-alives a second.
uint8_t KeepAlives::crowding() {
    return std::max<uint8_t>(std::bit_width((peers_.states().size() + peers_.dormant()) / 256), 1);
}

}  // namespace weir
