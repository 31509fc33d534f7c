// Says what an operation waits for, and behind which ceiling.
#pragma once

#include <string_view>

namespace weir {

class Worker;
struct Operation;

struct Wait {
    std::string_view what;
    std::string_view ceiling{};
};

Wait explain_wait(Worker& worker, Operation& operation);

}  // namespace weir
