// One rail of a context, which outlives a reset of its adapter.
//
// Nothing that was made on a failed adapter works again. So each worker lets go of it, the registrations are
// revoked, and a helper thread closes it and tries to open it anew.
#pragma once

#include <mutex>

#include "support/list.hpp"
#include "verbs/device.hpp"

namespace weir::verbs {

struct Registration : weir_registration, Hook<> {
    MrHandle region;  // null once revoked
};

// For any thread.
class Domain {
public:
    // While any is held, the device stays open.
    struct Releaser {
        void operator()(Device* device) const;
        Domain* domain;
    };
    using Use = std::unique_ptr<Device, Releaser>;

    // Opens the rail at a position, or fails with the reason for rejecting each port.
    Domain(const weir_host& host, std::shared_ptr<const Ranking> ranking, uint32_t position);

    const weir_host& host() const { return host_; }
    const std::shared_ptr<const Ranking>& ranking() const { return ranking_; }

    // Fails while the adapter is out. Each such call also takes a step to bring it back.
    Use use();
    // The same for a worker that opens, which can wait for a fresh try.
    Use use_patiently();
    [[noreturn]] void fail_for_outage();

    weir_status register_memory(void* memory, size_t length, uint32_t access,
                                weir_registration** made) noexcept;
    void deregister_memory(Registration* registration) noexcept;

private:
    using Openers = HelperThreads<std::unique_ptr<Device>>;

    // Null while the adapter is out. A try that began before `stale` is made again at once.
    Use try_use(Time stale = 0);
    Use hold();
    bool collect_try();
    void begin_try();

    const weir_host& host_;
    const std::shared_ptr<const Ranking> ranking_;
    const uint32_t position_;
    std::mutex mutex_;
    std::unique_ptr<Device> device_;
    size_t uses_ = 0;
    List<Registration> registrations_;
    Time tried_at_ = 0;
    weir_reason obstacle_{"see dmesg"};  // to the last try
    Openers openers_;
    std::optional<Openers::Errand> opening_;
};

}  // namespace weir::verbs
