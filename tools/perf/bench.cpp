// What every measurement shares. A round goes: both ends say `ready`; whoever posts operations says
// `finished` after the last; both give their `verdict`.
#include "tools/perf/bench.hpp"

#include <utility>

#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr uint32_t note_label = UINT32_MAX;  // any other label is a slot
constexpr uint64_t most_depth = 65536;
constexpr uint64_t verified_bytes_in_flight = 32 << 20;

// A slot is a whole number of cache lines, with a byte to spare for a write's marker.
uint64_t stride_for(const Trial& trial) { return (trial.size + 64) / 64 * 64; }

uint64_t slots_for(const Trial& trial) {
    if (!trial.verify || trial.latency) return 1;
    return std::clamp<uint64_t>(verified_bytes_in_flight / trial.size, 1, trial.send_depth);
}

weir_options send_options_for(const Trial& trial, bool quiet) {
    const bool must_be_visible = trial.verify && trial.operation == Operation::write;
    return {.size = sizeof(weir_options),
            .flags = quiet             ? WEIR_INJECT | WEIR_QUIET
                     : must_be_visible ? WEIR_DELIVERED
                                       : 0};
}

}  // namespace

void Trial::validate() const {
    if (size == 0 || size > largest_message) {
        fail(WEIR_ERR_INVALID, "a message must have 1 byte to {}, not {}", show_bytes(largest_message),
             show_bytes(size));
    }
    if (operation == Operation::atomic && size != sizeof(uint64_t)) {
        fail(WEIR_ERR_INVALID, "an atomic acts on one 8-byte word, so it takes no other size");
    }
    if (latency && bidirectional) fail(WEIR_ERR_INVALID, "-b is for the bandwidth modes only");
    if (operation > Operation::atomic || iterations == 0 || send_depth == 0 || receive_depth == 0 ||
        std::max(send_depth, receive_depth) > most_depth) {
        fail(WEIR_ERR_PROTOCOL, "the other end asked for a measurement that makes no sense");
    }
}

