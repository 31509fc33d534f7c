// weir run: becomes the launcher, with the provider's settings in the environment of every rank.
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "support/error.hpp"
#include "tools/commands.hpp"
#include "tools/mpi.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

constexpr const char* export_list = "OMPI_MCA_mca_base_env_list";

std::string environment(const char* name) {
    const char* value = std::getenv(name);
    return value ? value : "";
}

// Launchers share their names, so this one is asked what it is. Gives Open MPI's major version.
std::optional<long> open_mpi_version(const std::string& program) {
    const std::string name = fs::path(program).filename();
    const auto begins = [&](const char* prefix) { return name.starts_with(prefix); };
    if (!begins("mpirun") && !begins("mpiexec") && !begins("orterun") && !begins("oshrun")) return {};
    const std::string question = for_shell(program) + " --version 2>&1 </dev/null";
    const std::unique_ptr<FILE, int (*)(FILE*)> answer(popen(question.c_str(), "re"), pclose);
    if (!answer) fail_errno("running " + program);
    std::string text(4096, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), answer.get()));
    for (const std::string_view mark : {"Open MPI", "OpenRTE"}) {
        const size_t at = text.find(mark);
        if (at == std::string::npos) continue;
        const size_t number = std::min(text.find_first_of("0123456789", at), text.size());
        return std::strtol(text.c_str() + number, nullptr, 10);
    }
    return {};
}

// Hydra and srun pass the whole environment to other hosts. Open MPI passes OMPI_* and what it is told to.
Words names_to_export(const std::vector<Variable>& variables) {
    Words names;
    const auto consider = [&](const std::string& name) {
        const bool wanted = name.starts_with("FI_") || name.starts_with("WEIR_");
        if (wanted && std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
    };
    for (const Variable& variable : variables) consider(variable.name);
    for (char** entry = environ; *entry; ++entry) consider(split(*entry, '=')[0]);
    return names;
}

void export_to_other_hosts(Words& command, std::vector<Variable>& variables) {
    const Words names = names_to_export(variables);
    // Open MPI refuses -x beside its other way of naming variables, so one who uses that gets more of it.
    const auto typed = std::find(command.begin(), command.end() - 1, "mca_base_env_list");
    if (typed != command.end() - 1) {
        typed[1] += ";" + join(names, ";");
    } else if (!environment(export_list).empty()) {
        variables.push_back({export_list, environment(export_list) + ";" + join(names, ";")});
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
    if (!fs::exists(provider_file())) {
        fail(WEIR_ERR_NOT_FOUND,
             "the provider {} is missing: build with -Dprovider=enabled, and run the installed `weir`",
             provider_file().string());
    }
    std::vector<Variable> variables;
    for (const MpiSettings& group : mpi_settings()) {
        variables.insert(variables.end(), group.variables.begin(), group.variables.end());
    }
    const std::optional<long> open_mpi = open_mpi_version(options.command[0]);
    if (open_mpi == 4) variables.push_back(open_mpi_4_setting());
    for (const std::string& setting : options.settings) {
        const size_t equals = setting.find('=');
        variables.push_back({"WEIR_" + setting.substr(0, equals), setting.substr(equals + 1)});
    }
    Words command = options.command;
    if (open_mpi) export_to_other_hosts(command, variables);
    if (options.dry_run || report.wants_json()) return describe(command, variables, report);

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
