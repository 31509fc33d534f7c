// weir plan: the library's own sizing, for a process and for a node, and whether XRC would help.
#include "tools/adapter.hpp"
#include "tools/json.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr struct {
    const char* key;
    const char* title;
    bool bytes;
} resources[] = {{"memory_bytes", "memory", true},
                 {"pinned_bytes", "pinned memory", true},
                 {"queue_pairs", "queue pairs", false},
                 {"cq_entries", "CQ entries", false},
                 {"descriptors", "descriptors", false}};

// The library's plan under the user's settings, and then `changes`.
Json plan_with(const PlanOptions& options, const Settings& changes) {
    Settings settings = options.settings;
    settings.insert(settings.end(), changes.begin(), changes.end());
    const ContextOptions context(settings);
    const weir_job job{.size = sizeof job, .ranks = options.ranks, .ranks_per_node = options.ranks_per_node};
    return read_report([&](char** text) { return weir_report_plan(context.get(), &job, text); });
}

void show_resources(const Json& plan, uint64_t ranks_per_node, Report& report) {
    std::vector<Row> rows = {{"", "a process", "a node"}};
    for (const auto& transport : plan.at("transports").items())
        rows[0].push_back(transport.key() + "'s part");
    for (const auto& resource : resources) {
        const auto show = [&](uint64_t amount) {
            return resource.bytes ? show_bytes(amount) : std::to_string(amount);
        };
        const uint64_t each = number_at(plan.at("process"), resource.key);
        report.json()["node"][resource.key] = each * ranks_per_node;
        Row& row = rows.emplace_back(Row{resource.title, show(each), show(each * ranks_per_node)});
        for (const Json& use : plan.at("transports")) row.push_back(show(number_at(use, resource.key)));
    }
    report.table(fmt::format("<{}", std::string(rows[0].size() - 1, '>')), rows);
}

struct Ceiling {
    const char* name;
    const char* advice;
};

// What keeps a transport from holding a connection to each peer. If more of MAX_CONNECTIONS would bring no
// more, the transport has run out of what its connections are made of.
Ceiling find_ceiling(const PlanOptions& options, const std::string& transport, const Json& use) {
    const Json raised = plan_with(options, {"MAX_CONNECTIONS=1M"}).at("transports").at(transport);
    if (number_at(raised, "links") > number_at(use, "links")) {
        return {"WEIR_MAX_CONNECTIONS", "a higher WEIR_MAX_CONNECTIONS trades memory for more"};
    }
    if (number_at(use, "pinned_bytes") > 0) {
        return {"WEIR_MAX_PINNED",
                "locked memory allows no more: raise `ulimit -l`, and WEIR_MAX_PINNED if it is set"};
    }
    return {"ulimit -n", "descriptors allow no more: raise `ulimit -n`"};
}

void show_cold_peers(const std::string& transport, uint64_t cold_peers, uint64_t cold_links, Report& report) {
    const char* cost = transport == "shmem"   ? "they share an inbox, and large payloads are read in one copy"
                       : transport == "verbs" ? "they get datagrams, so all bytes are copied, with no RDMA"
                                              : "they are reached more slowly";
    report.line("  The least busy are cold ({}): {}.", counted(cold_peers, "peer"), cost);
    if (cold_links < cold_peers)
        report.line("  Only {} of those are in touch at once, and the rest redial; see WEIR_MAX_COLD_PEERS.",
                    cold_links);
}

void show_connections(const PlanOptions& options, const Json& plan, Report& report) {
    uint64_t unreached = options.ranks - 1;
    for (const auto& transport : plan.at("transports").items()) {
        const std::string& name = transport.key();
        const Json& use = transport.value();
        const uint64_t peers = number_at(use, "peers"), links = number_at(use, "links");
        unreached -= peers;
        Json& ceiling_name = report.json()["transports"][name]["ceiling"] = "";
        const uint64_t cold_peers = use.contains("cold_links") ? peers - std::min(links, peers) : 0;
        report.json()["transports"][name]["cold_peers"] = cold_peers;
        if (peers == 0) continue;
        const std::string held =
            fmt::format("{} over {}", counted(peers, "peer"), counted(links, "connection"));
        if (links >= peers) {
            report.line("{}: {}, none ever evicted.", name, held);
            continue;
        }
        const Ceiling ceiling = find_ceiling(options, name, use);
        ceiling_name = ceiling.name;
        report.line("{}: {}; {}{}.", name, held, cold_peers > 0 ? "" : "they take turns, and ",
                    ceiling.advice);
        if (cold_peers > 0) show_cold_peers(name, cold_peers, number_at(use, "cold_links"), report);
    }
    if (unreached > 0) {
        report.problem(fmt::format("no transport reaches the {} on other nodes", counted(unreached, "peer")),
                       "add verbs or tcp to --transport or WEIR_TRANSPORTS");
    }
}

