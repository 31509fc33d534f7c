#include "lib/session/liveness.hpp"

#include <algorithm>

namespace weir {
namespace {

constexpr Time longest_dial = 5 * second;
constexpr Time dial_after_break = second;  // so that the next rail is soon tried
constexpr Time shortest_dial = 500 * millisecond;
constexpr Time longest_unasked = 2 * second;  // before a transport puts its first question to a host
constexpr Time longest_wakeful_gap = 500 * millisecond;

void append(std::string& text, std::string_view clause) {
    if (!clause.empty()) (text += text.empty() ? "" : "; ") += clause;
}

bool met_silence(const Setback& setback) {
    return setback.timeout != never && setback.lasted + setback.lasted / 8 >= setback.timeout;
}

}  // namespace

Liveness::Liveness(const Settings& settings, Rails& rails, Peers& peers)
    : rails_(rails),
      peers_(peers),
      peer_timeout_(settings.number("PEER_TIMEOUT") * millisecond),
      connect_timeout_(settings.number("CONNECT_TIMEOUT") * millisecond) {}

// ---- The rule ----

std::optional<Death> Liveness::judge(const Session& session, const wire::Reply& refusal) {
    switch (refusal.verdict) {
        using enum wire::Verdict;
        case closed: return Death{WEIR_ERR_PEER_CLOSED, "it closed its worker"};
        case forgotten: {
            std::string cause = "it has given this worker up";
            if (const Outage* known = outage(session)) append(cause, known->origin);
            return Death{WEIR_ERR_PEER_LOST, cause, true};
        }
        case wrong_key:
            return Death{WEIR_ERR_ACCESS,
                         "its WEIR_KEY differs from this worker's; set the same at both ends"};
        case too_many_guests:
            return Death{WEIR_ERR_LIMIT,
                         "it admits no more workers that it has not added; raise WEIR_MAX_GUESTS there"};
        case turned_away: return Death{WEIR_ERR_ACCESS, "its program has turned this worker away"};
        case full:
            return Death{
                WEIR_ERR_LIMIT,
                "it has as many clients as it can keep connected, and could not dial them back; raise "
                "`ulimit -n` there, and WEIR_MAX_CONNECTIONS if that is over 16384"};
        default: return std::nullopt;
    }
}

std::optional<Death> Liveness::judge(const Session& session, const Setback& setback) {
    if (setback.status != WEIR_ERR_NOT_FOUND || !is_believed(session, setback.rail)) return std::nullopt;
    if (setback.rail.is_routed() && peers_.is_here(session)) return std::nullopt;
    std::string causes = history(session);
    append(causes, fmt::format("{}: {}", setback.rail.name(), setback.cause));
    if (!session.is_live()) return Death{WEIR_ERR_UNREACHABLE, causes};
    return Death{WEIR_ERR_PEER_LOST, fmt::format("it has ended ({})", causes)};
}

// Before first contact a plain error is likelier a mistake than an outage, and is better told at once. But an
// address, unlike a name, was not typed: if no route leads there, one may come.
bool Liveness::may_pass(const Session& session, const Setback& setback) {
    switch (setback.status) {
        case WEIR_AGAIN:
        case WEIR_ERR_PEER_LOST:
        case WEIR_ERR_TIMEOUT: return true;
        case WEIR_ERR_UNSUPPORTED: return false;
        case WEIR_ERR_UNREACHABLE:
        case WEIR_ERR_NOT_FOUND:
            return met_silence(setback) || (session.has_answered() && setback.rail.is_routed());
        case WEIR_ERR_SYSTEM:
            return session.has_answered() || (setback.rail.reaches_kernels() && !session.named_);
        default: return session.is_live();
    }
}

Time Liveness::limit(const Session& session) {
    if (session.has_answered()) return peer_timeout_;
    const Outage* known = outage(session);
    return known && known->unrouted ? std::min(peer_timeout_, connect_timeout_) : connect_timeout_;
}

std::optional<Death> Liveness::judge_round(const Session& session) {
    Outage& outage = outages_[&session];
    if (outage.hopeful && !outage.overdue) {
        outage.overdue = awake_clock() - outage.since >= limit(session);
        outage.hopeful = false;
        outage.tried = 0;
        outage.causes.clear();
        return std::nullopt;
    }
    const weir_status status = session.is_live() ? WEIR_ERR_PEER_LOST : outage.status;
    const std::string causes = history(session);
    if (causes.empty())
        return Death{status,
                     "it has no transport in common with this worker; check WEIR_TRANSPORTS at both ends"};
    if (!outage.hopeful) return Death{status, causes};
    return Death{
        status,
        fmt::format("no path to it has worked for {:g} s ({}); check its host, the network and any "
                    "firewall, or raise WEIR_{}_TIMEOUT",
                    static_cast<double>(limit(session)) / second, causes,
                    session.has_answered() || limit(session) < connect_timeout_ ? "PEER" : "CONNECT")};
}

// Whether what answers at the peer's address on this rail speaks for the peer. An address that was never
// tried while the peer lived is believed, unless such addresses have been seen to mislead.
bool Liveness::is_believed(const Session& session, const Rail& rail) const {
    // Separate fabrics may use the same addresses.
    if (rail.has_own_domain() && (rail.driver.siblings() > 1 || session.ports_)) return false;
    // An adapter that has been reset deals out its queue pairs' numbers anew, so a kernel is the better
    // witness.
    if (rail.is_silent() && rail_to_kernel(session)) return false;
    if (!rail.reaches_kernels()) return session.is_live() && rail.index + 1 == session.last_rail_;
    return session.trust_ == Session::Trust::verified ||
           (session.trust_ == Session::Trust::unknown && !refusals_mislead_ && !session.is_elsewhere_);
}

Rail* Liveness::rail_to_kernel(const Session& session) const {
    if (session.trust_ == Session::Trust::misleading) return nullptr;
    const Address& address = peers_.address(session.handle());
    for (const auto& rail : rails_) {
        if (rail->reaches_kernels() && address.part(rail->transport.id)) return rail.get();
    }
    return nullptr;
}

void Liveness::trust(Session& session, const Rail& rail) {
    if (rail.reaches_kernels()) session.trust_ = Session::Trust::verified;
}

void Liveness::distrust(Session& session, bool was_refused) {
    if (session.trust_ != Session::Trust::unknown) return;
    session.trust_ = Session::Trust::misleading;
    refusals_mislead_ |= was_refused;
}

// ---- Outages ----

Outage* Liveness::outage(const Session& session) {
    const auto found = outages_.find(&session);
    return found == outages_.end() ? nullptr : &found->second;
}

Outage& Liveness::begin_outage(const Session& session, const Setback& setback) {
    // A transport gives up on a host that leaves it unanswered for half of the limit. Whatever lasted much
    // longer than its transport would have borne with silence had been answered.
    const bool timed_out = setback.status == WEIR_ERR_TIMEOUT;
    const bool is_dial = setback.timeout != never && !timed_out;
    const Time connecting = setback.timeout == never ? 0 : setback.timeout;
    const Time borne = is_dial ? setback.timeout + Link::timeout_slack
                               : std::max(peer_timeout_, connecting + peer_timeout_ / 2 + longest_unasked);
    const bool had_answers = setback.lasted > borne;
    const Time silence = timed_out                              ? peer_timeout_ / 2
                         : met_silence(setback) && !had_answers ? setback.timeout
                                                                : 0;
    const Time began = awake_clock() - silence;
    Outage& outage = outages_[&session];
    if (outage.since == 0 || had_answers) {
        outage.since = began;
        outage.overdue = false;
    }
    return outage;
}

Outage& Liveness::note_setback(const Session& session, const Setback& setback) {
    Outage& outage = begin_outage(session, setback);
    if (setback.rail.is_silent() && met_silence(setback) && peers_.is_stopped_here(session))
        note_life(session);
    outage.hopeful |= may_pass(session, setback);
    const weir_status status = setback.status;
    outage.unrouted |= status == WEIR_ERR_SYSTEM;
    if (status == WEIR_ERR_LIMIT || status == WEIR_ERR_ACCESS || status == WEIR_ERR_PROTOCOL)
        outage.status = status;
    if (setback.cause.empty() || outage.origin == setback.describe()) return outage;
    const std::string clause = fmt::format("{}: {}", setback.rail.name(), setback.cause);
    if (!outage.causes.ends_with(clause)) append(outage.causes, clause);
    return outage;
}

void Liveness::note_break(const Session& session, const Setback& setback) {
    Outage& outage = begin_outage(session, setback);
    if (outage.origin.empty()) outage.origin = setback.describe();
}

void Liveness::note_life(const Session& session) {
    Outage* known = outage(session);
    if (!known) return;
    known->since = awake_clock();
    known->overdue = false;
}

std::string Liveness::history(const Session& session) {
    const Outage* known = outage(session);
    std::string text = known ? known->origin : "";
    if (text.empty() && session.is_live())
        text = fmt::format("it had no {} connection", rails_[session.last_rail_ - 1].name());
    if (known) append(text, known->causes);
    return text;
}

// The last round begins soon after the limit, and is short.
Time Liveness::dial_timeout(const Session& session) {
    const Outage* known = outage(session);
    const Time spent = known && known->since ? awake_clock() - known->since : 0;
    const Time left = limit(session) - std::min(spent, limit(session));
    const Time longest = session.silences >= Caller::most_silences      ? shortest_dial
                         : session.parting_ == Session::Parting::broken ? dial_after_break
                                                                        : longest_dial;
    return std::clamp(left, std::min(shortest_dial, limit(session)), longest);
}

Time Liveness::awake_clock() {
    const Time time = now();
    return awake_ += std::min(time - std::exchange(read_at_, time), longest_wakeful_gap);
}

}  // namespace weir
