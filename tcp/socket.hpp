// How weir sets up, judges and ends its TCP sockets.
#pragma once

#include "support/clock.hpp"
#include "support/descriptor.hpp"
#include "tcp/address.hpp"

namespace weir::tcp {

struct SocketOptions {
    int dscp;  // negative: the system's choice
    Time peer_timeout;
};

// Whether this host has the IP. A name may stand for some that it lacks, as for ::1 where IPv6 is off.
bool is_bindable(const Address& address);
// Sockets that the listener accepts inherit its options.
Descriptor bind_socket(const Address& address, const SocketOptions& options);
Descriptor begin_connecting(const Address& address, const SocketOptions& options);

// Whether all that was written has left for the peer. If not, the socket is next writable when it has.
bool await_departure(int socket);
// Makes close() send a reset, which leaves no TIME_WAIT, unless that would lose bytes that are still wanted.
void prepare_to_close(int socket, bool discard_unsent);

// Keep-alive covers only an idle socket, and TCP_USER_TIMEOUT would also end one whose stopped peer has a
// full window. This tells the cases apart: a live host answers what it is sent, if only to say "no room".
class Pulse {
public:
    bool has_stopped(int socket, Time timeout);

private:
    Time unanswered_since_ = never;
};

}  // namespace weir::tcp
