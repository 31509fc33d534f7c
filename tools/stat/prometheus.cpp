// Counters and waits as Prometheus's metrics.
#include <algorithm>
#include <map>

#include "tools/stat/stat.hpp"

namespace weir::tool {
namespace {

std::string metric_word(std::string text) {
    std::replace_if(
        text.begin(), text.end(), [](unsigned char c) { return !std::isalnum(c); }, '_');
    return text;
}

// Beside the budgets, these can fall. All others only rise.
bool is_level(const std::string& name) {
    const auto endings = {"peers.known",     "peers.dormant",  "links",
                          "receive_buffers", "xrc.initiators", "xrc.targets"};
    return std::ranges::any_of(endings, [&](const char* ending) { return name.ends_with(ending); });
}

// Prometheus wants the samples of one metric together, under its help and type.
class Metrics {
public:
    // The labels are those that a process will have again after a restart.
    void add_process(const Json& process) {
        std::string who = fmt::format(R"(process="{}")", metric_word(text_at(process, "name")));
        if (process.contains("rank")) who += fmt::format(R"(,rank="{}")", number_at(process, "rank"));
        const int copy = copies_[who]++;
        who += fmt::format(R"(,copy="{}")", copy);
        add("up", "1 if the process answered, and 0 if not.", who,
            int{!process.contains("error") && process.value("workers_silent", 0) == 0});
        add("pid", "The id of the process.", who, process.at("pid"));
        size_t index = 0;
        for (const Json& worker : process.value("workers", Json::array()))
            add_worker(fmt::format(R"({},worker="{}")", who, index++), worker);
    }

    void print(Report& report) const {
        for (const auto& [name, family] : families_) {
            report.line("# HELP {} {}", name, family.help);
            report.line("# TYPE {} {}", name, name.ends_with("_total") ? "counter" : "gauge");
            for (const std::string& sample : family.samples) report.line("{}{}", name, sample);
        }
    }

private:
    struct Family {
        std::string help;
        std::vector<std::string> samples;
    };

    void add_worker(const std::string& who, const Json& worker) {
        const Json& counters = worker.at("counters");
        for (const auto& counter : counters.items()) add_counter(who, counter.key(), counters);
        double longest = 0;
        for (const Json& wait : worker.at("waits"))
            longest = std::max(longest, wait.at("seconds").get<double>());
        add("waits", "Operations that have not completed.", who,
            worker.at("waits").size() + number_at(worker, "waits_omitted"));
        add("longest_wait_seconds", "The age of the oldest operation that has not completed.", who, longest);
    }

    void add_counter(const std::string& who, const std::string& name, const Json& counters) {
        const Json& value = counters.at(name);
        const char* const suffix = is_level(name) ? "" : "_total";
        if (const auto budget = as_budget_counter(name, counters)) {
            const char* help = budget->part == "used"   ? "How much of a budget is in use."
                               : budget->part == "peak" ? "The most of a budget that has been in use."
                                                        : "The ceiling of a budget.";
            add("budget_" + budget->part, help,
                fmt::format(R"({},budget="{}")", who, metric_word(budget->name)), value);
        } else if (const auto rail = as_rail_counter(name)) {
            add("rail_" + metric_word(rail->part) + suffix,
                fmt::format("A rail's {}; see weir(7).", rail->part),
                fmt::format(R"({},rail="{}")", who, metric_word(rail->name)), value);
        } else {
            add(metric_word(name) + suffix, fmt::format("A worker's {}; see weir(7).", name), who, value);
        }
    }

    void add(const std::string& name, const std::string& help, const std::string& labels, const Json& value) {
        Family& family = families_["weir_" + name];
        family.help = help;
        family.samples.push_back("{" + labels + "} " + value.dump());
    }

    std::map<std::string, Family> families_;
    std::map<std::string, int> copies_;  // of each name and rank
};

}  // namespace

// In the order of their ids, so that one which falls silent keeps its labels.
void print_metrics(const Census& census, Report& report) {
    std::multimap<uint64_t, const Json*> processes;
    for (const Json* list : {&census.processes, &census.silent}) {
        for (const Json& process : *list) processes.emplace(number_at(process, "pid"), &process);
    }
    Metrics metrics;
    for (const auto& [pid, process] : processes) metrics.add_process(*process);
    metrics.print(report);
}

}  // namespace weir::tool
