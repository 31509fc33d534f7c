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
    Claim user{*this};
    Claim keeper{*this};

    bool allows(uint32_t wanted) const { return (access & wanted) == wanted; }
};

// Gives its registration back when destroyed, on any thread.
class Pin {
public:
    Pin() = default;
    explicit operator bool() const { return claim_ != nullptr; }
    const weir_registration* get() const { return claim_ ? claim_->registration.handle : nullptr; }

private:
    friend class Registrar;
    struct GiveBack {
        void operator()(Registration::Claim* claim) const noexcept;
    };
    explicit Pin(Registration::Claim& claim) : claim_(&claim) {}

    std::unique_ptr<Registration::Claim, GiveBack> claim_;
};
static_assert(sizeof(Pin) == sizeof(void*));

}  // namespace weir
