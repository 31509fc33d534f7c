// madvise(MADV_GUARD_INSTALL) discards pages and tells no userfaultfd. Nothing shows which page is under an
// address, but one that was discarded is either still absent, or has come back by a page fault. So pages are
// those of some earlier time if all are present and the process has had no fault since.
#pragma once

#include "lib/memory/pages.hpp"

namespace weir {

bool kernel_has_guard_pages();
uint64_t page_faults();  // of the whole process so far
bool are_present(Pages pages);
bool are_unchanged_since(uint64_t faults, Pages pages);

}  // namespace weir
