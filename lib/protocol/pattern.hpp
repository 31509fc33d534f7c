// What a receive looks at. Receives are hashed by pattern and not only when exact, because MPI stacks mask a
// protocol bit in every one.
#pragma once

#include "lib/base/random.hpp"

namespace weir {

struct Peer;

struct Pattern {
    uint64_t ignore = 0;
    bool directed = false;

    bool operator==(const Pattern&) const = default;

    uint64_t hash(const Peer* from, uint64_t tag) const {
        // Tags are mostly counted off, and a run of them then fills neighbouring buckets with no collision.
        const uint64_t bits = tag & ~ignore;
        return mix(bits >> 8, directed ? reinterpret_cast<uintptr_t>(from) : 0) + bits % 256;
    }
};

struct Selector {
    const Peer* peer;  // null: any
    uint64_t tag;
    uint64_t ignore;

    bool accepts(const Peer* from, uint64_t sent_tag) const {
        return ((tag ^ sent_tag) & ~ignore) == 0 && (peer == from || !peer);
    }
    Pattern pattern() const { return {ignore, peer != nullptr}; }
    uint64_t hash() const { return pattern().hash(peer, tag); }
};

}  // namespace weir
