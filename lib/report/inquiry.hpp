// How one process asks another of the same user for its report: an abstract socket for each context.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "support/descriptor.hpp"

namespace weir {

// Empty if this process may have no such socket.
Descriptor listen_for_inquiries();
void answer_inquiries(const Descriptor& listener, const std::function<std::string()>& report);

// One answer for each of the process's contexts.
std::vector<std::string> inquire(int pid);

}  // namespace weir
