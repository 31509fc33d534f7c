#include "verbs/sizes.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "support/error.hpp"

namespace weir::verbs {
namespace {

struct Grade {
    uint32_t buffer, receives, sends, cq_entries, depth, inline_bytes, datagram;
};

// From the default down to the least that works. Each depth fills a ring of a power of two in bytes.
constexpr Grade grades[] = {
    {8256, 127, 48, UINT32_MAX, 42, Sizes::most_inline, 1536},
    {8256, 63, 24, 2047, 42, Sizes::most_inline, 1024},
    {8256, 31, 12, 1023, 42, Sizes::most_inline, 512},
    {4160, 31, 12, 511, 32, 60, 320},
    {2112, 15, 8, 255, 32, 60, 320},
    {1088, 15, 6, 127, 16, 60, 320},
    {1088, 8, 4, Sizes::least_cq_entries, 16, 60, 320},
    {320, 8, 4, Sizes::least_cq_entries, 16, 60, 320},
};

// Receive buffers may grow by so many times, within so small a share of the room.
constexpr uint32_t most_growth = 8;
constexpr size_t ample_share = 32;

// An XRC pair each way takes two queue pairs, and a dial may hold only half of them.
constexpr int64_t least_for_xrc = 4;
constexpr uint32_t links_per_xrc_queue_pair = 32;
constexpr size_t least_cold_links = 2;  // the core shares those out, and gives each rail so many

// bnxt_re adds 128 entries to each send queue, and a table of sequence numbers.
constexpr uint32_t broadcom = 0x14e4;
constexpr uint32_t broadcom_ring = 36 * 1024;

size_t ring(size_t entries, size_t entry_bytes) { return whole_pages(std::bit_ceil(entries * entry_bytes)); }

uint32_t most_receives(const Sizes& sizes, const ibv_device_attr& limits) {
    return std::min<int64_t>(sizes.cq_entries / 3, limits.max_srq_wr);
}

Sizes make(const Grade& grade, const Settings& settings, const ibv_device_attr& limits, bool xrc,
           Share share) {
    const auto connections = static_cast<int64_t>(share.of(settings.max_connections));
    const auto cq_entries = static_cast<int64_t>(share.of(settings.max_cq_entries));
    Sizes sizes{.xrc = xrc && connections >= least_for_xrc,
                .buffer = grade.buffer,
                .datagram = grade.datagram,
                .inline_bytes = grade.inline_bytes};
    if (limits.vendor_id == broadcom) sizes.least_ring = broadcom_ring;
    sizes.queue_pairs = std::min<int64_t>(connections, std::max(limits.max_qp - 1, 2));
    // Devices round a queue up to a power of two, and keep one entry empty.
    const uint64_t allowed = std::min<int64_t>({cq_entries, limits.max_cqe, grade.cq_entries});
    sizes.cq_entries = std::bit_floor(allowed + 1) - 1;

    const auto scaled = [&](int64_t count) {
        return settings.buffers > 0 ? count * settings.buffers / grades[0].receives : count;
    };
    sizes.receives =
        std::min<int64_t>(std::max<int64_t>(scaled(grade.receives), 4), most_receives(sizes, limits));
    sizes.sends = std::clamp<int64_t>(scaled(grade.sends), 4, sizes.cq_entries / 3);
    sizes.datagram_receives = std::clamp<int64_t>(sizes.cq_entries / 4 - 7, 8, 128);
    sizes.datagram_sends = std::clamp<int64_t>(sizes.cq_entries / 16, 3, 16);
    sizes.datagram_receives = std::min<int64_t>(sizes.datagram_receives, limits.max_qp_wr);
    sizes.datagram_sends = std::min<int64_t>(sizes.datagram_sends, limits.max_qp_wr);
    sizes.depth = std::min<int64_t>(grade.depth, limits.max_qp_wr);
    return sizes;
}

}  // namespace

size_t whole_pages(size_t bytes) {
    const size_t page = getpagesize();
    return (bytes + page - 1) / page * page;
}

std::pair<size_t, const char*> Share::most_rails(const Settings& settings) {
    std::pair<size_t, const char*> most(std::clamp<int64_t>(settings.max_rails, 1, WEIR_MAX_RAILS),
                                        "WEIR_MAX_RAILS");
    const auto allow = [&](size_t budget, size_t least, const char* setting) {
        if (const size_t rails = 1 + budget / 2 / least; rails < most.first) most = {rails, setting};
    };
    if (settings.max_connections > 0)
        allow(settings.max_connections, Sizes::reserved_rings, "WEIR_MAX_CONNECTIONS");
    allow(settings.max_cold_peers, least_cold_links, "WEIR_MAX_COLD_PEERS");
    allow(settings.max_cq_entries, Sizes::least_cq_entries + 1, "WEIR_MAX_CQ_ENTRIES");
    return most;
}

uint64_t Share::of(uint64_t budget) const {
    if (rails <= 1) return budget;
    const uint64_t other = budget / 2 / (rails - 1);
    return advertised ? budget - other * (rails - 1) : other;
}

// Each rail treats its share of the room as a lone rail treats the whole, so together they leave as much.
Sizes Sizes::fit(const Settings& settings, const ibv_device_attr& limits, bool xrc, Share share,
                 size_t taken) {
    if (const auto [most, setting] = Share::most_rails(settings); share.rails > most)
        fail(WEIR_ERR_LIMIT, "{} leaves room for {} of {} rails; raise it", setting, most, share.rails);
    size_t all_room = settings.host.pinned_room(&settings.host);
    all_room -= std::min(all_room, taken);
    size_t room = share.of(all_room);
    Sizes sizes;
    size_t need = 0;
    for (const Grade& grade : grades) {
        sizes = make(grade, settings, limits, xrc, share);
        sizes.shrunk = &grade != grades;
        need = sizes.fixed_bytes() + reserved_rings * sizes.ring_bytes();
        if (need <= room / 3) break;  // the rest is for connections, registrations and other workers
    }
    if (!share.is_main() && need > room / 3) {
        fail(WEIR_ERR_LIMIT,
             "only {} KiB of memory is left to pin, which is too little for {} rails; raise `ulimit -l` and "
             "WEIR_MAX_PINNED, or lower WEIR_MAX_RAILS",
             all_room / 1024, share.rails);
    }
    if (need > room / 3) room = all_room;  // then no later rail fits
    if (need > room) {
        fail(
            WEIR_ERR_LIMIT,
            "a verbs worker needs at least {} KiB of pinned memory, and only {} KiB is left under the limit; "
            "raise `ulimit -l` and WEIR_MAX_PINNED (8 MiB is ample for a few workers), or leave verbs out of "
            "WEIR_TRANSPORTS",
            need / 1024, room / 1024);
    }
    while (!sizes.shrunk && settings.buffers <= 0 && sizes.growth < most_growth) {
        const uint32_t receives = 2 * sizes.growth * sizes.receives;
        if (size_t{receives} * sizes.buffer > room / ample_share || receives > most_receives(sizes, limits))
            break;
        sizes.growth *= 2;
    }
    if (sizes.growth > 1) sizes.receives -= sizes.growth;  // which pays for the longer ring
    const size_t affordable = reserved_rings + (room - need) / 2 / sizes.ring_bytes();
    sizes.few_pinnable = affordable < sizes.queue_pairs;
    sizes.queue_pairs = std::min<size_t>(sizes.queue_pairs, affordable);
    sizes.xrc = sizes.xrc && sizes.queue_pairs >= least_for_xrc;
    return sizes;
}

uint32_t Sizes::max_links() const {
    return std::min<uint64_t>(uint64_t{queue_pairs} * (xrc ? links_per_xrc_queue_pair : 1), INT32_MAX);
}

size_t Sizes::pool_bytes() const {
    return whole_pages(size_t{receives + sends} * buffer +
                       size_t{datagram_receives} * (before_datagram + datagram) +
                       size_t{datagram_sends} * datagram);
}

size_t Sizes::fixed_bytes() const {
    const size_t doorbells = whole_pages(1);
    const size_t mailbox =
        whole_pages(std::bit_ceil(datagram_sends * 128U) + std::bit_ceil(datagram_receives * 16U));
    const size_t shared =
        xrc ? ring(growth * shared_receives() + 1, 32) + whole_pages(1) : 0;  // with the probe's page
    return pool_bytes() + ring(cq_entries + 1, 64) + ring(growth * private_receives() + 1, 32) + mailbox +
           doorbells + shared;
}

size_t Sizes::ring_bytes() const {
    constexpr size_t request_overhead = 196;
    return std::max(ring(depth, (request_overhead + inline_bytes + 63) / 64 * 64), whole_pages(least_ring));
}

size_t Sizes::growth_bytes() const { return whole_pages(size_t{growth - 1} * receives * buffer); }

}  // namespace weir::verbs
