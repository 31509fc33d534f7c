#include "tools/sweep/rank.hpp"

#include "tools/perf/bench.hpp"
#include "tools/process.hpp"

namespace weir::tool {
namespace {

constexpr uint64_t pair_depth = 16;

// Streams from every source and to every target at once. A send completes only when it is matched, so nothing
// piles up at a slow receiver. Each of a route's chains of sends ends with an empty message.
class Flood {
public:
    Flood(Endpoint& endpoint, std::span<const weir_peer> peers, uint64_t size)
        : endpoint_(endpoint),
          peers_(peers),
          outbound_(size),
          inbound_(size),
          readings_(peers.size()),
          bytes_(peers.size()) {}
    Flood(const Flood&) = delete;
    ~Flood() {
        if (outstanding_ == 0) return;
        for (const weir_peer peer : peers_) weir_peer_disconnect(endpoint_.worker(), peer);
        endpoint_.cancel_all(this);
    }

    void add_source(uint32_t rank) {
        for (int chain = 0; chain < chains; ++chain) receive(rank);
    }

    void add_target(uint32_t rank) {
        for (int chain = 0; chain < chains; ++chain) send(rank, outbound_.size());
    }

    std::vector<Reading> run(Time duration, Time patience) {
        const Time start = now();
        for (Time last_news = start; outstanding_ > 0;) {
            stop_if_interrupted();
            weir_completion completions[64];
            size_t count = 0;
            check(weir_poll(endpoint_.worker(), completions, std::size(completions), &count));
            const Time time = now();
            if (count > 0) last_news = time;
            if (time - last_news > patience) fail(WEIR_ERR_TIMEOUT, "nothing has moved within --timeout");
            for (const weir_completion& done : std::span(completions, count)) {
                --outstanding_;
                follow_up(done, time - start, duration);
            }
        }
        return readings_;
    }

private:
    static constexpr int chains = 4;
    static constexpr uint64_t tag = 1;

    void follow_up(const weir_completion& done, Time elapsed, Time duration) {
        const uint32_t rank = done.label;
        if (done.status != WEIR_OK) {
            readings_[rank].error = FixedText<224>(done.error);
        } else if (done.length > 0 && done.kind == WEIR_SEND) {
            send(rank, elapsed < duration ? outbound_.size() : 0);
        } else if (done.length > 0) {
            if (bytes_[rank] == 0)
                readings_[rank].transport = FixedText<16>(endpoint_.transport_to(peers_[rank]));
            bytes_[rank] += done.length;
            readings_[rank].bytes_per_second =
                static_cast<double>(bytes_[rank]) * second / std::max({elapsed, duration, Time{1}});
            receive(rank);
        }
    }

    void send(uint32_t rank, size_t length) {
        const weir_options options{.size = sizeof options, .flags = WEIR_MATCHED, .label = rank};
        check(weir_send(endpoint_.worker(), peers_[rank], tag, outbound_.data(), length, this, &options));
        ++outstanding_;
    }

    void receive(uint32_t rank) {
        const weir_options options{.size = sizeof options, .label = rank};
        check(weir_receive(endpoint_.worker(), peers_[rank], tag, inbound_.data(), inbound_.size(), this,
                           &options));
        ++outstanding_;
    }

    Endpoint& endpoint_;
    std::span<const weir_peer> peers_;
    Buffer outbound_;
    Buffer inbound_;
    std::vector<Reading> readings_;
    std::vector<uint64_t> bytes_;
    size_t outstanding_ = 0;
};

}  // namespace

Rank::Rank(const SweepOptions& options, Endpoint& endpoint, uint32_t rank, std::span<const Member> members)
    : options_(options), endpoint_(endpoint), rank_(rank) {
    for (const Member& member : members)
        peers_.push_back(member.takes_part() ? endpoint.add(member.address) : 0);
}

Reading Rank::measure_pair(const Order& order) try {
    const uint32_t partner = order.partner;
    if (order.cpu >= 0) pin_to(order.cpu);
    const auto run = [&](Trial trial, bool leads) {
        trial.warm_up_briefly();
        trial.warmup_duration = trial.duration / 4;
        const Bench::Role role = leads ? Bench::leader : Bench::follower;
        return Bench(endpoint_, peers_[partner], trial, role, to_time(options_.timeout_seconds)).run();
    };
    const Trial stream{.size = options_.size,
                       .send_depth = pair_depth,
                       .receive_depth = pair_depth,
                       .duration = to_time(options_.seconds)};
    Trial ping = stream;
    ping.latency = true;
    ping.size = 8;
    ping.iterations = options_.iterations;

    Reading reading;
    const bool goes_first = rank_ < partner;
    for (const bool leads : {goes_first, !goes_first}) {
        const Measurement pings = run(ping, leads), streamed = run(stream, leads);
        if (!leads) continue;
        reading.latency_ns = pings.latency->p50;
        reading.bytes_per_second = streamed.bytes_per_second();
    }
    reading.transport = FixedText<16>(endpoint_.transport_to(peers_[partner]));
    return reading;
} catch (const Error& error) {
    stop_if_interrupted();
    return {.error = FixedText<224>(error.what())};
}

std::vector<Reading> Rank::flood(Time duration) {
    Flood flood(endpoint_, peers_, options_.size);
    // Each rank begins with the one after it, so that they don't all begin with rank 0.
    for (size_t step = 1; step < peers_.size(); ++step) {
        const auto other = static_cast<uint32_t>((rank_ + step) % peers_.size());
        if (!peers_[other]) continue;
        if (is_in_pattern(options_, other, rank_)) flood.add_source(other);
        if (is_in_pattern(options_, rank_, other)) flood.add_target(other);
    }
    return flood.run(duration, duration + to_time(options_.timeout_seconds));
}

}  // namespace weir::tool
