// weir stat: what live processes use and what they wait for.
#include <map>
#include <nlohmann/json.hpp>

#include "tools/library.hpp"
#include "tools/process.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr size_t rows_shown = 20;

std::string text_at(const Json& object, const char* key) { return object.at(key).get<std::string>(); }
uint64_t number_at(const Json& object, const char* key) { return object.at(key).get<uint64_t>(); }

// MPI packs several fields into a tag, which read best in hexadecimal.
std::string show_tag(uint64_t tag) { return tag < 1 << 16 ? std::to_string(tag) : fmt::format("{:#x}", tag); }

// A budget is three counters: NAME.used, NAME.peak and NAME.limit.
std::optional<std::pair<std::string, std::string>> as_budget(const std::string& name, const Json& counters) {
    const size_t dot = name.rfind('.');
    if (dot == std::string::npos) return std::nullopt;
    const std::string budget = name.substr(0, dot), part = name.substr(dot + 1);
    if ((part != "used" && part != "peak" && part != "limit") || !counters.contains(budget + ".limit"))
        return std::nullopt;
    return std::pair(budget, part);
}

void section(Report& report, std::string_view alignment, std::vector<Row> rows, uint64_t omitted = 0) {
    if (rows.size() == 1) return;
    report.line("");
    report.table(alignment, std::move(rows));
    if (omitted > 0) report.line("  and {} more", omitted);
}

void show_waits(const Json& worker, bool all, Report& report) {
    std::vector<Json> waits = worker.at("waits");
    // The oldest come first, but MPI's standing receives from anybody are old and explain little.
    std::stable_partition(waits.begin(), waits.end(),
                          [](const Json& wait) { return wait.at("peer") != "any"; });
    waits.resize(all ? waits.size() : std::min(waits.size(), rows_shown));
    std::vector<Row> rows = {{"waiting", "for", "peer", "tag", "ignoring", "bytes", "until"}};
    for (const Json& wait : waits) {
        const std::string operation = text_at(wait, "operation"), ceiling = text_at(wait, "ceiling");
        const bool tagged = operation == "send" || operation == "receive";
        rows.push_back({operation, show_time(wait.at("seconds").get<double>() * second),
                        text_at(wait, "peer"), tagged ? show_tag(number_at(wait, "tag")) : "",
                        number_at(wait, "ignore") ? fmt::format("{:#x}", number_at(wait, "ignore")) : "",
                        std::to_string(number_at(wait, "bytes")),
                        text_at(wait, "waiting_for") + (ceiling.empty() ? "" : " (behind " + ceiling + ")")});
    }
    if (waits.empty()) report.line("  It waits for nothing.");
    section(report, "<><>>><", rows,
            worker.at("waits").size() - waits.size() + number_at(worker, "waits_omitted"));

    const Json& unexpected = worker.at("unexpected");
    rows = {{"arrived, with no receive for it, from", "tag", "bytes"}};
    for (const Json& message : unexpected) {
        if (!all && rows.size() > rows_shown) break;
        rows.push_back({text_at(message, "peer"), show_tag(number_at(message, "tag")),
                        std::to_string(number_at(message, "bytes"))});
    }
    section(report, "<>>", rows, unexpected.size() + 1 - rows.size());
}

void show_counters(const Json& counters, bool all, Report& report) {
    std::vector<Row> budgets = {{"budget", "used", "peak", "limit", ""}}, others = {{"counter", "value"}};
    for (const auto& counter : counters.items()) {
        const auto budget = as_budget(counter.key(), counters);
        if (!budget && (all || counter.value() != 0))
            others.push_back({counter.key(), counter.value().dump()});
        if (!budget || budget->second != "limit") continue;
        const std::string& name = budget->first;
        const auto part = [&](const char* suffix) { return counters.value(name + suffix, uint64_t{0}); };
        const auto show = [&](const char* suffix) {
            return name == "pinned" || name == "unexpected" ? show_bytes(part(suffix))
                                                            : std::to_string(part(suffix));
        };
        budgets.push_back({name, show(".used"), show(".peak"), show(".limit"),
                           part(".used") >= part(".limit")   ? "at its ceiling"
                           : part(".peak") >= part(".limit") ? "has reached its ceiling"
                                                             : ""});
    }
    section(report, "<>>><", budgets);
    section(report, "<>", others);
}

// Follows "waits for" from each worker until it comes back to one that it has passed.
class WaitGraph {
public:
    explicit WaitGraph(const Json& processes) {
        for (const Json& process : processes) {
            for (const Json& worker : process.at("workers"))
                workers_[text_at(worker, "incarnation")] = {&process, &worker};
        }
    }

    // Each step is a process and its wait for the next.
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

    // A peer reads "worker INCARNATION ...".
    Worker* awaited(const Json& wait) {
        const std::vector<std::string> words = split(text_at(wait, "peer"), ' ');
        const auto found = words.size() < 2 ? workers_.end() : workers_.find(words[1]);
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
                             {"wait", wait}});
            if (explore(*next)) return true;
            path_.erase(path_.size() - 1);
        }
        worker.state = Worker::cleared;
        return false;
    }

    std::map<std::string, Worker> workers_;
    Json path_ = Json::array();
};

void show_cycle(const Json& cycle, Report& report) {
    if (cycle.empty()) return;
    report.line(
        "These wait for each other. Unless one of them has other work to do first, that is a deadlock:");
    for (const Json& step : cycle) {
        const Json& wait = step.at("wait");
        report.line("  pid {} has waited {} for pid {}, in a {} with tag {}", number_at(step, "pid"),
                    show_time(wait.at("seconds").get<double>() * second), number_at(step, "waits_for"),
                    text_at(wait, "operation"), show_tag(number_at(wait, "tag")));
    }
}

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
            if (const auto budget = as_budget(name, counters)) {
                add("budget_" + budget->second, who + ",budget=\"" + metric_word(budget->first) + "\"",
                    counter.value());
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
        const auto endings = {"_sent",     "_received",  "_operations", "ma_bytes",
                              ".connects", ".evictions", ".lost",       ".takeovers"};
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

void stat(const StatOptions& options, Report& report) {
    Json processes = Json::array();
    std::vector<std::string> failures;
    for (const int pid : options.pids) {
        try {
            const Json answer =
                Json::parse(report_text([&](char** text) { return weir_report_process(pid, text); }));
            processes.push_back({{"pid", pid},
                                 {"name", first_line(fmt::format("/proc/{}/comm", pid))},
                                 {"workers", answer.at("workers")}});
        } catch (const Error& error) {
            failures.emplace_back(error.what());
        }
    }
    if (!failures.empty()) report.error(join(failures, "; "));
    const Json cycle = WaitGraph(processes).find_cycle();
    report.json().update({{"processes", processes}, {"cycle", cycle}});

    Metrics metrics;
    for (const Json& process : processes) {
        for (const Json& worker : process.at("workers")) {
            if (options.prometheus) {
                metrics.add_worker(number_at(process, "pid"), worker);
                continue;
            }
            report.line("pid {} ({}), worker {}", number_at(process, "pid"), text_at(process, "name"),
                        text_at(worker, "incarnation"));
            show_waits(worker, options.all, report);
            show_counters(worker.at("counters"), options.all, report);
            report.line("");
        }
    }
    options.prometheus ? metrics.print(report) : show_cycle(cycle, report);
}

}  // namespace weir::tool
