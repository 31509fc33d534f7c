// The transport from a worker to itself: one link, whose frames come back to it.
#pragma once

#include <weir/transport.h>

namespace weir {

const weir_transport& loopback_transport();

}  // namespace weir
