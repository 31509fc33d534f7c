#include "lib/memory/registration_index.hpp"

namespace weir {
namespace {

Registration* last_starting_by(const std::map<uintptr_t, Registration*>& entries, uintptr_t address) {
    const auto after = entries.upper_bound(address);
    return after == entries.begin() ? nullptr : std::prev(after)->second;
}

}  // namespace

Registration* RegistrationIndex::serving(Pages pages, uint32_t access) const {
    for (const auto& entries : by_access_) {
        Registration* entry = last_starting_by(entries, pages.begin);
        if (entry && entry->pages.contains(pages) && entry->allows(access)) return entry;
    }
    return nullptr;
}

Registration* RegistrationIndex::served_by(Pages pages, uint32_t access) const {
    for (const auto& entries : by_access_) {
        const auto first = entries.lower_bound(pages.begin);
        if (first == entries.end()) continue;
        Registration* entry = first->second;
        if (pages.contains(entry->pages) && (entry->access & ~access) == 0) return entry;
    }
    return nullptr;
}

Registration* RegistrationIndex::overlapping(Pages pages) const {
    if (pages.empty()) return nullptr;
    for (const auto& entries : by_access_) {
        Registration* entry = last_starting_by(entries, pages.end - 1);
        if (entry && entry->pages.overlaps(pages)) return entry;
    }
    return nullptr;
}

}  // namespace weir