// XRC helps if it takes fewer queue pairs, or keeps more peers connected with those that it takes.
void advise_on_xrc(const PlanOptions& options, const Json& plan, Report& report) {
    const Json without = plan_with(options, {"XRC_DOMAIN="}),
               with = plan_with(options, {"XRC_DOMAIN=planned"});
    const Json &rc = without.at("transports").at("verbs"), &xrc = with.at("transports").at("verbs");
    const uint64_t rc_pairs = number_at(rc, "queue_pairs"), xrc_pairs = number_at(xrc, "queue_pairs");
    const uint64_t rc_links = number_at(rc, "links"), xrc_links = number_at(xrc, "links");
    const bool helps = options.ranks_per_node > 1 && (xrc_pairs < rc_pairs || xrc_links > rc_links);
    const bool used = plan != without;
    report.json()["xrc"] = {
        {"helps", helps}, {"used", used}, {"process", with.at("process")}, {"links", xrc_links}};
    const char* verdict = used ? (helps ? "is on, and helps" : "is on, but doesn't help")
                               : (helps ? "helps" : "would not help");
    report.line("XRC {}: {} for {} with it, {} for {} without.", verdict, counted(xrc_pairs, "queue pair"),
                counted(xrc_links, "connection"), rc_pairs, rc_links);
    if (helps && !used) {
        report.line("To use it, set WEIR_XRC_DOMAIN to any file that the processes of a node share.");
    }
}

// Each process keeps within the adapter's limit, but knows nothing of the others that share it.
void judge_queue_pairs(const PlanOptions& options, const Json& plan, Report& report) {
    constexpr uint64_t usual_limit = 1 << 18;
    const uint64_t needed = number_at(plan.at("process"), "queue_pairs") * options.ranks_per_node;
    const uint64_t rails = std::max<uint64_t>(options.rails, 1);
    uint64_t limit = options.max_queue_pairs;
    std::string source = "--max-queue-pairs";
    if (limit == 0) {
        const std::optional<Adapter> adapter = chosen_adapter(survey_devices(options.settings));
        limit = (adapter ? adapter->max_queue_pairs : usual_limit) * rails;
        source = adapter ? "this host's " + adapter->name : "a usual adapter";
        if (rails > 1) source += fmt::format(", taken {} times,", rails);
    }
    report.json()["max_queue_pairs"] = limit;
    if (needed <= limit) return;
    // Beside its connections, a process has one on each rail for datagrams.
    const uint64_t share = limit / options.ranks_per_node;
    report.problem(
        fmt::format("a node needs {}, but {} allows {}", counted(needed, "queue pair"), source, limit),
        fmt::format("{}; if the nodes' adapters allow more, give --max-queue-pairs",
                    share < rails ? "run fewer ranks on a node"
                                  : fmt::format("set WEIR_MAX_CONNECTIONS to {} or less", share - rails)));
}

}  // namespace

void plan(const PlanOptions& typed, Report& report) {
    PlanOptions options = typed;
    options.ranks_per_node = std::min(options.ranks_per_node, options.ranks);
    if (options.rails > 0) options.settings.push_back(fmt::format("MAX_RAILS={}", options.rails));
    const uint64_t nodes = (options.ranks + options.ranks_per_node - 1) / options.ranks_per_node;
    const Json plan = plan_with(options, {});
    report.json().update({{"ranks", options.ranks},
                          {"ranks_per_node", options.ranks_per_node},
                          {"nodes", nodes},
                          {"process", plan.at("process")},
                          {"transports", plan.at("transports")}});
    report.line("{} on {}, when every pair talks", counted(options.ranks, "rank"), counted(nodes, "node"));
    report.line("");
    show_resources(plan, options.ranks_per_node, report);
    report.line("");
    show_connections(options, plan, report);
    if (!plan.at("transports").contains("verbs")) return;
    if (nodes > 1) advise_on_xrc(options, plan, report);
    judge_queue_pairs(options, plan, report);
}

}  // namespace weir::tool
