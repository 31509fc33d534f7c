// Registered memory. weir's regions belong to workers, so each endpoint of the domain opens its own, all
// with one key. Local buffers need no registering.
#pragma once

#include "domain.hpp"

namespace weir::ofi {

extern fi_ops_mr registration_operations;

// A raw key is the key's own bytes, so a mapped one holds nothing.
int map_raw_key(const struct fi_mr_map_raw& request);

class Region : public Member<Region, fid_mr> {
public:
    static int open(Domain& domain, const fi_mr_attr& attributes, fid_mr*& region);
    ~Region();
    int control(int command, void* value) const;

    const iovec memory;
    const uint64_t access;  // FI_REMOTE_READ and FI_REMOTE_WRITE

private:
    Region(Domain& domain, const fi_mr_attr& attributes);
    int expose();

    bool listed_ = false;
};

}  // namespace weir::ofi
