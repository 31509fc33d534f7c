// The MPI libraries on this machine, each known by its launcher and the programs beside that.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/mpi.hpp"

namespace weir::tool {

struct MpiLibrary {
    enum class Family { open_mpi, mpich, intel_mpi };

    std::filesystem::path launcher;
    Family family;
    std::string name;  // with its version
    bool may_have_libfabric = true;
};

// Nothing if the command is no MPI launcher.
std::optional<MpiLibrary> library_of(const std::string& command);

// That of the first program in the command that is linked to one.
std::optional<MpiLibrary> library_linked_by(const std::vector<std::string>& command);

// What Open MPI's files, the environment and these variables make of one of its basic options.
std::string open_mpi_option(const MpiLibrary& library, const std::string& name,
                            std::vector<Variable> variables);

// Those on PATH, and in the folders to which packages install them.
std::vector<MpiLibrary> find_mpi_libraries();

// How weir would carry its jobs under `weir run`.
struct Door {
    std::string name;  // "components", "provider" or "none"
    std::string reason;
};
Door door_of(const MpiLibrary& library);

}  // namespace weir::tool
