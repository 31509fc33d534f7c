// Chooses the IP that a worker advertises, from the kernel's tables alone: nothing is sent.
#pragma once

#include "tcp/address.hpp"

namespace weir::tcp {

struct Interface {
    enum class Role { default_route, ordinary, bridge, no_carrier, loopback };  // best first

    std::string name;
    Address address;
    Role role;
};

const char* describe(Interface::Role role);

// One entry for each usable address of an interface that is up, best first.
std::vector<Interface> list_interfaces();

// `wanted` is TCP_INTERFACE. `family` may be AF_UNSPEC.
Interface choose_interface(std::string_view wanted, int family);

}  // namespace weir::tcp
