#include "lib/report/counters.hpp"

#include "lib/base/best_effort.hpp"
#include "lib/worker.hpp"

namespace weir {
namespace {

template <typename Keep>
void collect(weir_sink* sink, Keep&& keep) noexcept {
    best_effort([&] { keep(static_cast<Collector&>(*sink)); });
}

void add_gauge(Counters& counters, const std::string& name, const Gauge& gauge) {
    counters.insert(
        counters.end(),
        {{name + ".used", gauge.used}, {name + ".peak", gauge.peak}, {name + ".limit", gauge.limit}});
}

// What a transport has carried includes its cold links' part.
void add_rail(Counters& counters, const std::string& name, const Rail::Counters& own,
              const Rail::Counters& cold, const Gauge& connections) {
    counters.insert(counters.end(),
                    {{name + ".messages_sent", own.messages_sent + cold.messages_sent},
                     {name + ".messages_received", own.messages_received + cold.messages_received},
                     {name + ".bytes_sent", own.bytes_sent + cold.bytes_sent},
                     {name + ".bytes_received", own.bytes_received + cold.bytes_received},
                     {name + ".rma_operations", own.rma_operations + cold.rma_operations},
                     {name + ".rma_bytes", own.rma_bytes + cold.rma_bytes},
                     {name + ".rdma_bytes", own.rdma_bytes},
                     {name + ".connects", own.connects},
                     {name + ".evictions", own.evictions}});
    counters.emplace_back(name + ".single_copy_bytes",
                          own.fetched_bytes + cold.fetched_bytes + own.deposited_bytes);
    counters.emplace_back(name + ".deposited_bytes", own.deposited_bytes);
    add_gauge(counters, name + ".connections", connections);
}

void add_ports(Counters& counters, Rail& rail) {
    const std::vector<Rail::PortCounters> totals = rail.port_totals();
    for (size_t at = 0; at < rail.ports().size(); ++at) {
        const std::string name = fmt::format("rails.{}.", rail.ports()[at].name);
        const Rail::PortCounters& own = totals[at];
        counters.insert(counters.end(), {{name + "links", own.links},
                                         {name + "connects", own.connects},
                                         {name + "breaks", own.breaks},
                                         {name + "bytes_sent", own.bytes_sent},
                                         {name + "bytes_received", own.bytes_received},
                                         {name + "striped_bytes", own.striped_bytes}});
        counters.emplace_back("striped_bytes", own.striped_bytes);
    }
}

// A transport's counters are the sums over its rails.
void add_up(Counters& counters, const Counters& more) {
    for (const auto& [name, value] : more) {
        const auto found = std::ranges::find(counters, name, &Counters::value_type::first);
        found == counters.end() ? void(counters.emplace_back(name, value)) : void(found->second += value);
    }
}

void add_cold_rail(Counters& counters, const Rail& rail) {
    const std::string& name = rail.name();
    add_gauge(counters, name + ".cold", rail.connections());
    counters.insert(counters.end(), {{name + ".cold.messages_sent", rail.counters.messages_sent},
                                     {name + ".cold.opened", rail.counters.connects},
                                     {name + ".cold.evictions", rail.counters.evictions},
                                     {name + ".promotions", rail.warm().counters.promotions}});
}

}  // namespace

Collector::Collector()
    : weir_sink{.size = sizeof(weir_sink),
                .number =
                    [](weir_sink* sink, const char* name, uint64_t value) {
                        collect(sink, [&](Collector& to) { to.numbers.emplace_back(name, value); });
                    },
                .fact =
                    [](weir_sink* sink, const char* device, const char* name, const char* value) {
                        collect(sink, [&](Collector& to) { to.facts.push_back({device, name, value}); });
                    },
                .problem =
                    [](weir_sink* sink, const char* problem, const char* fix) {
                        collect(sink, [&](Collector& to) { to.problems.emplace_back(problem, fix); });
                    }} {}

Counters read_counters(Worker& worker) {
    Counters counters{{"striped_bytes", 0}};
    Context& context = worker.context;
    bool has_self = false;
    for (const auto& rail : worker.rails) {
        const bool is_self = worker.rails.is_to_self(*rail);
        if (!is_self && !rail->carries_data()) continue;
        has_self |= is_self;
        const std::string& name = rail->name();
        Counters own;
        add_rail(own, name, rail->totals(), rail->cold() ? rail->cold()->totals() : Rail::Counters{},
                 rail->connections());
        if (rail->cold()) add_cold_rail(own, *rail->cold());
        Collector collector;
        rail->report(collector);
        for (const auto& [own_name, value] : collector.numbers)
            own.emplace_back(fmt::format("{}.{}", name, own_name), value);
        add_ports(own, *rail);
        add_up(counters, own);
    }
    if (!has_self) add_rail(counters, "self", {}, {}, {.limit = 1});

    add_gauge(counters, "unexpected", worker.credits.payload);
    add_gauge(counters, "envelopes", worker.credits.holds.envelopes);
    add_gauge(counters, "retained", worker.retained());
    add_gauge(counters, "operations", worker.operations.gauge);
    add_gauge(counters, "guests", worker.peers.guests);
    add_gauge(counters, "pinned", {context.budget->limit(), context.budget->used(), context.budget->peak()});
    Registrar::Counters cache{};
    for (const Registrar* registrar : context.drivers.registrars()) {
        const Registrar::Counters own = registrar->counters();
        cache = {cache.made + own.made, cache.hits + own.hits, cache.invalidated + own.invalidated,
                 cache.evicted + own.evicted};
    }
    counters.insert(counters.end(), {{"peers.known", worker.peers.known()},
                                     {"peers.dormant", worker.peers.dormant()},
                                     {"peers.lost", worker.sessions.counters().lost},
                                     {"sessions.resumed", worker.sessions.counters().resumed},
                                     {"sessions.replayed", worker.sessions.counters().replayed},
                                     {"registrations.made", cache.made},
                                     {"registrations.hits", cache.hits},
                                     {"registrations.invalidated", cache.invalidated},
                                     {"registrations.evicted", cache.evicted},
                                     {"caretaker.takeovers", context.progress_thread.takeovers()}});
    return counters;
}

}  // namespace weir
