#include "verbs/address.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "support/error.hpp"

namespace weir::verbs {

Address Address::from(const weir_part& part) {
    Address address{};
    std::memcpy(&address, part.bytes, sizeof address);
    if (part.length != sizeof address || !address.plausible()) {
        fail(WEIR_ERR_INVALID, "the verbs part of the peer's address is damaged");
    }
    return address;
}

weir_part Address::part() const {
    weir_part part{.length = sizeof *this};
    std::memcpy(part.bytes, this, sizeof *this);
    return part;
}

// Queue pairs 0 and 1 are the fabric's own, and the last number means multicast.
bool Address::plausible() const {
    return mailbox > 1 && mailbox != 0xffffff && mtu >= IBV_MTU_512 && mtu <= IBV_MTU_4096;
}

bool is_ipv4(const Gid& gid) {
    constexpr std::array<uint8_t, 12> mapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    return std::equal(mapped.begin(), mapped.end(), gid.begin());
}

std::string describe(const Gid& gid) {
    char text[INET6_ADDRSTRLEN];
    return is_ipv4(gid) ? inet_ntop(AF_INET, &gid[12], text, sizeof text)
                        : inet_ntop(AF_INET6, gid.data(), text, sizeof text);
}

std::string describe(const Address& address) {
    if (address.network == Network::infiniband) return fmt::format("LID {}", unsigned{address.lid});
    return "GID " + describe(address.gid);
}

const char* describe(Network network) {
    constexpr const char* names[] = {"InfiniBand", "RoCE v1", "RoCE v2 IPv4", "RoCE v2 IPv6"};
    return names[static_cast<int>(network)];
}

}  // namespace weir::verbs
