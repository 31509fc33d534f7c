#include "lib/session/sessions.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

constexpr Time watchful_period = 200 * millisecond;  // while an operation waits on some peer
constexpr Time idle_period = 2 * second;
constexpr Time unconfirmed_lifetime = 5 * second;
constexpr size_t dials_per_patrol = 8;  // beyond free slots; each costs an eviction

// Pauses between visits to a peer with no link are counted in beats of about a quarter of a second.
uint16_t beats(Time time) { return static_cast<uint16_t>(time >> 28); }
constexpr uint32_t longest_pause = 2048;

// Visits the peers once round from `cursor`, until `visit` has returned true `most` times.
template <typename Visit>
bool go_round(Slab<Peer>& peers, uint32_t& cursor, size_t most, Visit&& visit) {
    for (uint32_t left = peers.size(); left > 0 && most > 0; --left) {
        cursor = (cursor + 1) % peers.size();
        if (peers[cursor].handle && visit(peers[cursor])) --most;
    }
    return most == 0;
}

}  // namespace

void Sessions::begin(Peer& peer, uint32_t session) {
    if (peer.session) interrupt(peer, "it had given this worker up, and has connected afresh");
    peer.session = session;
    announce(peer);
}

void Sessions::announce(Peer& peer) {
    const uint32_t flags = peer.restarted ? WEIR_RESTARTED : 0;
    peer.restarted = false;
    if (!events_ || worker_.peers.address(peer.handle).identity() == worker_.address.identity()) return;
    worker_.completions.add({.kind = WEIR_EVENT_PEER_ARRIVED, .flags = flags, .peer = peer.handle});
}

void Sessions::on_drained(const Link& link) {
    link.peer->parted_at = beats(now());
    if (link.renewed || link.lent.messages != link.booked.messages) link.peer->idle_visits = 0;
    worker_.knocks.try_witness(*link.peer);
}

void Sessions::on_seen(Peer& peer) {
    peer.parted_at = beats(now());
    peer.idle_visits = peer.crowding;
    peer.attempts = 0;
}

void Sessions::interrupt(Peer& peer, std::string_view cause) { end(peer, WEIR_ERR_PEER_LOST, cause, false); }

void Sessions::lose(Peer& peer, weir_status status, std::string_view cause) {
    peer.held = peer.holding = peer.excused = false;
    peer.idle_visits = 0;
    end(peer, status, cause, true);
    worker_.dialer.reset(peer);
}

void Sessions::disconnect(Peer& peer, weir_status status, std::string_view cause) {
    if (Link* link = peer.link) {
        if (link->is_up() || link->is_ending()) return worker_.connector.break_link(*link, status, cause);
        worker_.connector.abandon(*link);
    }
    lose(peer, status, cause);
}

void Sessions::end(Peer& peer, weir_status status, std::string_view cause, bool everything) {
    const bool was_there = std::exchange(peer.session, 0) != 0;
    peer.witnessed = peer.deaf = false;
    const bool was_needed = peer.operations > 0;
    departures_ = true;
    worker_.receiver.drop_offers(peer);
    const size_t completed = worker_.completions.size();
    worker_.endings.fail_operations(peer, status, cause, everything);
    const bool undelivered =
        peer.unconfirmed && status != WEIR_ERR_CANCELED && worker_.completions.size() == completed;
    peer.unconfirmed = false;
    if (!was_there) return;

    ++losses_;
    const std::string sentence = fmt::format("lost {}: {}", worker_.describe(peer), cause);
    const bool alarming =
        status == WEIR_ERR_PROTOCOL || (status != WEIR_ERR_PEER_CLOSED && was_needed && !events_);
    worker_.context.log(alarming ? WEIR_LOG_WARNING : WEIR_LOG_INFO, "{}", sentence);
    if (undelivered) worker_.note_undelivered(status, sentence);
    if (events_ || (undelivered && loss_events_)) {
        worker_.completions.add_failure({.status = status,
                                         .kind = WEIR_EVENT_PEER_LOST,
                                         .flags = undelivered ? WEIR_UNDELIVERED : 0,
                                         .peer = peer.handle},
                                        sentence);
    } else if (undelivered) {
        unreported_.try_emplace(&peer, status, "earlier messages may not have arrived: " + sentence);
        peer.loss_unreported = true;
    }
}

