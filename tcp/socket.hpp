// How weir sets up, judges and ends its TCP sockets.
#pragma once

#include "support/descriptor.hpp"
#include "tcp/address.hpp"
#include "tcp/pulse.hpp"

struct tcp_info;

namespace weir::tcp {

struct SocketOptions {
    int dscp;  // negative: the system's choice
    KeepAlive keep_alive;
};

void set_option(int socket, int level, int option, int value);
tcp_info state_of(int socket);
// Whether retransmissions and window probes are never further apart than keep-alive's idle spell.
bool has_bounded_backoff(int socket);

// Whether this host has the IP. A name may stand for some that it lacks, as for ::1 where IPv6 is off.
bool is_bindable(const Address& address);
// Sockets that the listener accepts inherit its options.
enum class Port { exclusive, shared };
Descriptor bind_socket(const Address& address, const SocketOptions& options, Port port = Port::exclusive);
Descriptor begin_connecting(const Address& address, const SocketOptions& options);
void begin_connecting(int socket, const Address& address);
// After ECONNREFUSED: whether it came from an ICMP message, as firewalls send, and not from a reset.
bool was_refused_by_icmp(int socket);

// Within a host nothing can be congested, and an algorithm that paces, as BBR does, would cost a timer for
// each segment. Other connections keep the system's choice.
void stop_pacing_if_local(int socket);

// A socket that is read unasked has no waiter, and the kernel need not look for one after a short arrival.
void announce_arrivals(int socket, bool short_ones_too);

// The bytes that the peer's host lacks, to within a few segments.
size_t undelivered_bytes(int socket);
// Whether all that was written has left for the peer. If not, the socket is next writable when it has.
bool await_departure(int socket);
// Makes close() send a reset, which leaves no TIME_WAIT, unless that would lose bytes that are still wanted.
void prepare_to_close(int socket, bool discard_unsent);

}  // namespace weir::tcp
