#include "lib/context.hpp"

#include <sodium/core.h>

#include <algorithm>

#include "lib/link/loopback.hpp"

namespace weir {
namespace {

// A process id would not do: a child in a new namespace may have its parent's.
unsigned forks() {
    static std::atomic<unsigned> count = 0;
    [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
    return count;
}

}  // namespace

Context::Context(const weir_context_options& options, bool trial)
    : Host(options),
      forks_at_open_(forks()),
      loopback_("self", loopback_transport(), for_transports(), false),
      progress_thread(log) {
    if (!trial) check_settings();
    if (sodium_init() < 0) fail(WEIR_ERR_SYSTEM, "libsodium cannot start");

    std::string reasons;
    weir_status status = WEIR_ERR_UNSUPPORTED;
    for (const std::string& name : chosen_transports(settings)) {
        bool loaded = false;
        try {
            const weir_transport transport = load_transport(name, settings);
            loaded = true;
            drivers_.push_back(std::make_unique<Driver>(name, transport, for_transports(), true));
        } catch (const Error& error) {
            // A name that was typed must exist, and a setting must make sense; but a device may be missing.
            if (loaded ? error.status() == WEIR_ERR_INVALID : !settings.is_default("TRANSPORTS")) throw;
            reasons += pass_over(name, error);
            status = error.status();
        }
    }
    if (drivers_.empty()) fail(status, "no transport can be used{}", reasons);

    std::stable_sort(drivers_.begin(), drivers_.end(), [](const auto& left, const auto& right) {
        return left->transport().preference > right->transport().preference;
    });
    for (const auto& driver : drivers_) {
        if (registrar_ || !driver->transport().register_memory) continue;
        driver->enable_rdma(budget, settings.number("REGISTRATION_CACHE"));
        registrar_ = driver->registrar();
        if (const std::string why = registrar_->why_uncached(); !why.empty()) log(WEIR_LOG_INFO, "{}", why);
    }
}

std::string Context::pass_over(const std::string& transport, const Error& error) {
    const bool ordinary = error.status() == WEIR_ERR_UNSUPPORTED && settings.is_default("TRANSPORTS");
    log(ordinary ? WEIR_LOG_INFO : WEIR_LOG_WARNING, "not using {}: {}", transport, error.what());
    return fmt::format("; {}: {}", transport, error.what());
}

Driver& Context::door() {
    for (const auto& driver : drivers_) {
        if (driver->transport().resolve) return *driver;
    }
    const std::lock_guard lock(door_mutex_);
    if (!door_)
        door_ = std::make_unique<Driver>("tcp", load_transport("tcp", settings), for_transports(), false);
    return *door_;
}

bool Context::is_inherited() const { return forks() != forks_at_open_; }

}  // namespace weir
