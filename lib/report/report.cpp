#include "lib/report/report.hpp"

#include <nlohmann/json.hpp>

#include "lib/report/counters.hpp"
#include "lib/report/inquiry.hpp"
#include "lib/report/waits.hpp"
#include "lib/worker.hpp"

namespace weir {
namespace {

using Json = nlohmann::ordered_json;

constexpr int schema = 1;
constexpr size_t most_listed = 100;

std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

// ---- A live process ----

Json describe_wait(Worker& worker, Operation& operation, Time time) {
    const Wait wait = explain_wait(worker, operation);
    return {{"operation", kind_name(operation.kind)},
            {"peer", operation.peer ? worker.describe(*operation.peer) : "any"},
            {"tag", operation.kind <= WEIR_RECEIVE ? operation.tag : 0},  // never a key
            {"ignore", operation.step == Step::posted ? operation.ignore : 0},
            {"bytes", operation.buffer.size()},
            {"seconds", static_cast<double>(time - operation.began) / second},
            {"waiting_for", wait.what},
            {"ceiling", wait.ceiling}};
}

Json describe_worker(Worker& worker) {
    Json json{{"incarnation", fmt::format("{:016x}", worker.incarnation)}};
    for (const auto& [name, value] : read_counters(worker)) json["counters"][name] = value;

    std::vector<Operation*> waiting;
    worker.operations.for_each([&](Operation& operation) {
        if (operation.kind != Operation::internal) waiting.push_back(&operation);
    });
    const size_t listed = std::min(waiting.size(), most_listed);
    std::partial_sort(
        waiting.begin(), waiting.begin() + listed, waiting.end(),
        [](const Operation* left, const Operation* right) { return left->began < right->began; });
    json["waits"] = Json::array();
    for (size_t at = 0; at < listed; ++at)
        json["waits"].push_back(describe_wait(worker, *waiting[at], now()));
    json["waits_omitted"] = waiting.size() - listed;

    Json& unexpected = json["unexpected"] = Json::array();
    worker.receiver.for_each_envelope([&](const Envelope& envelope) {
        if (unexpected.size() == most_listed) return;
        unexpected.push_back({{"peer", worker.describe(*envelope.peer)},
                              {"tag", envelope.tag},
                              {"bytes", uint64_t{envelope.length}}});
    });
    return json;
}

// ---- This host ----

Json describe_transport(Host& host, const std::string& name, bool chosen, Json& problems,
                        uint32_t& preference) {
    Json json{{"name", name}, {"usable", false}, {"reason", ""}, {"devices", Json::object()}};
    try {
        const weir_transport transport = load_transport(name, host.settings);
        preference = transport.preference;
        Collector found;
        if (transport.survey) transport.survey(&host.for_transports(), &found);
        for (const auto& fact : found.facts) json["devices"][fact.device][fact.name] = fact.value;
        if (!chosen) fail(WEIR_ERR_UNSUPPORTED, "WEIR_TRANSPORTS leaves it out");
        for (const auto& [problem, fix] : found.problems)
            problems.push_back({{"problem", problem}, {"fix", fix}});
        json["usable"] = true;
    } catch (const Error& error) {
        json["reason"] = error.what();
    }
    return json;
}

// The only sure test of a transport is to open a worker on it.
void try_transport(const Host& host, Json& transport, Json& problems) {
    std::vector<std::string> assignments;
    for (const Settings::Value& value : host.settings.values()) {
        assignments.push_back(fmt::format("{}={}", value.rule->name, value.text));
    }
    assignments.push_back("TRANSPORTS=" + transport["name"].get<std::string>());
    std::vector<const char*> settings(assignments.size() + 1);
    std::transform(assignments.begin(), assignments.end(), settings.begin(),
                   [](const auto& each) { return each.c_str(); });
    try {
        Context context({.settings = settings.data(), .log = [](void*, weir_log_level, const char*) {}},
                        true);
        const Worker worker(context, {});
        const Registrar* registrar = context.registrar();
        if (registrar && host.settings.number("REGISTRATION_CACHE") && !registrar->why_uncached().empty()) {
            problems.push_back({{"problem", "large transfers register their memory each time"},
                                {"fix", registrar->why_uncached()}});
        }
    } catch (const Error& error) {
        const std::string_view sentence = error.what();
        transport["usable"] = false;
        transport["reason"] =
            sentence.substr(sentence.starts_with("no transport") ? sentence.find(": ") + 2 : 0);
    }
}

// ---- A job to come ----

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
        if (what == "links")
            process["memory_bytes"] = process["memory_bytes"].get<uint64_t>() + amount * sizeof(Link);
    }
}

}  // namespace

