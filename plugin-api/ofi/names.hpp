// Addresses made from a node and a service. One has the size of a worker's own, and holds "host:port".
#pragma once

#include <weir/weir.h>

#include <cstdint>

namespace weir::ofi {

// With FI_SOURCE in `flags`, a place here to listen at. Otherwise a peer, whose `node` may also be the text
// of its own address. Throws if there is none.
weir_address resolve(const char* node, const char* service, uint64_t flags);

// Null for any other address.
const char* name_in(const weir_address& address);

}  // namespace weir::ofi
