#include "lib/protocol/holds.hpp"

namespace weir {
namespace {

constexpr Time review_period = millisecond;
constexpr Time sleepers_period = 10 * millisecond;
// For the rest of a longer gap between two polls the application was computing, and not waiting.
constexpr Time longest_attended_gap = 20 * millisecond;
// Well within the time after which a held sender lets its own backlog grow.
constexpr Time reminder_period = 150 * millisecond;
constexpr unsigned reminders_per_turn = 4;
constexpr Time clients_jam = 5 * second;

}  // namespace

Holds::Holds(const Settings& settings, Sessions& sessions, Peers& peers, Names& names,
             const Operations& operations, const Gauge& payload, Log& log)
    : envelopes{.limit = static_cast<uint64_t>(settings.number("MAX_ENVELOPES"))},
      sessions_(sessions),
      peers_(peers),
      names_(names),
      operations_(operations),
      payload_(payload),
      log_(log) {}

// A worker whose own sends are held may be one of a ring of programs that all send before they receive.
bool Holds::is_needed(const Peer& peer) const {
    return peer.probed || peer.receives > 0 || operations_.undirected > 0 ||
           (holders_ > 0 && enclosed + payload_.used < payload_.limit);
}

int64_t Holds::room_for(const Peer& peer) const {
    return std::min(unbooked(), is_client(peer) ? mark_.room_for_client(peer.envelopes)
                                                : mark_.room_for(peer.envelopes, is_needed(peer)));
}

bool Holds::may_well_go_on(const Peer& peer) const {
    return unbooked() > 0 && (is_client(peer) ? mark_.has_ample_room_for_client(peer.envelopes)
                                              : mark_.has_ample_room_for(peer.envelopes, is_needed(peer)));
}

void Holds::set_holding(Peer& peer, bool holding) {
    if (holding && !peer.holding) holding_.push_back(peer.handle());
    if (!holding && peer.holding) std::erase(holding_, peer.handle());
    peer.holding = holding;
    peer.excused = peer.probed = false;
}

void Holds::set_held(Peer& peer, bool held) {
    holders_ += static_cast<int>(held) - static_cast<int>(peer.held);
    peer.held = held;
}

void Holds::on_end(Peer& peer) noexcept {
    set_held(peer, false);
    set_holding(peer, false);
    standstills_.erase(peer.handle());
}

// ---- Letting senders go on ----

void Holds::excuse(Peer& peer) {
    standstills_.erase(peer.handle());
    peer.holding = false;
    peer.excused = true;
    if (Channel* link = peer.channel()) link->account.call_for_renewal();
    sessions_.wake(peer);
}

template <typename Choose>
void Holds::excuse_if(Choose&& choose) {
    std::erase_if(holding_, [&](weir_peer handle) {
        auto* peer = static_cast<Peer*>(peers_.state_if_current(handle));
        if (peer && peer->holding && choose(*peer)) excuse(*peer);
        return !peer || !peer->holding;
    });
}

[[gnu::noinline]] void Holds::reconsider(Peer* only) {
    if (!only) return excuse_if([&](const Peer& peer) { return may_well_go_on(peer); });
    if (!only->holding || !may_well_go_on(*only)) return;
    std::erase(holding_, only->handle());
    excuse(*only);
}

[[gnu::noinline]] void Holds::follow_consumer(Peer& sender) {
    is_consuming_ |= mark_.note_taken(sender.envelopes + 1);
    if (sender.holding) standstills_.erase(sender.handle());
    if (mark_.has_ample_room_for_all())
        return excuse_if([&](const Peer& peer) { return !is_client(peer) || may_well_go_on(peer); });
    reconsider(&sender);
}

void Holds::on_failed_probe(Peer* only) {
    if (!is_holding() || (only && !only->holding)) return;
    const Peer* stuck = nullptr;
    excuse_if([&](Peer& peer) {
        if (only && only != &peer) return false;
        peer.probed = true;
        if (!is_client(peer)) stuck = &peer;
        return may_well_go_on(peer);
    });
    if (stuck && unbooked() <= 0 && mark_.is_jammed()) fail(WEIR_ERR_LIMIT, "{}", describe_jam(*stuck));
}

std::vector<Peer*> Holds::attend(Time time) {
    if (time < attended_ + review_period) return {};
    const Time span = std::min(time - std::exchange(attended_, time), longest_attended_gap);
    std::vector<Peer*> stuck, jammed;
    excuse_if([&](Peer& peer) {
        if (!is_needed(peer)) return false;
        if (room_for(peer) > 0) return true;
        if (!is_client(peer)) {
            stuck.push_back(&peer);
        } else if (is_jammed_client(peer, span)) {
            jammed.push_back(&peer);
        }
        return false;
    });
    if (stuck.empty()) {
        if (!is_holding()) mark_.end_standstill();
        mark_.settle(time);
        return jammed;
    }
    mark_.note_standstill(span);
    if (unbooked() <= 0) {
        if (mark_.is_jammed()) jammed.insert(jammed.end(), stuck.begin(), stuck.end());
    } else if (mark_.is_due_to_rise()) {
        mark_.rise(time);
        excuse_if([&](const Peer& peer) { return is_needed(peer) && !is_client(peer); });
    }
    return jammed;
}

bool Holds::is_jammed_client(const Peer& client, Time span) {
    Time& standstill = standstills_[client.handle()];
    if ((standstill += span) < clients_jam) return false;
    standstill = 0;
    log_(log_.level_for("clients held back"), "{}", describe_jam(client));
    return true;
}

std::string Holds::describe_jam(const Peer& peer) {
    if (is_client(peer)) {
        return fmt::format(
            "{} is held back, since {} of its messages wait with no receive, which is a client's share; "
            "receive those or disconnect it; a peer that was added before it came may send more",
            names_.describe(peer), peer.envelopes);
    }
    return fmt::format(
        "{} messages wait with no receive, of at most {}, so no more can come from {}, which sent "
        "{} of them; receive those first, or raise WEIR_MAX_ENVELOPES",
        envelopes.used, envelopes.limit, names_.describe(peer), peer.envelopes);
}

// ---- Reminders ----

// While the backlog is being taken, held senders hear so, and need not fear a deadlock. That is true only if
// their turn comes, so now and then they get what room there is, before senders that are not held take it.
void Holds::on_time(Time time) {
    reviewed_ = time;
    if (std::exchange(is_consuming_, false)) reminder_due_ = std::min(reminder_due_, time + reminder_period);
    if (time < reminder_due_) return;
    reminder_due_ = never;
    const bool is_their_turn = ++reminders_ % reminders_per_turn == 0;
    excuse_if([&](Peer& peer) {
        if (is_their_turn && room_for(peer) > 0) return true;
        if (Channel* link = peer.channel();
            link && link->is_flowing() && (is_needed(peer) || !mark_.has_risen())) {
            link->account.repeat_hold();
            sessions_.wake(*link);
        }
        return false;
    });
}

Time Holds::due() const { return is_holding() ? reviewed_ + sleepers_period : never; }

}  // namespace weir
