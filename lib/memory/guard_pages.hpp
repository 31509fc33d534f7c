// madvise(MADV_GUARD_INSTALL) discards pages and tells no userfaultfd. Nothing shows which page is under an
// address, but one that was discarded is still absent, or has come back by a page fault, or is the kernel's
// page of zeros, which another process's read has put there. So pages are those of some earlier time if all
// are present and this process's alone, and it has had no fault since.
#pragma once

#include "lib/memory/pages.hpp"
#include "support/descriptor.hpp"

namespace weir {

bool kernel_has_guard_pages();
uint64_t page_faults();  // of the whole process so far

class PageTable {
public:
    PageTable();  // throws the cause and the remedy

    bool is_unchanged_since(uint64_t faults, Pages pages) const;

private:
    bool has_to_itself(Pages pages) const;

    Descriptor entries_;
};

}  // namespace weir
