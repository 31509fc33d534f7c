// The program that has loaded the provider.
#pragma once

namespace weir::ofi {

// Whether the process has an MPI library. Those cannot recover from a failure, and may never look at it.
bool is_mpi_process();

}  // namespace weir::ofi
