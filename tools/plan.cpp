// weir plan: the library's own sizing, for a process and for a node, and whether XRC would help.
#include <nlohmann/json.hpp>

#include "tools/library.hpp"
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

Json ask_library(const PlanOptions& options, const Settings& settings) {
    const weir_job job{sizeof job, options.ranks, options.ranks_per_node,
                       options.transport.empty() ? nullptr : options.transport.c_str()};
    const ContextOptions context(settings);
    return Json::parse(report_text([&](char** text) { return weir_report_plan(context.get(), &job, text); }));
}

uint64_t figure(const Json& use, const char* key) { return use.at(key).get<uint64_t>(); }

void show_resources(const Json& plan, uint64_t ranks_per_node, Report& report) {
    std::vector<Row> rows = {{"", "a process", "a node"}};
    for (const auto& transport : plan.at("transports").items())
        rows[0].push_back(transport.key() + "'s part");
    for (const auto& resource : resources) {
        const auto show = [&](uint64_t amount) {
            return resource.bytes ? show_bytes(amount) : std::to_string(amount);
        };
        const uint64_t each = figure(plan.at("process"), resource.key);
        report.json()["node"][resource.key] = each * ranks_per_node;
        Row& row = rows.emplace_back(Row{resource.title, show(each), show(each * ranks_per_node)});
        for (const Json& use : plan.at("transports")) row.push_back(show(figure(use, resource.key)));
    }
    report.table(fmt::format("<{}", std::string(rows[0].size() - 1, '>')), rows);
}

void show_connections(const Json& plan, Report& report) {
    for (const auto& transport : plan.at("transports").items()) {
        const uint64_t peers = figure(transport.value(), "peers"), links = figure(transport.value(), "links");
        if (peers == 0) continue;
        report.line(
            "{}: {} over {}{}.", transport.key(), counted(peers, "peer"), counted(links, "connection"),
            links < peers
                ? "; they take turns, and a higher WEIR_MAX_CONNECTIONS trades memory for fewer reconnections"
                : ", none ever evicted");
    }
}

// XRC helps if it takes fewer queue pairs, or keeps more peers connected with those that it takes.
void advise_on_xrc(const PlanOptions& options, Report& report) {
    const auto plan_with = [&](const char* domain) {
        Settings settings = options.settings;
        settings.push_back(fmt::format("XRC_DOMAIN={}", domain));
        return ask_library(options, settings);
    };
    const Json without = plan_with(""), with = plan_with("planned");
    const Json &rc = without.at("transports").at("verbs"), &xrc = with.at("transports").at("verbs");
    const bool helps =
        options.ranks_per_node > 1 && (figure(xrc, "queue_pairs") < figure(rc, "queue_pairs") ||
                                       figure(xrc, "links") > figure(rc, "links"));
    report.json()["xrc"] = {{"helps", helps}, {"process", with.at("process")}, {"links", xrc.at("links")}};
    report.line("XRC {}: {} for {} with it, {} for {} without.", helps ? "helps" : "would not help",
                counted(figure(xrc, "queue_pairs"), "queue pair"),
                counted(figure(xrc, "links"), "connection"), figure(rc, "queue_pairs"), figure(rc, "links"));
    if (helps) report.line("To use it, set WEIR_XRC_DOMAIN to any file that the processes of a node share.");
}

}  // namespace

void plan(const PlanOptions& typed, Report& report) {
    PlanOptions options = typed;
    options.ranks_per_node = std::min(options.ranks_per_node, options.ranks);
    const uint64_t nodes = (options.ranks + options.ranks_per_node - 1) / options.ranks_per_node;
    const Json plan = ask_library(options, options.settings);
    report.json().update({{"ranks", options.ranks},
                          {"ranks_per_node", options.ranks_per_node},
                          {"nodes", nodes},
                          {"process", plan.at("process")},
                          {"transports", plan.at("transports")}});
    report.line("{} on {}, when every pair talks", counted(options.ranks, "rank"), counted(nodes, "node"));
    report.line("");
    show_resources(plan, options.ranks_per_node, report);
    report.line("");
    show_connections(plan, report);
    if (nodes > 1 && plan.at("transports").contains("verbs")) advise_on_xrc(options, report);
}

}  // namespace weir::tool
