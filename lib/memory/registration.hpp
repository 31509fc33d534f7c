// One registration with a device, and the Pins by which the core holds it.
#pragma once

#include <weir/transport.h>

#include <memory>

#include "lib/memory/pages.hpp"
#include "support/list.hpp"

namespace weir {

class Registrar;

// It lives while it has users or is cached. Its hook joins the budget's idle list, or its owner's kept list.
// What changes in it is guarded by the budget's mutex.
struct Registration : Hook<> {
    // What a Pin points to, so that one pointer tells the keeper from the transfers that share its memory.
    struct Claim {
        Registration& registration;
    };

    Registrar& owner;
    const Pages pages;
    const uint32_t access;
    const bool lasting;  // exposed or kept
    weir_registration* handle = nullptr;
    size_t users = 1;
    bool cached = false;
    uint64_t faults = 0;  // the process's page faults when it was cached
    Claim user{*this};
    Claim keeper{*this};

    bool allows(uint32_t wanted) const { return (access & wanted) == wanted; }
};

// Gives its registrations back when destroyed, on any thread. They are of the same bytes, each with another
// device.
class Pin {
public:
    Pin() = default;

    explicit operator bool() const { return claim_ != nullptr; }
    // With its first device.
    const weir_registration* get() const { return claim_ ? claim_->registration.handle : nullptr; }
    const weir_registration* on(const Registrar& registrar) const {
        for (const Pin* pin = this; pin && *pin; pin = pin->next_.get()) {
            if (&pin->claim_->registration.owner == &registrar && !pin->get()->revoked) return pin->get();
        }
        return nullptr;
    }
    // Gives its registration with that device, or null. One that is missing or revoked is make(registrar).
    template <typename Make>
    const weir_registration* ensure(Registrar& registrar, Make&& make) noexcept {
        if (!on(registrar)) drop(registrar), add(make(registrar));
        return on(registrar);
    }

private:
    void drop(const Registrar& registrar) noexcept {
        if (next_) next_->drop(registrar);
        if (next_ && !*next_) next_.reset();
        if (!*this || &claim_->registration.owner != &registrar) return;
        const std::unique_ptr<Pin> rest = std::move(next_);
        *this = rest ? std::move(*rest) : Pin();
    }
    // `other` has one registration or none. It is dropped if memory has run out.
    void add(Pin other) noexcept {
        if (!other) return;
        if (!*this) return void(*this = std::move(other));
        std::unique_ptr<Pin>* last = &next_;
        while (*last) last = &(*last)->next_;
        last->reset(new (std::nothrow) Pin(std::move(other)));
    }

    friend class Registrar;
    struct GiveBack {
        void operator()(Registration::Claim* claim) const noexcept;
    };
    explicit Pin(Registration::Claim& claim) : claim_(&claim) {}

    std::unique_ptr<Registration::Claim, GiveBack> claim_;
    std::unique_ptr<Pin> next_;
};

}  // namespace weir
