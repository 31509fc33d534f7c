#include "tcp/listeners.hpp"

#include "support/stream/endpoint.hpp"
#include "support/text.hpp"
#include "tcp/backlog.hpp"

namespace weir::tcp {
namespace {

// A node's workers begin at different places, or each would try the ports of all before it.
Descriptor listen_within(const PortRange& range, const Address& address, const SocketOptions& options) {
    const uint64_t count = range.last - range.first + 1;
    const uint64_t start = now();
    std::string cause;
    for (uint64_t tried = 0; tried < count; ++tried) {
        try {
            return stream::listening(
                bind_socket(address.with_port(range.first + (start + tried) % count), options));
        } catch (const Error& error) {
            if (error.status() != WEIR_ERR_SYSTEM) throw;
            cause = error.what();
        }
    }
    fail(WEIR_ERR_LIMIT,
         "none of the {} ports of WEIR_TCP_PORTS is free; widen it to one for each worker of a host ({})",
         count, cause);
}

}  // namespace

PortRange::PortRange(const weir_host& host) {
    const std::string_view typed = host.text(&host, "TCP_PORTS");
    if (typed.empty()) return;
    const size_t dash = typed.find_first_of("-:");
    first = parse_port(typed.substr(0, dash)).value_or(0);
    last = dash == typed.npos ? first : parse_port(typed.substr(dash + 1)).value_or(0);
    if (first == 0 || last < first)
        fail(WEIR_ERR_INVALID,
             "WEIR_TCP_PORTS is \"{}\"; give a range within 1 to 65535, such as 20100-20199",
             typed.substr(0, 60));
}

std::vector<Descriptor> open_listeners(const weir_host& host, const std::vector<Address>& addresses,
                                       const SocketOptions& options) {
    const Address& address = *std::find_if(addresses.begin(), addresses.end() - 1, is_bindable);
    const PortRange range(host);
    std::vector<Descriptor> listeners;
    listeners.push_back(address.port() == 0 && range.first != 0
                            ? listen_within(range, address, options)
                            : stream::listening(bind_socket(address, options)));
    try {
        listeners.push_back(open_probe_listener(listeners.front().get(), options));
    } catch (const Error& error) {
        const std::string line = fmt::format(
            "tcp: peers may give this worker up if it is stopped with a full backlog: {}", error.what());
        host.log(&host, WEIR_LOG_INFO, line.c_str());
    }
    return listeners;
}

}  // namespace weir::tcp
