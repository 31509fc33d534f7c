// Memory that peers may access.
#pragma once

#include <unordered_set>

#include "lib/rma/channel.hpp"

namespace weir {

struct Region {
    weir_worker* owner;
    std::byte* memory;
    uint64_t length;
    uint64_t base;
    uint64_t key;
    uint32_t access;
    const uint64_t* guard;
    uint64_t guard_mask;
    bool may_fault;   // so each access is tried first
    uint64_t serial;  // tells it from others that have had its key
    weir_region_info traffic;
    Pin pin;  // from the first lease on, if it fits the budget
    std::unordered_set<RmaChannel*> lessees;
    bool expects_usage = false;  // it has been leased, or has had a slice
    uint32_t readers = 0;        // gets being answered
};

}  // namespace weir
