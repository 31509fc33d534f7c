// What the workers of a live process use, and what they wait for.
#include <unordered_map>

#include "lib/report/counters.hpp"
#include "lib/report/inquiry.hpp"
#include "lib/report/json.hpp"
#include "lib/report/peer_report.hpp"
#include "lib/report/report.hpp"
#include "lib/report/waits.hpp"
#include "lib/worker.hpp"

namespace weir {
namespace {

constexpr size_t most_listed = 100;
constexpr size_t most_other_peers = 4096;

// Enough to follow who waits for whom.
Json outline_wait(Worker& worker, const Operation& operation) {
    return {{"operation", kind_name(operation.kind)},
            {"peer", operation.peer ? worker.names.describe(*operation.peer) : "any"},
            {"tag", operation.kind <= WEIR_RECEIVE ? operation.tag : 0},  // never a region key
            {"ignore", operation.step == Step::posted ? operation.ignore : 0},
            {"seconds", static_cast<double>(now() - operation.began) / second}};
}

Json describe_wait(Worker& worker, Operation& operation) {
    const Wait wait = explain_wait(worker, operation);
    Json json = outline_wait(worker, operation);
    json.update({{"bytes", operation.buffer.size()}, {"waiting_for", wait.what}, {"ceiling", wait.ceiling}});
    return json;
}

// Any peer may be the one that closes a circle, so each that the listed waits leave out gets its oldest.
void describe_other_peers(Worker& worker, std::span<Operation* const> listed,
                          std::span<Operation* const> omitted, Json& report) {
    std::unordered_map<const Peer*, const Operation*> oldest;
    for (const Operation* each : omitted) {
        if (!each->peer) continue;
        const Operation*& kept = oldest[each->peer];
        if (!kept || each->began < kept->began) kept = each;
    }
    for (const Operation* each : listed) oldest.erase(each->peer);
    std::vector<const Operation*> others;
    others.reserve(oldest.size());
    for (const auto& [peer, operation] : oldest) others.push_back(operation);
    std::ranges::sort(others, {}, &Operation::began);
    others.resize(std::min(others.size(), most_other_peers));
    report["other_peers_omitted"] = oldest.size() - others.size();
    Json& list = report["other_peers"] = Json::array();
    for (const Operation* each : others) list.push_back(outline_wait(worker, *each));
}

// The busiest, which are next in line for a connection.
Json describe_cold_peers(Worker& worker) {
    std::vector<Connection*> links;
    worker.rails.for_each([&](Rail& rail) {
        if (!rail.is_cold()) return;
        for (Link& link : rail.links()) {
            if (link.is_up()) links.push_back(&static_cast<Connection&>(link));
        }
    });
    const auto last = links.begin() + std::min(links.size(), most_listed);
    std::partial_sort(links.begin(), last, links.end(), [](const Connection* left, const Connection* right) {
        return left->session()->heat() > right->session()->heat();
    });
    Json list = Json::array();
    std::for_each(links.begin(), last, [&](const Connection* link) {
        list.push_back({{"peer", worker.names.describe(*link->session())},
                        {"transport", link->rail().name()},
                        {"recent_operations", link->session()->heat()}});
    });
    return list;
}

Json describe_worker(Worker& worker) {
    Json json{{"incarnation", fmt::format("{:016x}", worker.rails.incarnation())}};
    for (const auto& [name, value] : read_counters(worker)) json["counters"][name] = value;

    std::vector<Operation*> waiting;
    worker.operations.for_each([&](Operation& operation) {
        if (operation.kind != Operation::internal) waiting.push_back(&operation);
    });
    const size_t listed = std::min(waiting.size(), most_listed);
    // Standing wildcard receives are the oldest, and would crowd out the waits that explain a hang.
    std::ranges::nth_element(waiting, waiting.begin() + listed, {},
                             [](const Operation* each) { return std::pair(!each->peer, each->began); });
    std::sort(waiting.begin(), waiting.begin() + listed,
              [](const Operation* left, const Operation* right) { return left->began < right->began; });
    json["waits"] = Json::array();
    for (size_t at = 0; at < listed; ++at) json["waits"].push_back(describe_wait(worker, *waiting[at]));
    json["waits_omitted"] = waiting.size() - listed;
    describe_other_peers(worker, std::span(waiting).first(listed), std::span(waiting).subspan(listed), json);

    json["cold_peers"] = describe_cold_peers(worker);
    describe_clients(worker, most_listed, json);

    Json& unexpected = json["unexpected"] = Json::array();
    worker.receiver.for_each_envelope([&](const Envelope& envelope) {
        if (unexpected.size() == most_listed) return;
        unexpected.push_back({{"peer", worker.names.describe(*envelope.peer)},
                              {"tag", envelope.tag},
                              {"bytes", uint64_t{envelope.length}}});
    });
    return json;
}

}  // namespace

std::string report_workers(std::span<Worker* const> workers) {
    Json list = Json::array();
    const Time deadline = now() + 2 * second;
    for (Worker* worker : workers) {
        if (!worker->gate.seize(deadline)) {
            list.push_back(nullptr);
            continue;
        }
        const Gate::Held held(&worker->gate);
        list.push_back(describe_worker(*worker));
    }
    return dump(list);
}

std::string report_process(int pid) {
    Json json{{"schema", report_schema}, {"pid", pid}, {"workers", Json::array()}};
    size_t silent = 0;
    for (const std::string& answer : inquire(pid)) {
        const Json workers = Json::parse(answer, nullptr, false);
        if (!workers.is_array()) fail(WEIR_ERR_PROTOCOL, "process {} broke off its answer", pid);
        for (const Json& worker : workers) {
            if (worker.is_null())
                ++silent;
            else
                json["workers"].push_back(worker);
        }
    }
    json["workers_silent"] = silent;
    return dump(json);
}

}  // namespace weir
