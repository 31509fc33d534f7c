#include "lib/report/peer_report.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

Tally tally_of(const Peer& peer) {
    Tally tally = peer.tally;
    if (const Link* link = peer.link())
        tally.bytes_sent += link->bytes_sent, tally.bytes_received += link->bytes_received;
    return tally;
}

auto prominence(const Peer& peer) {
    const Tally tally = tally_of(peer);
    return std::pair(peer.envelopes + peer.operations - peer.receives,
                     tally.bytes_sent + tally.bytes_received);
}

}  // namespace

weir_peer_info describe_peer(Worker& worker, weir_peer handle) {
    const Address& address = worker.peers.address(handle);
    weir_peer_info info{.address = address.bytes(), .incarnation = address.incarnation(), .transport = ""};
    const auto* peer = static_cast<const Peer*>(worker.peers.state_if_any(handle));
    if (!peer) return info;
    if (peer->has_connected()) info.transport = worker.rails[peer->last_rail()].name().c_str();
    info.user = peer->user;
    info.flags = (worker.peers.is_client(*peer) ? WEIR_PEER_CLIENT : 0) |
                 (peer->holding ? WEIR_PEER_HELD : 0) | (peer->is_set_aside ? WEIR_PEER_STALLED : 0) |
                 (peer->was_asked_in() ? WEIR_PEER_CALLS_IN : 0);
    worker.peers.location(*peer).copy(info.network_address, sizeof info.network_address - 1);
    const Tally tally = tally_of(*peer);
    info.bytes_sent = tally.bytes_sent;
    info.bytes_received = tally.bytes_received;
    info.errors = tally.errors;
    info.messages_waiting = peer->envelopes;
    info.operations = peer->operations - peer->receives;
    return info;
}

// Those that lie dormant have been idle for long, and are left out.
void describe_clients(Worker& worker, size_t most, Json& report) {
    std::vector<const Peer*> clients;
    worker.peers.states().for_each([&](Session& session) {
        if (worker.peers.is_client(session)) clients.push_back(&Peer::of(session));
    });
    const std::span listed = std::span(clients).first(std::min(clients.size(), most));
    std::ranges::partial_sort(clients, clients.begin() + std::ssize(listed), std::greater{},
                              [](const Peer* client) { return prominence(*client); });
    report["clients_omitted"] = clients.size() - listed.size();
    Json& list = report["clients"] = Json::array();
    for (const Peer* client : listed) {
        const weir_peer_info info = describe_peer(worker, client->handle());
        list.push_back({{"peer", worker.names.describe(*client)},
                        {"network_address", info.network_address},
                        {"transport", info.transport},
                        {"bytes_sent", info.bytes_sent},
                        {"bytes_received", info.bytes_received},
                        {"errors", info.errors},
                        {"messages_waiting", info.messages_waiting},
                        {"operations", info.operations},
                        {"state", client->asks_to_enter() ? "asks to be admitted"
                                  : !client->is_live()    ? "gone"
                                  : client->is_set_aside  ? "stalled"
                                  : client->holding       ? "held back"
                                                          : ""}});
    }
}

}  // namespace weir
