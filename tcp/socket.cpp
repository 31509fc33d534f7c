#include "tcp/socket.hpp"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <algorithm>

namespace weir::tcp {
namespace {

constexpr int tcp_rto_max_ms = 44;  // TCP_RTO_MAX_MS, since Linux 6.15

void set(int socket, int level, int option, int value) {
    if (setsockopt(socket, level, option, &value, sizeof value) != 0)
        fail_errno("setting a socket's options");
}

Descriptor open_socket(int family, const SocketOptions& options) {
    Descriptor owned = Descriptor::open("creating a TCP socket", [&] {
        return socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    });
    const int socket = owned.get();
    set(socket, IPPROTO_TCP, TCP_NODELAY, 1);

    // An idle spell and then the unanswered probes add up to the timeout, in whole seconds.
    const int seconds = std::clamp<Time>(options.peer_timeout / second, 2, INT16_MAX);
    const int interval = std::max(seconds / 6, 1);
    const int probes = std::min(seconds - 1, 3);
    set(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set(socket, IPPROTO_TCP, TCP_KEEPIDLE, seconds - probes * interval);
    set(socket, IPPROTO_TCP, TCP_KEEPINTVL, interval);
    set(socket, IPPROTO_TCP, TCP_KEEPCNT, probes);
    // Older kernels refuse this, and let up to two minutes pass between probes of a full window.
    const int longest_gap_ms = std::min(seconds, 240) * 500;
    setsockopt(socket, IPPROTO_TCP, tcp_rto_max_ms, &longest_gap_ms, sizeof longest_gap_ms);

    if (options.dscp >= 0) {
        set(socket, IPPROTO_IP, IP_TOS, options.dscp << 2);  // an IPv6 listener hears IPv4 too
        if (family == AF_INET6) set(socket, IPPROTO_IPV6, IPV6_TCLASS, options.dscp << 2);
    }
    return owned;
}

int queued_bytes(int socket, unsigned long which) {
    int bytes = 0;
    ioctl(socket, which, &bytes);
    return bytes;
}

}  // namespace

bool is_bindable(const Address& address) {
    const Descriptor trial =
        Descriptor::attempt([&] { return socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0); });
    return trial && bind(trial.get(), address.with_port(0).get(), address.size()) == 0;
}

Descriptor bind_socket(const Address& address, const SocketOptions& options) {
    Descriptor socket = open_socket(address.family(), options);
    if (address.port() != 0) set(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    if (address.family() == AF_INET6) set(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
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
    if (connect(socket.get(), address.get(), address.size()) == 0 || errno == EINPROGRESS) return socket;
    const int error = errno;
    fail(WEIR_ERR_UNREACHABLE, "connecting to {}: {}", address.text(), describe_errno(error));
}

bool await_departure(int socket) {
    if (queued_bytes(socket, SIOCOUTQNSD) == 0) return true;
    set(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
    return false;
}

void prepare_to_close(int socket, bool discard_unsent) {
    if (!discard_unsent && queued_bytes(socket, SIOCOUTQ) != 0) return;
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

bool Pulse::has_stopped(int socket, Time timeout) {
    tcp_info state{};
    socklen_t size = sizeof state;
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &size);
    const bool sent_since_answer =
        state.tcpi_unacked > 0 && state.tcpi_last_data_sent < state.tcpi_last_ack_recv;
    // A live kernel limits the rate of its answers to probes, so it may ignore one.
    if (!sent_since_answer && state.tcpi_probes < 2) {
        unanswered_since_ = never;
        return false;
    }
    const Time time = now();
    const Time silence = state.tcpi_last_ack_recv * millisecond;
    if (unanswered_since_ == never || silence < time - unanswered_since_) unanswered_since_ = time;
    return silence >= timeout && time - unanswered_since_ >= timeout / 4;
}

}  // namespace weir::tcp
