// Sends messages: whole while the allowance lasts, otherwise as an offer that the receiver draws on.
#pragma once

#include "lib/connect/link.hpp"

namespace weir {

class Sender {
public:
    explicit Sender(Worker& worker) : worker_(worker) {}

    // Straight into the transport, with no Operation. False if the message must queue.
    bool send_now(Peer& peer, uint64_t tag, const void* data, size_t length, void* user,
                  const weir_options& options);
    weir_status send(Peer& peer, uint64_t tag, Buffer buffer, void* user, const weir_options& options);

    // The first of the peer's `messages`.
    Flow send_next(Link& link);
    // The next piece of a granted offer, or of the answer to a get.
    Flow stream(Link& link, Operation& operation);
    void on_grant(Link& link, const wire::Grant& grant);
    void on_decline(Link& link, const wire::Decline& decline);

private:
    void spend(Link& link, size_t length, size_t eager_bytes);

    Worker& worker_;
};

// What a message costs of an allowance. The smallest are part of their envelope.
inline size_t eager_cost(size_t length) { return length > WEIR_INJECT_SIZE ? length : 0; }

}  // namespace weir
