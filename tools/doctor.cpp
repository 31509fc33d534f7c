// weir doctor: the library's view of this host, the limits around it, and how to start an MPI job.
#include <sys/resource.h>

#include "tools/adapter.hpp"
#include "tools/json.hpp"
#include "tools/mpi.hpp"
#include "tools/mpi_library.hpp"
#include "tools/process.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

void heading(Report& report, std::string_view title) {
    report.line("");
    report.line("{}", title);
}

void show_transports(const Json& transports, Report& report) {
    heading(report, "Transports, best first: each peer gets the first that reaches it");
    std::vector<Row> rows;
    Json within, between;
    for (const Json& transport : transports) {
        const std::string name = text_at(transport, "name");
        if (!transport.at("usable").get<bool>()) {
            rows.push_back({name, "unusable", text_at(transport, "reason")});
            continue;
        }
        if (within.is_null()) within = name;
        if (between.is_null() && name != "shmem") between = name;
        std::vector<std::string> roles;
        if (within == name) roles.emplace_back("within this host");
        if (between == name) roles.emplace_back("between hosts");
        if (roles.empty()) {
            rows.push_back({name, "in reserve", "for peers that those above cannot reach"});
        } else {
            rows.push_back({name, "used", join(roles, " and ")});
        }
    }
    report.table("<<<", rows);
    report.json()["chosen"] = {{"within_host", within}, {"between_hosts", between}};
}

void show_devices(const Json& transports, Report& report) {
    for (const Json& transport : transports) {
        const Json devices = transport.value("devices", Json::object());
        for (const auto& device : devices.items()) {
            heading(report, fmt::format("Device {} ({})", device.key(), text_at(transport, "name")));
            std::vector<Row> rows;
            for (const auto& fact : device.value().items())
                rows.push_back({fact.key(), fact.value().get<std::string>()});
            report.table("<<", rows);
        }
    }
}

void show_limits(Report& report) {
    std::vector<Row> rows = {{"", "now", "at most"}};
    const auto add = [&](auto resource, const char* key, const char* title) {
        rlimit limit{};
        if (getrlimit(resource, &limit) != 0) fail_errno("reading a limit");
        const auto show = [&](rlim_t value) {
            return value == RLIM_INFINITY       ? "unlimited"
                   : resource == RLIMIT_MEMLOCK ? show_bytes(value)
                                                : std::to_string(value);
        };
        rows.push_back({title, show(limit.rlim_cur), show(limit.rlim_max)});
        report.json()["limits"][key] = limit.rlim_cur == RLIM_INFINITY ? Json() : Json(limit.rlim_cur);
    };
    add(RLIMIT_MEMLOCK, "locked_bytes", "locked memory (ulimit -l)");
    add(RLIMIT_NOFILE, "descriptors", "descriptors (ulimit -n)");
    heading(report, "Limits");
    report.table("<>>", rows);
}

void show_processors(Report& report) {
    const size_t usable = usable_cpus().size();
    heading(report, fmt::format("NUMA: this process may use {}", counted(usable, "CPU")));
    std::map<int, std::string> nodes;
    std::error_code no_numa;
    for (const auto& entry : std::filesystem::directory_iterator("/sys/devices/system/node", no_numa)) {
        const std::string name = entry.path().filename();
        if (name.starts_with("node")) nodes[std::stoi(name.substr(4))] = first_line(entry.path() / "cpulist");
    }
    report.json()["usable_cpus"] = usable;
    report.json()["numa_nodes"] = Json::array();
    for (const auto& [node, cpus] : nodes) {
        report.line("  node {}  CPUs {}", node, cpus);
        report.json()["numa_nodes"].push_back({{"node", node}, {"cpus", cpus}});
    }
}

void show_settings(const Json& settings, Report& report) {
    heading(report, "Settings; * marks one that has been set");
    std::vector<Row> rows;
    for (const Json& setting : settings) {
        rows.push_back({text_at(setting, "name") + (setting.at("source") == "default" ? "" : " *"),
                        text_at(setting, "value"), text_at(setting, "meaning")});
    }
    report.table("<<<", rows);
}

void show_mpi_libraries(Report& report) {
    Json& json = report.json()["mpi"]["libraries"] = Json::array();
    std::vector<Row> rows;
    for (const MpiLibrary& library : find_mpi_libraries()) {
        const Door door = door_of(library);
        const std::string way = door.name == "components" ? "weir's own components"
                                : door.name == "provider" ? "the libfabric provider"
                                                          : "nothing of weir";
        rows.push_back(
            {library.name, library.launcher, way + (door.reason.empty() ? "" : ": ") + door.reason});
        json.push_back({{"name", library.name},
                        {"launcher", library.launcher.string()},
                        {"door", door.name},
                        {"reason", door.reason}});
    }
    heading(report, rows.empty() ? "MPI: no library was found; put its mpiexec on PATH"
                                 : "MPI libraries, and what each would use under `weir run`");
    report.table("<<<", rows);
}

void show_mpi_settings(Report& report) {
    Json& json = report.json()["mpi"];
    const bool installed = std::filesystem::exists(provider_file());
    json["provider"] = installed ? Json(provider_file().string()) : Json();
    if (!installed)
        heading(report, fmt::format("MPI: this tree has no provider at {}", provider_file().string()));
    heading(report, "MPI: `weir run -- mpirun ...` applies all of this");
    for (const MpiSettings& group : mpi_settings()) {
        report.line("  # {}", group.title);
        for (const Variable& variable : group.variables) {
            report.line("  export {}={}", variable.name, for_shell(variable.value));
            json[group.key][variable.name] = variable.value;
        }
    }
    report.line("  # Open MPI's mpirun also needs -x for each FI_ and WEIR_ variable");
}

// The library lets a host do without an adapter, but whoever names one expects it to work.
void judge_adapter(const Settings& settings, const Json& host, Report& report) {
    const Json& verbs = entry_of(host, "transports", "verbs");
    if (verbs.at("usable").get<bool>()) return;
    const std::string reason = text_at(verbs, "reason");
    const std::string device = text_at(entry_of(host, "settings", "WEIR_VERBS_DEVICE"), "value");
    // Where WEIR_TRANSPORTS is set, the library has judged what it names, and the rest is not wanted.
    const bool by_default = entry_of(host, "settings", "WEIR_TRANSPORTS").at("source") == "default";
    if (!asks_for_adapter(settings) && (device.empty() || !by_default)) return;
    for (const Json& problem : host.at("problems")) {
        if (text_at(problem, "problem").ends_with(reason)) return;
    }
    report.problem(fmt::format("{} was asked for, but verbs is unusable: {}",
                               device.empty() ? "an adapter" : "the device " + device, reason),
                   "see to that, or choose another with -d or WEIR_VERBS_DEVICE");
}

}  // namespace

void doctor(const Settings& settings, Report& report) {
    const ContextOptions options(settings);
    const Json host = read_report([&](char** text) { return weir_report_host(options.get(), text); });
    report.line("weir {} on {}", weir_version(), host_name());
    report.json().update(
        {{"host", host_name()}, {"transports", host.at("transports")}, {"settings", host.at("settings")}});
    show_transports(host.at("transports"), report);
    show_devices(host.at("transports"), report);
    show_limits(report);
    show_processors(report);
    show_settings(host.at("settings"), report);
    show_mpi_libraries(report);
    show_mpi_settings(report);
    for (const Json& problem : host.at("problems"))
        report.problem(text_at(problem, "problem"), text_at(problem, "fix"));
    judge_adapter(settings, host, report);
    if (report.json()["problems"].empty()) heading(report, "No problem found.");
}

}  // namespace weir::tool
