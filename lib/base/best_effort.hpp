// For work whose failure must not stop its caller, such as a log line when memory is short.
#pragma once

#include "support/error.hpp"

namespace weir {

template <typename Work>
bool best_effort(Work&& work) noexcept {
    weir_reason ignored;
    return guarded(&ignored, work) == WEIR_OK;
}

}  // namespace weir
