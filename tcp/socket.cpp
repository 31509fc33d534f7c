#include "tcp/socket.hpp"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

namespace weir::tcp {
namespace {

constexpr int tcp_rto_max_ms = 44;  // TCP_RTO_MAX_MS, since Linux 6.15

Descriptor open_socket(int family, const SocketOptions& options) {
    Descriptor owned = Descriptor::open("creating a TCP socket", [&] {
        return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    });
    const int socket = owned.get();
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);

    const KeepAlive& keep_alive = options.keep_alive;
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, keep_alive.idle_seconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, keep_alive.interval_seconds);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, keep_alive.count);
    // Older kernels refuse this, and let up to two minutes pass between probes of a full window.
    const int longest_gap_ms = std::min(keep_alive.idle_seconds, 120) * 1000;
    setsockopt(socket, IPPROTO_TCP, tcp_rto_max_ms, &longest_gap_ms, sizeof longest_gap_ms);

    if (options.dscp >= 0) {
        set_option(socket, IPPROTO_IP, IP_TOS, options.dscp << 2);  // an IPv6 listener hears IPv4 too
        if (family == AF_INET6) set_option(socket, IPPROTO_IPV6, IPV6_TCLASS, options.dscp << 2);
    }
    return owned;
}

int queued_bytes(int socket, unsigned long which) {
    int bytes = 0;
    ioctl(socket, which, &bytes);
    return bytes;
}

}  // namespace

void set_option(int socket, int level, int option, int value) {
    if (setsockopt(socket, level, option, &value, sizeof value) != 0)
        fail_errno("setting a socket's options");
}

tcp_info state_of(int socket) {
    tcp_info state{};
    socklen_t size = sizeof state;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &size);
    return state;
}

bool has_bounded_backoff(int socket) {
    int gap_ms = 0;
    socklen_t size = sizeof gap_ms;
    return getsockopt(socket, IPPROTO_TCP, tcp_rto_max_ms, &gap_ms, &size) == 0;
}

bool is_bindable(const Address& address) {
    const Descriptor trial =
        Descriptor::attempt([&] { return socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0); });
    return trial && bind(trial.get(), address.with_port(0).get(), address.size()) == 0;
}

Descriptor bind_socket(const Address& address, const SocketOptions& options, Port port) {
    Descriptor socket = open_socket(address.family(), options);
    if (address.port() != 0) set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    if (port == Port::shared) set_option(socket.get(), SOL_SOCKET, SO_REUSEPORT, 1);
    if (address.family() == AF_INET6) set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(socket.get(), address.get(), address.size()) == 0) return socket;

    const int error = errno;
    const char* remedy = error == EADDRINUSE      ? "; stop what listens there, or choose another port"
                         : error == EADDRNOTAVAIL ? "; name an address of this host"
                         : error == EACCES        ? "; choose a port above 1023"
                                                  : "";
    fail(WEIR_ERR_SYSTEM, "listening on {}: {}{}", address.text(), describe_errno(error), remedy);
}

Descriptor begin_connecting(const Address& address, const SocketOptions& options) {
    Descriptor socket = open_socket(address.family(), options);
    begin_connecting(socket.get(), address);
    return socket;
}

void begin_connecting(int socket, const Address& address) {
    if (connect(socket, address.get(), address.size()) == 0 || errno == EINPROGRESS) return;
    const int error = errno;
    const bool nobody = error == ECONNREFUSED && !was_refused_by_icmp(socket);
    fail(nobody ? WEIR_ERR_NOT_FOUND : WEIR_ERR_SYSTEM, "connecting to {}: {}", address.text(),
         describe_errno(error));
}

// A reset counts as a segment. Unlike the error queue, the count needs no option, for either family.
bool was_refused_by_icmp(int socket) {
    const tcp_info state = state_of(socket);
    return state.tcpi_segs_out > 0 && state.tcpi_segs_in == 0;
}

void stop_pacing_if_local(int socket) {
    const Address peer = Address::peer_of(socket);
    if (!peer.is_loopback() && peer.mapped() != Address::bound_to(socket).mapped()) return;
    constexpr std::string_view plainest = "reno";  // every kernel has it, and allows it to any user
    setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, plainest.data(), plainest.size());
}

// A mark that the default receive buffer could not hold would change the window.
void announce_arrivals(int socket, bool short_ones_too) {
    set_option(socket, SOL_SOCKET, SO_RCVLOWAT, short_ones_too ? 1 : 16 * 1024);
}

// While a loss is being mended, only selective acknowledgements show that anything arrives.
size_t undelivered_bytes(int socket) {
    const tcp_info state = state_of(socket);
    const size_t queued = queued_bytes(socket, SIOCOUTQ);
    return queued - std::min<size_t>(queued, size_t{state.tcpi_sacked} * state.tcpi_snd_mss);
}

bool await_departure(int socket) {
    if (queued_bytes(socket, SIOCOUTQNSD) == 0) return true;
    set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
    return false;
}

void prepare_to_close(int socket, bool discard_unsent) {
    if (!discard_unsent && queued_bytes(socket, SIOCOUTQ) != 0) return;
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

}  // namespace weir::tcp
