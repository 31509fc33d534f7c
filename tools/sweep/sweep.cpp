// weir sweep. The ranks meet rank 0 by name over TCP, and it directs them from there, so a route that fails
// is a finding and not the end.
#include <list>

#include "tools/adapter.hpp"
#include "tools/json.hpp"
#include "tools/perf/bench.hpp"
#include "tools/ports.hpp"
#include "tools/process.hpp"
#include "tools/sweep/rank.hpp"
#include "tools/sweep/survey.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr uint64_t sweep_protocol = 0x7765'6972'7377'0003;  // "weirsw", and a version
constexpr uint32_t most_ranks = 1024;                       // the results grow with its square
constexpr int retests = 2;

using Pair = std::pair<uint32_t, uint32_t>;

struct Place {
    uint32_t rank;
    uint32_t size;
};

// MPI's variables come first: under mpirun in a batch job, Slurm's describe the job and not this process.
Place place_from_launcher() {
    constexpr std::pair<const char*, const char*> variables[] = {
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},
        {"SLURM_PROCID", "SLURM_NTASKS"}};
    for (const auto& [rank_name, size_name] : variables) {
        const char* rank_text = std::getenv(rank_name);
        const char* size_text = std::getenv(size_name);
        if (!rank_text || !size_text) continue;
        const uint64_t rank = parse_count(rank_text), size = parse_count(size_text);
        if (size < 2 || size > most_ranks) {
            fail(WEIR_ERR_LIMIT, "a sweep takes 2 to {} ranks, not {}: start one on each node", most_ranks,
                 size);
        }
        if (rank >= size)
            fail(WEIR_ERR_INVALID, "{} is {}, but {} is only {}", rank_name, rank, size_name, size);
        return {static_cast<uint32_t>(rank), static_cast<uint32_t>(size)};
    }
    fail(WEIR_ERR_INVALID, "start this under mpirun or srun with --meet HOST:PORT, or give --local N");
}

// Only rank 0 needs a rank's ports.
struct Entry {
    Member member;
    Ports ports;
};

// A rank that cannot open its worker stays to say so: if it ended, the launcher would end the rest.
Entry enter(const SweepOptions& options, Place place, std::optional<Endpoint>& endpoint) {
    Entry entry{{sweep_protocol, place.rank, place.size, {}, FixedText<64>(host_name())}};
    try {
        const Json host = survey_devices(options.settings);
        const std::optional<Adapter> adapter = options.local ? std::nullopt : chosen_adapter(host);
        if (adapter) entry.member.port_rate = adapter->bytes_per_second;
        entry.ports = Ports::of(host);
        entry.member.address = endpoint.emplace(options.settings).address();
    } catch (const Error& error) {
        entry.member.failure = FixedText<256>(error.what());
    }
    return entry;
}

// Every pair once, as a round-robin tournament: each stretch of half the ranks' number is disjoint.
std::vector<Pair> all_pairs(uint32_t size) {
    const uint32_t circle = size - 1 + size % 2;
    std::vector<Pair> pairs;
    for (uint32_t round = 0; round < circle; ++round) {
        if (circle < size) pairs.emplace_back(round, circle);
        for (uint32_t step = 1; step <= circle / 2; ++step) {
            pairs.emplace_back((round + step) % circle, (round + circle - step) % circle);
        }
    }
    return pairs;
}

Time duration_of(const Order& order, const SweepOptions& options) {
    return order.kind == Order::flood ? to_time(options.seconds) : 0;
}

// Any rank but 0.
void follow(const SweepOptions& options, Place place, const std::string& name) {
    MeetingPoint meeting(options.settings);
    std::optional<Endpoint> endpoint;
    const weir_peer director = meeting.call(name, enter(options, place, endpoint), options.timeout_seconds);
    std::vector<Member> members(place.size);
    meeting.receive_all(director, std::span(members));
    if (!endpoint) {
        meeting.receive<Order>(director);  // its only order is to stop
        return;
    }
    Rank rank(options, *endpoint, place.rank, members);
    for (Order order; (order = meeting.receive<Order>(director)).kind != Order::stop;) {
        if (order.partner >= place.size) fail(WEIR_ERR_PROTOCOL, "rank 0 named a rank that does not exist");
        if (order.kind == Order::pair) {
            meeting.send(director, rank.measure_pair(order));
        } else {
            const std::vector<Reading> readings = rank.flood(duration_of(order, options));
            meeting.send_all(director, std::span(readings));
        }
    }
}

