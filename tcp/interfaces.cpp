#include "tcp/interfaces.hpp"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/route.h>

#include <sys/ioctl.h>

#include <algorithm>
#include <bit>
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

bool ask_kernel(int socket, std::string_view name, unsigned long question, ifreq& request) {
    name.copy(request.ifr_name, IF_NAMESIZE - 1);
    return ioctl(socket, question, &request) == 0;
}

template <typename Answer>
bool ask_driver(int socket, std::string_view name, Answer& answer) {
    ifreq request{};
    request.ifr_data = reinterpret_cast<char*>(&answer);
    return ask_kernel(socket, name, SIOCETHTOOL, request);
}

// Bridges for containers and guests tend to hold the same address on every host, and so do dummy devices.
bool is_bridge(int socket, std::string_view name) {
    ethtool_drvinfo information{.cmd = ETHTOOL_GDRVINFO};
    if (!ask_driver(socket, name, information)) return false;
    const std::string_view driver = information.driver;
    return driver == "bridge" || driver == "dummy";
}

void measure(int socket, Interface& interface) {
    if (ifreq request{}; ask_kernel(socket, interface.name, SIOCGIFMTU, request))
        interface.mtu = request.ifr_mtu;
    ethtool_cmd link{.cmd = ETHTOOL_GSET};
    if (ask_driver(socket, interface.name, link) &&
        ethtool_cmd_speed(&link) != static_cast<uint32_t>(SPEED_UNKNOWN))
        interface.megabits = ethtool_cmd_speed(&link);
}

int prefix_bits(const ifaddrs& entry) {
    if (!entry.ifa_netmask) return 128;
    int bits = 0;
    for (const uint8_t byte : Address(*entry.ifa_netmask).mapped()) bits += std::popcount(byte);
    return entry.ifa_addr->sa_family == AF_INET ? bits + 80 : bits;
}

bool leads_elsewhere(const Interface& interface) { return interface.role <= Interface::Role::ordinary; }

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
        interfaces.push_back({entry->ifa_name, address, role_of(*entry, family), prefix_bits(*entry)});
        measure(asker.get(), interfaces.back());
    }
    const auto rank = [](const Interface& interface) {
        return std::tuple(std::max(interface.role, Interface::Role::ordinary),
                          interface.address.is_link_local(), -int64_t{interface.megabits}, -interface.mtu,
                          interface.role, interface.address.family());
    };
    std::stable_sort(interfaces.begin(), interfaces.end(),
                     [&](const Interface& a, const Interface& b) { return rank(a) < rank(b); });
    return interfaces;
}

// One that is unlikely to lead to another host serves only if it was named, or else alone.
std::vector<Interface> choose_interfaces(std::string_view wanted, int family) {
    const Selection selection(wanted, "WEIR_TCP_INTERFACE");
    const auto place = [&](const Interface& each) {
        return selection.place({each.name}, {each.address.mapped()});
    };
    std::vector<Interface> chosen;
    std::string offered;
    for (const Interface& interface : list_interfaces()) {
        if (family != AF_UNSPEC && interface.address.family() != family) continue;
        offered +=
            fmt::format("{}{} ({})", offered.empty() ? "" : ", ", interface.name, interface.address.host());
        const bool may_follow = selection.is_explicit() ? interface.role != Interface::Role::loopback
                                                        : leads_elsewhere(interface);
        if (place(interface) && (chosen.empty() || may_follow)) chosen.push_back(interface);
    }
    if (offered.empty())
        fail(WEIR_ERR_UNSUPPORTED, "no network interface is up with an IP address; try `ip link set lo up`");
    if (chosen.empty())
        fail(WEIR_ERR_INVALID, "WEIR_TCP_INTERFACE is \"{}\", but the interfaces that are up are {}",
             trim(wanted), offered);
    std::ranges::stable_sort(chosen, {}, place);
    return chosen;
}

std::vector<weir_rail> rails_at(const std::vector<Interface>& interfaces,
                                const std::vector<Address>& listened, size_t most) {
    std::vector<weir_rail> rails;
    const auto add = [&](const std::string& name, const Address& address, uint32_t megabits) {
        weir_rail& rail =
            rails.emplace_back(weir_rail{.megabits = megabits, .part = Address::part_for({address})});
        name.copy(rail.name, sizeof rail.name - 1);
        std::ranges::copy(address.mapped(), rail.place);
    };
    for (const Interface& each : interfaces) {
        const auto address = std::ranges::find(listened, each.address.mapped(), &Address::mapped);
        const auto is_same = [&](const weir_rail& rail) { return each.name == rail.name; };
        if (address != listened.end() && rails.size() < std::min<size_t>(most, WEIR_MAX_RAILS) &&
            std::ranges::none_of(rails, is_same))
            add(each.name, *address, each.megabits);
    }
    if (rails.empty()) add(listened.front().host(), listened.front(), 0);
    return rails;
}

std::vector<Address> addresses_of(const std::vector<Interface>& interfaces) {
    std::vector<Address> addresses(interfaces.size());
    std::ranges::transform(interfaces, addresses.begin(), &Interface::address);
    return addresses;
}

}  // namespace weir::tcp
