// Registers the application's memory with one transport's domain, under the budget and through a cache.
//
// The cache holds private anonymous memory only: the pages of a file or a shared mapping can be replaced from
// outside the process. All else is registered for each use. An entry has just the pages that were asked for,
// since its neighbours may be going away at that moment.
#pragma once

#include <memory>
#include <string>

#include <optional>
#include "lib/memory/pin_budget.hpp"
#include "lib/memory/registration.hpp"
#include "lib/memory/registration_index.hpp"

namespace weir {

// Checking for guard pages costs hits, so a program may say that it has none.
enum class Caching { off, checked, unchecked };

// Thread-safe, and must outlive its Pins. An empty Pin means "copy instead". `access` is WEIR_REGISTER_*.
class Registrar : public Hook<> {
public:
    Registrar(const weir_transport& transport, weir_domain* domain, std::shared_ptr<PinBudget> budget,
              Caching caching);
    Registrar(const Registrar&) = delete;
    Registrar& operator=(const Registrar&) = delete;
    ~Registrar();

    // For one transfer. The registration may be shared, and may have more pages and rights.
    Pin pin(void* memory, size_t length, uint32_t access) noexcept;

    // Exposed and kept memory together fit half of the budget.
    // Exactly these bytes and rights, never shared, and deregistered when dropped.
    Pin expose(void* memory, size_t length, uint32_t access) noexcept;
    bool could_expose(size_t length) const;
    // Serves pin() until dropped, with or without the cache, on the caller's word that the pages stay.
    // The Pin is empty while the device is out, and absent if the memory is refused.
    std::optional<Pin> keep(void* memory, size_t length) noexcept;

    struct Counters {
        uint64_t made, hits, invalidated, evicted;
    };
    Counters counters() const;

    // Empty when the cache works; else the cause and the remedy.
    std::string why_uncached() const { return why_uncached_; }

private:
    friend class PinBudget;
    friend class Pin;

    Registration* make(void* memory, size_t length, uint32_t access, bool lasting,
                       bool* is_out = nullptr) noexcept;
    void drop(Registration::Claim& claim) noexcept;

    // These need the budget's mutex.
    Registration* find(Pages pages, uint32_t access, bool watched);
    bool is_kept(Pages pages);
    void forget_everywhere(Pages pages);
    void remember(Registration& registration);
    void forget(Registration& registration);
    void forget_served_by(Pages pages, uint32_t access);

    const weir_transport& transport_;
    weir_domain* const domain_;
    const std::shared_ptr<PinBudget> budget_;
    const bool checks_for_guard_pages_;
    const std::string why_uncached_;
    RegistrationIndex index_;
    List<Registration> kept_;
    Counters counters_{};
};

}  // namespace weir
