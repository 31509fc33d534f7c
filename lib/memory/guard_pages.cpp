#include "lib/memory/guard_pages.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>

namespace weir {
namespace {

constexpr int guard_install = 102;  // Linux 6.13

}  // namespace

bool are_present(Pages pages) {
    std::array<unsigned char, 2048> states;
    const auto is_present = [](unsigned char state) { return state & 1; };
    for (Pages rest = pages; !rest.empty();) {
        const size_t count = std::min(states.size(), rest.size() / page_size());
        if (mincore(rest.address(), count * page_size(), states.data()) != 0 ||
            !std::all_of(states.begin(), states.begin() + count, is_present))
            return false;
        rest.begin += count * page_size();
    }
    return true;
}

// Advice that the kernel knows succeeds on an empty range.
bool kernel_has_guard_pages() { return madvise(nullptr, 0, guard_install) == 0; }

uint64_t page_faults() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

// In this order, so that a page which comes back meanwhile is counted.
bool are_unchanged_since(uint64_t faults, Pages pages) {
    return are_present(pages) && page_faults() == faults;
}

}  // namespace weir
