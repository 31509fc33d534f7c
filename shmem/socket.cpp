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

int make_socket(int type) { return socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0); }

Descriptor open_socket(int type) {
    return Descriptor::open("creating a Unix socket", [&] { return make_socket(type); });
}

// Each type of socket has names of its own.
Descriptor open_bound(int type, uint64_t incarnation) {
    Descriptor socket = open_socket(type);
    const Name name(incarnation);
    if (bind(socket.get(), name.get(), name.size) != 0) fail_errno("binding an abstract Unix socket");
    return socket;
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

Descriptor bind_socket(uint64_t incarnation) { return open_bound(SOCK_STREAM, incarnation); }

Descriptor connect_socket(uint64_t incarnation) {
    Descriptor socket = open_socket(SOCK_STREAM);
    const Name name(incarnation);
    if (connect(socket.get(), name.get(), name.size) != 0) {
        if (errno == EAGAIN) fail(WEIR_AGAIN, "the peer's backlog is full");
        if (errno != ECONNREFUSED) fail_errno("connecting a Unix socket");
        fail(WEIR_ERR_NOT_FOUND,
             "nothing listens on the peer's shmem socket: it has ended, or is in another network namespace");
    }
    if (const uid_t user = peer_of(socket.get()).uid; user != geteuid()) {
        fail(WEIR_ERR_UNREACHABLE, "the peer runs as user {}, and memory is shared only within one user",
             user);
    }
    return socket;
}

ucred peer_of(int socket) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
        fail_errno("asking who is at the other end of a Unix socket");
    }
    return credentials;
}

Knocker::Knocker(uint64_t incarnation) : socket_(open_bound(SOCK_DGRAM, incarnation)) {}

// Any more leave it readable.
void Knocker::silence() const {
    std::array<mmsghdr, 16> knocks{};
    recvmmsg(descriptor(), knocks.data(), knocks.size(), 0, nullptr);
}

// Knocks that stopped peers have yet to read can fill this socket's buffer. A new socket's is empty, so if
// that is told "again" too, the peer's queue is full of knocks.
Knocker::Answer Knocker::knock(uint64_t incarnation) const {
    const Name name(incarnation);
    const auto send_from = [&](int socket) {
        return sendto(socket, "", 1, MSG_NOSIGNAL, name.get(), name.size) < 0 ? errno : 0;
    };
    int error = send_from(descriptor());
    if (error == EAGAIN) {
        const Descriptor fresh = Descriptor::attempt([] { return make_socket(SOCK_DGRAM); });
        if (!fresh) return Answer::unknown;
        error = send_from(fresh.get());
    }
    return error == 0 || error == EAGAIN ? Answer::heard
           : error == ECONNREFUSED       ? Answer::gone
                                         : Answer::unknown;
}

}  // namespace weir::shmem
