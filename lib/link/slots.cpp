// Who gets a transport's capped connections, and who gives one up.
#include "lib/link/links.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

using enum Link::State;

constexpr Time retry_span = 10 * millisecond;
// A drain that takes longer is not counted on, and a handshake that does may be given up. The peer is
// stopped.
constexpr Time slow_drain = 100 * millisecond;
constexpr Time slow_handshake = 2 * second;

// Unanswered dials hold at most half the slots. The rest can always be drained, so full caches don't
// deadlock.
size_t most_dials(const Rail& rail) { return std::max<size_t>(rail.connections.limit / 2, 1); }

// To wait here costs a request little, and to be refused costs its dialler a queue pair.
size_t lobby_size(const Rail& rail) { return std::max<size_t>(rail.connections.limit / 4, 32); }

size_t free_slots(const Rail& rail) {
    return rail.starved_until ? 0 : rail.connections.limit - rail.connections.used;
}

}  // namespace

void Connector::serve(Rail& rail) {
    worker_.admission.screen(rail);
    if (rail.lobby.empty() && rail.dialers.empty()) return;
    if (rail.starved_until && rail.starved_until <= now()) rail.starved_until = 0;
    fill_slots(rail);
    while (rail.lobby.size() > lobby_size(rail)) {
        worker_.admission.refuse(rail, rail.lobby.back(), wire::Verdict::busy);
        rail.lobby.pop_back();
    }
    if (rail.lobby.empty() && rail.dialers.empty()) return;

    size_t wanted = rail.lobby.size();
    size_t dials = rail.unanswered;
    for (Peer* peer = rail.dialers.first(); peer && dials++ < most_dials(rail);
         peer = rail.dialers.after(*peer))
        ++wanted;
    make_room(rail, rail.starved_until ? rail.hunger : wanted);
    stir_at(now() + retry_span);
}

// Dials and requests take turns. One that the transport had no room for keeps its turn, or the links evicted
// for it would come straight back.
void Connector::fill_slots(Rail& rail) {
    while (free_slots(rail) > 0) {
        const bool may_dial = !rail.dialers.empty() && rail.unanswered < most_dials(rail);
        if (may_dial && (rail.dialers_turn || rail.lobby.empty())) {
            worker_.dialer.dial(rail, rail.dialers.front());
            rail.dialers_turn = rail.starved_until != 0;
        } else if (!rail.lobby.empty()) {
            if (worker_.admission.admit(rail, rail.lobby.front())) rail.lobby.pop_front();
            rail.dialers_turn = rail.starved_until == 0;
        } else {
            return;
        }
        if (!rail.starved_until) rail.hunger = 0;
    }
}

void Connector::make_room(Rail& rail, size_t wanted) {
    const Time time = now();
    size_t coming = 0;
    Link* stalled = nullptr;
    std::vector<Link*> candidates;
    for (Link& link : rail.links) {
        const bool waits_for_peer = link.state == leaving || link.state == greeting;
        if (waits_for_peer && (!stalled || link.since < stalled->since)) stalled = &link;
        if (link.state == open) {
            candidates.push_back(&link);
        } else if (link.state >= leaving) {
            coming += time - link.since < slow_drain;
        } else if (link.state != greeting && time - link.since > slow_handshake) {
            abandon(link);  // not when greeting: by then the acceptor may have begun to send
            ++coming;
        }
    }
    if (coming >= wanted) return;
    if (candidates.empty() && coming == 0 && stalled && time - stalled->since > worker_.dialer.timeout()) {
        return break_link(*stalled, WEIR_ERR_PEER_LOST,
                          "it was silent past WEIR_CONNECT_TIMEOUT while others waited for its connection; "
                          "raise WEIR_MAX_CONNECTIONS");
    }
    const auto last = candidates.begin() + std::min(wanted - coming, candidates.size());
    std::partial_sort(candidates.begin(), last, candidates.end(),
                      [](const Link* left, const Link* right) { return left->last_use < right->last_use; });
    std::for_each(candidates.begin(), last, [&](Link* link) {
        drain(*link);
        ++rail.counters.evictions;
    });
}

bool Connector::starve(Rail& rail, const char* reason) {
    if (!std::exchange(rail.warned_of_limit, true)) {
        worker_.context.log(WEIR_LOG_INFO, "{} has room for only {} connections: {}", rail.driver.name(),
                            rail.connections.used, reason);
    }
    if (rail.connections.used == 0) return false;
    rail.starved_until = now() + retry_span;
    // Where links share a queue pair, many may have to go before one is free.
    rail.hunger = std::clamp<size_t>(2 * rail.hunger, 1, std::max<size_t>(rail.connections.used / 8, 1));
    return true;
}

}  // namespace weir
