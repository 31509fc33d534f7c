#include "lib/session/probes.hpp"

namespace weir {
namespace {

using Errand = Probe::Errand;

constexpr Time probe_timeout = second;
constexpr Time hurried_timeout = 500 * millisecond;
// A stopped peer finds the hello in its backlog.
constexpr Time goodbye_timeout = 200 * millisecond;

}  // namespace

Rail& Probes::rail_for(const Session& session) {
    Rail& last = rails_[session.last_rail_ - 1];
    Rail* const to_kernel = last.is_silent() ? liveness_.rail_to_kernel(session) : nullptr;
    return to_kernel ? *to_kernel : last;
}

bool Probes::has_goodbyes() const {
    return std::ranges::any_of(probes_,
                               [](const auto& each) { return each.second.errand == Errand::goodbye; });
}

void Probes::send(Session& session, Errand errand, Rail& rail) {
    cancel(session.handle_);
    Probe& probe = probes_[session.handle_];
    probe.is_probe = true;
    // Dials for traffic go first.
    probe.silences = errand == Errand::goodbye ? 0 : std::max<uint8_t>(session.silences, 1);
    probe.errand = errand;
    probe.handle = session.handle_;
    probe.session = session.id_;
    probe.rail = &rail;
    links_.enqueue(rail, probe);
}

void Probes::cancel(weir_peer handle) {
    if (const auto found = probes_.find(handle); found != probes_.end()) remove(found->second);
}

void Probes::make_way(const Session& session, const Rail& rail) {
    const auto found = probes_.find(session.handle_);
    if (found != probes_.end() && found->second.rail == &rail.warm() &&
        found->second.errand != Errand::goodbye)
        remove(found->second);
}

void Probes::cancel_stale() {
    for (auto at = probes_.begin(); at != probes_.end();) {
        Probe& probe = (at++)->second;
        const bool is_spent = probe.link && probe.link->age() > goodbye_timeout;
        if (probe.errand == Errand::goodbye ? is_spent : !session_of(probe)) remove(probe);
    }
}

void Probes::remove(Probe& probe) {
    if (probe.link) {
        probe.link->probe_ = nullptr;
        links_.close(*probe.link);
    }
    List<Caller>::remove(probe);
    const weir_peer handle = probe.handle;
    probes_.erase(handle);
}

Session* Probes::session_of(const Probe& probe) {
    Session* session = peers_.state_if_current(probe.handle);
    const bool is_same = session && session->handle_ == probe.handle && session->id_ == probe.session;
    return is_same && (session->is_live() || probe.errand == Errand::goodbye) ? session : nullptr;
}

void Probes::dial(Rail& rail, Probe& probe) {
    const Session* session = session_of(probe);
    if (!session) return remove(probe);
    const Address& address = peers_.address(probe.handle);
    const bool is_goodbye = probe.errand == Errand::goodbye;
    const wire::Hello hello =
        handshake_.complete({.purpose = is_goodbye ? wire::Purpose::goodbye : wire::Purpose::keep_alive,
                             .session = probe.session,
                             .sought = address.identity(),
                             .taken = is_goodbye ? sessions_.kept(*session) : 0});
    const Time timeout =
        is_goodbye || probe.silences >= Caller::most_silences ? hurried_timeout : probe_timeout;
    Connection& link = store_.take();
    link.nonce_ = hello.nonce;
    const Links::Outcome outcome =
        links_.connect(rail, probe, link, dial_for(address, paths_.part_for(*session, rail), hello, timeout));
    if (outcome.status == WEIR_OK) {
        link.probe_ = &probe;
        probe.link = &link;
        return;
    }
    store_.give(link);
    if (outcome.starved) return;
    if (outcome.status == WEIR_AGAIN && probe.errand != Errand::verify) return remove(probe);
    on_failure(probe, outcome.status, outcome.reason.text);
}

void Probes::on_reply(Probe& probe, const wire::Reply& reply) {
    if (reply.verdict == wire::Verdict::wrong_worker)
        return on_failure(probe, WEIR_ERR_NOT_FOUND, another_worker_answers);
    Session* const session = session_of(probe);
    const Errand errand = probe.errand;
    Rail& rail = *probe.rail;
    const bool was_stopped = probe.link->has_outlived_timeout();
    const auto count = handshake_.count_in(reply, probe.link->nonce_);
    remove(probe);
    if (!session || errand == Errand::goodbye) return;
    if (was_stopped) liveness_.note_life(*session);
    if (reply.verdict == wire::Verdict::alive || reply.verdict == wire::Verdict::wanted)
        return on_alive(*session, errand, rail, reply);
    // While a connection is up, its last frames may still be on their way.
    if (session->link_ && session->link_->state() >= Link::State::open)
        return Liveness::trust(*session, rail);
    if (const auto death = liveness_.judge(*session, reply)) sessions_.end(*session, *death, count, true);
}

void Probes::on_alive(Session& session, Errand errand, Rail& rail, const wire::Reply& reply) {
    Liveness::trust(session, rail);
    session.seen_at_ = Session::beats(now());
    session.crowding_ = std::clamp<uint8_t>(reply.crowding, 1, 8);
    // On a silent rail a probe may cost an eviction here, so there the pause goes on doubling.
    if (!rail.is_silent()) session.pause_doublings_ = session.crowding_;
    if (!session.link_) session.silences = 0;
    if (!session.link_ && reply.verdict == wire::Verdict::wanted) {
        session.sought_ = true;
        sessions_.want(session);
    }
    Paths::note_answer(session, rail);
    if (errand != Errand::go_back || !session.link_ || session.link_->state() != Link::State::open) return;
    session.rail_ = rail.index;
    session.fallen_ = false;
    session.sought_ = true;
    exchange_.drain(*session.link_);
}

void Probes::on_failure(Probe& probe, weir_status status, std::string_view cause) {
    Session* const session = session_of(probe);
    const Errand errand = probe.errand;
    const Rail& rail = *probe.rail;
    remove(probe);
    if (!session || errand == Errand::goodbye || status == WEIR_ERR_LIMIT) return;
    if (errand == Errand::go_back) Paths::note_failure(*session, rail);

    if (Connection* link = session->link_; link && link->state() >= Link::State::open) {
        if (errand == Errand::go_back && status == WEIR_ERR_UNSUPPORTED) link->next_return_ = 0;
        if (errand != Errand::verify || !link->is_up()) return;
        if (status == WEIR_AGAIN) {  // the next may go to another address
            if (link->verifications_left_ > 0) --link->verifications_left_, link->verifying_ = false;
            return;
        }
        // The peer may have died this moment. Only if it still answers is the address at fault.
        link->verdict_on_address_ = status;
        return exchange_.signal(*link, wire::Ack::ping);
    }
    if (errand != Errand::keep_alive) return;
    if (const auto death = liveness_.judge(*session, {rail, status, cause}))
        return sessions_.end(*session, *death, std::nullopt, false);
    // Only the rounds of real dials can tell more.
    session->sought_ = true;
    if (!session->link_) sessions_.want(*session);
}

void Probes::on_displaced(Probe& probe) {
    Session* const session = probe.errand == Errand::keep_alive ? session_of(probe) : nullptr;
    const bool was_accepted = probe.link->has_outlived_timeout();
    remove(probe);
    if (!session) return;
    if (was_accepted) liveness_.note_life(*session);
    session->silences = was_accepted ? 1 : std::min<int>(session->silences + 1, Caller::most_silences);
    if (!was_accepted) send(*session, Errand::keep_alive, rail_for(*session));
}

[[gnu::noinline]] void Probes::on_pong(Connection& link) {
    const weir_status status = std::exchange(link.verdict_on_address_, WEIR_OK);
    if (status == WEIR_OK || !link.session_) return;
    liveness_.distrust(*link.session_, status == WEIR_ERR_NOT_FOUND);
    if (link.rail().reaches_kernels()) exchange_.ask_in(link);
}

}  // namespace weir
