// Decides which frame a link sends next.
#pragma once

#include "lib/link/link.hpp"

namespace weir {

struct Pumped {
    bool moved = false;
    bool again = false;  // more waits, for room or for its turn
};

Pumped pump(Worker& worker, Link& link);

}  // namespace weir
