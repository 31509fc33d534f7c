// Sends messages: whole while the credit lasts, otherwise as an offer that the receiver draws on.
#pragma once

#include "lib/link/link.hpp"

namespace weir {

class Sender {
public:
    explicit Sender(Worker& worker) : worker_(worker) {}

    weir_status send(Peer& peer, uint64_t tag, Buffer buffer, void* user, const weir_options& options);

    // The first of the peer's `messages`.
    Flow send_next(Link& link);
    // The next piece of a granted offer, or of the answer to a get.
    Flow stream(Link& link, Operation& operation);
    void on_grant(Link& link, const wire::Grant& grant);
    void on_decline(Link& link, const wire::Decline& decline);

private:
    Worker& worker_;
};

}  // namespace weir
