#include "tools/mpi_library.hpp"

#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "tools/mpi.hpp"
#include "tools/process.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

using Path = std::filesystem::path;

bool has(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

std::string rest_of_line(std::string_view text, std::string_view mark) {
    if (!has(text, mark)) return "";
    text.remove_prefix(text.find(mark) + mark.size());
    return std::string(text.substr(0, text.find('\n')));
}

std::string version_after(std::string_view text, std::string_view mark) {
    const std::string line = rest_of_line(text, mark);
    const size_t start = std::min(line.find_first_of("0123456789"), line.size());
    return line.substr(start, line.find_first_not_of("0123456789.", start) - start);
}

Path on_path(const std::string& command) {
    if (has(command, "/")) return command;
    for (const std::string& folder : split(environment("PATH"), ':')) {
        if (access((Path(folder) / command).c_str(), X_OK) == 0) return Path(folder) / command;
    }
    return command;
}

// What another of the library's programs prints, if it is there.
std::string ask_beside(const Path& launcher, const char* program, const std::vector<Variable>& variables = {},
                       const char* options = "") {
    std::error_code missing;
    const Path path = canonical(launcher, missing).parent_path() / program;
    std::string assignments;
    for (const auto& [name, value] : variables) assignments += name + "=" + for_shell(value) + " ";
    return missing ? "" : output_of(assignments + for_shell(path.string()) + " " + options);
}

MpiLibrary mpich_of(const Path& launcher, const std::string& answer) {
    const std::string details = ask_beside(launcher, "mpichversion");
    const std::string family = has(details, "MVAPICH") ? "MVAPICH" : "MPICH";
    const std::string device = rest_of_line(details, " Device:");
    return {launcher, MpiLibrary::Family::mpich,
            family + " " + version_after(device.empty() ? answer : details, "Version:"),
            device.empty() || (has(device, "ch4") && has(device, "ofi"))};
}

// Only the hook can tell, and ompi_info loads it as a rank would.
Door door_of_open_mpi(const Path& launcher) {
    std::vector<Variable> variables = {{"WEIR_LOG", "info"}};
    for (const MpiSettings& group : mpi_settings())
        variables.insert(variables.end(), group.variables.begin(), group.variables.end());
    const std::string details = ask_beside(launcher, "ompi_info", variables, "--parsable");
    const bool may_find_gpu = has(details, "mca:accelerator:cuda:") || has(details, "mca:accelerator:rocm:");
    if (has(details, "mca:pml:weir:"))
        return {"components", may_find_gpu ? "a node with a GPU gets the provider" : ""};
    const std::string said = rest_of_line(details, "weir: Open MPI uses the libfabric provider, since ");
    const std::string reason = said.empty() ? "it does not load weir's hook" : said;
    if (has(details, "mca:btl:ofi:") && exists(provider_file())) return {"provider", reason};
    return {"none", reason + ", and it cannot use the provider"};
}

}  // namespace

// Launchers share their names, so this one is asked what it is.
std::optional<MpiLibrary> library_of(const std::string& command) {
    const std::string name = Path(command).filename();
    const auto begins = [&](const char* prefix) { return name.starts_with(prefix); };
    if (std::ranges::none_of(std::array{"mpirun", "mpiexec", "orterun", "oshrun", "prterun"}, begins))
        return {};
    const Path launcher = on_path(command);
    const std::string answer = output_of(for_shell(launcher.string()) + " --version");
    for (const char* mark : {"Open MPI)", "OpenRTE)", "PRRTE)"}) {
        if (has(answer, mark))
            return {{launcher, MpiLibrary::Family::open_mpi, "Open MPI " + version_after(answer, mark)}};
    }
    if (has(answer, "Intel(R) MPI"))
        return {{launcher, MpiLibrary::Family::intel_mpi, "Intel MPI " + version_after(answer, "Version")}};
    if (has(answer, "HYDRA")) return mpich_of(launcher, answer);
    return {};
}

std::optional<MpiLibrary> library_linked_by(const std::vector<std::string>& command) {
    for (const std::string& word : command) {
        std::error_code missing;
        const Path program = on_path(word);
        if (!is_regular_file(program, missing) || access(program.c_str(), X_OK) != 0) continue;
        const std::string line = rest_of_line(output_of("ldd -- " + for_shell(program.string())), "\tlibmpi");
        const std::string place = rest_of_line(line, "=> ");
        // It lies in lib, or a folder or two below. Debian tells its launchers apart by their ends.
        Path folder = Path(place.substr(0, place.rfind(" ("))).parent_path();
        for (int levels = 0; folder.has_relative_path() && levels < 3; ++levels) {
            folder = folder.parent_path();
            const Path debians =
                folder / (line.starts_with("ch") ? "bin/mpiexec.mpich" : "bin/mpiexec.openmpi");
            for (const Path& launcher : {debians, folder / "bin/mpiexec"}) {
                if (exists(launcher, missing)) return library_of(launcher);
            }
        }
    }
    return {};
}

// With no component to load, it answers at once.
std::string open_mpi_option(const MpiLibrary& library, const std::string& name,
                            std::vector<Variable> variables) {
    variables.push_back({component_path_variable(), "/dev/null"});
    const std::string value = rest_of_line(
        ask_beside(library.launcher, "ompi_info", variables, "--param mca base --level 9 --parsable"),
        ":" + name + ":value:");
    return value.starts_with('"') ? value.substr(1, value.size() - 2) : value;
}

std::vector<MpiLibrary> find_mpi_libraries() {
    std::vector<Path> launchers;
    for (const std::string& folder : split(environment("PATH"), ':')) {
        for (const char* name : {"mpiexec", "mpirun", "mpiexec.openmpi", "mpiexec.mpich"})
            launchers.push_back(Path(folder) / name);
    }
    glob_t found{};
    glob("{/usr/lib64/*,/usr/mpi/*/*,/opt/*,/opt/*/ompi,/opt/intel/oneapi/mpi/*}/bin/mpiexec", GLOB_BRACE,
         nullptr, &found);
    launchers.insert(launchers.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);

    std::vector<MpiLibrary> libraries;
    std::set<Path> files;
    std::set<std::pair<Path, std::string>> installations;
    for (const Path& launcher : launchers) {
        std::error_code missing;
        const Path file = canonical(launcher, missing);
        if (missing || !files.insert(file).second) continue;
        const std::optional<MpiLibrary> library = library_of(launcher);
        if (library && installations.emplace(file.parent_path(), library->name).second)
            libraries.push_back(*library);
    }
    return libraries;
}

Door door_of(const MpiLibrary& library) {
    if (library.family == MpiLibrary::Family::open_mpi) return door_of_open_mpi(library.launcher);
    if (!library.may_have_libfabric) return {"none", "it was built without libfabric (ch4:ofi)"};
    if (!exists(provider_file())) return {"none", "this weir was built without the provider"};
    return {"provider", ""};
}

}  // namespace weir::tool
