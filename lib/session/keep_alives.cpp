#include "lib/session/keep_alives.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

constexpr Time first_doubt = 300 * millisecond;
constexpr uint8_t most_doubts = 8;

}  // namespace

bool Knocks::needs_witness(const Peer& peer) {
    return peer.last_rail && (worker_.rails[peer.last_rail - 1]->info.flags & WEIR_ENDPOINT_SILENT_DEAD);
}

Rail* Knocks::rail_for(const Peer& peer) {
    if (!peer.session || !peer.last_rail || peer.deaf) return nullptr;
    return worker_.dialer.next_rail(peer, needs_witness(peer) ? peer.last_rail : peer.last_rail - 1);
}

void Knocks::on_alive(Link& link, const wire::Reply& reply) {
    Peer& peer = *link.peer;
    // A late answer explains the silence that was doubted. After a prompt one, that dial's time runs on.
    if (!peer.doubted || now() - link.since > first_doubt) peer.dial_began = 0;
    peer.witnessed = true;
    peer.knocking = peer.doubted = peer.sought = false;
    peer.crowding = std::clamp<uint16_t>(reply.crowding, 1, most_doubts);
    worker_.sessions.on_seen(peer);
    worker_.connector.abandon(link);
}

// Anything short of a believed witness's word leaves the judgement to a real dial.
void Knocks::on_failed(Peer& peer, weir_status status, std::string_view cause) {
    const bool witness = needs_witness(peer);
    if (witness && peer.witnessed && status == WEIR_ERR_NOT_FOUND) {
        const std::string& name = worker_.rails[peer.last_rail - 1]->driver.name();
        return worker_.sessions.lose(
            peer, WEIR_ERR_PEER_LOST,
            fmt::format("it had no {} connection, and its host says that it has ended: {}", name, cause));
    }
    peer.deaf = true;
    peer.knocking = peer.doubted = false;
    // A witness is tried at every eviction, so a dial now would evict the next, and so on for ever.
    if (witness && (!peer.witnessed || peer.operations == 0)) peer.sought = false;
    worker_.dialer.want(peer);
}

void Knocks::try_witness(Peer& peer) {
    if (needs_witness(peer) && !peer.witnessed && rail_for(peer)) peer.sought = true;
}

void Knocks::check(Link& link, Time time) {
    Peer& peer = *link.peer;
    if (link.state == Link::State::meeting || !needs_witness(peer) || time < link.since) return;
    if (link.state == Link::State::knocking) {
        if (peer.witnessed || time - link.since < witness_timeout) return;
        worker_.connector.abandon(link);
        return on_failed(peer, WEIR_ERR_TIMEOUT, {});
    }
    // Each doubt that proves needless doubles the next, so that a dial can still run to its end.
    const Time patience = first_doubt << std::min<int>(peer.crowding - 1 + peer.doubts, most_doubts);
    if (!peer.witnessed || link.rail->index + 1 != peer.last_rail || !rail_for(peer) ||
        time - link.since < patience)
        return;
    peer.doubted = true;
    peer.doubts = std::min<uint8_t>(peer.doubts + 1, most_doubts);
    worker_.connector.abandon(link);
}

wire::Verdict Knocks::judge(const Address& from, uint32_t session) {
    if (worker_.stage == Worker::Stage::parting) return wire::Verdict::closed;
    const weir_peer handle = worker_.peers.find(from.identity());
    const Peer* peer = handle ? worker_.peers.state_if_any(handle) : nullptr;
    return peer && peer->session == session ? wire::Verdict::alive : wire::Verdict::forgotten;
}

// That keeps a worker to about a thousand knocks a second.
uint8_t Knocks::crowding() {
    return std::max<uint8_t>(std::bit_width(worker_.peers.states().size() / 256), 1);
}

}  // namespace weir
