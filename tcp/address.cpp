#include "tcp/address.hpp"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "support/error.hpp"
#include "support/text.hpp"

namespace weir::tcp {
namespace {

constexpr size_t port_size = sizeof(in_port_t);
constexpr size_t padded_length = port_size + sizeof(in6_addr) + 1;

struct Name {
    std::string host;
    uint16_t port = 0;
};

Name split_name(std::string_view typed) {
    std::string_view name = trim(typed);
    constexpr std::string_view scheme = "tcp://";
    if (name.size() > scheme.size() && strncasecmp(name.data(), scheme.data(), scheme.size()) == 0) {
        name.remove_prefix(scheme.size());
    }
    const size_t colon = name.rfind(':');
    if (colon == name.npos || name.ends_with(']')) {
        fail(WEIR_ERR_INVALID, "\"{}\" has no port; write host:port, as in server:7000 or [::1]:7000", name);
    }

    const std::optional<uint16_t> port = parse_port(name.substr(colon + 1));
    if (!port) fail(WEIR_ERR_INVALID, "the port in \"{}\" is not a number from 0 to 65535", name);
    Name parts;
    parts.port = *port;
    std::string_view host = trim(name.substr(0, colon));
    if (host.starts_with('[') && host.ends_with(']')) {
        host = host.substr(1, host.size() - 2);
    } else if (host.find(':') != host.npos) {
        fail(WEIR_ERR_INVALID, "the IPv6 address in \"{}\" needs brackets, as in [::1]:7000", name);
    }
    if (host != "*") parts.host = host;
    return parts;
}

}  // namespace

Address::Address(const sockaddr& address) {
    std::memcpy(&storage_, &address, address.sa_family == AF_INET ? sizeof storage_.v4 : sizeof storage_.v6);
}

// The port, then IPv4 addresses, and then at most one of IPv6. Without that one there are at most three, so
// the length tells all; or four and a byte of padding.
std::vector<Address> Address::all_in(const weir_part& part) {
    const size_t bytes = part.length - port_size - (part.length == padded_length);
    if (part.length <= port_size || part.length > WEIR_MAX_PART || bytes % sizeof(in_addr) != 0)
        fail(WEIR_ERR_UNREACHABLE, "the address is damaged: its tcp part has {} bytes", part.length);
    const bool has_v6 = bytes >= sizeof(in6_addr) && part.length != padded_length;
    std::vector<Address> addresses;
    for (size_t at = 0; at < bytes; at += addresses.back().ip().size()) {
        Address& address = addresses.emplace_back();
        const bool is_v6 = has_v6 && bytes - at == sizeof(in6_addr);
        address.storage_.any.sa_family = is_v6 ? AF_INET6 : AF_INET;
        std::memcpy(&address.storage_.v4.sin_port, part.bytes, port_size);
        std::memcpy(const_cast<char*>(address.ip().data()), part.bytes + port_size + at, address.ip().size());
    }
    return addresses;
}

weir_part Address::part_for(const std::vector<Address>& addresses, size_t room) {
    std::string v4, v6;
    const auto length = [&] {
        return v6.empty() && v4.size() == sizeof(in6_addr) ? padded_length
                                                           : port_size + v4.size() + v6.size();
    };
    for (const Address& address : addresses) {
        std::string& own = address.family() == AF_INET ? v4 : v6;
        if (own.size() == sizeof(in6_addr)) continue;
        own += address.ip();
        if (length() > room && &address != &addresses.front()) own.resize(own.size() - address.ip().size());
    }
    weir_part part{.length = static_cast<uint8_t>(length())};
    std::memcpy(part.bytes, &addresses.front().storage_.v4.sin_port, port_size);
    std::ranges::copy(v4 + v6, part.bytes + port_size);
    return part;
}

Address Address::bound_to(int socket) {
    Address address;
    socklen_t size = sizeof address.storage_;
    if (getsockname(socket, &address.storage_.any, &size) != 0) fail_errno("reading a socket's address");
    return address;
}

Address Address::peer_of(int socket) {
    Address address;
    socklen_t size = sizeof address.storage_;
    getpeername(socket, &address.storage_.any, &size);  // a peer that has left already has no address
    return address;
}

std::vector<Address> Address::resolve(std::string_view name, Use use) {
    const Name parts = split_name(name);
    if (use == Use::dial && parts.port == 0) {
        fail(WEIR_ERR_INVALID, "\"{}\" names port 0; give the port that the worker listens on", trim(name));
    }
    const addrinfo hints{.ai_flags = use == Use::listen ? AI_PASSIVE : 0, .ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (const int error =
            getaddrinfo(parts.host.empty() ? nullptr : parts.host.c_str(), "0", &hints, &found)) {
        fail(WEIR_ERR_UNREACHABLE,
             "looking up the host \"{}\": {}; check its spelling, or give its IP address", parts.host,
             gai_strerror(error));
    }
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> list(found, freeaddrinfo);

    std::vector<Address> addresses;
    for (const addrinfo* entry = found; entry; entry = entry->ai_next) {
        addresses.push_back(Address(*entry->ai_addr).with_port(parts.port));
    }
    // The IPv6 wildcard hears both families, so it goes first.
    if (parts.host.empty() && addresses.back().family() == AF_INET6)
        std::swap(addresses.front(), addresses.back());
    return addresses;
}

Address Address::with_port(uint16_t port) const {
    Address address = *this;
    address.storage_.v4.sin_port = htons(port);
    return address;
}

std::string_view Address::ip() const {
    if (family() == AF_INET) return {reinterpret_cast<const char*>(&storage_.v4.sin_addr), sizeof(in_addr)};
    return {reinterpret_cast<const char*>(&storage_.v6.sin6_addr), sizeof(in6_addr)};
}

bool Address::is_wildcard() const { return ip().find_first_not_of('\0') == std::string_view::npos; }

bool Address::is_loopback() const {
    return family() == AF_INET ? ntohl(storage_.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                               : IN6_IS_ADDR_LOOPBACK(&storage_.v6.sin6_addr);
}

bool Address::is_link_local() const {
    return family() == AF_INET ? ip().starts_with("\xa9\xfe") : IN6_IS_ADDR_LINKLOCAL(&storage_.v6.sin6_addr);
}

IpAddress Address::mapped() const {
    IpAddress mapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    std::memcpy(mapped.data() + mapped.size() - ip().size(), ip().data(), ip().size());
    return mapped;
}

std::string Address::host() const {
    char text[INET6_ADDRSTRLEN];
    return inet_ntop(family(), ip().data(), text, sizeof text) ? text : "unknown";
}

std::string Address::text() const {
    return family() == AF_INET6 ? fmt::format("[{}]:{}", host(), port())
                                : fmt::format("{}:{}", host(), port());
}

}  // namespace weir::tcp
