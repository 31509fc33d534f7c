// What the transport says about this host, and about a job that has yet to run.
#pragma once

#include <weir/transport.h>

namespace weir::verbs {

void survey(const weir_host& host, weir_sink& sink);
void plan(const weir_host& host, uint64_t peers, uint64_t nodes, weir_sink& sink);

}  // namespace weir::verbs
