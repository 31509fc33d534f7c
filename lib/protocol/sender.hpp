// Sends messages: eagerly while credit lasts, otherwise by rendezvous.
#pragma once

#include "lib/protocol/buffering.hpp"
#include "lib/protocol/endings.hpp"
#include "lib/protocol/striping.hpp"
#include "lib/protocol/transfers.hpp"

namespace weir {

class Sender {
public:
    Sender(Operations& operations, Transfers& transfers, Striping& striping, Endings& endings,
           Buffering& buffering, Peers& peers, const Pace& pace, bool single_copy)
        : operations_(operations),
          transfers_(transfers),
          striping_(striping),
          endings_(endings),
          buffering_(buffering),
          peers_(peers),
          pace_(pace),
          single_copy_(single_copy) {}

    weir_status send(Peer& peer, uint64_t tag, Buffer buffer, void* user, const weir_options& options);
    // After a send. A caller that never polls would leave a renewal unread, but a look may cost a system
    // call.
    bool should_look_for_credit(Peer& peer) {
        return peer.channel() && !peer.messages.empty() && ++held_up_ % sends_per_look == 0;
    }

    // The first of the peer's `messages`.
    Flow send_next(Channel& link);
    // The next piece of a rendezvous that has been cleared, or of the answer to a get.
    Flow stream(Channel& link, Operation& operation);
    void on_clearance(Channel& link, const wire::ClearToSend& clearance);
    void on_decline(Channel& link, const wire::Decline& decline);

private:
    static constexpr uint32_t sends_per_look = 64;

    Flow send_burst(Channel& link);
    Flow send_eagerly(Channel& link, Operation& operation);
    Flow announce(Channel& link, Operation& operation);
    bool may_offer(const Channel& link, const Operation& send) const;
    bool start_load(Channel& link, Operation& operation);
    bool deposit(Channel& link, Operation& send);
    Flow move_piece(Channel& link, Operation& operation);

    Operations& operations_;
    Transfers& transfers_;
    Striping& striping_;
    Endings& endings_;
    Buffering& buffering_;
    Peers& peers_;
    const Pace& pace_;
    const bool single_copy_;
    uint32_t held_up_ = 0;  // sends
};

}  // namespace weir
