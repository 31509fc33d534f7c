// The adapter that a context uses, shared by its workers: the transport's domain.
#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "support/helper_threads.hpp"
#include "verbs/handles.hpp"
#include "verbs/port.hpp"
#include "verbs/settings.hpp"

namespace weir::verbs {

class DeviceList {
public:
    DeviceList() : devices_(ibv_get_device_list(&count_), ibv_free_device_list) {
        if (!devices_ && errno != ENOSYS) fail_errno("listing the RDMA devices");
    }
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

struct MadeHandle {
    AhHandle handle;
    int error;
};

class Device {
public:
    // Opens the adapter with the best port, or fails with the reason for rejecting each.
    explicit Device(const weir_host& host);

    const Settings& settings() const { return settings_; }
    ibv_context& context() const { return *adapter_; }
    const ibv_device_attr& limits() const { return limits_; }
    const Port& port() const { return *port_; }
    ibv_pd& pd() const { return *pd_; }
    ibv_mr* register_memory(void* memory, size_t length, unsigned access) const;
    // On RoCE, making an address handle may wait a second for ARP.
    using HandleMakers = HelperThreads<MadeHandle>;
    HandleMakers& handle_makers() const { return handle_makers_; }
    int numa_node() const { return numa_node_; }
    ibv_xrcd* xrcd() const { return xrcd_.get(); }
    uint32_t xrc_domain() const { return xrc_domain_; }
    uint8_t reads_served() const;  // at once, by one queue pair
    uint32_t max_transfer() const;

    // Logs what has happened to the port, and sets the flag (a queue pair's context) of each queue pair that
    // has taken its last receive buffer. Any worker may collect any other's: destroying a queue pair waits
    // until its events are acknowledged.
    void collect_events();
    bool reports_last_receive() const { return reports_last_receive_.load(std::memory_order_relaxed); }

private:
    struct XrcdCloser {
        void operator()(ibv_xrcd* xrcd) const { ibv_close_xrcd(xrcd); }
    };

    void choose_adapter();

    void open_xrc_domain();

    Settings settings_;
    Adapter adapter_;
    ibv_device_attr limits_{};
    std::optional<Port> port_;
    int numa_node_ = -1;
    PdHandle pd_;
    std::unique_ptr<ibv_xrcd, XrcdCloser> xrcd_;
    uint32_t xrc_domain_ = 0;
    std::atomic<bool> reports_last_receive_ = false;
    mutable HandleMakers handle_makers_;  // last, so that they end first
};

}  // namespace weir::verbs
