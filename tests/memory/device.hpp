// A device that exists only as a table of what is registered.
#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <cstring>

#include "lib/memory/registrar.hpp"
#include "tests/memory/scenarios.hpp"

struct weir_domain {
    std::atomic<size_t> pinned = 0;
    size_t limit = SIZE_MAX;  // as `ulimit -l`
    bool read_only = false;
};

namespace weir::test {

inline const size_t page = page_size();
inline constexpr uint32_t receiving = WEIR_REGISTER_LOCAL_WRITE | WEIR_REGISTER_REMOTE_WRITE;

inline std::atomic<uint64_t> ticks = 0;

struct Registered : weir_registration {
    Memory memory;
    uint32_t access;
    uint64_t made_at = ++ticks;
    size_t span() const { return Pages::holding(memory.data(), memory.size()).size(); }
};

inline const Registered& behind(const Pin& pin) { return *static_cast<const Registered*>(pin.get()); }

inline const weir_transport fake{
    .register_memory =
        [](weir_domain* domain, void* memory, size_t length, uint32_t access, weir_registration** result) {
            const Registered made{{}, {static_cast<uint8_t*>(memory), length}, access};
            if (domain->read_only && (access & WEIR_REGISTER_LOCAL_WRITE)) return WEIR_ERR_SYSTEM;
            if (domain->pinned + made.span() > domain->limit) return WEIR_ERR_LIMIT;
            domain->pinned += made.span();
            *result = new Registered(made);
            return WEIR_OK;
        },
    .deregister_memory =
        [](weir_domain* domain, weir_registration* registration) {
            const std::unique_ptr<Registered> gone(static_cast<Registered*>(registration));
            domain->pinned -= gone->span();
        }};

struct Device : Rig {
    explicit Device(size_t pages = 1024, Caching caching = Caching::unchecked)
        : budget(PinBudget::share(pages * page)), registrar(fake, &domain, budget, caching) {}

    Pin pin(Memory memory, uint32_t access = 0) {
        return registrar.pin(memory.data(), memory.size(), access);
    }
    Pin expose(Memory memory, uint32_t access) {
        return registrar.expose(memory.data(), memory.size(), access);
    }
    Pin keep(Memory memory) { return registrar.keep(memory.data(), memory.size()).value_or(Pin()); }

    bool hits(Memory memory, uint32_t access = 0) {
        const uint64_t before = ticks;
        const Pin held = pin(memory, access);
        EXPECT_TRUE(held);
        return held && behind(held).made_at <= before;
    }

    void use(Memory memory) override {
        std::memset(memory.data(), 1, memory.size());
        reuses += hits(memory, receiving);
    }
    void use_read_only(Memory memory) override { reuses += hits(memory); }

    weir_domain domain;
    std::shared_ptr<PinBudget> budget;
    Registrar registrar;
    size_t reuses = 0;
};

inline Memory pages_of(Memory memory, size_t first, size_t count = 1) {
    return memory.subspan(first * page, count * page);
}

}  // namespace weir::test
