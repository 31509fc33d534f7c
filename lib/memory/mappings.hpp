// What the kernel says about this process's address space.
#pragma once

#include <vector>

#include "lib/memory/pages.hpp"

namespace weir {

struct MemoryMapping {
    Pages pages;
    bool is_readable;
    bool is_writable;
    bool is_shared;
    bool has_inode;
    bool is_of_named_file;  // anonymous shared memory, a memfd, huge pages and devices have inodes too
};

// Those that overlap `pages`, each one whole. Both throw if /proc can't be read.
std::vector<MemoryMapping> mappings_of(Pages pages);
std::vector<Pages> anonymous_mappings(Pages pages);  // only the private ones

// Whether these pages of one mapping run past the end of their file. It brings the last one in.
bool outruns_file(Pages pages);
// Whether it is of the program itself or of a library.
bool is_loaded_object(const MemoryMapping& mapping);

// Brings the pages in as an access would, and gives false where that would have raised a signal.
bool fault_in(Pages pages, bool for_writing);

}  // namespace weir
