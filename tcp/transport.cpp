// The tcp transport's entry point, and what it says about itself.
#include <algorithm>

#include "support/short_frame.hpp"
#include "support/stream/table.hpp"
#include "tcp/endpoint.hpp"
#include "tcp/interfaces.hpp"
#include "tcp/listeners.hpp"

namespace weir::tcp {
namespace {

weir_status resolve(const char* name, weir_part* parts, size_t* count, weir_reason* reason) {
    return guarded(reason, [&] {
        const std::vector<Address> addresses = Address::resolve(name, Address::Use::dial);
        *count = std::min(*count, addresses.size());
        for (size_t i = 0; i < *count; ++i) parts[i] = Address::part_for({addresses[i]});
    });
}

void locate(weir_link* link, const weir_part* advertised, weir_location* location) {
    weir_reason ignored;
    guarded(&ignored, [&] {
        location->rail = static_cast<Link*>(link)->rail();
        const Address& peer = static_cast<Link*>(link)->peer();
        peer.text().copy(location->text, sizeof location->text - 1);
        const auto is_source = [&](const Address& each) {
            return each.mapped() == peer.mapped() &&
                   (!static_cast<Link*>(link)->is_dialler() || each.port() == peer.port());
        };
        if (std::ranges::none_of(Address::all_in(*advertised), is_source))
            location->flags = WEIR_LOCATION_ELSEWHERE;
    });
}

std::optional<size_t> position_among(const std::vector<weir_rail>& rails, const Interface& interface) {
    const auto rail = std::ranges::find_if(rails, [&](const weir_rail& each) {
        return interface.name == each.name && std::ranges::equal(interface.address.mapped(), each.place);
    });
    return rail == rails.end() ? std::nullopt : std::optional<size_t>(rail - rails.begin());
}

std::string explain_rail(const Interface& interface, const std::vector<Interface>& chosen,
                         const std::vector<weir_rail>& rails, bool is_set) {
    const IpAddress ip = interface.address.mapped();
    const bool has_rail =
        std::ranges::any_of(rails, [&](const weir_rail& each) { return interface.name == each.name; });
    if (const auto position = position_among(rails, interface))
        return fmt::format("position {}, by {}", *position,
                           is_set ? "WEIR_TCP_INTERFACE" : "role, speed and MTU");
    if (std::ranges::any_of(chosen, [&](const Interface& each) { return each.address.mapped() == ip; }))
        return has_rail ? "a further address of that rail" : "passed over: WEIR_MAX_RAILS are better";
    return is_set ? "passed over: WEIR_TCP_INTERFACE leaves it out"
                  : "passed over: it is unlikely to lead to another host";
}

constexpr weir_transport table = [] {
    weir_transport table = stream::Table<Endpoint, Link>::make(3, 100);
    table.send = send_in_steps<Link>;
    table.commit_more = [](weir_link* link, size_t length) { Link::of(link).commit_more(length); };
    table.undelivered = [](weir_link* link) { return Link::of(link).undelivered(); };
    table.resolve = resolve;
    table.locate = locate;
    table.list_rails = [](weir_endpoint* endpoint, weir_rail* rails) -> size_t {
        return std::ranges::copy(reinterpret_cast<Endpoint*>(endpoint)->rails(), rails).out - rails;
    };
    return table;
}();

}  // namespace

// An idle socket costs little, and an eviction much, so the default is what the process can have. But each
// link is lent an envelope at least. A service may have little use for shmem, so it keeps no half for that.
uint32_t Endpoint::wanted_links(const weir_host& host, bool is_service) {
    const uint64_t setting = std::max<int64_t>(host.number(&host, "MAX_CONNECTIONS"), 2);
    if (host.is_set(&host, "MAX_CONNECTIONS")) return setting;
    const uint64_t most = is_service ? 16384 : 4096;
    return stream::affordable_links(
        std::clamp<uint64_t>(host.number(&host, "MAX_ENVELOPES") / 8, setting, most), is_service);
}

void Endpoint::check_usable(const weir_host& host) {
    choose_interfaces(host.text(&host, "TCP_INTERFACE"), AF_UNSPEC);
    [[maybe_unused]] const PortRange range(host);
}

void Endpoint::survey(const weir_host& host, weir_sink& sink) {
    for (const Interface& interface : list_interfaces()) {
        const std::string device = fmt::format("{} {}", interface.name, interface.address.host());
        sink.fact(&sink, device.c_str(), "interface", interface.name.c_str());
        sink.fact(&sink, device.c_str(), "address", interface.address.host().c_str());
        sink.fact(&sink, device.c_str(), "role", describe(interface.role));
        if (interface.megabits > 0)
            sink.fact(&sink, device.c_str(), "megabits_per_second",
                      std::to_string(interface.megabits).c_str());
        sink.fact(&sink, device.c_str(), "mtu", std::to_string(interface.mtu).c_str());
    }
    const char* wanted = host.text(&host, "TCP_INTERFACE");
    const std::vector<Interface> all_chosen = choose_interfaces(wanted, AF_UNSPEC);
    const std::vector<Address> advertised = Address::all_in(Address::part_for(addresses_of(all_chosen)));
    for (const Interface& each : all_chosen) {
        const bool fits = std::ranges::count(advertised, each.address.mapped(), &Address::mapped) > 0;
        sink.fact(&sink, fmt::format("{} {}", each.name, each.address.host()).c_str(), "advertised",
                  fits ? "yes" : "no room in the address");
    }
    const std::vector<weir_rail> rails =
        rails_at(all_chosen, addresses_of(all_chosen), host.number(&host, "MAX_RAILS"));
    for (const Interface& each : list_interfaces()) {
        const std::string device = fmt::format("{} {}", each.name, each.address.host());
        sink.fact(&sink, device.c_str(), "rail",
                  explain_rail(each, all_chosen, rails, *wanted != '\0').c_str());
        if (const auto position = position_among(rails, each))
            sink.fact(&sink, device.c_str(), "rail_position", std::to_string(*position).c_str());
    }
    const Interface& chosen = all_chosen.front();
    if (*wanted == '\0' && chosen.role == Interface::Role::bridge) {
        const std::string problem =
            fmt::format("tcp would advertise {} on the bridge {}, which other hosts may not reach",
                        chosen.address.host(), chosen.name);
        sink.problem(&sink, problem.c_str(),
                     "set WEIR_TCP_INTERFACE to an interface that the peers can reach");
    }
}

// The process's own memory, not the kernel's socket buffers. A link that is backed up holds an outbox too.
void Endpoint::plan(const weir_host& host, uint64_t peers, uint64_t, weir_sink& sink) {
    const uint64_t links = std::min<uint64_t>(peers, stream::affordable_links(wanted_links(host)));
    const uint64_t buffers = links > 0 ? sizeof(ReadBuffer) + sizeof(Outbox) : 0;
    const uint64_t descriptors = own_descriptors + 2;  // epoll, and the listener for backlog probes
    stream::report_plan(sink, links, sizeof(Endpoint) + buffers + links * sizeof(Link), descriptors);
}

}  // namespace weir::tcp

const weir_transport* weir_transport_v1() { return &weir::tcp::table; }
