// Where weir stat gets its processes: from this host, or from reports that were made on others.
#include <unistd.h>

#include <sys/stat.h>
#include <algorithm>
#include <atomic>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <set>
#include <thread>

#include "tools/process.hpp"
#include "tools/saved_run.hpp"
#include "tools/stat/stat.hpp"

namespace weir::tool {
namespace {

constexpr size_t most_questions_at_once = 256;

std::string proc_file(int pid, const char* name) { return fmt::format("/proc/{}/{}", pid, name); }

std::optional<int> whole_number(std::string_view text) {
    int number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc{} && end == text.data() + text.size() && number >= 0 ? std::optional(number)
                                                                                   : std::nullopt;
}

bool has_loaded(int pid, std::string_view library) {
    std::ifstream maps(proc_file(pid, "maps"));
    for (std::string line; std::getline(maps, line);) {
        if (line.find(library) != std::string::npos) return true;
    }
    return false;
}

// An MPI library's own number counts for more than that of a batch system, which may have started only its
// daemon.
std::optional<int> rank_of(int pid) {
    for (const std::string_view name :
         {"OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "PMIX_RANK=", "SLURM_PROCID="}) {
        std::ifstream variables(proc_file(pid, "environ"));
        for (std::string variable; std::getline(variables, variable, '\0');) {
            if (variable.starts_with(name))
                return whole_number(std::string_view(variable).substr(name.size()));
        }
    }
    return std::nullopt;
}

// Its state follows its name, which may hold anything. One that is traced may only have paused.
bool is_stopped(int pid) {
    const std::string status = first_line(proc_file(pid, "stat"));
    const size_t name_end = status.rfind(") ");
    return name_end != std::string::npos && status[name_end + 2] == 'T';
}

// One that was only found may have the library, and no context.
Json ask(int pid, bool was_named) {
    Json process = {{"pid", pid}, {"name", first_line(proc_file(pid, "comm"))}, {"host", host_name()}};
    if (const std::optional<int> rank = rank_of(pid)) process["rank"] = *rank;
    process["open_mpi_tags"] = has_loaded(pid, "/weir-ompi");
    try {
        if (is_stopped(pid)) fail(WEIR_ERR_TIMEOUT, "process {} does not answer: it is stopped", pid);
        const Json answer = read_report([&](char** text) { return weir_report_process(pid, text); });
        process["workers"] = answer.at("workers");
        process["workers_silent"] = answer.at("workers_silent");
    } catch (const Error& error) {
        if (error.status() == WEIR_ERR_NOT_FOUND && !was_named) return {};
        process["error"] = error.what();
    }
    return process;
}

}  // namespace

std::vector<int> find_processes() {
    std::vector<int> pids;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
        const std::optional<int> pid = whole_number(entry.path().filename().native());
        struct stat owner {};
        if (pid && *pid != getpid() && ::stat(entry.path().c_str(), &owner) == 0 &&
            owner.st_uid == geteuid() && has_loaded(*pid, "/libweir.so"))
            pids.push_back(*pid);
    }
    std::ranges::sort(pids);
    return pids;
}

// All at once, so that the answers are of one moment, and those that never come are waited for together.
Census ask_processes(const std::vector<int>& pids, bool were_named) {
    std::vector<Json> answers(pids.size());
    std::atomic<size_t> next = 0;
    {
        std::vector<std::jthread> askers(std::min(pids.size(), most_questions_at_once));
        for (std::jthread& asker : askers) {
            asker = std::jthread([&] {
                for (size_t index = next++; index < pids.size(); index = next++) {
                    try {
                        answers[index] = ask(pids[index], were_named);
                    } catch (const std::exception& error) {
                        answers[index] = {{"pid", pids[index]}, {"name", ""}, {"error", error.what()}};
                    }
                }
            });
        }
    }
    Census census;
    for (Json& answer : answers) {
        if (!answer.is_null())
            (answer.contains("error") ? census.silent : census.processes).push_back(std::move(answer));
    }
    return census;
}

Census read_reports(const std::vector<std::string>& paths) {
    Census census;
    std::set<std::string> met;
    const auto is_new = [&](const Json& process) { return met.insert(show_process_name(process)).second; };
    for (const std::string& path : paths) {
        read_saved_reports(path, "stat", [&](const Json& report) {
            const Json silent = report.value("silent", Json::array());
            if (report.contains("error") && silent.empty()) {
                census.failures.push_back(
                    fmt::format("a report in {} says: {}", path, text_at(report, "error")));
            }
            for (const Json& process : report.contains("error") ? report.value("processes", Json::array())
                                                                : report.at("processes")) {
                find_cycle(Json::array({process}));  // tries its parts, where a fault can name the file
                if (is_new(process)) census.processes.push_back(process);
            }
            for (const Json& process : silent) {
                if (is_new(process)) census.silent.push_back(process);
            }
        });
    }
    return census;
}

}  // namespace weir::tool
