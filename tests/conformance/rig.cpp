#include "tests/conformance/rig.hpp"

#include <algorithm>
#include <cstdlib>

namespace weir::test {
namespace {

// MAX_PINNED is a process's budget, and each worker here stands for a process.
Settings with_pinned_budgets(const Shape& shape) {
    Settings settings{"TRANSPORTS=" + transport()};
    if (std::getenv("WEIR_MAX_PINNED")) {
        static const uint64_t each = Job(1)[0].counter("pinned.limit");
        settings.push_back("MAX_PINNED=" + std::to_string(each * (shape.workers + shape.latecomers)));
    }
    settings.insert(settings.end(), shape.settings.begin(), shape.settings.end());
    return settings;
}

void audit_budgets(const Worker& worker) {
    const std::string budgets[]{"unexpected", "envelopes", "operations",
                                "guests",     "pinned",    transport() + ".connections"};
    if (has_cold_links(worker)) {
        EXPECT_LE(worker.counter(transport() + ".cold.peak"), worker.counter(transport() + ".cold.limit"));
    }
    for (const std::string& budget : budgets) {
        EXPECT_LE(worker.counter(budget + ".peak"), worker.counter(budget + ".limit")) << budget;
    }
}

void audit_transports(const Worker& worker) {
    for (const std::string other : {"shmem", "verbs", "tcp"}) {
        if (other == transport()) continue;
        uint64_t messages = 0;
        weir_worker_counter(worker, (other + ".messages_sent").c_str(), &messages);
        EXPECT_EQ(messages, 0U) << other << " carried messages in place of " << transport();
    }
}

}  // namespace

std::vector<size_t> threshold_sizes() {
    std::vector<size_t> sizes;
    for (size_t size = 0; size < 300; ++size) sizes.push_back(size);
    for (size_t power = 512; power <= 64 * KiB; power *= 2) {
        // A threshold lies below its power of two by the length of some headers.
        for (size_t size = power - 100; size <= power + 1; ++size) sizes.push_back(size);
    }
    for (const size_t power : {128 * KiB, 256 * KiB, MiB}) {
        sizes.insert(sizes.end(), {power - 1, power, power + 1});
    }
    return sizes;
}

const std::string& transport() {
    static const std::string name = [] {
        const char* given = std::getenv("WEIR_TRANSPORTS");
        std::string text = given ? given : "";
        if (text.empty() || text.find_first_of(", ") != std::string::npos) {
            throw std::runtime_error("set WEIR_TRANSPORTS to the one transport to test, such as verbs");
        }
        return text;
    }();
    return name;
}

bool has_cold_links(const Worker& worker) {
    uint64_t limit = 0;
    return weir_worker_counter(worker, (transport() + ".cold.limit").c_str(), &limit) == WEIR_OK;
}

Settings unless_set(const std::string& name, const std::string& value) {
    return std::getenv(("WEIR_" + name).c_str()) ? Settings{} : Settings{name + "=" + value};
}

size_t depth(const Worker& worker, size_t wanted) {
    const uint64_t budget = std::min(worker.counter("operations.limit"), worker.counter("envelopes.limit"));
    return std::min<uint64_t>(scaled(wanted), budget - 16);
}

void round_trip(Worker& one, Worker& other) {
    const uint64_t tag = 0xfe9ce;
    for (const auto& [from, to] : {std::pair(&one, &other), std::pair(&other, &one)}) {
        succeed({from->send(*to, tag, {}), to->receive(*from, tag, 0)});
    }
}

testing::AssertionResult mentions(const std::string& text, const std::string& word) {
    if (text.find(word) != std::string::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << '"' << text << "\" lacks \"" << word << '"';
}

Rig::Rig(const Shape& shape) : Job(shape.workers, with_pinned_budgets(shape), shape.flags) {}

Rig::~Rig() {
    for (const Worker& worker : *this) {
        if (!static_cast<weir_worker*>(worker)) continue;
        EXPECT_NO_THROW(audit_budgets(worker));
        EXPECT_NO_THROW(audit_transports(worker));
    }
}

}  // namespace weir::test
