#include "lib/session/dialer.hpp"

#include "lib/base/best_effort.hpp"
#include "lib/base/random.hpp"
#include "lib/session/promotions.hpp"

namespace weir {
namespace {

constexpr Time first_rest = 100 * microsecond;
// Up to 0.2 s; but a worker that stays busy may have thousands of diallers, which wait up to 1.6 s.
constexpr uint8_t most_doublings = 11;
constexpr uint8_t most_doublings_when_busy = 14;
// A dial that is dropped, or a connection that breaks at once, says little against its rail.
constexpr uint8_t most_retries = 3;
// Both ends may try a dead rail in turn, so even one of two gets only such a part of a second.
constexpr uint32_t least_shares = 4;
// A running worker answers sooner.
constexpr Time late_answer = 100 * millisecond;

uint32_t bit(const Rail& rail) { return 1U << rail.index; }

}  // namespace

weir_dial dial_for(const Address& address, const weir_part& part, const wire::Hello& hello, Time timeout) {
    return {.size = sizeof(weir_dial),
            .incarnation = address.incarnation(),
            .part = part,
            .hello = &hello,
            .hello_length = sizeof hello,
            .timeout_ms = std::max<Time>(timeout / millisecond, 1)};
}

// ---- Choosing a rail ----

void Dialer::route_wanted() {
    while (Session* session = sessions_.take_wanted()) {
        weir_reason reason;
        if (const weir_status status = guarded(&reason, [&] { route(*session); }); status != WEIR_OK)
            sessions_.end(*session, status, reason.text);
    }
}

[[gnu::noinline]] void Dialer::route(Session& session) {
    if (session.link_ || session.resting_) return;
    if (!sessions_.needs_connection(session)) return liveness_.end_outage(session);
    if (peers_.address(session.handle_).identity() == rails_.address().identity())
        return links_.enqueue(rails_.to_self(), session);
    if (names_.must_meet(session)) {
        Rail& rail = rails_.for_names();
        return names_.resolve(session, rail) ? links_.enqueue(rail, session) : rest(session);
    }
    if (session.parting_ == Session::Parting::peer_closed)
        return give_up(session, {WEIR_ERR_PEER_CLOSED, "it closed its worker"});
    Rail* rail = next_rail(session);
    rail ? links_.enqueue(*rail, session) : end_round(session);
}

// The one that worked last, then the others that the peer's address names. One that carries no data comes
// last, and is only asked whether the peer is there.
Rail* Dialer::next_rail(const Session& session) {
    const Outage* outage = liveness_.outage(session);
    const Address& address = peers_.address(session.handle_);
    const auto is_open_to_try = [&](const Rail& rail) {
        return !(outage && (outage->tried & bit(rail))) && !rails_.is_to_self(rail) &&
               address.part(rail.transport.id);
    };
    if (session.rail_ > 0 && is_open_to_try(rails_[session.rail_])) return &rails_[session.rail_];
    for (const auto& rail : rails_) {
        if (Rail& likeliest = paths_.likeliest(session, *rail); is_open_to_try(likeliest)) return &likeliest;
        if (is_open_to_try(*rail)) return rail.get();
    }
    return nullptr;
}

// ---- One dial ----

void Dialer::dial(Rail& rail, Session& session) {
    if (!sessions_.needs_connection(session)) return liveness_.end_outage(session);
    if (rail.is_cold() && Promotions::may_dial_connection(rail.warm(), session)) {
        if (connect(rail.warm(), session).status == WEIR_OK) return;
        Promotions::on_refused(session);
    }
    const Links::Outcome outcome = connect(rail, session);
    if (outcome.status == WEIR_OK || outcome.starved) return;
    if (outcome.status != WEIR_AGAIN) return set_back(session, {rail, outcome.status, outcome.reason.text});
    if (!rail.is_silent()) liveness_.note_life(session);  // its backlog is full
    rest(session);
}

// Siblings share the time of one, so that the next transport is tried as soon. But in a job that is starting,
// a peer may well be slow to answer.
Time Dialer::timeout_for(const Rail& rail, const Session& session) {
    const Time usual = liveness_.dial_timeout(session);
    if (rail.driver.siblings() == 1) return usual;
    const Outage* outage = liveness_.outage(session);
    const bool is_suspect = session.parting_ == Session::Parting::broken || (outage && outage->faulty);
    const Time share = is_suspect ? second / std::max(rail.driver.siblings(), least_shares) : second;
    return std::min(usual, std::max(share, rail.long_wait()));
}

Links::Outcome Dialer::connect(Rail& rail, Session& session) {
    const Address& address = peers_.address(session.handle_);
    const bool to_self = rails_.is_to_self(rail);
    const bool meeting = !to_self && names_.must_meet(session);
    const wire::Purpose purpose = meeting                          ? wire::Purpose::meet
                                  : rail.carries_data() || to_self ? wire::Purpose::link
                                                                   : wire::Purpose::keep_alive;
    const wire::Hello hello = handshake_.complete({.purpose = purpose,
                                                   .earned = session.claim_ == Session::Claim::earned,
                                                   .port = rail.position_of(0),
                                                   .session = session.is_live() ? session.id_ : 0,
                                                   .sought = meeting ? 0 : address.identity()});
    const weir_part part = meeting ? names_.part(session) : paths_.part_for(session, rail);
    const weir_dial dial = dial_for(meeting ? Address{} : address, part, hello, timeout_for(rail, session));
    Connection& link = store_.take();
    link.purpose_ = hello.purpose;
    link.nonce_ = hello.nonce;
    const Links::Outcome outcome = links_.connect(rail, session, link, dial);
    if (outcome.status != WEIR_OK) {
        store_.give(link);
        return outcome;
    }
    sessions_.attach(session, link);
    if (to_self) links_.greet(link);  // it needs no introduction
    return outcome;
}

void Dialer::on_reply(Connection& link, bool accepted, const wire::Reply& reply) {
    Session& session = *link.session_;
    const bool meeting = link.purpose_ == wire::Purpose::meet;
    const bool as_hoped =
        meeting ? !accepted && reply.verdict == wire::Verdict::met
                : accepted && reply.verdict == wire::Verdict::welcome && link.purpose_ == wire::Purpose::link;
    session.silences = 0;
    if (link.has_outlived_timeout()) liveness_.note_life(session);
    if (!as_hoped) {
        sessions_.abandon(link);
        if (reply.verdict == wire::Verdict::closed && names_.meet_again(session)) return start_over(session);
        if (const auto death = liveness_.judge(session, reply))
            return give_up(session, *death, handshake_.count_in(reply, link.nonce_));
        if (reply.has_detail && handshake_.is_genuine(reply, link.nonce_)) hear_port(session, reply);
        return on_refusal(session, {link.rail(), WEIR_OK, {}, link.age()}, reply);
    }
    if (!handshake_.is_genuine(reply, link.nonce_))
        fail(WEIR_ERR_ACCESS, "it does not hold this worker's WEIR_KEY; set the same at both ends");
    peers_.remember_process(session, reply.pid, text_of(reply.host));
    if (meeting) {
        const Address address = handshake_.address_in(reply);
        const bool is_elsewhere =
            !link.rail().transport.locate || (link.locate(address).flags & WEIR_LOCATION_ELSEWHERE);
        sessions_.abandon(link);
        return on_met(session, link.rail(), address, is_elsewhere);
    }
    Liveness::trust(session, link.rail());
    Paths::note_answer(session, link.rail());
    link.nonce_ = reply.challenge;
    links_.greet(link);
}

// One that makes no sense is passed over, so that the refusal still counts.
void Dialer::hear_port(Session& session, const wire::Reply& refusal) {
    best_effort([&] {
        Outage* outage = liveness_.outage(session);
        if (paths_.hear(session, handshake_.address_in(refusal)) && outage) outage->hopeful = true;
    });
}

void Dialer::on_refusal(Session& session, const Setback& dial, const wire::Reply& reply) {
    const Rail& rail = dial.rail;
    switch (reply.verdict) {
        using enum wire::Verdict;
        case busy:
            // Connections that carry nothing are followed by this too, and must not go on without end.
            if (const Outage* outage = liveness_.outage(session); outage && !outage->fruitless)
                liveness_.note_life(session);
            return rest(session, true);
        case stay_cold:
            if (!rail.cold()) break;
            return Promotions::on_refused(session);
        case alive:
        case no_data:
            // A worker that runs, and that no data can reach, must not be waited for without end.
            Liveness::trust(session, rail);
            if (dial.lasted > late_answer) liveness_.note_life(session);
            return set_back(session, {rail, WEIR_ERR_UNSUPPORTED, {}});
        case unable:
            return set_back(session,
                            {rail, WEIR_ERR_SYSTEM, "it could not make a connection; its log says why"});
        case wrong_worker: return set_back(session, {rail, WEIR_ERR_NOT_FOUND, another_worker_answers});
        default: break;
    }
    set_back(session, {rail, WEIR_ERR_PROTOCOL, "it could not read this worker's hello"});
}

void Dialer::on_failure(Connection& link, weir_status status, std::string_view cause) {
    Session& session = *link.session_;
    const bool unanswered = link.state() == Link::State::dialing;
    const Setback setback{link.rail(), status, cause, link.age(), unanswered ? link.timeout() : never};
    sessions_.abandon(link);
    if (unanswered && setback.lasted > late_answer) session.silences = 1;
    if (link.rail().cold()) Promotions::on_refused(session);
    if (status != WEIR_ERR_LIMIT || !unanswered) return set_back(session, setback);
    liveness_.note_life(session);  // its backlog is full
    rest(session);
}

void Dialer::on_displaced(Connection& link) {
    Session& session = *link.session_;
    if (link.has_outlived_timeout()) liveness_.note_life(session);
    session.silences =
        link.has_outlived_timeout() ? 1 : std::min<int>(session.silences + 1, Caller::most_silences);
    sessions_.abandon(link);
}

void Dialer::on_open(Connection& link) {
    Session& session = *link.session_;
    const Rail& rail = link.rail();
    session.attempts_ = session.silences = 0;
    session.has_yielded_ = false;
    link.rail().counters.promotions += session.claim_ == Session::Claim::earned && !liveness_.outage(session);
    session.claim_ = Session::Claim::none;
    if (!link.was_dialled() && rail.has_own_domain())
        Paths::note_answer(session, rail, rail.position_of(0), link.far_port_);
    const Outage* outage = liveness_.outage(session);
    const bool has_fallen = outage && (outage->faulty & (bit(rail) - 1));
    if (link.was_dialled() && has_fallen) {
        // A rail that answers and then carries nothing is returned to ever more slowly.
        session.relapses_ = outage->fruitless ? std::min(session.relapses_ + 1, 6) : 0;
        session.fallen_ = true;
    } else if (rail.index < session.rail_) {
        session.fallen_ = false;
    }
    if (link.was_dialled() && outage) report_move(link, *outage);
    if (!rails_.is_to_self(rail) && (link.was_dialled() || rail.index < session.rail_))
        session.rail_ = rail.index;
    if (outage && !outage->fruitless) liveness_.end_outage(session);
    if (log_.wants(WEIR_LOG_DEBUG))
        log_(WEIR_LOG_DEBUG, "connected to {} over {}{}", names_.describe(session), rail.name(),
             rail.is_cold() ? ", by a cold link" : "");
}

void Dialer::report_move(const Connection& link, const Outage& outage) {
    const Rail& own = link.rail();
    bool is_slower = false;
    bool has_left_sibling =
        outage.port && outage.port->first == own.index && outage.port->second != link.port();
    for (const auto& rail : rails_) {
        if (link.age() > late_answer) break;  // the peer was only stopped
        if (!(outage.faulty & bit(*rail)) || rail->index == own.index) continue;
        has_left_sibling |= rail->is_sibling_of(own);
        is_slower |= !rail->is_sibling_of(own) && rail->index < own.index;
    }
    const std::string& cause = outage.causes.empty() ? outage.origin : outage.causes;
    if (cause.empty() && !is_slower) return;  // a whole round has failed, so the peer was only slow
    if (is_slower) {
        log_(log_.level_for("falls to a slower transport"), "reaching {} over {}, which is slower ({})",
             names_.describe(*link.session_), own.name(), cause);
    } else if (has_left_sibling) {
        log_(outage.origin.empty() ? WEIR_LOG_INFO : log_.level_for("moves to another rail"),
             "reaching {} over {}, since another rail has failed ({})", names_.describe(*link.session_),
             own.port_name(own.position_of(link.port())), cause);
    }
}

// ---- Setbacks ----

void Dialer::on_break(Session& session, const Connection& link) {
    const Setback setback{link.rail(), link.status_, link.cause_, link.age()};
    log_(WEIR_LOG_INFO, "the connection to {} over {} broke: {}", names_.describe(session),
         link.rail().name(), link.cause_);
    session.sought_ = true;
    if (link.rail().cold()) session.claim_ = Session::Claim::earned;
    if (link.fruitful_) liveness_.end_outage(session);
    liveness_.note_break(session, setback);
    liveness_.outage(session)->port = {link.rail().index, link.port()};
    if (link.fruitful_) return;
    liveness_.outage(session)->fruitless = true;
    set_back(session, setback);
}

void Dialer::set_back(Session& session, const Setback& setback) {
    if (log_.wants(WEIR_LOG_DEBUG) && !setback.cause.empty())
        log_(WEIR_LOG_DEBUG, "did not reach {} over {}: {}", names_.describe(session), setback.rail.name(),
             setback.cause);
    const bool meeting = names_.must_meet(session);
    if (!meeting) {
        if (const auto death = liveness_.judge(session, setback))
            return names_.meet_again(session) ? start_over(session) : give_up(session, *death);
    }
    Outage& outage = liveness_.note_setback(session, setback);
    const bool was_dropped = setback.status == WEIR_AGAIN || setback.status == WEIR_ERR_PEER_LOST;
    if (was_dropped && !outage.overdue && ++outage.retries < most_retries) return rest(session);
    outage.retries = 0;
    if (meeting) return names_.try_next_part(session) ? sessions_.want(session) : end_round(session);
    outage.tried |= bit(setback.rail);
    Paths::note_failure(session, setback.rail);
    if (setback.status != WEIR_ERR_UNSUPPORTED) outage.faulty |= bit(setback.rail);
    sessions_.want(session);
}

void Dialer::end_round(Session& session) {
    if (const auto death = liveness_.judge_round(session)) {
        const bool was_refused = death->status == WEIR_ERR_UNREACHABLE && !liveness_.outage(session)->hopeful;
        return was_refused && names_.meet_again(session) ? start_over(session) : give_up(session, *death);
    }
    session.rail_ = 0;
    rest(session);
}

void Dialer::give_up(Session& session, const Death& death, std::optional<uint32_t> count) {
    sessions_.end(session, death, count, true);
    rest(session);
}

void Dialer::rest(Session& session, bool busy) {
    session.attempts_ = std::min(session.attempts_, busy ? most_doublings_when_busy : most_doublings);
    const Time span = first_rest << session.attempts_++;
    const Time time = now();
    const Time until = time + span / 2 + mix(time, session.handle_) % span;
    rests_.emplace(until, session.handle_);
    List<Caller>::remove(session);
    session.resting_ = true;
    session.rest_ = static_cast<uint16_t>(until);
}

void Dialer::on_time(Time time) {
    for (; due() <= time; rests_.pop()) {
        Session* session = peers_.state_if_current(rests_.top().second);
        if (!session || !session->resting_ || session->rest_ != static_cast<uint16_t>(due())) continue;
        session->resting_ = false;
        sessions_.wake(*session);
    }
}

// ---- Meetings ----

void Dialer::start_over(Session& session) {
    sessions_.withdraw_proposal(session);
    liveness_.end_outage(session);
    session.rail_ = 0;
    rest(session);
}

void Dialer::on_met(Session& session, const Rail& rail, Address address, bool is_elsewhere) {
    // A route that has just worked is better than those that the worker advertises, unless it is one of them.
    const uint8_t id = rail.transport.id;
    if (Address routed = address;
        is_elsewhere && address.part(id) && routed.set_part(id, names_.part(session)))
        address = routed;

    liveness_.end_outage(session);
    const uint64_t former = peers_.address(session.handle_).identity();
    if (former != 0 && former != address.identity()) sessions_.note_restart(session);
    session.parting_ = Session::Parting::drained;
    names_.set_met(session, true);
    const weir_peer other = peers_.find(address.identity());
    if (!other || other == session.handle_) {
        peers_.readdress(session, address);
        Liveness::trust(session, rail);
        return sessions_.wake(session);
    }
    sessions_.merge(session, peers_.state(other));
}

}  // namespace weir
