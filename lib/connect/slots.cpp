// Who gets a transport's capped connections, and who gives one up.
#include "lib/connect/connector.hpp"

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
size_t most_dials(const Lane& lane) { return std::max<size_t>(lane.connections.limit / 2, 1); }

// To wait here costs a request little, and to be refused costs its dialler a queue pair.
size_t lobby_size(const Lane& lane) { return std::max<size_t>(lane.connections.limit / 4, 32); }

size_t free_slots(const Lane& lane) {
    return lane.starved_until ? 0 : lane.connections.limit - lane.connections.used;
}

}  // namespace

void Connector::serve(Lane& lane) {
    worker_.admission.screen(lane);
    if (lane.lobby.empty() && lane.dialers.empty()) return;
    if (lane.starved_until && lane.starved_until <= now()) lane.starved_until = 0;
    fill_slots(lane);
    while (lane.lobby.size() > lobby_size(lane)) {
        worker_.admission.refuse(lane, lane.lobby.back(), wire::Verdict::busy);
        lane.lobby.pop_back();
    }
    if (lane.lobby.empty() && lane.dialers.empty()) return;

    size_t wanted = lane.lobby.size();
    size_t dials = lane.unanswered;
    for (Peer* peer = lane.dialers.first(); peer && dials++ < most_dials(lane);
         peer = lane.dialers.after(*peer))
        ++wanted;
    make_room(lane, lane.starved_until ? lane.hunger : wanted);
    stir_at(now() + retry_span);
}

// Dials and requests take turns. One that the transport had no room for keeps its turn, or the links evicted
// for it would come straight back.
void Connector::fill_slots(Lane& lane) {
    while (free_slots(lane) > 0) {
        const bool may_dial = !lane.dialers.empty() && lane.unanswered < most_dials(lane);
        if (may_dial && (lane.dialers_turn || lane.lobby.empty())) {
            worker_.dialer.dial(lane, lane.dialers.front());
            lane.dialers_turn = lane.starved_until != 0;
        } else if (!lane.lobby.empty()) {
            if (worker_.admission.admit(lane, lane.lobby.front())) lane.lobby.pop_front();
            lane.dialers_turn = lane.starved_until == 0;
        } else {
            return;
        }
        if (!lane.starved_until) lane.hunger = 0;
    }
}

void Connector::make_room(Lane& lane, size_t wanted) {
    const Time time = now();
    size_t coming = 0;
    Link* stalled = nullptr;
    std::vector<Link*> candidates;
    for (Link& link : lane.links) {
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
        ++lane.counters.evictions;
    });
}

bool Connector::starve(Lane& lane, const char* reason) {
    if (!std::exchange(lane.warned_of_limit, true)) {
        worker_.context.log(WEIR_LOG_INFO, "{} has room for only {} connections: {}", lane.driver.name(),
                            lane.connections.used, reason);
    }
    if (lane.connections.used == 0) return false;
    lane.starved_until = now() + retry_span;
    // Where links share a queue pair, many may have to go before one is free.
    lane.hunger = std::clamp<size_t>(2 * lane.hunger, 1, std::max<size_t>(lane.connections.used / 8, 1));
    return true;
}

}  // namespace weir
