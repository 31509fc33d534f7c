// Finds workers that wait for each other.
#include <algorithm>
#include <map>
#include <set>

#include "tools/stat/stat.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

// Follows "waits for" from each worker until it comes back to one that it has passed.
class WaitGraph {
public:
    explicit WaitGraph(const Json& processes) {
        for (const Json& process : processes) {
            for (const Json& worker : process.at("workers"))
                workers_[text_at(worker, "incarnation")] = {&process, known_waits(worker)};
        }
    }

    Json find_cycle() {
        for (auto& [incarnation, worker] : workers_) {
            if (const Worker* start = explore(worker)) return describe_circle(*start);
        }
        return Json::array();
    }

private:
    struct Worker {
        const Json* process;
        std::vector<const Json*> waits;
        enum { unseen, on_path, cleared } state = unseen;
        size_t next_wait = 0;
    };

    Worker* awaited(const Json& wait) {
        const auto found = workers_.find(incarnation_in(text_at(wait, "peer")));
        return found == workers_.end() ? nullptr : &found->second;
    }

    // Gives the worker on the path at which a circle closes. A pipeline's path is too long for recursion.
    const Worker* explore(Worker& first) {
        for (Worker* next = &first; next || !path_.empty();) {
            if (next && next->state == Worker::on_path) return next;
            if (next && next->state == Worker::unseen) {
                next->state = Worker::on_path;
                path_.push_back(next);
            }
            next = nullptr;
            if (path_.empty()) break;
            Worker& last = *path_.back();
            if (last.next_wait < last.waits.size()) {
                next = awaited(*last.waits[last.next_wait++]);
            } else {
                last.state = Worker::cleared;
                path_.pop_back();
            }
        }
        return nullptr;
    }

    Json describe_circle(const Worker& start) const {
        Json steps = Json::array();
        for (auto at = std::ranges::find(path_, &start); at != path_.end(); ++at) {
            const Json& process = *(*at)->process;
            const Json& next = *(at + 1 == path_.end() ? start : *at[1]).process;
            const Json& wait = *(*at)->waits[(*at)->next_wait - 1];
            steps.push_back({{"pid", process.at("pid")},
                             {"waits_for", next.at("pid")},
                             {"wait", wait},
                             {"process", show_process_name(process)},
                             {"awaited", show_process_name(next)},
                             {"operation", show_operation(process, wait)}});
        }
        return steps;
    }

    std::map<std::string, Worker> workers_;
    std::vector<Worker*> path_;
};

Json find_cycle_among_still(Json processes, bool if_unknown) {
    for (Json& process : processes) {
        for (Json& worker : process.at("workers")) {
            if (worker.value("still", if_unknown)) continue;
            worker.at("waits").clear();
            worker.erase("other_peers");
        }
    }
    return find_cycle(processes);
}

uint64_t traffic_of(const Json& worker) {
    uint64_t sum = 0;
    for (const auto& counter : worker.at("counters").items()) {
        for (const char* kind :
             {".messages_sent", ".messages_received", ".bytes_sent", ".bytes_received", ".rma_operations"}) {
            if (counter.key().ends_with(kind)) sum += counter.value().get<uint64_t>();
        }
    }
    return sum;
}

}  // namespace

std::vector<const Json*> known_waits(const Json& worker) {
    std::vector<const Json*> waits;
    for (const Json& wait : worker.at("waits")) waits.push_back(&wait);
    if (!worker.contains("other_peers")) return waits;
    for (const Json& wait : worker.at("other_peers")) waits.push_back(&wait);
    return waits;
}

std::vector<std::string> find_cut_short(const Json& processes) {
    const auto may_hide_a_deadlock = [](const Json& worker) {
        // An older library does not say whom the waits that it omits are for.
        const char* omitted = worker.contains("other_peers") ? "other_peers_omitted" : "waits_omitted";
        return worker.value(omitted, uint64_t{0}) > 0 && worker.value("still", true);
    };
    std::vector<std::string> names;
    for (const Json& process : processes) {
        if (std::ranges::any_of(process.at("workers"), may_hide_a_deadlock))
            names.push_back(show_process_name(process));
    }
    return names;
}

Json find_cycle(const Json& processes) { return WaitGraph(processes).find_cycle(); }

void mark_still(const Json& earlier, Json& processes) {
    std::set<std::pair<std::string, uint64_t>> before;
    for (const Json& process : earlier) {
        for (const Json& worker : process.at("workers"))
            before.emplace(text_at(worker, "incarnation"), traffic_of(worker));
    }
    for (Json& process : processes) {
        for (Json& worker : process.at("workers")) {
            worker["still"] = before.contains({text_at(worker, "incarnation"), traffic_of(worker)});
        }
    }
}

Json find_deadlock(Json processes) { return find_cycle_among_still(std::move(processes), false); }

Json find_possible_deadlock(Json processes) { return find_cycle_among_still(std::move(processes), true); }

}  // namespace weir::tool
