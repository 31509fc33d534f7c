// Finding this host's RDMA adapters, and opening one.
#pragma once

#include <span>

#include "verbs/handles.hpp"

namespace weir::verbs {

class DeviceList {
public:
    DeviceList();

    std::span<ibv_device*> all() const {
        return {devices_.get(), devices_ ? static_cast<size_t>(count_) : 0};
    }

private:
    int count_ = 0;
    std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices_;
};

// An open adapter, whose descriptors a forked child does not keep.
int close_adapter(ibv_context* context);
using Adapter = Handle<ibv_context, close_adapter>;
Adapter open_adapter(ibv_device& device);

ibv_device_attr query_limits(ibv_context& context);
int numa_node_of(const ibv_device& device);  // -1 if unknown

}  // namespace weir::verbs
