// How large a worker's queues and pools are. Nothing here depends on the size of the job.
#pragma once

#include <infiniband/verbs.h>

#include "verbs/settings.hpp"

namespace weir::verbs {

// An endpoint's part of the budgets, which cover all of a worker's rails together. Most peers dial the
// advertised rail, so that has about half, and the others share the rest.
struct Share {
    // How many rails the budgets have room for, and the setting that allows no more.
    static std::pair<size_t, const char*> most_rails(const Settings& settings);

    uint64_t of(uint64_t budget) const;
    bool is_main() const { return advertised || rails <= 1; }

    uint64_t rails = 1;
    bool advertised = true;
};

struct Sizes {
    static constexpr uint32_t least_cq_entries = 63;
    static constexpr uint32_t most_inline = 188;
    static constexpr uint32_t before_datagram = 64;  // in its buffer; the routing header ends there
    static constexpr uint32_t reserved_rings = 2;    // charged at open: one link each way is always possible

    // The largest that fit the settings, the device and a share of the memory left to pin, less `taken`.
    static Sizes fit(const Settings& settings, const ibv_device_attr& limits, bool xrc, Share share = {},
                     size_t taken = 0);

    uint32_t works() const { return cq_entries - growth * receives - datagram_receives - datagram_sends; }
    uint32_t shared_receives() const { return xrc ? receives - receives / 4 : 0; }  // the rest serve RC
    uint32_t private_receives() const { return receives - shared_receives(); }
    uint32_t max_links() const;

    // Bytes to pin. Rings are reckoned as mlx5 lays them out, since it pins them and verbs doesn't tell.
    size_t pool_bytes() const;
    size_t fixed_bytes() const;   // the pool, and all rings but those of connections
    size_t ring_bytes() const;    // of one connection
    size_t growth_bytes() const;  // of the receive buffers that may be added

    bool xrc = false;
    bool shrunk = false;        // for want of memory to pin
    bool few_pinnable = false;  // that, and not MAX_CONNECTIONS, caps the queue pairs
    uint32_t queue_pairs = 0;   // for connections
    uint32_t cq_entries = 0;
    uint32_t buffer = 0;    // bytes, each
    uint32_t receives = 0;  // at first,
    uint32_t growth = 1;    // and by how many times those may grow
    uint32_t sends = 0;
    uint32_t datagram = 0;  // the longest
    uint32_t datagram_receives = 0;
    uint32_t datagram_sends = 0;
    uint32_t depth = 0;  // of a send queue
    uint32_t inline_bytes = 0;
    uint32_t least_ring = 0;  // bytes, where the driver has a floor
};

size_t whole_pages(size_t bytes);

}  // namespace weir::verbs
