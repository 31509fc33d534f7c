// Hands each arriving frame to its handler. A malformed one throws, and that drops the link.
#pragma once

#include "lib/link/link.hpp"

namespace weir {

void dispatch(Worker& worker, Link& link, Bytes frame, size_t bulk);

// The payload of a Data or Put frame. `room` comes as all that remains; landed() finds that already reduced.
std::byte* landing(Worker& worker, Link& link, size_t& room);
void landed(Worker& worker, Link& link, size_t length);

}  // namespace weir
