// Who gets a rail's capped connections, and who gives one up. A session loses nothing with its link, so a
// slot may be taken from a peer that is slow to give it.
#include "lib/link/links.hpp"

#include <algorithm>

namespace weir {
namespace {

constexpr Time retry_span = 10 * millisecond;
// A drain or a handshake that takes longer is broken off when its slot is wanted. The peer is likely stopped.
constexpr Time least_slow_drain = 100 * millisecond;
constexpr Time slow_transfer = second;
constexpr Time slow_handshake = 2 * second;
// The least time for which a dial keeps its turn while others wait.
constexpr Time least_patience = 50 * millisecond;

// To wait here costs a request little, and to be refused costs its dialler a queue pair.
size_t lobby_size(const Rail& rail) { return std::clamp<size_t>(rail.connections().limit / 4, 32, 1024); }

size_t count_up_to(List<Caller>& callers, size_t most) {
    size_t count = 0;
    for (Caller* caller = callers.first(); caller && count < most; caller = callers.after(*caller)) ++count;
    return count;
}

}  // namespace

[[gnu::noinline]] void Links::serve(Rail& rail) {
    // Memory may run out on the way.
    const Time due = std::exchange(due_, std::min(due_, now() + retry_span));
    screen_arrivals(rail);
    if (rail.starved_until_ && rail.starved_until_ <= now()) rail.starved_until_ = 0;
    fill_slots(rail);
    for (; rail.lobby_.size() > lobby_size(rail); rail.lobby_.pop_back())
        refuse(rail, rail.lobby_.back(), {.verdict = wire::Verdict::busy});
    if (rail.lobby_.empty() && !rail.has_callers()) {
        if (const size_t surplus = rail.surplus()) make_room(rail, surplus);
        due_ = due;
        return;
    }

    const size_t fresh = count_up_to(rail.callers_, rail.most_dials());
    const size_t silent = count_up_to(rail.silent_callers_, rail.most_silent_dials());
    const size_t turns = excess(rail.most_dials(), rail.unanswered_);
    const size_t fresh_turns = std::min(fresh, turns);
    const size_t silent_turns =
        std::min({silent, turns - fresh_turns, excess(rail.most_silent_dials(), rail.silent_dials_)});
    displace_dials(rail, fresh - fresh_turns, silent - silent_turns);
    const size_t waiting = rail.lobby_.size() + fresh_turns + silent_turns;
    make_room(rail, rail.surplus() + (rail.starved_until_ ? rail.hunger_ : waiting));
}

// A request for a connection never waits where it could be for a cold link.
void Links::screen_arrivals(Rail& rail) {
    while (!rail.arrivals_.empty()) {
        const Request& request = rail.arrivals_.front();
        if (!events_.screen(rail, request) || (rail.cold_ && events_.admit(rail, request))) {
            rail.arrivals_.pop_front();
        } else {
            rail.lobby_.splice(rail.lobby_.end(), rail.arrivals_, rail.arrivals_.begin());
        }
    }
}

// When the kernel has none left, even a rail with few links gives up one, since another may have none.
void Links::sweep() {
    for (const auto& rail : rails_) {
        if (rail->cold_) {
            break_off_slow_drains(*rail);
            break_off_slow_drains(*rail->cold_);
        }
        if (!rail->descriptors_) continue;
        if (const size_t count = std::max<size_t>(rail->surplus(), rail->descriptors_->is_any_needy()))
            make_room(*rail, count);
    }
}

// Dials and requests take turns. One that the transport had no room for keeps its turn, or the links evicted
// for it would come straight back.
void Links::fill_slots(Rail& rail) {
    while (rail.free_slots() > 0) {
        Caller* caller = next_caller(rail);
        if (caller && (rail.callers_turn_ || rail.lobby_.empty())) {
            List<Caller>::remove(*caller);
            events_.dial(rail, *caller);
            rail.callers_turn_ = rail.starved_until_ != 0;
        } else if (!rail.lobby_.empty()) {
            if (events_.admit(rail, rail.lobby_.front())) rail.lobby_.pop_front();
            rail.callers_turn_ = rail.starved_until_ == 0;
        } else {
            return;
        }
        if (!rail.starved_until_) rail.hunger_ = 0;
    }
}

// Those that have met no silence go first, but the others are never left out for long. A turn that was taken
// from a silent dial goes to the newest caller as often as to the oldest, which may head a queue of the dead.
Caller* Links::next_caller(Rail& rail) {
    if (rail.unanswered_ >= rail.most_dials()) return nullptr;
    Caller* fresh = rail.callers_.first();
    if (rail.turns_taken_ > 0) {
        --rail.turns_taken_;
        rail.newest_next_ = !rail.newest_next_;
        if (rail.newest_next_ && fresh) fresh = rail.callers_.last();
    }
    Caller* silent = rail.silent_dials_ < rail.most_silent_dials() ? rail.silent_callers_.first() : nullptr;
    if (!fresh || !silent) return fresh ? fresh : silent;
    constexpr unsigned fresh_in_a_row = 7;
    return ++rail.contested_turns_ % (fresh_in_a_row + 1) == 0 ? silent : fresh;
}

// The oldest go first. Among silent callers patience doubles, until a dial lasts long enough to tell
// something. While answers come, turns come free by themselves, and those that wait longer are likely only
// slow.
void Links::displace_dials(Rail& rail, size_t for_fresh, size_t for_silent) {
    const Time patience = std::max({least_patience, 4 * rail.usual_answer_, 4 * lateness_});
    const Time time = now();
    if (rail.is_cold() && time < rail.answered_at_ + patience) return;
    for (Link& link : rail.dials_) {
        if (for_fresh + for_silent == 0) return;
        const Time age = time - std::min(time, link.born_);
        const bool has_told = age > link.timeout_ + Link::timeout_slack;
        const bool is_spared = link.silences_ >= Caller::most_silences && !has_told;
        const bool frees_silent_turn = link.silences_ > 0 || rail.silent_dials_ < rail.most_silent_dials();
        if (for_fresh > 0 && !is_spared && (has_told || age > patience)) {
            --for_fresh;
            ++rail.turns_taken_;
        } else if (for_silent > 0 && frees_silent_turn &&
                   (has_told || age > patience << (link.silences_ + 1))) {
            --for_silent;
        } else {
            continue;
        }
        displace(link);
    }
}

void Links::make_room(Rail& rail, size_t wanted) {
    if (wanted == 0) return;
    const Time time = now();
    const Time slow_drain = std::clamp(4 * rail.usual_answer_, least_slow_drain, slow_transfer);
    // A cold link that is open holds nothing but its slot.
    const bool may_evict = !rail.is_cold() || rail.connections_.used >= rail.connections_.limit;
    size_t coming = 0;
    std::vector<Link*> idle;
    std::vector<Link*> slow;
    for (Link& link : rail.links_) {
        const Time spent = time - std::min(time, link.since_);
        if (link.state_ == Link::State::open) {
            if (may_evict) idle.push_back(&link);
        } else if (link.is_ending()) {
            coming += spent < slow_drain;
        } else if (link.state_ == Link::State::draining) {
            spent > (link.tokens_ ? slow_transfer : slow_drain) ? slow.push_back(&link) : void(++coming);
        } else if (spent > slow_handshake) {
            slow.push_back(&link);
        }
    }
    for (; coming < wanted && !slow.empty(); ++coming, slow.pop_back()) displace(*slow.back());
    if (coming >= wanted) return;
    const auto last = idle.begin() + std::min(wanted - coming, idle.size());
    std::partial_sort(idle.begin(), last, idle.end(),
                      [](const Link* left, const Link* right) { return left->last_use_ < right->last_use_; });
    std::for_each(idle.begin(), last, [&](Link* link) { evict(*link); });
}

void Links::break_off_slow_drains(Rail& rail) {
    if (in_flux_ == 0) return;
    const Time time = now();
    for (Link& link : rail.links_) {
        if (link.state_ == Link::State::draining &&
            time > link.since_ + std::max(slow_handshake, rail.long_wait()))
            displace(link);
    }
}

void Links::displace(Link& link) {
    events_.on_displaced(link);
    close(link);
}

}  // namespace weir
