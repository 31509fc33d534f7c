// The shmem transport's entry point, and what it says about itself.
#include <numa.h>

#include "shmem/endpoint.hpp"
#include "support/stream/table.hpp"

namespace weir::shmem {
namespace {

template <typename OwnLink, auto connect>
constexpr weir_transport table_for() {
    weir_transport table = stream::Table<Endpoint, OwnLink, connect>::make(1, 300);
    table.fetch = [](weir_link* link, const iovec* to, const iovec* from, size_t count) {
        return static_cast<OwnLink*>(link)->fetch(to, from, count);
    };
    return table;
}

constexpr weir_transport cold_table = table_for<ColdLink, &Endpoint::connect_cold>();

constexpr weir_transport table = [] {
    weir_transport table = table_for<Link, &Endpoint::connect>();
    table.send = Link::send;
    table.send_kept = Link::send_kept;
    table.mute = [](weir_link* link) { Link::of(link).mute(); };
    table.admit_deposits = [](weir_link* link, void* buffer) -> int {
        return Link::of(link).admit_deposits(buffer);
    };
    table.deposit = [](weir_link* link, uint64_t address, const void* from, size_t length) {
        return Link::of(link).deposit(address, from, length);
    };
    table.expect = [](weir_endpoint* endpoint, weir_link* link) {
        reinterpret_cast<Endpoint*>(endpoint)->expect(static_cast<Link*>(link));
    };
    table.cold = &cold_table;
    return table;
}();

}  // namespace

void Endpoint::check_usable(const weir_host&) { create_memory("weir-trial", sizeof(Doorbell)); }

void Endpoint::survey(const weir_host& host, weir_sink& sink) {
    check_usable(host);
    sink.fact(&sink, "memfd", "numa_nodes", std::to_string(numa_num_configured_nodes()).c_str());
    sink.fact(&sink, "memfd", "ring_bytes", std::to_string(ring_size).c_str());
    sink.fact(&sink, "memfd", "lane_bytes", std::to_string(lane_size).c_str());
}

// The most that can become resident: every ring gone round, and every shuttle, lane and block of the inbox in
// use.
void Endpoint::plan(const weir_host& host, uint64_t peers, uint64_t nodes, weir_sink& sink) {
    const uint64_t max_links = stream::affordable_links(host.number(&host, "MAX_CONNECTIONS"));
    const uint64_t neighbours = peers / std::max<uint64_t>(nodes, 1);
    const uint64_t links = std::min(neighbours, max_links);
    const uint64_t lanes = std::min(links, Lanes::affordable(max_links));
    const uint64_t page = getpagesize();
    const uint64_t channel = (offsetof(Channel, after_shuttle) + page - 1) / page * page;
    const uint64_t cold_links = std::min<uint64_t>(
        {neighbours - links, Inbox::link_count, static_cast<uint64_t>(host.number(&host, "MAX_COLD_PEERS"))});
    const uint64_t blocks = std::min(neighbours * Inbox::blocks_per_link, Inbox::block_count);
    const uint64_t cells = std::min(neighbours, Inbox::link_count);
    const uint64_t memory = sizeof(Endpoint) + offsetof(Inbox, cells) + cells * sizeof(Inbox::Cell) +
                            blocks * Inbox::block_size + links * (sizeof(Link) + page + 2 * channel) +
                            cold_links * sizeof(ColdLink) + 2 * lanes * sizeof(Channel::lane);
    constexpr uint64_t inbox_descriptors = 2;
    stream::report_plan(sink, links, memory, own_descriptors + inbox_descriptors);
    sink.number(&sink, "cold_links", cold_links);
}

}  // namespace weir::shmem

const weir_transport* weir_transport_v1() { return &weir::shmem::table; }
