// A port and its open adapter, shared by a context's workers.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "support/helper_threads.hpp"
#include "verbs/handles.hpp"
#include "verbs/live_port.hpp"
#include "verbs/ranking.hpp"
#include "verbs/settings.hpp"

namespace weir::verbs {

struct MadeHandle {
    AhHandle handle;
    int error;
};

class Device {
public:
    // Opens the rail at a position, or fails with the reason for rejecting each port.
    Device(const weir_host& host, std::shared_ptr<const Ranking> ranking, uint32_t position);

    void announce() const;  // apart, since a helper thread may not log

    std::string name() const { return ranking_->rails()[position_].name(); }
    const Settings& settings() const { return settings_; }
    ibv_context& context() const { return *adapter_; }
    const ibv_device_attr& limits() const { return limits_; }
    const Port& port() const { return port_.get(); }
    ibv_pd& pd() const { return *pd_; }
    ibv_mr* register_memory(void* memory, size_t length, unsigned access) const;
    // On RoCE, making an address handle and connecting a queue pair may each wait a second for ARP. They
    // have separate threads, since vanished hosts can keep those of the first kind busy.
    using HandleMakers = HelperThreads<MadeHandle>;
    using Connectors = HelperThreads<int>;
    HandleMakers& handle_makers() const { return handle_makers_; }
    Connectors& connectors() const { return connectors_; }
    int numa_node() const { return numa_node_; }
    ibv_xrcd* xrcd() const { return xrcd_.get(); }
    uint32_t xrc_domain() const { return xrc_domain_; }
    uint8_t reads_served() const;  // at once, by one queue pair
    uint32_t max_transfer() const;

    // Follows and logs what has happened to the port, and sets the flag (a queue pair's context) of each
    // queue pair that has taken its last receive buffer. Any worker may collect any other's: destroying a
    // queue pair waits until its events are acknowledged.
    void collect_events();
    // The same, but cheap enough to call before each use of the port.
    void catch_up();
    void require_usable() const;                         // fails with WEIR_ERR_SYSTEM
    bool has_failed() const { return port_.is_dead(); }  // nothing of it will work again
    bool reports_last_receive() const { return reports_last_receive_.load(std::memory_order_relaxed); }

private:
    struct XrcdCloser {
        void operator()(ibv_xrcd* xrcd) const { ibv_close_xrcd(xrcd); }
    };

    void open_xrc_domain();
    void follow(ibv_event_type event);

    Settings settings_;
    std::shared_ptr<const Ranking> ranking_;
    uint32_t position_;
    Adapter adapter_;
    ibv_device_attr limits_;
    LivePort port_;
    int numa_node_;
    std::mutex events_mutex_;
    std::atomic<Time> next_look_ = 0;
    PdHandle pd_;
    std::unique_ptr<ibv_xrcd, XrcdCloser> xrcd_;
    uint32_t xrc_domain_ = 0;
    std::atomic<bool> reports_last_receive_ = false;
    mutable HandleMakers handle_makers_;  // last, so that they end first
    mutable Connectors connectors_;
};

}  // namespace weir::verbs
