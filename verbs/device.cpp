#include "verbs/device.hpp"

#include <fcntl.h>
#include <numa.h>
#include <sched.h>
#include <strings.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>

#include "support/descriptor.hpp"
#include "verbs/sizes.hpp"

namespace weir::verbs {
namespace {

// Gathers why each candidate was rejected. A fault that can be mended outranks a device that will never do.
class Rejections {
public:
    void add(const Error& error) {
        if (status_ == WEIR_ERR_UNSUPPORTED) status_ = error.status();
        text_ += (text_.empty() ? "" : "; ") + std::string(error.what());
    }
    [[noreturn]] void raise() const { throw Error(status_, text_); }

private:
    weir_status status_ = WEIR_ERR_UNSUPPORTED;
    std::string text_;
};

int distance_to(const ibv_device& device) {
    const int there = numa_node_of(device);
    if (there < 0 || numa_available() < 0) return 0;
    return numa_distance(numa_node_of_cpu(sched_getcpu()), there);
}

std::vector<ibv_device*> candidates(const DeviceList& list, const std::string& wanted) {
    if (list.all().empty()) {
        fail(WEIR_ERR_UNSUPPORTED,
             "no RDMA device was found; if there is one, load its driver and ib_uverbs, "
             "install ibverbs-providers, and give a container /dev/infiniband");
    }
    std::vector<ibv_device*> found;
    std::string names;
    for (ibv_device* device : list.all()) {
        const char* name = ibv_get_device_name(device);
        names += fmt::format(" {}", name);
        if (wanted.empty() || strcasecmp(name, wanted.c_str()) == 0) found.push_back(device);
    }
    if (found.empty()) {
        fail(WEIR_ERR_INVALID, "no RDMA device is named \"{}\"; set WEIR_VERBS_DEVICE to one of:{}", wanted,
             names);
    }
    std::stable_sort(found.begin(), found.end(), [](ibv_device* one, ibv_device* other) {
        return distance_to(*one) < distance_to(*other);
    });
    return found;
}

void require_capabilities(ibv_device& device, const ibv_device_attr& limits) {
    const char* lacking = nullptr;
    if (limits.max_cqe < static_cast<int>(Sizes::least_cq_entries))
        lacking = "large enough completion queues";
    if (limits.max_qp_rd_atom < 1) lacking = "RDMA reads";
    if (limits.max_srq < 1) lacking = "shared receive queues";
    if (device.transport_type != IBV_TRANSPORT_IB) lacking = "InfiniBand's RC and UD queue pairs";
    if (!lacking) return;
    fail(WEIR_ERR_UNSUPPORTED, "{} lacks {}; choose another with WEIR_VERBS_DEVICE, or use tcp",
         ibv_get_device_name(&device), lacking);
}

}  // namespace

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

Device::Device(const weir_host& host) : settings_(host) {
    choose_adapter();
    pd_.reset(created(ibv_alloc_pd(adapter_.get()), "a protection domain"));
    if (!settings_.xrc_domain.empty()) open_xrc_domain();
    settings_.log(WEIR_LOG_INFO, fmt::format("verbs uses {} with pkey {:#06x} and {}", port_->name(),
                                             port_->pkey(), port_->explain_gid()));
}

void Device::choose_adapter() {
    const DeviceList list;
    Rejections rejections;
    for (ibv_device* device : candidates(list, settings_.device)) {
        try {
            return adopt(*device);
        } catch (const Error& error) {
            rejections.add(error);
        }
    }
    rejections.raise();
}

void Device::adopt(ibv_device& device) {
    adapter_ = open_adapter(device);
    limits_ = query_limits(*adapter_);
    numa_node_ = numa_node_of(device);
    require_capabilities(device, limits_);
    if (settings_.port == 0 || settings_.port > limits_.phys_port_cnt || limits_.phys_port_cnt == 0) {
        fail(WEIR_ERR_INVALID, "{} has no port {}; set WEIR_VERBS_PORT between 1 and {}",
             ibv_get_device_name(&device), settings_.port, limits_.phys_port_cnt);
    }
    Rejections rejections;
    for (int number = 1; number <= limits_.phys_port_cnt; ++number) {
        if (settings_.port > 0 && number != settings_.port) continue;
        try {
            port_.emplace(*adapter_, number, settings_);
            return;
        } catch (const Error& error) {
            rejections.add(error);
        }
    }
    rejections.raise();
}

void Device::open_xrc_domain() {
    const char* path = settings_.xrc_domain.c_str();
    const Descriptor file =
        Descriptor::attempt([&] { return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); });
    struct stat status {};
    if (!file || fstat(file.get(), &status) != 0) {
        fail(WEIR_ERR_INVALID,
             "WEIR_XRC_DOMAIN: can't open \"{}\": {}; name a file that this node's processes share", path,
             describe_errno(errno));
    }
    if (!(limits_.device_cap_flags & IBV_DEVICE_XRC)) {
        settings_.log(WEIR_LOG_WARNING,
                      fmt::format("{} lacks XRC, so it will use RC; unset WEIR_XRC_DOMAIN", port_->name()));
        return;
    }
    ibv_xrcd_init_attr attributes{
        .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = file.get(), .oflags = O_CREAT};
    xrcd_.reset(created(ibv_open_xrcd(adapter_.get(), &attributes), "an XRC domain"));
    // The kernel knows a domain by its inode.
    constexpr uint64_t prime_below_24_bits = 16'777'213;
    xrc_domain_ = 1 + (status.st_ino + (status.st_dev << 32)) % prime_below_24_bits;
}

// Some processors take strictly ordered writes at a fraction of the wire's speed. weir learns of bytes only
// from a completion or a read, which still follow them. A device that lacks the flag ignores it.
ibv_mr* Device::register_memory(void* memory, size_t length, unsigned access) const {
    return ibv_reg_mr(pd_.get(), memory, length, access | IBV_ACCESS_RELAXED_ORDERING);
}

uint8_t Device::reads_served() const { return std::min(limits_.max_qp_rd_atom, 16); }

uint32_t Device::max_transfer() const { return std::min(port_->attributes().max_msg_sz, 1U << 30); }

void Device::collect_events() {
    ibv_async_event event{};
    while (ibv_get_async_event(adapter_.get(), &event) == 0) {
        if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED && event.element.qp->qp_context) {
            static_cast<std::atomic<bool>*>(event.element.qp->qp_context)->store(true);
            reports_last_receive_.store(true, std::memory_order_relaxed);
        }
        ibv_ack_async_event(&event);
    }
}

}  // namespace weir::verbs
