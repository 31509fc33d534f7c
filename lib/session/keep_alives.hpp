// Asks whether a peer with no link still lives. A knock is a dial that takes no slot at the other end.
//
// Where a dial to the dead meets only silence, as on verbs, the next transport is asked as a witness. A
// firewall or a wrong route refuses too, so a witness is believed only once the peer has answered through it.
#pragma once

#include "lib/base/address.hpp"
#include "lib/link/link.hpp"

namespace weir {

class Knocks {
public:
    explicit Knocks(Worker& worker) : worker_(worker) {}

    // Null if the peer cannot be knocked at.
    Rail* rail_for(const Peer& peer);
    bool needs_witness(const Peer& peer);
    // Less than a dial may hold a slot that is wanted, or a knock could be made again for ever.
    static constexpr Time witness_timeout = 1500 * millisecond;

    void on_alive(Link& link, const wire::Reply& reply);
    void on_failed(Peer& peer, weir_status status, std::string_view cause);
    // The peer's link has been drained.
    void try_witness(Peer& peer);
    // For a dial or knock that has had no answer.
    void check(Link& link, Time time);

    // As the one knocked at.
    wire::Verdict judge(const Address& from, uint32_t session);
    // Asks those who knock to pause twice as long for each doubling of their number.
    uint8_t crowding();

private:
    Worker& worker_;
};

}  // namespace weir
