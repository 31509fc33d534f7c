// What the kernel says about this process's address space.
#pragma once

#include <vector>

#include "lib/memory/pages.hpp"

namespace weir {

// The private anonymous mappings that overlap `pages`, each one whole. Throws if /proc can't be read.
std::vector<Pages> anonymous_mappings(Pages pages);

}  // namespace weir