// Rank 0.
class Director {
public:
    Director(Survey& survey, MeetingPoint& meeting, uint32_t size)
        : survey_(survey),
          options_(survey.options),
          meeting_(meeting),
          size_(size),
          followers_(size),
          ports_(size) {
        const std::vector<Member> members = assemble();
        if (endpoint_) rank_.emplace(options_, *endpoint_, 0, members);
    }

    const std::vector<Ports>& ports() const { return ports_; }

    void run() {
        if (options_.pattern == Pattern::pairs) {
            std::vector<Pair> pairs = all_pairs(size_);
            std::erase_if(pairs,
                          [&](Pair pair) { return !takes_part(pair.first) || !takes_part(pair.second); });
            measure(pairs, "measuring");
            for (int attempt = 0; attempt < retests; ++attempt) measure(slow_pairs(), "checking");
        } else {
            flood(Order::connect);
            flood(Order::flood);
        }
        for (uint32_t rank = 1; rank < size_; ++rank) meeting_.send(followers_[rank], Order{Order::stop});
    }

private:
    bool takes_part(uint32_t rank) const { return !survey_.left_out.contains(rank); }

    std::vector<Member> assemble() {
        std::vector<Member> members(size_);
        const auto admit = [&](const Entry& entry) {
            members[entry.member.rank] = entry.member;
            ports_[entry.member.rank] = entry.ports;
        };
        admit(enter(options_, {0, size_}, endpoint_));
        for (uint32_t present = 1; present < size_; ++present) {
            show_progress("waiting for the ranks", static_cast<double>(present) / size_);
            Entry entry;
            const weir_peer peer = greet(entry);
            const Member& member = entry.member;
            const std::string who = fmt::format("rank {} on {}", member.rank, member.host.str());
            if (member.version != sweep_protocol)
                fail(WEIR_ERR_PROTOCOL, "the ranks run different versions of weir");
            if (member.size != size_ || member.rank == 0 || member.rank >= size_ || followers_[member.rank]) {
                fail(WEIR_ERR_PROTOCOL, "{} belongs to another job: give each its own --meet port", who);
            }
            followers_[member.rank] = peer;
            admit(entry);
        }
        for (const Member& member : members) {
            survey_.hosts.push_back(member.host.str());
            survey_.port_rates.push_back(member.port_rate);
            if (!member.takes_part()) survey_.left_out[member.rank] = member.failure.str();
        }
        for (uint32_t rank = 1; rank < size_; ++rank) meeting_.send_all(followers_[rank], std::span(members));
        return members;
    }

    weir_peer greet(Entry& entry) try {
        return meeting_.answer(entry, after(options_.timeout_seconds));
    } catch (const Error& error) {
        if (error.status() != WEIR_ERR_TIMEOUT) throw;
        std::vector<std::string> missing;
        for (uint32_t rank = 1; rank < size_; ++rank) {
            if (!followers_[rank]) missing.push_back(std::to_string(rank));
        }
        fail(WEIR_ERR_TIMEOUT,
             "these ranks never came: {}; see that they can reach --meet, or raise --timeout",
             join(missing, ", "));
    }

    // Runs an exchange with a rank, and names the rank if it fails.
    template <typename Exchange>
    void with(uint32_t rank, Exchange&& exchange) try {
        exchange(followers_[rank]);
    } catch (const Error& error) {
        stop_if_interrupted();
        fail(error.status(), "{} left the sweep: {}", survey_.name_of(rank), error.what());
    }

    void record(uint32_t from, uint32_t to, const Reading& reading) {
        survey_.record({from, to, reading.transport.str(), reading.bytes_per_second, reading.latency_ns,
                        reading.error.str()});
    }

    // Takes the pairs in order, as many at a time as share no rank.
    void measure(const std::vector<Pair>& pairs, const char* doing) {
        for (size_t next = 0; next < pairs.size();) {
            show_progress(fmt::format("{} {}", doing, counted(pairs.size(), "pair")),
                          static_cast<double>(next) / pairs.size());
            std::map<uint32_t, Order> orders;
            for (; next < pairs.size() && orders.size() / 2 < options_.parallel; ++next) {
                const auto [one, other] = pairs[next];
                if (orders.contains(one) || orders.contains(other)) break;
                orders.emplace(one, Order{Order::pair, other, cpu_for(orders.size())});
                orders.emplace(other, Order{Order::pair, one, cpu_for(orders.size())});
            }
            measure_together(orders);
        }
    }

    // A launcher places its ranks. Local ones are placed here: two on one core would look like a slow cable.
    int cpu_for(size_t turn) const { return options_.local ? cpus_[turn % cpus_.size()] : -1; }

