// An IP address and port, in its three forms: the kernel's, a part of a worker's address, and text.
#pragma once

#include <netinet/in.h>
#include <weir/transport.h>

#include <string>
#include <string_view>
#include <vector>

#include "support/selection.hpp"

namespace weir::tcp {

class Address {
public:
    Address() = default;
    explicit Address(const sockaddr& address);  // of either IP family

    // A part holds one port, and a few IPs at which it listens. Those that do not fit `room` are left out.
    static constexpr int most_in_part = 4;
    static std::vector<Address> all_in(const weir_part& part);
    static weir_part part_for(const std::vector<Address>& addresses, size_t room = WEIR_MAX_PART);
    static Address bound_to(int socket);
    static Address peer_of(int socket);

    // The addresses of "host:port". An empty host or "*" is every interface, or this host when dialling.
    enum class Use { dial, listen };
    static std::vector<Address> resolve(std::string_view name, Use use);

    int family() const { return storage_.any.sa_family; }
    const sockaddr* get() const { return &storage_.any; }
    socklen_t size() const { return family() == AF_INET ? sizeof storage_.v4 : sizeof storage_.v6; }
    uint16_t port() const { return ntohs(storage_.v4.sin_port); }
    Address with_port(uint16_t port) const;
    bool is_wildcard() const;
    bool is_link_local() const;
    bool is_loopback() const;

    IpAddress mapped() const;
    std::string host() const;
    std::string text() const;

private:
    std::string_view ip() const;

    union {
        sockaddr_in6 v6;
        sockaddr_in v4;  // the port lies at the same place in both
        sockaddr any;
    } storage_{};
};

}  // namespace weir::tcp
