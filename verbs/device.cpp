#include "verbs/device.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "support/descriptor.hpp"

namespace weir::verbs {
namespace {

constexpr Time look_period = 2 * millisecond;

const Ranking::Rail& rail_at(const Ranking& ranking, uint32_t position) {
    ranking.require_rail();
    if (position >= ranking.rails().size())
        fail(WEIR_ERR_INVALID, "verbs has no rail at position {}", position);
    return ranking.rails()[position];
}

Adapter open_named(const std::string& name) {
    const DeviceList list;
    for (ibv_device* device : list.all()) {
        if (ibv_get_device_name(device) == name) return open_adapter(*device);
    }
    fail(WEIR_ERR_SYSTEM, "{} has been removed; see dmesg", name);
}

// The others concern another port, or only a connection, which says so itself.
bool concerns(const ibv_async_event& event, uint8_t port) {
    switch (event.event_type) {
        case IBV_EVENT_DEVICE_FATAL: return true;
        case IBV_EVENT_PORT_ERR:
        case IBV_EVENT_PORT_ACTIVE:
        case IBV_EVENT_LID_CHANGE:
        case IBV_EVENT_GID_CHANGE:
        case IBV_EVENT_PKEY_CHANGE: return event.element.port_num == port;
        default: return false;
    }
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

Device::Device(const weir_host& host, std::shared_ptr<const Ranking> ranking, uint32_t position)
    : settings_(host),
      ranking_(std::move(ranking)),
      position_(position),
      adapter_(open_named(rail_at(*ranking_, position).device)),
      limits_(query_limits(*adapter_)),
      port_(*adapter_, ranking_->rails()[position].port, settings_),
      numa_node_(ranking_->rails()[position].numa_node) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, [] { pthread_atfork(hide_mappings_from_child, nullptr, nullptr); });
    pd_.reset(created(ibv_alloc_pd(adapter_.get()), "a protection domain"));
    if (!settings_.xrc_domain.empty()) open_xrc_domain();
}

void Device::announce() const {
    if (!settings_.xrc_domain.empty() && !xrcd_)
        settings_.log(WEIR_LOG_WARNING,
                      fmt::format("{} lacks XRC, so it will use RC; unset WEIR_XRC_DOMAIN", port().name()));
    settings_.log(WEIR_LOG_INFO, fmt::format("verbs uses {} with pkey {:#06x} and {}", port().name(),
                                             port().pkey(), port().explain_gid()));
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
    if (!(limits_.device_cap_flags & IBV_DEVICE_XRC)) return;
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

uint32_t Device::max_transfer() const { return std::min(port().attributes().max_msg_sz, 1U << 30); }

// Once the adapter has failed, destroying a queue pair no longer waits for its events, so none is read.
void Device::collect_events() {
    const std::lock_guard lock(events_mutex_);
    ibv_async_event event{};
    while (!has_failed() && ibv_get_async_event(adapter_.get(), &event) == 0) {
        if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED && event.element.qp->qp_context) {
            static_cast<std::atomic<bool>*>(event.element.qp->qp_context)->store(true);
            reports_last_receive_.store(true, std::memory_order_relaxed);
        }
        const bool concerned = concerns(event, port().number());
        const ibv_event_type type = event.event_type;
        ibv_ack_async_event(&event);
        weir_reason no_memory;
        if (concerned) guarded(&no_memory, [&] { follow(type); });
    }
    // The kernel has taken the adapter away, with or without an event.
    weir_reason no_memory;
    if (!has_failed() && errno == EIO) guarded(&no_memory, [&] { follow(IBV_EVENT_DEVICE_FATAL); });
}

void Device::follow(ibv_event_type event) {
    const auto identity = [&] {
        return std::tuple(port().primary().gid, port().attributes().lid, port().pkey());
    };
    const auto before = identity();
    event == IBV_EVENT_DEVICE_FATAL ? port_.note_dead_adapter() : port_.read_again();

    weir_log_level level = WEIR_LOG_WARNING;
    std::string consequence;
    if (!port_.usable()) {
        consequence = fmt::format("peers are reached over another rail or transport while {}", port_.fault());
    } else if (identity() != before) {
        consequence =
            fmt::format("it now has {} and pkey {:#06x}, which peers learn over another rail or transport",
                        describe(port().address(port().primary().index)), port().pkey());
    } else if (event == IBV_EVENT_PORT_ERR) {
        consequence = "it is up again; check its cable";
    } else {
        level = WEIR_LOG_INFO;
        consequence =
            event == IBV_EVENT_PORT_ACTIVE ? "peers will return to it" : "what weir uses is as it was";
    }
    settings_.log(level, fmt::format("{}: {}; {}", port().name(), ibv_event_type_str(event), consequence));
}

// A port that can't be used is read without an event too, since the reading itself may have been what failed.
void Device::catch_up() {
    const Time time = now();
    if (time < next_look_.load(std::memory_order_relaxed)) return;
    next_look_.store(time + look_period, std::memory_order_relaxed);
    collect_events();
    weir_reason no_memory;
    if (!port_.usable()) guarded(&no_memory, [&] { port_.read_again(); });
}

void Device::require_usable() const {
    if (!port_.usable()) throw Error(WEIR_ERR_SYSTEM, port_.fault());
}

}  // namespace weir::verbs
