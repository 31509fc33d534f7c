#include "lib/memory/guard_pages.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>

namespace weir {

// Advice that the kernel knows succeeds on an empty range.
bool kernel_has_guard_pages() {
    constexpr int guard_install = 102;  // Linux 6.13
    return madvise(nullptr, 0, guard_install) == 0;
}

uint64_t page_faults() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

PageTable::PageTable()
    : entries_(Descriptor::attempt([] { return open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC); })) {
    if (entries_) return;
    fail(WEIR_ERR_UNSUPPORTED,
         "/proc/self/pagemap, which shows guard pages, can't be read ({}); make the process dumpable, or set "
         "WEIR_GUARD_PAGES=no if it has none",
         describe_errno(errno));
}

// In this order, so that a page which comes back meanwhile is counted.
bool PageTable::is_unchanged_since(uint64_t faults, Pages pages) const {
    return has_to_itself(pages) && page_faults() == faults;
}

bool PageTable::has_to_itself(Pages pages) const {
    constexpr uint64_t present = uint64_t{1} << 63, exclusive = uint64_t{1} << 56;
    const auto is_own = [](uint64_t entry) { return (entry & present) && (entry & exclusive); };
    std::array<uint64_t, 512> entries;
    for (Pages rest = pages; !rest.empty();) {
        const size_t count = std::min(entries.size(), rest.size() / page_size());
        const auto length = static_cast<ssize_t>(count * sizeof(uint64_t));
        const auto offset = static_cast<off_t>(rest.begin / page_size() * sizeof(uint64_t));
        if (pread(entries_.get(), entries.data(), length, offset) != length ||
            !std::all_of(entries.begin(), entries.begin() + count, is_own))
            return false;
        rest.begin += count * page_size();
    }
    return true;
}

}  // namespace weir
