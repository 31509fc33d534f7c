// What a worker knows of its peers.
#pragma once

#include <weir/weir.h>

#include "lib/report/json.hpp"

namespace weir {

class Worker;

weir_peer_info describe_peer(Worker& worker, weir_peer handle);

// Up to `most` clients: first those with a backlog, and then the busiest.
void describe_clients(Worker& worker, size_t most, Json& report);

}  // namespace weir
