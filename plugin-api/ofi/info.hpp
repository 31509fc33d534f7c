// What the provider offers, and whether a request fits it.
#pragma once

#include <rdma/fabric.h>

#include <cstring>

namespace weir::ofi {

// Of the provider, its fabric and its domain alike.
inline constexpr char our_name[] = "weir";
inline bool is_our_name(const char* name) { return !name || std::strcmp(name, our_name) == 0; }

inline constexpr uint64_t completion_levels =
    FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE;
inline constexpr uint64_t transmit_flags = FI_COMPLETION | FI_INJECT | completion_levels;
inline constexpr uint64_t receive_flags = FI_COMPLETION | FI_MULTI_RECV;

// `requested` with what it implies: no interface means all of them, and no direction means both.
uint64_t complete_capabilities(uint64_t requested);

size_t queue_size(size_t requested);

// The "host:port" in its source address, or null.
const char* place_to_listen(const fi_info& request);

// The first field of `request` that cannot be served, or null.
const char* find_misfit(const fi_info& request);

int get_info(uint32_t version, const char* node, const char* service, uint64_t flags, const fi_info* hints,
             fi_info** info);

}  // namespace weir::ofi
