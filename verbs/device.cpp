#include "verbs/device.hpp"

#include <fcntl.h>
#include <numa.h>
#include <sched.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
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
    bool empty() const { return text_.empty(); }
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

bool may_be_chosen(const Selection& selection, const std::string& device) {
    for (int port = 1; port <= UINT8_MAX; ++port) {
        if (selection.may_choose({device, fmt::format("{}:{}", device, port)})) return true;
    }
    return false;
}

std::vector<Port> usable_ports(ibv_context& context, const ibv_device_attr& limits, const Settings& settings,
                               const Selection& selection, Rejections& rejections) {
    const std::string device = ibv_get_device_name(context.device);
    if (settings.port > limits.phys_port_cnt || limits.phys_port_cnt == 0) {
        fail(WEIR_ERR_INVALID, "{} has no port {}; set WEIR_VERBS_PORT between 1 and {}", device,
             settings.port, limits.phys_port_cnt);
    }
    std::vector<Port> ports;
    for (int number = 1; number <= limits.phys_port_cnt; ++number) {
        if ((settings.port > 0 && number != settings.port) ||
            !selection.may_choose({device, fmt::format("{}:{}", device, number)}))
            continue;
        try {
            ports.emplace_back(context, number, settings);
        } catch (const Error& error) {
            rejections.add(error);
        }
    }
    return ports;
}

// Null for an event that concerns another port, or only a connection, which says so itself.
const char* consequence_of(const ibv_async_event& event, uint8_t port) {
    const char* of_port = nullptr;
    switch (event.event_type) {
        case IBV_EVENT_DEVICE_FATAL:
            return "peers are reached over another transport until the context is opened again; see dmesg";
        case IBV_EVENT_PORT_ERR:
            of_port = "peers are reached over another transport until it is up; check its cable";
            break;
        case IBV_EVENT_PORT_ACTIVE: of_port = "peers will return to it"; break;
        case IBV_EVENT_LID_CHANGE:
        case IBV_EVENT_GID_CHANGE:
        case IBV_EVENT_PKEY_CHANGE:
            of_port =
                "if the value in use has gone, peers are reached over another transport until the context is "
                "opened again";
            break;
        default: break;
    }
    return of_port && event.element.port_num == port ? of_port : nullptr;
}

// A child that kept the provider's mappings would keep the device open, and with it the queue pairs of a
// parent that has died. Those would go on answering for it.
void hide_mappings_from_child() noexcept {
    const std::unique_ptr<FILE, int (*)(FILE*)> maps(std::fopen("/proc/thread-self/maps", "re"), std::fclose);
    for (char line[512]; maps && std::fgets(line, sizeof line, maps.get());) {
        void *begin = nullptr, *end = nullptr;
        if (std::strstr(line, " /dev/infiniband/uverbs") && std::sscanf(line, "%p-%p", &begin, &end) == 2)
            madvise(begin, static_cast<char*>(end) - static_cast<char*>(begin), MADV_DONTFORK);
    }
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
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { pthread_atfork(hide_mappings_from_child, nullptr, nullptr); });
    pd_.reset(created(ibv_alloc_pd(adapter_.get()), "a protection domain"));
    if (!settings_.xrc_domain.empty()) open_xrc_domain();
    settings_.log(WEIR_LOG_INFO, fmt::format("verbs uses {} with pkey {:#06x} and {}", port_->name(),
                                             port_->pkey(), port_->explain_gid()));
}

// The setting's order counts first, then a port's merit, and then its distance.
void Device::choose_adapter() {
    const DeviceList list;
    if (list.all().empty()) {
        fail(WEIR_ERR_UNSUPPORTED,
             "no RDMA device was found; if there is one, load its driver and ib_uverbs, "
             "install ibverbs-providers, and give a container /dev/infiniband");
    }
    const Selection selection(settings_.device, "WEIR_VERBS_DEVICE");
    Rejections rejections;
    std::string names;
    std::optional<std::tuple<ptrdiff_t, std::array<int, 3>, int>> best;
    for (ibv_device* device : list.all()) {
        const std::string name = ibv_get_device_name(device);
        names += " " + name;
        if (!may_be_chosen(selection, name)) continue;
        try {
            Adapter adapter = open_adapter(*device);
            const ibv_device_attr limits = query_limits(*adapter);
            require_capabilities(*device, limits);
            bool is_best = false;
            for (Port& port : usable_ports(*adapter, limits, settings_, selection, rejections)) {
                const std::optional<size_t> place = port.choose_sources(selection, name);
                if (!place) continue;
                const std::tuple standing(-static_cast<ptrdiff_t>(*place), port.merit(),
                                          -distance_to(*device));
                if (standing <= best) continue;
                best = standing, port_ = std::move(port), is_best = true;
            }
            if (is_best) adapter_ = std::move(adapter), limits_ = limits, numa_node_ = numa_node_of(*device);
        } catch (const Error& error) {
            rejections.add(error);
        }
    }
    if (best) return;
    if (!rejections.empty()) rejections.raise();
    fail(WEIR_ERR_INVALID,
         "no RDMA device is named \"{}\", or has such an address; set WEIR_VERBS_DEVICE to one of:{}",
         settings_.device, names);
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
        const char* const consequence = consequence_of(event, port_->number());
        const ibv_event_type type = event.event_type;
        ibv_ack_async_event(&event);
        weir_reason no_memory;
        if (consequence)
            guarded(&no_memory, [&] {
                settings_.log(
                    type == IBV_EVENT_PORT_ACTIVE ? WEIR_LOG_INFO : WEIR_LOG_WARNING,
                    fmt::format("{}: {}; {}", port_->name(), ibv_event_type_str(type), consequence));
            });
    }
}

}  // namespace weir::verbs
