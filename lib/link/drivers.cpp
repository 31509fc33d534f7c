#include "lib/link/drivers.hpp"

#include <algorithm>

#include "lib/link/loopback.hpp"

namespace weir {

Drivers::Drivers(Host& host)
    : host_(host), loopback_("self", loopback_transport(), host.for_transports(), false) {
    const Settings& settings = host.settings;
    std::string reasons;
    weir_status status = WEIR_ERR_UNSUPPORTED;
    for (const std::string& name : chosen_transports(settings)) {
        bool loaded = false;
        try {
            const weir_transport transport = load_transport(name, settings);
            loaded = true;
            chosen_.push_back(std::make_unique<Driver>(name, transport, host.for_transports(), true));
        } catch (const Error& error) {
            // A name that was typed must exist, and a setting must make sense; but a device may be missing.
            if (loaded ? error.status() == WEIR_ERR_INVALID : !settings.is_default("TRANSPORTS")) throw;
            reasons += pass_over(name, error);
            status = error.status();
        }
    }
    if (chosen_.empty()) fail(status, "no transport can be used{}", reasons);

    std::stable_sort(chosen_.begin(), chosen_.end(), [](const auto& left, const auto& right) {
        return left->transport().preference > right->transport().preference;
    });
    for (const auto& driver : chosen_) {
        if (registrar_ || !driver->transport().register_memory) continue;
        driver->enable_rdma(host.budget, settings.number("REGISTRATION_CACHE"));
        registrar_ = driver->registrar();
        if (const std::string why = registrar_->why_uncached(); !why.empty())
            host.log(WEIR_LOG_INFO, "{}", why);
    }
}

std::string Drivers::pass_over(const std::string& transport, const Error& error) {
    const bool ordinary = error.status() == WEIR_ERR_UNSUPPORTED && host_.settings.is_default("TRANSPORTS");
    host_.log(ordinary ? WEIR_LOG_INFO : WEIR_LOG_WARNING, "not using {}: {}", transport, error.what());
    return fmt::format("; {}: {}", transport, error.what());
}

Driver& Drivers::for_names() {
    for (const auto& driver : chosen_) {
        if (driver->transport().resolve) return *driver;
    }
    const std::lock_guard lock(mutex_);
    if (!for_names_) {
        for_names_ = std::make_unique<Driver>("tcp", load_transport("tcp", host_.settings),
                                              host_.for_transports(), false);
    }
    return *for_names_;
}

}  // namespace weir
