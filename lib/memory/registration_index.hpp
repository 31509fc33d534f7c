// Finds cached registrations by address. They may overlap, but none lies inside another with the same rights,
// so each set of rights has one order by first and by last page, and a search needs only the nearest entry.
#pragma once

#include <array>
#include <map>

#include "lib/memory/registration.hpp"

namespace weir {

class RegistrationIndex {
public:
    // One that has all of these pages and rights.
    Registration* serving(Pages pages, uint32_t access) const;
    // One that has no more than these pages and rights.
    Registration* served_by(Pages pages, uint32_t access) const;
    Registration* overlapping(Pages pages) const;

    // No entry may serve it or be served by it.
    void insert(Registration& entry) { by_access_.at(entry.access).emplace(entry.pages.begin, &entry); }
    void erase(Registration& entry) { by_access_[entry.access].erase(entry.pages.begin); }

private:
    static constexpr uint32_t every_right =
        WEIR_REGISTER_LOCAL_WRITE | WEIR_REGISTER_REMOTE_READ | WEIR_REGISTER_REMOTE_WRITE;

    std::array<std::map<uintptr_t, Registration*>, every_right + 1> by_access_;
};

}  // namespace weir
