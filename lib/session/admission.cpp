#include "lib/session/admission.hpp"

#include "lib/base/best_effort.hpp"
#include "lib/session/promotions.hpp"

namespace weir {
namespace {

// A peer that dials for so long has let go of its last connection.
constexpr Time rival_patience = 250 * millisecond;
constexpr Time prompt_answer = 50 * millisecond;

}  // namespace

Admission::Admission(const Parts& parts, const Settings& settings, bool screens)
    : sessions_(parts.sessions),
      peers_(parts.peers),
      names_(parts.names),
      liveness_(parts.liveness),
      exchange_(parts.exchange),
      keep_alives_(parts.keep_alives),
      stripes_(parts.stripes),
      links_(parts.links),
      rails_(parts.rails),
      paths_(parts.paths),
      store_(parts.store),
      handshake_(parts.handshake),
      log_(parts.log),
      events_(parts.events),
      chosen_ceiling_(settings.is_default("MAX_CONNECTIONS") ? SIZE_MAX : settings.number("MAX_CONNECTIONS")),
      screens_(screens) {}

bool Admission::screen(Rail& rail, const Request& request) {
    wire::Verdict verdict = judge(rail, request);
    if (verdict == wire::Verdict::welcome && request.hello.purpose == wire::Purpose::stripe) {
        if (stripes_.accept(rail, request, session_of(request.hello))) return false;
        verdict = wire::Verdict::unable;
    }
    if (verdict != wire::Verdict::welcome) refuse(rail, request, verdict);
    return verdict == wire::Verdict::welcome;
}

wire::Verdict Admission::judge(Rail& rail, const Request& request) {
    using enum wire::Verdict;
    const wire::Hello& hello = request.hello;
    warn_of_version(rail, hello);
    if (!request.whole) return wrong_version;
    if (const wire::Verdict verdict = handshake_.judge(hello); verdict != welcome) return verdict;
    if (hello.purpose == wire::Purpose::meet) {
        if (rails_.listener() != &rail) return wrong_worker;
        // At a shared port, the next try goes to another worker.
        return !sessions_.is_closing() ? met : rails_.shares_port() ? busy : wrong_worker;
    }
    if (!best_effort([&] { Address::from_bytes(hello.address); })) return wrong_version;
    if (hello.purpose == wire::Purpose::goodbye) return on_goodbye(hello), closed;
    if (hello.purpose == wire::Purpose::stripe) return welcome;
    if (hello.purpose == wire::Purpose::link && !rail.carries_data()) return no_data;
    if (hello.purpose == wire::Purpose::link && is_shunned(rail, hello)) return unable;
    wire::Verdict verdict = judge_sender(hello);
    if (Session* session = verdict == alive ? session_of(hello) : nullptr)
        return hello.session != 0 && keep_alives_.on_call(*session, rail) ? wanted : alive;
    if (verdict == welcome && hello.session == 0 && is_full(rail)) return full;
    if (verdict == welcome && screens_) verdict = ask_application(rail, request);
    const bool lacks_room =
        verdict == welcome && rail.cold() && !Promotions::has_connection_for(rail, hello.earned);
    return lacks_room ? stay_cold : verdict;
}

// Clients that cannot be dialled come back only slowly, so they are evicted only for a ceiling that was
// chosen. A few slots stay for those that have lost their connections, and for this worker's own dials.
bool Admission::is_full(Rail& rail) {
    const size_t slots = rail.slots();
    const size_t most = slots - slots / 32;
    if (!rail.reaches_kernels() || slots >= chosen_ceiling_ || rail.connections().used < most) return false;
    size_t out_of_reach = 0;
    for (Link& each : rail.links()) {
        const auto& link = static_cast<Connection&>(each);
        out_of_reach += link.session_ && keep_alives_.seems_out_of_reach(link);
    }
    if (out_of_reach < most) return false;
    log_(log_.level_for("clients turned away"),
         "refusing new clients over {}: {} that cannot be dialled back hold its connections; raise `ulimit "
         "-n`, "
         "and WEIR_MAX_CONNECTIONS if that is over 16384",
         rail.name(), out_of_reach);
    return true;
}

// The client is told "busy" meanwhile, so it holds no connection here.
wire::Verdict Admission::ask_application(Rail& rail, const Request& request) {
    using Entry = Session::Entry;
    Session& session = enrol(rail, request);
    const bool goes_on = session.has_answered() && session.id_ == request.hello.session;
    if (goes_on || !peers_.is_client(session)) return wire::Verdict::welcome;
    session.seen_at_ = Session::beats(now());
    switch (session.entry_) {
        case Entry::none: events_.on_ask(session), session.entry_ = Entry::asks; return wire::Verdict::busy;
        case Entry::asks: return wire::Verdict::busy;
        case Entry::admitted: return wire::Verdict::welcome;
        default: session.entry_ = Entry::none; return wire::Verdict::turned_away;
    }
}

void Admission::decide(Session& client, bool admitted) {
    if (client.entry_ != Session::Entry::asks)
        fail(WEIR_ERR_NOT_FOUND, "the peer does not ask to be admitted");
    client.entry_ = admitted ? Session::Entry::admitted : Session::Entry::refused;
}

Session& Admission::enrol(Rail& rail, const Request& request) {
    const Address address = Address::from_bytes(request.hello.address);
    const weir_peer handle = peers_.find(address.identity());
    Session& session = handle ? peers_.state(handle) : peers_.admit_guest(address);
    peers_.remember_process(session, request.hello.pid, text_of(request.hello.host));
    if (!peers_.is_client(session)) return session;
    const weir_location location = rail.locate(request.carrier, address);
    session.is_elsewhere_ = location.flags & WEIR_LOCATION_ELSEWHERE;
    peers_.remember_location(session, location.text);
    return session;
}

// Connections on this rail open and then carry nothing of ours, which the peer may not see.
bool Admission::is_shunned(const Rail& rail, const wire::Hello& hello) {
    const Session* session = session_of(hello);
    const Outage* outage = session ? liveness_.outage(*session) : nullptr;
    return outage && outage->fruitless && (outage->tried >> rail.index & 1);
}

void Admission::warn_of_version(const Rail& rail, const wire::Hello& hello) {
    if (hello.magic != wire::magic || hello.version == wire::version) return;
    log_(log_.level_for("dials from another version"), "refusing a worker over {}: {}", rail.name(),
         Handshake::version_mismatch(hello.version));
}

Session* Admission::session_of(const wire::Hello& hello) {
    const weir_peer handle = peers_.find(Address::from_bytes(hello.address).identity());
    return handle ? peers_.state_if_any(handle) : nullptr;
}

wire::Verdict Admission::judge_sender(const wire::Hello& hello) {
    using enum wire::Verdict;
    const Address address = Address::from_bytes(hello.address);
    if (address.identity() == rails_.address().identity()) return wrong_worker;
    Session* const session = session_of(hello);
    Connection* const link = session ? session->link_ : nullptr;
    // Until the peer has confirmed all that it was sent, a worker that is going may need it once more.
    const bool is_needed =
        session && (!sessions_.is_leaving(*session) || sessions_.is_interrupted(*session) ||
                    (link && link->state() >= Link::State::open));
    if (sessions_.is_parting() && !is_needed) return closed;
    const bool is_known = session && session->has_answered() && session->id_ == hello.session;
    if (hello.session != 0 && !is_known) return forgotten;
    if (hello.purpose == wire::Purpose::keep_alive) return alive;
    if (link) return judge_rival(*link, address);
    return peers_.find(address.identity()) ? welcome : judge_newcomer();
}

wire::Verdict Admission::judge_newcomer() {
    const Gauge& guests = peers_.guests;
    if (guests.used < guests.limit || keep_alives_.recycle_guest()) return wire::Verdict::welcome;
    log_(log_.level_for("guests turned away"),
         "refusing workers that were never added: {} of {} are here; add them, or raise WEIR_MAX_GUESTS",
         guests.used, guests.limit);
    return wire::Verdict::too_many_guests;
}

// The session has a link already.
wire::Verdict Admission::judge_rival(Connection& link, const Address& address) {
    using enum wire::Verdict;
    if (link.state() == Link::State::accepted) return welcome;
    // Of two dials that cross, the one from the greater identity goes on. But a dial to an address that is
    // known not to lead to the peer must not keep the peer out, and nor must one on a path that may be out:
    // the one that has just broken, or one of several. That is tried once, since slow peers may both yield.
    if (link.state() == Link::State::dialing) {
        const bool may_be_out =
            link.session_->parting_ == Session::Parting::broken || link.rail().driver.siblings() > 1;
        const bool is_unanswered = may_be_out && !link.session_->has_yielded_ &&
                                   link.age() > std::max(prompt_answer, link.rail().long_wait());
        const bool is_doubtful =
            is_unanswered || link.purpose_ != wire::Purpose::link || link.session_->was_asked_in_ ||
            (link.session_->trust_ == Session::Trust::misleading && !link.rail().is_silent());
        return is_doubtful || address.identity() > rails_.address().identity() ? welcome : busy;
    }
    // Either its Bye is still on the way, or the link broke and only the peer has noticed. A frame will show,
    // unless something on the path swallows it.
    if (link.is_ending()) return busy;
    if (link.challenged_ == 0) link.challenged_ = now();
    if (now() - link.challenged_ > rival_patience) {
        link.is_up() ? sessions_.drop(link) : sessions_.abandon(link);
        return busy;
    }
    if (link.is_up()) exchange_.signal(link, 0);
    link.probe();
    return busy;
}

void Admission::on_goodbye(const wire::Hello& hello) {
    Session* const session = session_of(hello);
    if (!session || !session->has_answered() || session->id_ != hello.session) return;
    sessions_.end(*session, {WEIR_ERR_PEER_CLOSED, "it closed its worker"}, hello.taken, false);
}

bool Admission::admit(Rail& rail, const Request& request) {
    // Much may have happened while it waited for a slot.
    wire::Verdict verdict = judge_sender(request.hello);
    if (verdict == wire::Verdict::welcome && screens_) verdict = ask_application(rail, request);
    if (verdict != wire::Verdict::welcome) {
        refuse(rail, request, verdict);
        return true;
    }
    Session& session = enrol(rail, request);
    const wire::Reply reply = handshake_.reply(request.hello, wire::Verdict::welcome);
    Connection& link = store_.take();
    if (session.link_ && session.link_->was_dialled()) session.has_yielded_ = true;
    if (session.link_) sessions_.abandon(*session.link_);
    link.nonce_ = reply.challenge;
    link.far_port_ = request.hello.port;
    const Links::Outcome outcome = links_.accept(rail, request, link, reply);
    if (outcome.status == WEIR_OK) {
        sessions_.attach(session, link);
        return true;
    }
    store_.give(link);
    if (outcome.starved) return false;
    if (outcome.status == WEIR_ERR_LIMIT && rail.cold()) {
        refuse(rail, request, wire::Verdict::stay_cold);
        return true;
    }
    refuse(rail, request, outcome.status == WEIR_AGAIN ? wire::Verdict::busy : wire::Verdict::unable);
    if (outcome.status == WEIR_AGAIN) return true;
    const bool is_peers_doing =
        outcome.status == WEIR_ERR_PEER_LOST || outcome.status == WEIR_ERR_UNREACHABLE;
    best_effort([&] {
        log_(is_peers_doing ? WEIR_LOG_INFO : log_.level_for("dials that could not be accepted"),
             "cannot accept {} over {}: {}", names_.describe(session), rail.name(), outcome.reason.text);
    });
    return true;
}

void Admission::refuse(Rail& rail, const Request& request, wire::Verdict verdict) {
    wire::Reply reply = handshake_.reply(request.hello, verdict);
    if (verdict == wire::Verdict::alive || verdict == wire::Verdict::wanted)
        reply.crowding = keep_alives_.crowding();
    if (verdict == wire::Verdict::closed || verdict == wire::Verdict::forgotten) {
        const Session* session = session_of(request.hello);
        const auto count = session ? sessions_.last_count(*session, request.hello.session) : std::nullopt;
        reply.has_detail = count.has_value();
        reply.taken = count.value_or(0);
        if (count) handshake_.seal(reply, request.hello);
    }
    if ((verdict == wire::Verdict::alive || verdict == wire::Verdict::no_data) && !rail.carries_data()) {
        const std::optional<Address> other = paths_.other_address();
        reply.has_detail = other.has_value();
        if (other) handshake_.seal(reply, request.hello, other);
    }
    Links::refuse(rail, request, reply);
}

}  // namespace weir
