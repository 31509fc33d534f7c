// Chooses the IPs that a worker advertises, from the kernel's tables alone: nothing is sent.
#pragma once

#include "tcp/address.hpp"

namespace weir::tcp {

struct Interface {
    enum class Role { default_route, ordinary, bridge, no_carrier, loopback };  // best first

    std::string name;
    Address address;
    Role role;
    int prefix_bits;        // of the mapped address
    uint32_t megabits = 0;  // a second; 0 if unknown
    int mtu = 0;
};

const char* describe(Interface::Role role);

// One entry for each usable address of an interface that is up, best first.
std::vector<Interface> list_interfaces();

// Best first, and never none. `wanted` is TCP_INTERFACE. `family` may be AF_UNSPEC.
std::vector<Interface> choose_interfaces(std::string_view wanted, int family);

std::vector<Address> addresses_of(const std::vector<Interface>& interfaces);

// One for each interface at which the worker listens, by the first of its IPs; or else one that is named by
// its IP.
std::vector<weir_rail> rails_at(const std::vector<Interface>& interfaces,
                                const std::vector<Address>& listened, size_t most);

}  // namespace weir::tcp
