// One rank's part in a sweep's measurements.
#pragma once

#include <vector>

#include "tools/meeting.hpp"

namespace weir::tool {

// Who takes part. This travels.
struct Member {
    uint64_t version;
    uint32_t rank;
    uint32_t size;
    weir_address address;
    FixedText<64> host;
    FixedText<256> failure;  // why it has no worker, and so only looks on
    double port_rate = 0;    // nominal, in bytes a second; 0 if that is unknown

    bool takes_part() const { return failure.str().empty(); }
};

// What a rank has learnt about one route. This travels.
struct Reading {
    double bytes_per_second = 0;
    double latency_ns = 0;
    FixedText<16> transport;
    FixedText<224> error;
};

// What rank 0 asks of a rank. This travels.
struct Order {
    enum : uint32_t { stop, pair, connect, flood } kind;
    uint32_t partner = 0;
    int32_t cpu = -1;  // to move to first, if not negative
};

class Rank {
public:
    Rank(const SweepOptions& options, Endpoint& endpoint, uint32_t rank, std::span<const Member> members);

    // Both ranks call this. It gives the route to the partner.
    Reading measure_pair(const Order& order);

    // All ranks call this. It gives the route from each rank, of which the pattern may use none.
    std::vector<Reading> flood(Time duration);

private:
    const SweepOptions& options_;
    Endpoint& endpoint_;
    uint32_t rank_;
    std::vector<weir_peer> peers_;  // 0 for one that takes no part
};

inline bool is_in_pattern(const SweepOptions& options, uint32_t from, uint32_t to) {
    return from != to && (options.pattern != Pattern::incast || to == options.root);
}

}  // namespace weir::tool
