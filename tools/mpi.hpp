// What makes an unmodified MPI use weir: its own components under Open MPI, and the provider elsewhere.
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

// Where they belong, relative to this program, wherever the tree has been moved.
std::filesystem::path provider_file();
std::filesystem::path open_mpi_folder();

bool has_open_mpi_components();

// Of the names for Open MPI's list of folders, the one that the user has set, if any.
const char* component_path_variable();

// Each MPI ignores the variables of the others, so one environment serves any launcher.
std::vector<MpiSettings> mpi_settings();

}  // namespace weir::tool
