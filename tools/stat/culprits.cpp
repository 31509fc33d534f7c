// A job in a few lines: who is waited for, and by whom.
#include <algorithm>
#include <map>
#include <set>

#include "support/clock.hpp"
#include "tools/stat/stat.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr size_t culprits_shown = 5;
constexpr size_t ranges_shown = 8;

// Each is known by its name. One that was not asked has no report.
struct Party {
    const Json* report = nullptr;
    std::vector<std::pair<const Json*, const Json*>> waits_on_it;  // a process, and its wait
    std::set<std::string> waiters;
    bool waits_for_one = false;
    bool waits_for_any = false;
};
using Parties = std::map<std::string, Party>;

// A peer reads "worker INCARNATION (pid PID on HOST)", with a host's first 32 bytes.
std::string place_of(const Json& process) {
    return fmt::format("pid {} on {:.32}", number_at(process, "pid"), process.value("host", ""));
}

std::string place_in(const std::string& peer) {
    const size_t open = peer.rfind("(pid ");
    return open == std::string::npos || !peer.ends_with(')') ? peer
                                                             : peer.substr(open + 1, peer.size() - open - 2);
}

Parties find_parties(const Census& census) {
    Parties parties;
    std::map<std::string, std::string> places;  // by incarnation
    for (const Json& process : census.silent) parties[place_of(process)].report = &process;
    for (const Json& process : census.processes) {
        parties[place_of(process)].report = &process;
        for (const Json& worker : process.at("workers"))
            places[text_at(worker, "incarnation")] = place_of(process);
    }
    for (const Json& process : census.processes) {
        const std::string own = place_of(process);
        for (const Json& worker : process.at("workers")) {
            for (const Json* wait : known_waits(worker)) {
                const std::string peer = text_at(*wait, "peer");
                parties[own].waits_for_any |= peer == "any";
                if (peer == "any") continue;
                const auto known = places.find(incarnation_in(peer));
                Party& awaited = parties[known == places.end() ? place_in(peer) : known->second];
                awaited.waits_on_it.emplace_back(&process, wait);
                awaited.waiters.insert(own);
                parties[own].waits_for_one = true;
            }
        }
    }
    return parties;
}

// Directly, or through others.
std::vector<const Json*> all_waiters(const Parties& parties, const Party& culprit) {
    std::set<std::string> found = culprit.waiters;
    std::vector<const Json*> waiters;
    for (std::vector<std::string> left(found.begin(), found.end()); !left.empty();) {
        const Party& party = parties.at(left.back());
        left.pop_back();
        waiters.push_back(party.report);
        for (const std::string& next : party.waiters) {
            if (found.insert(next).second) left.push_back(next);
        }
    }
    return waiters;
}

// As in "ranks 0-4, 6".
std::string show_waiters(const std::vector<const Json*>& waiters) {
    const bool by_rank =
        std::ranges::all_of(waiters, [](const Json* each) { return each->contains("rank"); });
    std::set<uint64_t> numbers;
    for (const Json* each : waiters) numbers.insert(number_at(*each, by_rank ? "rank" : "pid"));
    std::vector<std::string> ranges;
    for (auto at = numbers.begin(); at != numbers.end();) {
        const uint64_t first = *at;
        uint64_t last = first;
        while (++at != numbers.end() && *at == last + 1) ++last;
        ranges.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
    }
    if (ranges.size() > ranges_shown) ranges.resize(ranges_shown), ranges.emplace_back("and more");
    return fmt::format("{}{} {}", by_rank ? "rank" : "pid", numbers.size() > 1 ? "s" : "",
                       join(ranges, ", "));
}

const char* explain(const Party& culprit, const Census& census) {
    if (!culprit.report) {
        return census.silent.empty() ? "was not asked: merge a report from its host"
                                     : "was not asked, or is in a process that does not answer";
    }
    if (culprit.report->value("workers_silent", 0) > 0) return "has a worker that does not answer";
    if (culprit.report->contains("error")) return "does not answer: it may be stopped";
    return culprit.waits_for_any ? "waits only for a message from anybody"
                                 : "waits for nothing in weir: it computes, or is blocked elsewhere";
}

}  // namespace

std::string incarnation_in(const std::string& peer) {
    const std::vector<std::string> words = split(peer, ' ');
    const auto label = std::ranges::find(words, "worker");
    return words.end() - label < 2 ? "" : label[1];
}

std::string show_process_name(const Json& process) {
    const std::string pid = fmt::format("pid {}", number_at(process, "pid"));
    const std::string place = process.contains("host") ? pid + " on " + text_at(process, "host") : pid;
    return process.contains("rank") ? fmt::format("rank {} ({})", number_at(process, "rank"), place) : place;
}

// weir's components keep the communicator in the top half. Other layouts read best in hexadecimal.
std::string show_tag(const Json& process, const Json& message) {
    const uint64_t tag = number_at(message, "tag");
    if (!process.value("open_mpi_tags", false))
        return tag < 1 << 16 ? std::to_string(tag) : fmt::format("{:#x}", tag);
    const auto own = static_cast<int32_t>(tag);
    const std::string text = own < 0                                ? "collective"
                             : message.value("ignore", uint64_t{0}) ? "any"
                                                                    : std::to_string(own);
    return tag >> 32 ? fmt::format("{} (communicator {})", text, tag >> 32) : text;
}

std::string show_operation(const Json& process, const Json& wait) {
    const std::string operation = text_at(wait, "operation");
    if (operation != "send" && operation != "receive")
        return (operation == "atomic" ? "an " : "a ") + operation;
    const std::string tag = show_tag(process, wait);
    return tag.starts_with("collective") ? "a " + tag : fmt::format("a {} with tag {}", operation, tag);
}

void report_culprits(const Census& census, bool as_text, Report& report) {
    const Parties parties = find_parties(census);
    std::vector<std::pair<std::vector<const Json*>, const Parties::value_type*>> culprits;
    for (const auto& each : parties) {
        if (!each.second.waits_for_one && !each.second.waiters.empty())
            culprits.emplace_back(all_waiters(parties, each.second), &each);
    }
    std::ranges::stable_sort(culprits, std::greater{}, [](const auto& each) { return each.first.size(); });
    if (as_text) {
        report.line(
            "{} answered. {} of them wait for a peer, and {} only for a message from anybody.",
            census.processes.size(),
            std::ranges::count_if(parties, [](const auto& each) { return each.second.waits_for_one; }),
            std::ranges::count_if(parties, [](const auto& each) {
                return each.second.waits_for_any && !each.second.waits_for_one;
            }));
    }
    Json& list = report.json()["awaited"] = Json::array();
    for (const auto& [waiters, culprit] : culprits) {
        const auto& [place, party] = *culprit;
        const std::string name = party.report ? show_process_name(*party.report) : place;
        list.push_back({{"process", name}, {"state", explain(party, census)}, {"waiters", waiters.size()}});
        if (party.report && party.report->contains("rank")) list.back()["rank"] = party.report->at("rank");
        if (!as_text || list.size() > culprits_shown) continue;
        const auto& [process, wait] = *std::ranges::max_element(party.waits_on_it, {}, [](const auto& each) {
            return each.second->at("seconds").template get<double>();
        });
        report.line("{} {}.", name, explain(party, census));
        report.line("  It holds up {}.", show_waiters(waiters));
        report.line("  {} has waited {} for it, in {}.", show_process_name(*process),
                    show_time(wait->at("seconds").get<double>() * second), show_operation(*process, *wait));
    }
    if (as_text && list.size() > culprits_shown)
        report.line("{} more are waited for.", list.size() - culprits_shown);
}

}  // namespace weir::tool