void Trial::warm_up_briefly() {
    warmup_iterations = std::min(iterations, std::clamp<uint64_t>((64 << 20) / size, 2, 10'000));
    warmup_duration = std::min(duration, 100 * millisecond);
}

Bench::Bench(Endpoint& endpoint, weir_peer peer, const Trial& trial, Role role, Time patience)
    : endpoint_(endpoint),
      worker_(endpoint.worker()),
      peer_(peer),
      trial_(trial),
      role_(role),
      patience_(patience),
      stride_(stride_for(trial)),
      slots_(slots_for(trial)),
      window_(trial.verify    ? slots_
              : trial.latency ? 2
                              : trial.receive_depth),
      quiet_(trial.size <= WEIR_INJECT_SIZE && trial.operation <= Operation::write && !trial.verify),
      send_options_(send_options_for(trial, quiet_)),
      buffer_(2 * slots_ * stride_),
      message_in_slot_(slots_) {
    if (trial.operation == Operation::send) return;
    weir_region* region = nullptr;
    check(weir_region_open(worker_, buffer_.data(), buffer_.size(), WEIR_ACCESS_READ | WEIR_ACCESS_WRITE,
                           nullptr, &region));
    region_.reset(region);
}

Bench::~Bench() {
    // After a failure, this takes the buffer back from the peer, and tells it not to wait.
    if (std::uncaught_exceptions() > 0) weir_peer_disconnect(worker_, peer_);
    endpoint_.cancel_all(this);
    endpoint_.cancel_all(&note_);
}

Measurement Bench::run(const Pacer::Watcher& watcher) {
    nanoseconds_per_tick();  // calibrates, before anybody is waiting
    if (trial_.warmup_iterations > 0) round(trial_.warmup_iterations, trial_.warmup_duration, {});
    return round(trial_.iterations, trial_.duration, watcher);
}

Measurement Bench::round(uint64_t iterations, Time duration, const Pacer::Watcher& watcher) {
    prepare();
    Measurement result{.bytes = trial_.size};
    Pacer pacer(iterations, duration, watcher);
    const bool posts = role_ == leader || trial_.bidirectional;
    if (posts) {
        if (trial_.latency) {
            result.latency = time_operations(pacer);
        } else {
            stream(pacer, iterations);
        }
        result.iterations = tally_.posted;
        result.seconds = pacer.elapsed_nanoseconds() / second;
        result.messages_per_second = static_cast<double>(result.iterations) / result.seconds;
    } else if (trial_.is_ping_pong()) {
        echo();
    }
    if (role_ == follower || trial_.bidirectional) absorb();

    tell({.kind = Note::verdict, .rate = result.messages_per_second, .damage = damage_});
    poll_until([&] { return tally_.verdict && tally_.completed == tally_.posted; });
    endpoint_.cancel_all(this);  // the receives that were posted ahead
    result.messages_per_second += tally_.verdict->rate;
    result.damage_here = damage_;
    result.damage_there = tally_.verdict->damage;
    return result;
}

void Bench::prepare() {
    tally_ = {};
    peer_ready_ = false;
    for (uint64_t slot = 0; slot < slots_; ++slot) {
        std::memset(inbound(slot).data(), 0, stride_);
        fill_pattern(outbound(slot), slot);
    }
    if (trial_.operation == Operation::send &&
        (role_ == follower || trial_.bidirectional || trial_.latency)) {
        for (uint32_t index = 0; index < window_; ++index) expect(index % slots_);
    }
    uint64_t key = 0;
    if (region_) check(weir_region_key(region_.get(), &key));
    listen();
    // The leader speaks last, so that the follower is polling by the time the clock starts.
    if (role_ == follower) tell({.kind = Note::ready, .value = key});
    poll_until([&] { return peer_ready_; });
    if (role_ == leader) tell({.kind = Note::ready, .value = key});
}

// A note must not wait for room, because it may be sent from within poll(). So it is not quiet.
void Bench::tell(const Note& note, uint32_t flags) {
    const weir_options options{
        .size = sizeof options, .flags = WEIR_INJECT | WEIR_UNTAGGED | flags, .label = note_label};
    check(weir_send(worker_, peer_, 0, &note, sizeof note, &note_, &options));
}

void Bench::listen() {
    const weir_options options{.size = sizeof options, .flags = WEIR_UNTAGGED, .label = note_label};
    check(weir_receive(worker_, peer_, 0, &note_, sizeof note_, &note_, &options));
}

void Bench::hear() {
    switch (note_.kind) {
        case Note::ready:
            peer_key_ = note_.value;
            peer_ready_ = true;
            break;
        case Note::credit: tally_.credit = note_.value; break;
        case Note::written:
            if (note_.value - tally_.received > slots_)
                fail(WEIR_ERR_PROTOCOL, "the other end overran its credit");
            for (; tally_.received < note_.value; ++tally_.received)
                check_slot(tally_.received % slots_, tally_.received);
            tell({.kind = Note::credit, .value = tally_.received});
            break;
        case Note::probe: break;
        case Note::finished: tally_.peer_total = note_.value; break;
        case Note::verdict: tally_.verdict = note_; return;  // the next note is the next round's
        default: fail(WEIR_ERR_PROTOCOL, "the other end sent a note that makes no sense");
    }
    listen();
}

void Bench::check_slot(uint64_t slot, uint64_t number) {
    // Each slot has a counter of its own at the target.
    if (trial_.operation == Operation::atomic)
        return damage_.check_word(outbound(slot), number / slots_, number);
    // What a read fetches stays the same, so there the slot is the seed.
    damage_.check_pattern(inbound(slot), trial_.operation == Operation::read ? slot : number, number);
}

void Bench::poll() {
    weir_completion completions[64];
    size_t count = 0;
    check(weir_poll(worker_, completions, std::size(completions), &count));
    if (count == 0) {
        if (++idle_polls_ % 1024 == 0) idle();
        return;
    }
    idle_polls_ = 0;
    for (const weir_completion& completion : std::span(completions, count)) {
        if (completion.status != WEIR_OK) [[unlikely]] {
            // A quiet send to an earlier peer of this worker may fail late.
            if (completion.peer == peer_) throw Error(completion.status, completion.error);
        } else if (completion.label == note_label) [[unlikely]] {
            if (completion.kind == WEIR_RECEIVE) hear();
        } else if (completion.kind == WEIR_RECEIVE) {
            ++tally_.received;
            if (trial_.verify) check_slot(completion.label, message_in_slot_[completion.label]);
            // In a ping-pong the next receive is posted while the answer travels.
            if (!trial_.latency) expect(completion.label);
        } else {
            ++tally_.completed;
            if (trial_.verify && (completion.kind == WEIR_GET || completion.kind == WEIR_ATOMIC)) {
                check_slot(completion.label, message_in_slot_[completion.label]);
            }
        }
    }
}

void Bench::idle() {
    stop_if_interrupted();
    if (idle_polls_ == 1024) {
        idle_since_ = now();
        probed_ = false;
    }
    const Time silence = now() - idle_since_;
    if (silence > patience_) {
        fail(WEIR_ERR_TIMEOUT, "the other end has been silent for {}: see that it runs, or raise --timeout",
             show_time(static_cast<double>(patience_)));
    }
    // One-sided traffic gives its target no completions, so a live peer is asked for one.
    if (silence > patience_ / 4 && !std::exchange(probed_, true)) tell({.kind = Note::probe}, WEIR_DELIVERED);
}

}  // namespace weir::tool
