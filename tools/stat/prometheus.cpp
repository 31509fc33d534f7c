// Counters and waits as Prometheus's metrics.
#include <map>

#include "tools/stat/stat.hpp"

namespace weir::tool {
namespace {

std::string metric_word(std::string text) {
    std::replace_if(
        text.begin(), text.end(), [](unsigned char c) { return !std::isalnum(c); }, '_');
    return text;
}

// Prometheus wants the samples of one metric together, under its type.
class Metrics {
public:
    void add_worker(uint64_t pid, const Json& worker) {
        const std::string who =
            fmt::format(R"(pid="{}",worker="{}")", pid, metric_word(text_at(worker, "incarnation")));
        const Json& counters = worker.at("counters");
        for (const auto& counter : counters.items()) {
            const std::string& name = counter.key();
            if (const auto budget = as_budget_counter(name, counters)) {
                add("budget_" + budget->part, who + ",budget=\"" + metric_word(budget->name) + "\"",
                    counter.value());
            } else if (const auto rail = as_rail_counter(name)) {
                add("rail_" + metric_word(rail->part) + (rail->part == "links" ? "" : "_total"),
                    who + ",rail=\"" + metric_word(rail->name) + "\"", counter.value());
            } else {
                add(metric_word(name) + (only_rises(name) ? "_total" : ""), who, counter.value());
            }
        }
        double longest = 0;
        for (const Json& wait : worker.at("waits"))
            longest = std::max(longest, wait.at("seconds").get<double>());
        add("waits", who, worker.at("waits").size() + number_at(worker, "waits_omitted"));
        add("longest_wait_seconds", who, longest);
    }

    void print(Report& report) const {
        for (const auto& [name, samples] : samples_) {
            report.line("# TYPE {} {}", name, name.ends_with("_total") ? "counter" : "gauge");
            for (const std::string& sample : samples) report.line("{}{}", name, sample);
        }
    }

private:
    // A transport's own counters may go either way, and so count as gauges.
    static bool only_rises(const std::string& name) {
        const auto endings = {"_sent",     "_received",  "_operations", ".rma_bytes", ".rdma_bytes",
                              ".connects", ".evictions", ".lost",       ".takeovers", "striped_bytes"};
        return name.starts_with("registrations.") ||
               std::any_of(endings.begin(), endings.end(),
                           [&](const char* ending) { return name.ends_with(ending); });
    }

    void add(const std::string& name, const std::string& labels, const Json& value) {
        samples_["weir_" + name].push_back("{" + labels + "} " + value.dump());
    }

    std::map<std::string, std::vector<std::string>> samples_;
};

}  // namespace

void print_metrics(const Json& processes, Report& report) {
    Metrics metrics;
    for (const Json& process : processes) {
        for (const Json& worker : process.at("workers"))
            metrics.add_worker(number_at(process, "pid"), worker);
    }
    metrics.print(report);
}

}  // namespace weir::tool