    void measure_together(const std::map<uint32_t, Order>& orders) {
        for (const auto& entry : orders) {
            if (entry.first != 0)
                with(entry.first, [&](weir_peer peer) { meeting_.send(peer, entry.second); });
        }
        for (const auto& [rank, order] : orders) {
            Reading reading;
            if (rank == 0) {
                reading = rank_->measure_pair(order);
            } else {
                with(rank, [&](weir_peer peer) { reading = meeting_.receive<Reading>(peer, deadline()); });
            }
            record(rank, order.partner, reading);
        }
    }

    // Noise passes, and a bad cable stays: what seemed slow is measured again, in other company.
    std::vector<Pair> slow_pairs() {
        survey_.judge();
        std::vector<Pair> pairs;
        for (const Route* route : survey_.slow) {
            if (route->error.empty() && !route->fell_back) pairs.emplace_back(route->from, route->to);
        }
        return pairs;
    }

    void flood(decltype(Order::kind) kind) {
        show_progress(kind == Order::flood ? "streaming" : "connecting", kind == Order::flood ? 0.5 : 0);
        const Order order{kind};
        for (uint32_t rank = 1; rank < size_; ++rank) {
            if (takes_part(rank)) with(rank, [&](weir_peer peer) { meeting_.send(peer, order); });
        }
        std::vector<Reading> readings(size_);
        if (rank_) readings = rank_->flood(duration_of(order, options_));
        for (uint32_t to = 0; to < size_; ++to) {
            if (!takes_part(to)) continue;
            const auto collect = [&](weir_peer peer) {
                meeting_.receive_all(peer, std::span(readings), deadline());
            };
            if (to != 0) with(to, collect);
            for (uint32_t from = 0; from < size_ && kind == Order::flood; ++from) {
                if (takes_part(from) && is_in_pattern(options_, from, to)) record(from, to, readings[from]);
            }
        }
    }

    // Longer than a rank's own patience, so that it can report a partner that is silent.
    Time deadline() const { return after(2 * options_.timeout_seconds + 8 * options_.seconds); }

    Survey& survey_;
    const SweepOptions& options_;
    MeetingPoint& meeting_;
    uint32_t size_;
    const std::vector<int> cpus_ = usable_cpus();
    std::optional<Endpoint> endpoint_;
    std::vector<weir_peer> followers_;
    std::vector<Ports> ports_;
    std::optional<Rank> rank_;
};

void direct(const SweepOptions& options, uint32_t size, Report& report) {
    OutputFile page(options.html);
    MeetingPoint meeting(options.settings, options.local ? "127.0.0.1:0" : options.meet);
    const std::string name = fmt::format("127.0.0.1:{}", meeting.port());
    Survey survey{options};
    if (!options.baseline.empty()) survey.baseline = read_earlier_sweep(options);
    std::optional<Director> director;
    std::list<Child> children;  // after the director, so that on a failure they end before they can complain
    for (uint32_t rank = 1; rank < options.local; ++rank)
        children.emplace_back([&] { follow(options, {rank, size}, name); });

    director.emplace(survey, meeting, size);
    try {
        director->run();
        for (Child& child : children) child.wait();
    } catch (const Error& error) {
        report.error(error.what());  // what has been measured is still worth having
    }
    survey.judge();
    report_survey(survey, director->ports(), report);
    if (page) page.write(heat_map(survey));
}

SweepOptions completed(SweepOptions options, uint32_t size) {
    Trial{.size = options.size, .send_depth = 1, .receive_depth = 1}.validate();
    if (!(options.threshold > 1)) fail(WEIR_ERR_INVALID, "--threshold is a factor, and must be above 1");
    if (options.root >= size)
        fail(WEIR_ERR_INVALID, "--root is {}, but the last rank is {}", options.root, size - 1);
    if (options.seconds == 0) options.seconds = options.pattern == Pattern::pairs ? 0.05 : 1;
    // Ranks that wait for a core would look like a slow cable.
    if (options.parallel == 0)
        options.parallel = options.local ? std::max<size_t>(usable_cpus().size() / 2, 1) : size;
    if (options.local) options.settings = on_loopback(options.settings);
    options.settings = without_fallback(options.settings);
    return options;
}

}  // namespace

void sweep(const SweepOptions& typed, Report& report) {
    const Place place = typed.local ? Place{0, static_cast<uint32_t>(typed.local)} : place_from_launcher();
    if (place.rank != 0) report.leave_standard_output();
    if (!typed.local && typed.meet.empty()) {
        fail(WEIR_ERR_INVALID, "give --meet HOST:PORT, with rank 0's host and any port that is free there");
    }
    const SweepOptions options = completed(typed, place.size);
    catch_interrupts();
    place.rank == 0 ? direct(options, place.size, report) : follow(options, place, options.meet);
}

}  // namespace weir::tool
