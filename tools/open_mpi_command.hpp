// What a command of Open MPI's launcher needs, so that weir's settings reach every rank.
#pragma once

#include "tools/mpi.hpp"
#include "tools/mpi_library.hpp"

namespace weir::tool {

void adapt_open_mpi_command(const MpiLibrary& library, std::vector<std::string>& command,
                            std::vector<Variable>& variables);

}  // namespace weir::tool
