// `weir run` promises one line to a job in which weir carries nothing. Its first rank gives that.
#pragma once

#include <weir/weir.h>

namespace weir::ofi {

// When the provider is loaded, and when a worker is about to close.
void say_if_filtered_out();
void say_if_idle(weir_worker* worker);

}  // namespace weir::ofi
