// One measurement between two workers. The leader times it and says when it ends; the follower answers.
#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "tools/library.hpp"
#include "tools/perf/payload.hpp"
#include "tools/perf/timing.hpp"

namespace weir::tool {

inline constexpr uint64_t largest_message = uint64_t{1} << 32;

// What both ends must agree on. This travels.
struct Trial {
    Operation operation = Operation::send;
    uint32_t latency = 0;
    uint32_t bidirectional = 0;
    uint32_t verify = 0;
    uint64_t compare_swap = 0;  // an atomic is this, and not an addition
    uint64_t size = 0;
    uint64_t send_depth = 0;
    uint64_t receive_depth = 0;
    uint64_t iterations = unlimited;
    Time duration = never;
    uint64_t warmup_iterations = 0;
    Time warmup_duration = never;

    // Throws unless this is a trial that can be run.
    void validate() const;
    bool is_ping_pong() const {
        return latency && (operation == Operation::send || operation == Operation::write);
    }

    // Enough to connect, register and fill the caches, but brief.
    void warm_up_briefly();
};

struct Measurement {
    uint64_t bytes = 0;
    uint64_t iterations = 0;
    double seconds = 0;
    double messages_per_second = 0;
    std::optional<Latency> latency;
    Damage damage_here;
    Damage damage_there;

    double bytes_per_second() const { return messages_per_second * static_cast<double>(bytes); }
};

class Bench {
public:
    enum Role { leader, follower };

    // It fails when the peer has been silent for `patience`.
    Bench(Endpoint& endpoint, weir_peer peer, const Trial& trial, Role role, Time patience);
    Bench(const Bench&) = delete;
    ~Bench();

    Measurement run(const Pacer::Watcher& watcher = {});

private:
    // Control messages keep to the untagged queue, where their standing receive is not in the data's way.
    struct Note {
        enum : uint64_t { ready, credit, written, finished, verdict, probe } kind;
        uint64_t value;
        double rate;
        Damage damage;
    };

    // What the notes and completions of one round have told so far.
    struct Tally {
        uint64_t credit = 0;  // messages that the peer has taken in
        std::optional<uint64_t> peer_total;
        std::optional<Note> verdict;
        uint64_t posted = 0;
        uint64_t completed = 0;
        uint64_t expected = 0;  // receives posted
        uint64_t received = 0;
        uint64_t credited = 0;
    };

    Measurement round(uint64_t iterations, Time duration, const Pacer::Watcher& watcher);

    // latency.cpp
    template <typename Start, typename Ended>
    Latency time_each(Pacer& pacer, Start&& start, Ended&& ended);
    Latency time_operations(Pacer& pacer);
    void echo();
    void send_one();
    void write_one();
    bool take_write();
    void fetch_one();

    // stream.cpp
    void stream(Pacer& pacer, uint64_t iterations);
    void absorb();
    void give_credit();
    bool post_next(uint64_t slot);
    weir_status increment(uint64_t slot);
    uint64_t stream_limit() const;

    // bench.cpp
    void prepare();
    void tell(const Note& note, uint32_t flags = 0);
    void listen();
    void hear();
    void check_slot(uint64_t slot, uint64_t number);
    void poll();
    void idle();

    template <typename Condition>
    void poll_until(Condition&& condition) {
        while (!condition()) poll();
    }

    // Whether the operation was taken; if not, the worker has been polled and it can be offered again.
    bool accepted(weir_status status) {
        if (status == WEIR_OK) [[likely]]
            return true;
        if (status != WEIR_AGAIN) fail_call(status);
        poll();
        return false;
    }

    [[gnu::always_inline]] void expect(uint32_t slot) {
        const weir_options options{.size = sizeof options, .label = slot};
        check(weir_receive(worker_, peer_, 0, inbound(slot).data(), trial_.size, this,
                           slot == 0 ? nullptr : &options));
        message_in_slot_[slot] = tally_.expected++;
    }

    // Counts an operation that was taken. A quiet one is complete already.
    void count_posted() {
        ++tally_.posted;
        tally_.completed += quiet_;
    }

    // The two halves of the buffer have the same slots, and the peer's buffer the same layout.
    uint64_t inbound_offset(uint64_t slot) const { return slot * stride_; }
    uint64_t outbound_offset(uint64_t slot) const { return (slots_ + slot) * stride_; }
    Bytes inbound(uint64_t slot) const { return {buffer_.data() + inbound_offset(slot), trial_.size}; }
    Bytes outbound(uint64_t slot) const { return {buffer_.data() + outbound_offset(slot), trial_.size}; }

    Endpoint& endpoint_;
    weir_worker* const worker_;
    const weir_peer peer_;
    const Trial trial_;
    const Role role_;
    const Time patience_;
    const uint64_t stride_;
    const uint64_t slots_;   // one, as in perftest, unless each message in flight must be checked
    const uint64_t window_;  // receives kept posted
    const bool quiet_;       // sends and puts are small enough to need no completion
    const weir_options send_options_;
    Buffer buffer_;
    std::unique_ptr<weir_region, weir_status (*)(weir_region*)> region_{nullptr, weir_region_close};
    std::vector<uint64_t> message_in_slot_;
    uint64_t peer_key_ = 0;
    bool peer_ready_ = false;
    Note note_{};
    Tally tally_;
    Damage damage_;
    uint64_t idle_polls_ = 0;
    Time idle_since_ = 0;
    bool probed_ = false;  // since then
};

}  // namespace weir::tool
