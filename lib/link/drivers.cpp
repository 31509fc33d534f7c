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
    add_siblings();
    const auto first =
        std::ranges::find_if(chosen_, [](const auto& each) { return each->transport().register_memory; });
    if (first == chosen_.end()) return;
    const Caching caching = !settings.number("REGISTRATION_CACHE") ? Caching::off
                            : settings.number("GUARD_PAGES")       ? Caching::checked
                                                                   : Caching::unchecked;
    for (const auto& driver : chosen_) {
        if (driver->name() != (*first)->name()) continue;
        driver->enable_rdma(host.budget, caching);
        registrars_.push_back(driver->registrar());
    }
    if (const std::string why = registrar()->why_uncached(); !why.empty()) host.log(WEIR_LOG_INFO, "{}", why);
}

// An address has room to name the position of one transport's port, so only one has siblings.
void Drivers::add_siblings() {
    auto place = std::ranges::find_if(chosen_, [](const auto& each) { return each->siblings() > 1; });
    if (place == chosen_.end()) return;
    const Driver& first = **place;
    for (uint32_t position = 1; position < first.siblings(); ++position) {
        try {
            place = chosen_.insert(place + 1, std::make_unique<Driver>(first, position));
        } catch (const Error& error) {
            host_.log(WEIR_LOG_WARNING, "doing without one of the ports of {}: {}", first.name(),
                      error.what());
        }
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
