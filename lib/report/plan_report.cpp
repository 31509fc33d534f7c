// What a process of a job to come will use.
#include "lib/report/counters.hpp"
#include "lib/report/json.hpp"
#include "lib/report/report.hpp"
#include "lib/worker.hpp"

namespace weir {
namespace {

// The preferred one of those that reach other nodes; "shmem" if there is none. As when a context opens, a
// name that was typed must exist.
std::string best_between_nodes(const std::vector<std::string>& chosen, const Settings& settings) {
    std::string best = "shmem";
    uint32_t highest = 0;
    for (const std::string& name : chosen) {
        try {
            const uint32_t preference = load_transport(name, settings).preference;
            if (name == "shmem" || (best != "shmem" && preference <= highest)) continue;
            best = name;
            highest = preference;
        } catch (const Error&) {
            if (!settings.is_default("TRANSPORTS")) throw;
        }
    }
    return best;
}

void plan_transport(Host& host, const std::string& name, uint64_t peers, uint64_t nodes, Json& plan) {
    const weir_transport transport = load_transport(name, host.settings);
    if (!transport.plan) fail(WEIR_ERR_UNSUPPORTED, "the transport '{}' cannot say what it would use", name);
    Collector found;
    transport.plan(&host.for_transports(), peers, nodes, &found);
    Json& own = plan["transports"][name] = {{"peers", peers}};
    Json& process = plan["process"];
    for (const auto& item : process.items()) own[item.key()] = 0;
    for (const auto& [what, amount] : found.numbers) {
        own[what] = amount;
        if (process.contains(what)) process[what] = process[what].get<uint64_t>() + amount;
        if (what == "links" || what == "cold_links") {
            process["memory_bytes"] =
                process["memory_bytes"].get<uint64_t>() + amount * (sizeof(WholeLink) + sizeof(Peer));
        }
    }
}

}  // namespace

std::string report_plan(const weir_context_options& options, const weir_job& job) {
    if (job.ranks == 0 || job.ranks_per_node == 0 || job.ranks >= UINT32_MAX) {
        fail(WEIR_ERR_INVALID, "a job has 1 to {} ranks, and at least 1 on each node", UINT32_MAX - 1);
    }
    Host host(options);
    host.check_settings();
    const uint64_t local = std::min(job.ranks, job.ranks_per_node);
    const uint64_t nodes = (job.ranks + local - 1) / local;
    const std::vector<std::string> chosen = chosen_transports(host.settings);
    const std::string best = best_between_nodes(chosen, host.settings);
    const std::string between = job.transport ? lower_case(trim(job.transport)) : best;
    const bool uses_shmem =
        between == "shmem" || std::find(chosen.begin(), chosen.end(), "shmem") != chosen.end();

    // The worker's epoll and bell; the progress thread's, with its alarm and its socket.
    constexpr uint64_t own_descriptors = 6;
    Json plan{{"schema", report_schema},
              {"process",
               {{"memory_bytes", sizeof(Worker) + job.ranks * Peers::bytes_for_each()},
                {"pinned_bytes", 0},
                {"queue_pairs", 0},
                {"cq_entries", 0},
                {"descriptors", own_descriptors}}}};
    if (uses_shmem) plan_transport(host, "shmem", local - 1, 1, plan);
    if (between != "shmem")
        plan_transport(host, between, job.ranks - (uses_shmem ? local : 1), nodes - uses_shmem, plan);
    return dump(plan);
}

}  // namespace weir
