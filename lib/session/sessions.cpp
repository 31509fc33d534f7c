#include "lib/session/sessions.hpp"

#include <algorithm>

#include "lib/base/best_effort.hpp"
#include "lib/base/random.hpp"

namespace weir {
namespace {

constexpr uint16_t longest_pause_in_asking = 20;  // beats

// Counts wrap.
bool is_beyond(uint32_t count, uint32_t other) { return static_cast<int32_t>(count - other) > 0; }

}  // namespace

// ---- Wanting a connection ----

[[gnu::noinline]] void Sessions::want(Session& session) {
    if (session.resting_ || List<Caller>::contains(session)) return;
    wanted_.push_back(session);
    links_.stir();
}

bool Sessions::needs_connection(Session& session) {
    if (is_interrupted(session)) return true;
    return !is_leaving(session) && (session.sought_ || events_.demand(session) == Demand::traffic);
}

bool Sessions::is_interrupted(const Session& session) const {
    const auto found = interruptions_.find(&session);
    return found != interruptions_.end() && !found->second.retention.empty();
}

bool Sessions::has_interruptions() const {
    return std::any_of(interruptions_.begin(), interruptions_.end(),
                       [](const auto& each) { return !each.second.retention.empty(); });
}

Retention* Sessions::retention(const Session& session) {
    if (const auto found = interruptions_.find(&session); found != interruptions_.end())
        return &found->second.retention;
    Connection* link = session.link_;
    return link && link->state() >= Link::State::open ? &link->retention_ : nullptr;
}

// ---- Connections ----

void Sessions::attach(Session& session, Connection& link) {
    List<Caller>::remove(session);
    session.resting_ = false;
    session.link_ = &link;
    link.session_ = &session;
}

void Sessions::detach(Connection& link) {
    Session& session = *std::exchange(link.session_, nullptr);
    session.link_ = nullptr;
    want(session);
}

void Sessions::abandon(Connection& link) {
    if (link.state() == Link::State::greeting) events_.on_close(link, false);
    links_.close(link);
    detach(link);
}

void Sessions::drop(Connection& link) { doom(link, Connection::Fate::dropped, WEIR_OK, {}); }

// Of a connection that has opened. The session keeps it until the transport has let go.
void Sessions::doom(Connection& link, Connection::Fate fate, weir_status status,
                    std::string_view cause) noexcept {
    // A disconnect overrules another end, since it drops the peer's messages too.
    if (link.fate_ == Connection::Fate::fatal && status != WEIR_ERR_CANCELED) return;
    if (link.is_ending() && fate != Connection::Fate::fatal) return;
    link.fate_ = fate;
    link.status_ = status;
    best_effort([&] { link.cause_ = cause; });
    if (!link.is_ending() && link.keeps_payloads()) link.retention_.fill();
    events_.on_pause(link);
    links_.close(link);
}

void Sessions::save_counts(const Connection& link) {
    // A frame whose payload was cut short counts, and its sender is told how much is missing.
    link.session_->taken_ = link.taken_ + (link.payload_left_ > 0);
    link.session_->sent_ = link.retention_.sent();
    link.session_->tally.bytes_sent += link.bytes_sent;
    link.session_->tally.bytes_received += link.bytes_received;
}

void Sessions::on_drained(Connection& link) {
    Session& session = *link.session_;
    save_counts(link);
    session.parting_ = Session::Parting::drained;
    session.seen_at_ = Session::beats(now());
    if (link.rail().is_cold() && session.claim_ != Session::Claim::earned)
        session.idle_doublings_ = std::min(session.idle_doublings_ + 1, 5);
    liveness_.end_outage(session);
    events_.on_close(link, true);
    links_.close(link, true);
    detach(link);
    if (link.peer_going_) return finish(session, WEIR_ERR_PEER_CLOSED, "it closed its worker", false);
    if (link.said_last_) take_leave(session);
}

bool Sessions::on_closed(Connection& link) noexcept {
    Session& session = *link.session_;
    Retention& retention = link.retention_;
    if (retention.covers(link.peers_count_)) {
        link.fruitful_ |= link.peers_count_ != retention.confirmed();
        best_effort([&] { confirm(session, retention, link.peers_count_, link.peer_closing_); });
    }
    link.fruitful_ |= retention.empty() && link.tokens() == 0;
    save_counts(link);
    session.parting_ = Session::Parting::broken;
    events_.on_close(link, false);
    detach(link);

    Interruption left{std::move(retention), link.cut()};
    if (link.fate_ == Connection::Fate::fatal) {
        finish(session, link.status_, link.cause_, false, &left);
    } else if (link.peer_going_) {
        finish(session, WEIR_ERR_PEER_CLOSED, "it closed its worker", false, &left);
    } else if ((left.retention.empty() && left.cut == 0) ||
               best_effort([&] { std::swap(interruptions_[&session], left); })) {
        return true;
    } else {
        finish(session, WEIR_ERR_NO_MEMORY, "its connection broke while memory had run out", false, &left);
    }
    return false;
}

// ---- Beginning and resuming ----

void Sessions::describe(Connection& link, wire::Open& open) {
    Session& session = *link.session_;
    if (session.state_ == Session::State::none) {
        session.state_ = Session::State::proposed;
        session.id_ = random_nonzero<uint32_t>();
    }
    open.session = session.id_;
    open.head.flags = (session.is_live() ? wire::Open::live : 0) | (is_closing() ? wire::Open::closing : 0);
    open.kept = kept(session);
    if (const auto past = pasts_.find(&session); past != pasts_.end()) open.former = past->second.former;
    if (link.was_dialled()) {
        const auto interruption = interruptions_.find(&session);
        link.taken_ = session.taken_;
        link.inherit_cut(interruption == interruptions_.end() ? 0 : interruption->second.cut);
    }
    open.cut = link.cut();
}

// The acceptor takes the dialler's session. One that the acceptor has ended was refused with the hello.
void Sessions::resume(Connection& link, const wire::Open& open) {
    Session& session = *link.session_;
    const bool is_known = session.has_answered() && open.session == session.id_;
    wire::require(open.session != 0, "an Open frame with no session");
    wire::require(is_known || (!link.was_dialled() && !(open.head.flags & wire::Open::live)),
                  "an Open frame for another session");
    if (session.is_live() && !is_known) {
        finish(session, WEIR_ERR_PEER_LOST, "it had given this worker up, and has connected afresh",
               session.parting_ == Session::Parting::drained);
    }
    counters_.resumed += session.is_live() && session.parting_ == Session::Parting::broken;
    session.last_rail_ = link.rail().index + 1;
    session.sought_ = false;
    session.parting_ = Session::Parting::drained;
    link.taken_ = session.taken_;
    link.peers_count_ = open.head.taken;
    link.peer_closing_ = open.head.flags & wire::Open::closing;
    link.retention_ = {budget_, session.sent_};
    if (const auto interruption = interruptions_.extract(&session)) {
        link.retention_ = std::move(interruption.mapped().retention);
        link.inherit_cut(interruption.mapped().cut);
    }
    if (!session.is_live()) begin(session, open);

    wire::require(link.retention_.covers(open.head.taken), "a count of frames that is impossible");
    link.fruitful_ = open.head.taken != link.retention_.confirmed();
    replay(session, link.retention_, open);
    link.retention_ = {budget_, open.head.taken, link.rail().is_cold()};
}

void Sessions::begin(Session& session, const wire::Open& open) {
    session.state_ = Session::State::live;
    session.entry_ = Session::Entry::none;
    const uint32_t proposed = std::exchange(session.id_, open.session);
    names_.set_met(session, true);
    Beginning beginning{.restarted = session.restarted_};
    session.restarted_ = false;
    const auto past = pasts_.find(&session);
    if (past != pasts_.end() && past->second.former.session == open.former.session) {
        const auto& [ours, reported] = past->second;
        beginning.after_gap =
            !reported && open.former.promised && is_beyond(open.former.promised, ours.taken);
        beginning.all_arrived = ours.promised && !is_beyond(ours.promised, open.former.taken);
    } else if (open.former.session == proposed) {
        beginning.after_gap = open.former.promised != 0;  // only the peer had begun that one
    } else if (past == pasts_.end()) {
        beginning.after_forgotten_gap = open.former.promised != 0;
    }
    events_.on_begin(session, beginning);
}

// The peer's old connection has closed, as has ours, so its count is final.
void Sessions::replay(Session& session, Retention& retention, const wire::Open& open) {
    const bool is_cut = open.cut > 0 && open.head.taken != retention.confirmed();
    const uint32_t whole = open.head.taken - is_cut;
    const bool closing = open.head.flags & wire::Open::closing;
    if (closing && retention.covers(open.kept) && !is_beyond(open.kept, whole))
        confirm(session, retention, open.kept, false);
    confirm(session, retention, whole, closing);

    uint32_t cut = is_cut ? open.cut : 0;
    retention.confirm(retention.sent(), true, [&](Bytes record) {
        ++counters_.replayed;
        events_.on_record(session, record, Delivery::missing, std::exchange(cut, 0));
    });
}

void Sessions::confirm(Session& session, Retention& retention, uint32_t count, bool dropped) {
    retention.confirm(count, dropped, [&](Bytes record) {
        events_.on_record(session, record, dropped ? Delivery::dropped : Delivery::confirmed, 0);
    });
}

// ---- Ending ----

[[gnu::noinline]] void Sessions::end(Session& session, weir_status status, std::string_view cause) noexcept {
    if (Connection* link = session.link_) {
        if (link->state() >= Link::State::open) return doom(*link, Connection::Fate::fatal, status, cause);
        abandon(*link);
    }
    finish(session, status, cause, false);
}

void Sessions::end(Session& session, const Death& death, std::optional<uint32_t> count, bool by_dial) {
    if (Retention* sent = retention(session); sent && count && sent->covers(*count))
        confirm(session, *sent, *count, false);

    // A peer that lives on, or a name that another worker may have by now, can still serve what has not
    // begun.
    const bool lost_nothing =
        session.is_live() && session.parting_ == Session::Parting::drained && !session.link_;
    const bool has_successor = death.has_successor || session.named_;
    const bool has_unstarted = by_dial && events_.demand(session) == Demand::traffic;
    if (has_unstarted && lost_nothing && has_successor)
        return finish(session, death.status, death.cause, true);
    end(session, death.status, death.cause);
}

void Sessions::finish(Session& session, weir_status status, std::string_view cause, bool spares_unstarted,
                      Interruption* left) noexcept {
    const bool was_live = session.is_live();
    const bool was_proposed = session.state_ == Session::State::proposed;
    const auto interruption = interruptions_.extract(&session);
    if (interruption) left = &interruption.mapped();
    const bool is_cut = left && left->cut > 0;
    wire::Former former{.session = session.id_,
                        .taken = is_closing() ? kept(session) : session.taken_ - is_cut};
    if (Retention* retention = left ? &left->retention : nullptr) {
        retention->confirm(retention->sent(), true, [&](Bytes record) {
            if (events_.on_record(session, record, Delivery::abandoned, 0))
                former.promised = retention->confirmed();
        });
    }
    // Peers whose deaths are not yet known each hold a chunk, so the spares would follow the peak of those.
    budget_.free_spares();

    session.state_ = Session::State::none;
    session.trust_ = Session::Trust::unknown;
    session.ports_.reset();
    session.parting_ =
        status == WEIR_ERR_PEER_CLOSED ? Session::Parting::peer_closed : Session::Parting::drained;
    session.sought_ = session.fallen_ = false;
    session.calls_in_ = session.was_asked_in_ = false;
    session.tally.errors += status == WEIR_ERR_PROTOCOL;
    session.claim_ = Session::Claim::none;
    if (status == WEIR_ERR_CANCELED && session.entry_ == Session::Entry::admitted)
        session.entry_ = Session::Entry::none;
    session.heat_ = session.idle_doublings_ = 0;
    session.rail_ = session.silences = session.pause_doublings_ = session.relapses_ = 0;
    const uint32_t sent = std::exchange(session.sent_, 0);
    session.taken_ = 0;
    List<Caller>::remove(session);
    names_.set_met(session, false);
    kept_.erase(&session);
    departures_ = true;
    counters_.lost += was_live;

    const Outage* outage = liveness_.outage(session);
    const Aftermath aftermath =
        events_.on_end(session, {status, cause, was_live, spares_unstarted, outage && outage->overdue});
    liveness_.end_outage(session);
    if (aftermath.lost_message) former.promised = sent + 1;
    if (status == WEIR_ERR_CANCELED) former.promised = 0;  // the application chose this
    if (was_live) best_effort([&] { pasts_[&session] = {former, aftermath.reported}; });
    if (was_proposed) best_effort([&] { pasts_.try_emplace(&session, Past{former, false}); });
    if (spares_unstarted && !session.link_) want(session);
}

void Sessions::withdraw_proposal(Session& session) noexcept {
    if (session.state_ != Session::State::proposed) return;
    session.state_ = Session::State::none;
    best_effort([&] { pasts_.try_emplace(&session, Past{{.session = session.id_}, false}); });
}

std::optional<uint32_t> Sessions::last_count(const Session& session, uint32_t id) const {
    if (is_closing() && session.id_ == id && kept_.contains(&session)) return kept(session);
    const auto past = pasts_.find(&session);
    if (past == pasts_.end() || past->second.former.session != id) return std::nullopt;
    return past->second.former.taken;
}

// ---- Closing ----

void Sessions::begin_closing() {
    stage_ = Stage::closing;
    peers_.wake_all();
    peers_.states().for_each([&](Session& session) {
        if (!session.is_live()) return;
        Connection* link =
            session.link_ && session.link_->state() >= Link::State::open ? session.link_ : nullptr;
        const auto interruption = interruptions_.find(&session);
        const bool is_cut = link ? link->payload_left_ == 0 && link->cut() > 0
                                 : interruption != interruptions_.end() && interruption->second.cut > 0;
        kept_[&session] = (link ? link->taken_ : session.taken_) - is_cut;
    });
}

uint32_t Sessions::kept(const Session& session) const {
    const auto found = kept_.find(&session);
    return found == kept_.end() ? 0 : found->second;
}

// ---- Handles ----

// What was lost with the former worker is no gap for this one.
void Sessions::note_restart(Session& named) {
    named.restarted_ = true;
    pasts_.erase(&named);
}

void Sessions::merge(Session& named, Session& kept) {
    const bool restarted = named.restarted_;
    kept.sought_ = named.sought_ && !kept.link_;
    if (kept.parting_ == Session::Parting::peer_closed) kept.parting_ = Session::Parting::drained;
    events_.on_merge(named, kept, [&] {
        pasts_.erase(&named);
        names_.pass_on(kept);
        peers_.merge(named, kept);
        kept.resting_ = false;  // its rest was booked under the old handle
        kept.restarted_ = restarted && !kept.is_live();
        if (kept.is_live()) events_.on_begin(kept, {.restarted = restarted});
    });
    wake(kept);
}

void Sessions::let_lie(Session& session) {
    if (!session.is_live() || session.link_ || is_closing() || List<Caller>::contains(session) ||
        session.named_ || session.sought_ || session.resting_ || session.fallen_ || session.calls_in_ ||
        !events_.is_blank(session))
        return;
    if (interruptions_.contains(&session) || pasts_.contains(&session) || liveness_.outage(session)) return;
    peers_.make_dormant(session);
}

bool Sessions::is_idle_guest(Session& session) {
    const bool is_asking =
        session.entry_ != Session::Entry::none &&
        static_cast<uint16_t>(Session::beats(now()) - session.seen_at_) < longest_pause_in_asking;
    return !session.link_ && !is_asking && peers_.is_guest(session) &&
           events_.demand(session) == Demand::none && !is_interrupted(session);
}

void Sessions::forget(Session& session) {
    events_.on_forget(session);
    liveness_.end_outage(session);
    pasts_.erase(&session);
    names_.forget(session);
    peers_.forget(session);
}

void Sessions::forget_departed() {
    departures_ = false;
    if (is_closing()) return;  // goodbyes have yet to go to guests
    peers_.states().for_each([&](Session& session) {
        if (!session.is_live() && is_idle_guest(session)) forget(session);
    });
}

}  // namespace weir