std::string report_workers(std::span<Worker* const> workers) {
    Json list = Json::array();
    const Time deadline = now() + 2 * second;
    for (Worker* worker : workers) {
        if (!worker->gate.seize(deadline)) continue;
        const Gate::Held held(&worker->gate);
        list.push_back(describe_worker(*worker));
    }
    return dump(list);
}

std::string report_process(int pid) {
    Json json{{"schema", schema}, {"pid", pid}, {"workers", Json::array()}};
    for (const std::string& answer : inquire(pid)) {
        const Json workers = Json::parse(answer, nullptr, false);
        if (!workers.is_array()) fail(WEIR_ERR_PROTOCOL, "process {} broke off its answer", pid);
        json["workers"].insert(json["workers"].end(), workers.begin(), workers.end());
    }
    return dump(json);
}

std::string report_host(const weir_context_options& options) {
    Host host(options);
    Json settings = Json::array();
    for (const Settings::Value& value : host.settings.values()) {
        const bool hidden = value.rule->unit == Unit::secret && !value.text.empty();
        settings.push_back({{"name", fmt::format("WEIR_{}", value.rule->name)},
                            {"value", hidden ? "(set)" : value.text},
                            {"source", value.source},
                            {"meaning", value.rule->meaning}});
    }
    Json problems = Json::array();
    for (const Settings::Fault& fault : host.settings.faults())
        problems.push_back({{"problem", fault.problem}, {"fix", fault.fix}});

    std::vector<std::string> names;
    try {
        names = chosen_transports(host.settings);
    } catch (const Error& error) {
        problems.push_back({{"problem", error.what()}, {"fix", "correct or unset WEIR_TRANSPORTS"}});
    }
    const size_t chosen = names.size();
    for (const char* usual : {"shmem", "verbs", "tcp"}) {
        if (std::find(names.begin(), names.end(), usual) == names.end()) names.emplace_back(usual);
    }
    std::multimap<uint32_t, Json, std::greater<>> ranked;
    for (size_t at = 0; at < names.size(); ++at) {
        uint32_t preference = 0;
        Json transport = describe_transport(host, names[at], at < chosen, problems, preference);
        if (transport["usable"]) try_transport(host, transport, problems);
        if (!transport["usable"] && at < chosen && !host.settings.is_default("TRANSPORTS")) {
            problems.push_back({{"problem", fmt::format("{} was asked for: {}", names[at],
                                                        transport["reason"].get<std::string>())},
                                {"fix", "see to that, or take it out of WEIR_TRANSPORTS"}});
        }
        ranked.emplace(preference, std::move(transport));
    }
    Json transports = Json::array();
    for (auto& [preference, transport] : ranked) transports.push_back(std::move(transport));
    return dump({{"schema", schema},
                 {"version", weir_version()},
                 {"settings", settings},
                 {"transports", transports},
                 {"problems", problems}});
}

std::string report_plan(const weir_context_options& options, const weir_job& job) {
    if (job.ranks == 0 || job.ranks_per_node == 0 || job.ranks >= UINT32_MAX) {
        fail(WEIR_ERR_INVALID, "a job has 1 to {} ranks, and at least 1 on each node", UINT32_MAX - 1);
    }
    Host host(options);
    host.check_settings();
    const std::string between = job.transport ? lower_case(trim(job.transport)) : "verbs";
    const uint64_t local = std::min(job.ranks, job.ranks_per_node);
    const uint64_t nodes = (job.ranks + local - 1) / local;
    const std::vector<std::string> chosen = chosen_transports(host.settings);
    const bool uses_shmem =
        between == "shmem" || std::find(chosen.begin(), chosen.end(), "shmem") != chosen.end();

    constexpr uint64_t own_descriptors = 5;  // the worker's epoll and bell; the caretaker's, and its socket
    Json plan{{"schema", schema},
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
