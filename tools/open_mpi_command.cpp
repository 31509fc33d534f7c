#include "tools/open_mpi_command.hpp"

#include <unistd.h>

#include <algorithm>

#include "tools/process.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

using Words = std::vector<std::string>;

constexpr const char* export_list = "OMPI_MCA_mca_base_env_list";

// The word after one of these, or null.
std::string* value_of(Words& command, std::initializer_list<std::string_view> options) {
    const auto found = std::find_first_of(command.begin(), command.end() - 1, options.begin(), options.end());
    return found == command.end() - 1 ? nullptr : &found[1];
}

// Hydra and srun pass the whole environment to other hosts. Open MPI passes OMPI_* and what it is told to.
std::vector<std::string> names_to_export(const Words& command, const std::vector<Variable>& variables) {
    std::vector<std::string> names;
    const auto consider = [&](const std::string& name) {
        const auto gives_value = [&](const std::string& option, const std::string& word) {
            return option == "-x" && word.starts_with(name + "=");
        };
        const bool wanted = name.starts_with("FI_") || name.starts_with("WEIR_");
        if (wanted && std::ranges::count(names, name) == 0 &&
            std::ranges::adjacent_find(command, gives_value) == command.end())
            names.push_back(name);
    };
    for (const Variable& variable : variables) consider(variable.name);
    for (char** entry = environ; *entry; ++entry) consider(split(*entry, '=')[0]);
    return names;
}

// Version 4 may have it from its usual files, or from those that the command names.
std::string listed_exports(const MpiLibrary& library, Words& command) {
    if (!library.name.starts_with("Open MPI 4")) return environment(export_list);
    std::vector<Variable> files;
    const auto note = [&](const char* name, const std::string* value) {
        if (value) files.push_back({name, *value});
    };
    note("OMPI_MCA_mca_base_param_files", value_of(command, {"mca_base_param_files", "mca_param_files"}));
    note("OMPI_MCA_mca_base_envar_file_prefix", value_of(command, {"-tune", "--tune"}));
    note("OMPI_MCA_mca_base_param_file_prefix", value_of(command, {"-am", "--am"}));
    return open_mpi_option(library, "mca_base_env_list", files);
}

// Open MPI refuses -x beside its other way of naming variables, so one who uses that gets more of it.
void export_to_other_hosts(const MpiLibrary& library, Words& command, std::vector<Variable>& variables) {
    const std::vector<std::string> names = names_to_export(command, variables);
    if (std::string* typed = value_of(command, {"mca_base_env_list"})) {
        *typed += ";" + join(names, ";");
    } else if (const std::string listed = listed_exports(library, command); !listed.empty()) {
        variables.push_back({export_list, listed + ";" + join(names, ";")});
    } else {
        Words extended;
        for (const std::string& word : command) {
            extended.push_back(word);
            if (extended.size() > 1 && word != ":") continue;  // each program of `a : b` has its own options
            for (const std::string& name : names) extended.insert(extended.end(), {"-x", name});
        }
        command = extended;
    }
}

// The command's own options override the environment.
void keep_hook_in_sight(Words& command, std::vector<Variable>& variables) {
    std::string* folders =
        value_of(command, {"mca_base_component_path", "opal_mca_base_component_path", "mca_component_path"});
    if (folders) {
        *folders = open_mpi_folder().string() + ":" + *folders;
        std::erase_if(variables, [](const Variable& each) { return each.name.ends_with("_component_path"); });
    }
    const auto names_hooks = [](const std::string& option, const std::string& word) {
        return option.ends_with("mca") && word == "hook";
    };
    const auto hooks = std::adjacent_find(command.begin(), command.end() - 1, names_hooks);
    if (hooks != command.end() - 1 && !hooks[2].starts_with('^')) hooks[2] += ",weir";
}

}  // namespace

void adapt_open_mpi_command(const MpiLibrary& library, Words& command, std::vector<Variable>& variables) {
    keep_hook_in_sight(command, variables);
    export_to_other_hosts(library, command, variables);
}

}  // namespace weir::tool
