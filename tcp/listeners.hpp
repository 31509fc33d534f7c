// Opens the sockets at which an endpoint takes callers.
#pragma once

#include <weir/transport.h>

#include "tcp/socket.hpp"

namespace weir::tcp {

// WEIR_TCP_PORTS. Unset, it is port 0 alone, which has the kernel choose.
struct PortRange {
    explicit PortRange(const weir_host& host);

    uint16_t first = 0;
    uint16_t last = 0;
};

// At the first of the addresses that this host has. With no port there, at a free one of the range.
std::vector<Descriptor> open_listeners(const weir_host& host, const std::vector<Address>& addresses,
                                       const SocketOptions& options);

}  // namespace weir::tcp
