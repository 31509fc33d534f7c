// Finds a host that has stopped answering. TCP_USER_TIMEOUT would also end a socket whose stopped peer has a
// full window. This tells the cases apart: a live host answers what it is sent, if only to say "no room".
#pragma once

#include "support/clock.hpp"

namespace weir::tcp {

// When an idle socket asks, and for how long. The kernel counts these in whole seconds.
struct KeepAlive {
    explicit KeepAlive(Time peer_timeout);

    Time patience;  // half of the timeout: the core redials for the other half
    int idle_seconds;
    int interval_seconds;
    int count;
};

class Pulse {
public:
    // When the host will have left a question unanswered for the whole of `patience`, or never.
    Time deadline(int socket, const KeepAlive& keep_alive);
    // Whether the kernel ended this socket because all of its keep-alives went unanswered.
    static bool keep_alive_expired(int socket, const KeepAlive& keep_alive);

private:
    Time answered_at_ = 0;
    Time asked_by_ = never;  // the first question since then was sent no later than this
};

}  // namespace weir::tcp
