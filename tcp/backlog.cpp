#include "tcp/backlog.hpp"

#include <linux/filter.h>
#include <linux/tcp.h>

namespace weir::tcp {
namespace {

// No real path has this segment size. Routers clamp only larger ones, and firewalls drop those under 536.
constexpr int marked_segment_size = 541;
constexpr int defer_seconds = 3600;  // a prober may be stopped itself before it has sent its reset

// The program gives the index of a listener, in the order that they began to listen.
void steer_marked_to_second(int socket) {
    constexpr auto ip_header = static_cast<uint32_t>(SKF_NET_OFF);
    constexpr uint32_t ipv6_header_size = 40;
    constexpr uint32_t tcp_header_size = 20;
    constexpr uint32_t marked_option = 2 << 24 | 4 << 16 | marked_segment_size;  // Linux puts it first
    sock_filter steps[] = {
        BPF_STMT(BPF_LDX | BPF_IMM, ipv6_header_size),
        BPF_STMT(BPF_LD | BPF_B | BPF_ABS, ip_header),
        BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 6, 1, 0),
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, ip_header),  // an IPv4 header's size
        BPF_STMT(BPF_LD | BPF_W | BPF_IND, ip_header + tcp_header_size),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, marked_option, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, 1),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    const sock_fprog program{std::size(steps), steps};
    if (setsockopt(socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &program, sizeof program) != 0)
        fail_errno("attaching a filter to a listener");
}

}  // namespace

Descriptor open_probe_listener(int listener, const SocketOptions& options) {
    set_option(listener, SOL_SOCKET, SO_REUSEPORT, 1);
    Descriptor socket = bind_socket(Address::bound_to(listener), options, Port::shared);
    set_option(socket.get(), IPPROTO_TCP, TCP_DEFER_ACCEPT, defer_seconds);
    if (listen(socket.get(), SOMAXCONN) != 0) fail_errno("listening on a socket");
    steer_marked_to_second(socket.get());
    return socket;
}

// On the same socket, so that it can never fail for want of a descriptor.
bool begin_backlog_probe(int socket, const Address& address) {
    const sockaddr nowhere{AF_UNSPEC};
    if (connect(socket, &nowhere, sizeof nowhere) != 0) return false;
    // Only now, since disconnecting can clear it.
    const bool marked =
        setsockopt(socket, IPPROTO_TCP, TCP_MAXSEG, &marked_segment_size, sizeof marked_segment_size) == 0;
    begin_connecting(socket, address);
    return marked;
}

}  // namespace weir::tcp
