#include "support/stream/greeting.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cstring>

namespace weir::stream {
namespace {

struct alignas(cmsghdr) Control {
    std::array<char, CMSG_SPACE(Enclosures::most * sizeof(int))> bytes{};
};

}  // namespace

Greeting Greeting::make(Kind kind, const void* body, size_t length) {
    Greeting greeting{weir_magic, kind, static_cast<uint8_t>(std::min<size_t>(length, WEIR_MAX_GREETING))};
    std::copy_n(static_cast<const uint8_t*>(body), greeting.length, greeting.body.begin());
    return greeting;
}

bool Greeting::plausible(size_t received) const {
    if (std::memcmp(magic.data(), weir_magic.data(), std::min(received, magic.size())) != 0) return false;
    return received < sizeof(Greeting) || length <= body.size();
}

ssize_t send_enclosing(int socket, const void* bytes, size_t length, std::span<const int> descriptors) {
    iovec data{const_cast<void*>(bytes), length};
    msghdr message{.msg_iov = &data, .msg_iovlen = 1};
    Control control;
    if (!descriptors.empty()) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
        cmsghdr* rights = CMSG_FIRSTHDR(&message);
        *rights = {CMSG_LEN(descriptors.size_bytes()), SOL_SOCKET, SCM_RIGHTS};
        std::memcpy(CMSG_DATA(rights), descriptors.data(), descriptors.size_bytes());
    }
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

ssize_t receive_enclosed(int socket, void* bytes, size_t length, Enclosures& enclosures) {
    iovec data{bytes, length};
    Control control;
    msghdr message{
        .msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    const ssize_t received = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received <= 0) return received;

    enclosures.truncated |= (message.msg_flags & MSG_CTRUNC) != 0;
    const cmsghdr* rights = CMSG_FIRSTHDR(&message);
    if (!rights || rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS) return received;
    std::array<int, Enclosures::most> numbers{};
    const size_t count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
    std::memcpy(numbers.data(), CMSG_DATA(rights), count * sizeof(int));
    for (size_t i = 0; i < count; ++i) {
        enclosures.descriptors[i] = Descriptor::attempt([&] { return numbers[i]; });
    }
    return received;
}

}  // namespace weir::stream
