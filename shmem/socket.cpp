#include "shmem/socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>

namespace weir::shmem {
namespace {

struct Name {
    explicit Name(uint64_t incarnation) {
        const std::string text = fmt::format("weir-{:016x}", incarnation);
        size = offsetof(sockaddr_un, sun_path) + 1 + text.copy(address.sun_path + 1, text.size());
    }
    const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

    sockaddr_un address{AF_UNIX};
    socklen_t size;
};

Descriptor open_socket() {
    return Descriptor::open("creating a Unix socket",
                            [] { return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); });
}

}  // namespace

// The boot's identity is a random UUID, which begins with 32 bits in hexadecimal.
weir_part this_host() {
    const Descriptor file =
        Descriptor::attempt([] { return open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC); });
    std::array<char, 9> digits{};
    const bool known = read(file.get(), digits.data(), digits.size() - 1) > 0;
    const uint32_t boot = known ? std::strtoul(digits.data(), nullptr, 16) : 0;
    weir_part part{sizeof boot};
    for (size_t i = 0; i < sizeof boot; ++i) part.bytes[i] = boot >> 8 * i;
    return part;
}

bool is_same_host(const weir_part& ours, const weir_part& theirs) {
    const size_t common = std::min(ours.length, theirs.length);
    return common >= 2 && theirs.length <= WEIR_MAX_PART &&
           std::equal(ours.bytes, ours.bytes + common, theirs.bytes);
}

Descriptor bind_socket(uint64_t incarnation) {
    Descriptor socket = open_socket();
    const Name name(incarnation);
    if (bind(socket.get(), name.get(), name.size) != 0) fail_errno("binding an abstract Unix socket");
    return socket;
}

Descriptor connect_socket(uint64_t incarnation) {
    Descriptor socket = open_socket();
    const Name name(incarnation);
    if (connect(socket.get(), name.get(), name.size) != 0) {
        if (errno == EAGAIN) fail(WEIR_AGAIN, "the peer's backlog is full");
        if (errno != ECONNREFUSED) fail_errno("connecting a Unix socket");
        fail(WEIR_ERR_NOT_FOUND,
             "nothing listens on the peer's shmem socket: it has ended, or is in another network namespace");
    }
    if (const uid_t user = peer_user(socket.get()); user != geteuid()) {
        fail(WEIR_ERR_UNREACHABLE, "the peer runs as user {}, and memory is shared only within one user",
             user);
    }
    return socket;
}

uid_t peer_user(int socket) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
        fail_errno("asking who is at the other end of a Unix socket");
    }
    return credentials.uid;
}

}  // namespace weir::shmem
