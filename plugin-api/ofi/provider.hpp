// The process's share of the provider: its entry in libfabric, its fabrics and its one weir context.
#pragma once

#include <rdma/fi_eq.h>
#include <rdma/providers/fi_prov.h>

#include "lock.hpp"
#include "object.hpp"

namespace weir::ofi {

extern fi_provider provider;

// How long closing an endpoint waits for what it has accepted, in milliseconds.
int linger_ms();

// Guards fabrics, and the opening and closing of what hangs directly from them.
std::unique_lock<Lock> lock_process();

class Fabric : public Object<Fabric, fid_fabric> {
public:
    explicit Fabric(void* context);
    static auto guard() { return lock_process(); }
};

int open_event_queue(fid_fabric* fabric, fi_eq_attr* attributes, fid_eq** queue, void* context);

}  // namespace weir::ofi