void Sessions::report_loss(Operation& operation) {
    operation.peer->loss_unreported = false;
    const auto loss = unreported_.extract(operation.peer);
    worker_.operations.finish(operation, loss.mapped().status(), loss.mapped().what());
}

void Sessions::throw_unreported_loss() const {
    if (unreported_.empty()) return;
    const Error& loss = unreported_.begin()->second;
    fail(loss.status(), "{}", loss.what());
}

Time Sessions::due() const {
    const bool watchful = departures_ || worker_.operations.gauge.used > worker_.receiver.undirected() ||
                          worker_.stage != Worker::Stage::open;
    return patrolled_ + (watchful ? watchful_period : idle_period);
}

void Sessions::patrol(Time time, bool by_owner) {
    patrolled_ = time;
    check_links(time);
    Slab<Peer>& peers = worker_.peers.states();
    // A peer that answers a knock sets the pause. A visit by a real dial may evict a link at each end, and
    // thousands may be asking, so each doubles it.
    const auto seek = [&](Peer& peer, uint32_t first_pause) {
        const uint32_t pause = std::min((first_pause + 1) << peer.idle_visits, longest_pause) - 1;
        if (peer.link || peer.sought || static_cast<uint16_t>(beats(time) - peer.parted_at) < pause)
            return false;
        peer.sought = true;
        peer.idle_visits = std::min<uint8_t>(peer.idle_visits + 1, 8);
        worker_.dialer.want(peer);
        return true;
    };
    // A peer with no link is visited while it is waited on, and a guest at leisure.
    uint64_t spare = UINT16_MAX;
    for (const auto& rail : worker_.rails) {
        if (rail->driver.carries_data())
            spare = std::min(spare, (rail->connections.limit - rail->connections.used) / 2);
    }
    go_round(peers, waiting_cursor_, dials_per_patrol + spare,
             [&](Peer& peer) { return peer.operations > 0 && seek(peer, 0); });
    go_round(peers, guest_cursor_, 1 + spare, [&](Peer& peer) {
        return peer.session && worker_.peers.is_guest(peer) && seek(peer, events_ ? 8 : 256);
    });

    // A handle must last until the application has had the completions that hold it.
    if (!worker_.completions.empty() || (events_ && !by_owner)) return;
    departures_ = false;
    for (uint32_t at = 0; at < peers.size(); ++at) {
        if (peers[at].handle && !peers[at].session && is_idle_guest(peers[at])) forget(peers[at]);
    }
}

void Sessions::check_links(Time time) {
    for (const auto& rail : worker_.rails) {
        for (Link& link : rail->links) {
            if (link.is_unanswered()) worker_.knocks.check(link, time);
            if (link.state == Link::State::accepted) {
                if (time > link.since + unconfirmed_lifetime) worker_.connector.abandon(link);
            } else if (rail->transport.probe && !link.is_ending()) {
                const bool awaited = link.peer->operations > 0 || link.state != Link::State::open;
                if (!awaited && time < link.probed + idle_period) continue;
                link.probed = time;
                rail->transport.probe(link.carrier);
            }
        }
    }
}

bool Sessions::recycle_guest() {
    return go_round(worker_.peers.states(), guest_cursor_, 1, [&](Peer& peer) {
        if (!is_idle_guest(peer)) return false;
        lose(peer, WEIR_ERR_LIMIT, "it was idle, and WEIR_MAX_GUESTS was reached");
        forget(peer);
        return true;
    });
}

bool Sessions::is_idle_guest(Peer& peer) {
    return !peer.link && peer.operations == 0 && peer.envelopes == 0 && worker_.peers.is_guest(peer);
}

void Sessions::forget(Peer& peer) {
    if (const auto loss = unreported_.extract(&peer)) unreported_.emplace(nullptr, loss.mapped());
    worker_.dialer.reset(peer);
    worker_.names.forget(peer);
    worker_.peers.forget(peer);
}

}  // namespace weir
