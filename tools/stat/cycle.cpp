// Finds workers that wait for each other.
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
                workers_[text_at(worker, "incarnation")] = {&process, &worker};
        }
    }

    Json find_cycle() {
        for (auto& [incarnation, worker] : workers_) {
            if (explore(worker)) break;
        }
        return path_;
    }

private:
    struct Worker {
        const Json* process;
        const Json* report;
        enum { unseen, on_path, cleared } state = unseen;
        size_t depth = 0;
    };

    Worker* awaited(const Json& wait) {
        const auto found = workers_.find(incarnation_in(text_at(wait, "peer")));
        return found == workers_.end() ? nullptr : &found->second;
    }

    bool explore(Worker& worker) {
        if (worker.state == Worker::on_path) path_.erase(path_.begin(), path_.begin() + worker.depth);
        if (worker.state != Worker::unseen) return worker.state == Worker::on_path;
        worker.state = Worker::on_path;
        worker.depth = path_.size();
        for (const Json& wait : worker.report->at("waits")) {
            Worker* next = awaited(wait);
            if (!next) continue;
            path_.push_back({{"pid", worker.process->at("pid")},
                             {"waits_for", next->process->at("pid")},
                             {"wait", wait},
                             {"process", show_process_name(*worker.process)},
                             {"awaited", show_process_name(*next->process)},
                             {"operation", show_operation(*worker.process, wait)}});
            if (explore(*next)) return true;
            path_.erase(path_.size() - 1);
        }
        worker.state = Worker::cleared;
        return false;
    }

    std::map<std::string, Worker> workers_;
    Json path_ = Json::array();
};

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

Json find_deadlock(Json processes) {
    for (Json& process : processes) {
        for (Json& worker : process.at("workers")) {
            if (!worker.value("still", false)) worker.at("waits").clear();
        }
    }
    return find_cycle(processes);
}

}  // namespace weir::tool
