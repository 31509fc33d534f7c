// weir run: becomes the launcher, with weir's settings in the environment of every rank.
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "support/error.hpp"
#include "tools/commands.hpp"
#include "tools/mpi.hpp"
#include "tools/mpi_library.hpp"
#include "tools/open_mpi_command.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// The value that the command's own words give a variable, as after -genv or env.
std::optional<std::string> typed_value(const Words& command, const std::string& name) {
    for (auto word = command.begin(); word != command.end(); ++word) {
        if (word->starts_with(name + "=")) return word->substr(name.size() + 1);
        if (*word == name && word + 1 != command.end()) return word[1];
    }
    return {};
}

// The hook and the provider say it themselves when weir carries nothing. These are the jobs that load
// neither.
std::optional<std::string> why_unused(const Words& command, const std::optional<MpiLibrary>& library) {
    if (library && !library->may_have_libfabric)
        return fmt::format("{} was built without libfabric (ch4:ofi)", library->name);
    for (const char* name : {"MPIR_CVAR_CH4_NETMOD", "I_MPI_FABRICS"}) {
        const std::optional<std::string> value = typed_value(command, name);
        if (value && lower_case(*value).find("ofi") == std::string::npos)
            return fmt::format("its command sets {}={}", name, *value);
    }
    return {};
}

// An MPICH without libfabric fails to start if it is asked for that.
std::vector<Variable> variables_for(const std::optional<MpiLibrary>& library) {
    std::vector<Variable> variables;
    for (const MpiSettings& group : mpi_settings()) {
        if (library && !library->may_have_libfabric && group.key == std::string_view("mpich")) continue;
        variables.insert(variables.end(), group.variables.begin(), group.variables.end());
    }
    return variables;
}

void describe(const Words& command, const std::vector<Variable>& variables, Report& report) {
    for (const Variable& variable : variables) {
        report.json()["environment"][variable.name] = variable.value;
        report.line("{}={} \\", variable.name, for_shell(variable.value));
    }
    report.json()["arguments"] = command;
    Words quoted;
    std::transform(command.begin(), command.end(), std::back_inserter(quoted), for_shell);
    report.line("{}", join(quoted, " "));
}

}  // namespace

void run(const RunOptions& options, Report& report) {
    const std::optional<MpiLibrary> launched = library_of(options.command[0]);
    const bool is_open_mpi = launched && launched->family == MpiLibrary::Family::open_mpi;
    if (!fs::exists(provider_file()) && !((is_open_mpi || !launched) && has_open_mpi_components())) {
        fail(WEIR_ERR_NOT_FOUND,
             "the provider {} is missing: build with -Dprovider=enabled, and run the installed `weir`",
             provider_file().string());
    }
    // srun and scripts start programs of any library; if none is named, most likely that of the loaded
    // module.
    std::optional<MpiLibrary> library = launched ? launched : library_linked_by(options.command);
    if (!library) library = library_of("mpiexec");
    std::vector<Variable> variables = variables_for(library);
    for (const std::string& setting : options.settings) {
        const size_t equals = setting.find('=');
        variables.push_back({"WEIR_" + setting.substr(0, equals), setting.substr(equals + 1)});
    }
    Words command = options.command;
    if (is_open_mpi) adapt_open_mpi_command(*launched, command, variables);
    if (options.dry_run || report.wants_json()) return describe(command, variables, report);

    if (const std::optional<std::string> reason = why_unused(command, library))
        fmt::print(stderr, "weir: weir carries nothing in this job, since {}\n", printable(*reason));
    for (const Variable& variable : variables) {
        if (setenv(variable.name.c_str(), variable.value.c_str(), 1) != 0)
            fail_errno("setting " + variable.name);
    }
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& word : command) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    fail_errno("running " + command[0]);
}

}  // namespace weir::tool
