#include "tcp/interfaces.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/route.h>
#include <netdb.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <tuple>

#include "support/descriptor.hpp"
#include "support/text.hpp"

namespace weir::tcp {
namespace {

// The interface of the default route with the lowest metric, or "".
std::string default_route(int family) {
    const char* path = family == AF_INET ? "/proc/thread-self/net/route" : "/proc/thread-self/net/ipv6_route";
    const std::unique_ptr<FILE, int (*)(FILE*)> table(std::fopen(path, "re"), std::fclose);
    std::string best;
    unsigned best_metric = UINT32_MAX;
    for (char line[256]; table && std::fgets(line, sizeof line, table.get());) {
        char name[IF_NAMESIZE];
        unsigned prefix = 0;
        unsigned flags = 0;
        unsigned metric = 0;
        const int fields =
            family == AF_INET
                ? std::sscanf(line, "%15s %*x %*x %x %*u %*u %u %x", name, &flags, &metric, &prefix)
                : std::sscanf(line, "%*s %x %*s %*x %*s %x %*x %*x %x %15s", &prefix, &metric, &flags, name);
        if (fields != 4 || prefix != 0 || (flags & RTF_REJECT) || metric >= best_metric) continue;
        best = name;
        best_metric = metric;
    }
    return best;
}

// Bridges for containers and guests tend to hold the same address on every host, and so do dummy devices.
bool is_bridge(int socket, std::string_view name) {
    ethtool_drvinfo information{.cmd = ETHTOOL_GDRVINFO};
    ifreq request{};
    name.copy(request.ifr_name, IF_NAMESIZE - 1);
    request.ifr_data = reinterpret_cast<char*>(&information);
    if (ioctl(socket, SIOCETHTOOL, &request) != 0) return false;
    const std::string_view driver = information.driver;
    return driver == "bridge" || driver == "dummy";
}

// An address in the form that Address::host() gives; any other text as it is.
std::string normalise(std::string_view text) {
    if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
    std::string host(text);
    const addrinfo hints{.ai_flags = AI_NUMERICHOST};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return host;
    const Address address(*found->ai_addr);
    freeaddrinfo(found);
    return address.host();
}

}  // namespace

const char* describe(Interface::Role role) {
    constexpr const char* words[] = {"default route", "ordinary", "bridge", "no carrier", "loopback"};
    return words[static_cast<int>(role)];
}

std::vector<Interface> list_interfaces() {
    ifaddrs* found = nullptr;
    if (getifaddrs(&found) != 0) fail_errno("listing the network interfaces");
    const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> list(found, freeifaddrs);
    const Descriptor asker =
        Descriptor::open("creating a socket", [] { return socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0); });
    const std::string default_v4 = default_route(AF_INET);
    const std::string default_v6 = default_route(AF_INET6);

    const auto role_of = [&](const ifaddrs& entry, int family) {
        if (entry.ifa_flags & IFF_LOOPBACK) return Interface::Role::loopback;
        if (entry.ifa_name == (family == AF_INET ? default_v4 : default_v6))
            return Interface::Role::default_route;
        if (is_bridge(asker.get(), entry.ifa_name)) return Interface::Role::bridge;
        return entry.ifa_flags & IFF_RUNNING ? Interface::Role::ordinary : Interface::Role::no_carrier;
    };

    std::vector<Interface> interfaces;
    for (const ifaddrs* entry = found; entry; entry = entry->ifa_next) {
        const int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
        if ((family != AF_INET && family != AF_INET6) || !(entry->ifa_flags & IFF_UP)) continue;
        const Address address(*entry->ifa_addr);
        // Such an address needs a scope, which means nothing on another host.
        if (family == AF_INET6 && address.is_link_local()) continue;
        interfaces.push_back({entry->ifa_name, address, role_of(*entry, family)});
    }
    const auto rank = [](const Interface& interface) {
        return std::tuple(interface.role, interface.address.is_link_local(), interface.address.family());
    };
    std::stable_sort(interfaces.begin(), interfaces.end(),
                     [&](const Interface& a, const Interface& b) { return rank(a) < rank(b); });
    return interfaces;
}

Interface choose_interface(std::string_view typed, int family) {
    const std::string wanted = normalise(trim(typed));
    std::string offered;
    for (const Interface& interface : list_interfaces()) {
        if (family != AF_UNSPEC && interface.address.family() != family) continue;
        if (wanted.empty() || strcasecmp(wanted.c_str(), interface.name.c_str()) == 0 ||
            wanted == interface.address.host()) {
            return interface;
        }
        offered +=
            fmt::format("{}{} ({})", offered.empty() ? "" : ", ", interface.name, interface.address.host());
    }
    if (offered.empty()) {
        fail(WEIR_ERR_UNSUPPORTED, "no network interface is up with an IP address; try `ip link set lo up`");
    }
    fail(WEIR_ERR_INVALID, "WEIR_TCP_INTERFACE is \"{}\", but the interfaces that are up are {}", wanted,
         offered);
}

}  // namespace weir::tcp
