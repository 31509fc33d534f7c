#include "verbs/adapter.hpp"

#include <dlfcn.h>
#include <fcntl.h>

#include <fstream>

#include "support/descriptor.hpp"

namespace weir::verbs {
namespace {

// After an adapter's reset, libibverbs frees the old queues only if this is set. It reads
// RDMAV_ALLOW_DISASSOC_DESTROY into it just once, which may have been before weir was loaded.
void allow_destruction_after_reset() {
    if (void* is_allowed = dlsym(RTLD_DEFAULT, "verbs_allow_disassociate_destroy"))
        *static_cast<bool*>(is_allowed) = true;
}

}  // namespace

DeviceList::DeviceList() : devices_(ibv_get_device_list(&count_), ibv_free_device_list) {
    if (!devices_ && errno != ENOSYS) fail_errno("listing the RDMA devices");
    [[maybe_unused]] static const bool once = (allow_destruction_after_reset(), true);
}

Adapter open_adapter(ibv_device& device) {
    ibv_context* context = nullptr;
    ForkRegistry::instance().add([&] {
        context = ibv_open_device(&device);
        return context ? context->cmd_fd : -1;
    });
    if (!context) fail_errno(fmt::format("opening {} in /dev/infiniband", ibv_get_device_name(&device)));
    ForkRegistry::instance().add([&] { return context->async_fd; });
    fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
    return Adapter(context);
}

int close_adapter(ibv_context* context) {
    for (const int descriptor : {context->cmd_fd, context->async_fd}) {
        if (descriptor >= 0) ForkRegistry::instance().remove(descriptor, false);
    }
    return ibv_close_device(context);
}

ibv_device_attr query_limits(ibv_context& context) {
    ibv_device_attr limits{};
    if (const int error = ibv_query_device(&context, &limits)) {
        fail_errno(fmt::format("querying {}", ibv_get_device_name(context.device)), error);
    }
    return limits;
}

int numa_node_of(const ibv_device& device) {
    int node = -1;
    std::ifstream file(std::string(device.ibdev_path) + "/device/numa_node");
    return file >> node ? node : -1;
}

}  // namespace weir::verbs
