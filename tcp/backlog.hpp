// Tells a full backlog from a dead host or a firewall, all of which drop a SYN in silence. A second listener
// on the worker's port is given only marked SYNs, and answers them while the process is stopped. Its own
// backlog stays empty, because it queues no caller that has sent nothing.
#pragma once

#include "tcp/socket.hpp"

namespace weir::tcp {

// `listener` must be listening already, so that no rival can have the port. Throws if the kernel refuses.
Descriptor open_probe_listener(int listener, const SocketOptions& options);

// Gives up the socket's unanswered connect, and begins a marked one. False if the dial goes on unmarked.
bool begin_backlog_probe(int socket, const Address& address);

}  // namespace weir::tcp
