#include "verbs/adapter.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <vector>

#include "support/descriptor.hpp"

namespace weir::verbs {
namespace {

// After an adapter's reset, libibverbs frees the old queues only if a variable was set when it first listed
// the devices. setenv() could free the list under another thread's getenv(), so a longer one stands in for
// that call.
void start_libibverbs() {
    static char variable[] = "RDMAV_ALLOW_DISASSOC_DESTROY=1";
    static auto& longer = *new std::vector<char*>;  // a reader may still be in it
    char** original = environ;
    for (char** each = original; each && *each; ++each) longer.push_back(*each);
    longer.insert(longer.end(), {variable, nullptr});
    const std::vector<char*> untouched = longer;
    std::atomic_ref(environ).store(longer.data());
    if (ibv_device** devices = ibv_get_device_list(nullptr)) ibv_free_device_list(devices);
    char** lent = longer.data();
    if (longer == untouched) std::atomic_ref(environ).compare_exchange_strong(lent, original);
}

ibv_device** list_devices(int& count) {
    [[maybe_unused]] static const bool has_started = (start_libibverbs(), true);
    return ibv_get_device_list(&count);
}

}  // namespace

DeviceList::DeviceList() : devices_(list_devices(count_), ibv_free_device_list) {
    if (!devices_ && errno != ENOSYS) fail_errno("listing the RDMA devices");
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
