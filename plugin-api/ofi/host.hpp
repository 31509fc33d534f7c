// The program that has loaded the provider, and its libfabric. That may be built into an MPI library and
// hidden there, so the provider links to none: it would get a second copy, of another version.
#pragma once

#include <rdma/providers/fi_log.h>

#include <string>
#include <string_view>

namespace weir::ofi {

// Whether the process has an MPI library. Those cannot recover from a failure, and may never look at it.
bool is_mpi_process();

// `code` lies in the libfabric that is loading the provider.
void meet_libfabric(const void* code);

// Has `fi_info -e` list a number among the provider's settings.
void list_setting(const char* name, const std::string& help);

// Prints why something has failed. It allocates nothing.
void say_cause(std::string_view cause, const char* ending = "");

// A line for those who have set FI_LOG_LEVEL.
void log(fi_log_level level, const std::string& line);

}  // namespace weir::ofi
