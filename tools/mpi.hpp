// What makes an unmodified MPI use weir's libfabric provider.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace weir::tool {

struct Variable {
    std::string name;
    std::string value;
};

struct MpiSettings {
    const char* key;
    const char* title;
    std::vector<Variable> variables;
};

// Where the provider belongs, relative to this program, wherever the tree has been moved.
std::filesystem::path provider_file();

// The first group is for every MPI. Each MPI ignores the variables of the others.
std::vector<MpiSettings> mpi_settings();

// One more for Open MPI 4, which version 5 would obey too, and is better without.
Variable open_mpi_4_setting();

}  // namespace weir::tool
