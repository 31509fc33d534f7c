// The latency loops: one operation at a time.
#include <atomic>
#include <utility>

#include "tools/perf/bench.hpp"

namespace weir::tool {
namespace {

// Never zero, which is what the buffer starts as, and never the same twice running.
uint8_t marker_for(uint64_t number) { return 0x80 | number; }

}  // namespace

// Each reading of the clock ends one sample and begins the next, so no time goes uncounted. It is taken while
// the next operation travels, so it adds nothing either.
template <typename Start, typename Ended>
Latency Bench::time_each(Pacer& pacer, Start&& start, Ended&& ended) {
    const auto histogram = std::make_unique<Histogram>();
    Ticks last = ticks();
    bool more = pacer.more(tally_.posted, last);
    if (more) start();
    while (more) {
        more = pacer.more(tally_.posted, last);
        poll_until(ended);
        if (more) start();
        const Ticks time = ticks();
        histogram->add(time - std::exchange(last, time));
    }
    tell({.kind = Note::finished, .value = tally_.posted});
    return histogram->summary(nanoseconds_per_tick() / (trial_.is_ping_pong() ? 2 : 1));
}

Latency Bench::time_operations(Pacer& pacer) {
    switch (trial_.operation) {
        case Operation::send:
            return time_each(
                pacer, [&] { send_one(); }, [&] { return tally_.received == tally_.posted; });
        case Operation::write:
            return time_each(
                pacer, [&] { write_one(); }, [&] { return take_write(); });
        default:
            return time_each(
                pacer, [&] { fetch_one(); }, [&] { return tally_.completed == tally_.posted; });
    }
}

void Bench::echo() {
    const bool sends = trial_.operation == Operation::send;
    while (!tally_.peer_total) {
        poll();
        if (sends && tally_.received > tally_.posted) {
            send_one();
        } else if (!sends && take_write()) {
            write_one();
        }
    }
}

void Bench::send_one() {
    poll_until([&] { return tally_.completed == tally_.posted; });
    if (trial_.verify) fill_pattern(outbound(0), tally_.posted);
    while (!accepted(weir_send(worker_, peer_, 0, outbound(0).data(), trial_.size, this, &send_options_))) {
    }
    count_posted();
    if (tally_.expected - tally_.received < window_) expect(0);
}

// As in perftest, the target watches the last byte. The others need not have landed by then, so a write that
// is to be checked is made visible first, and its marker follows in a byte of its own.
void Bench::write_one() {
    const auto is_free = [&] { return tally_.completed == tally_.posted; };
    uint8_t* const message = outbound(0).data();
    poll_until(is_free);
    if (trial_.verify) {
        fill_pattern(outbound(0), tally_.posted);
    } else {
        message[trial_.size - 1] = marker_for(tally_.posted);
    }
    while (!accepted(
        weir_put(worker_, peer_, peer_key_, inbound_offset(0), message, trial_.size, this, &send_options_))) {
    }
    count_posted();
    if (!trial_.verify) return;
    poll_until(is_free);
    const uint8_t marker = marker_for(tally_.posted - 1);
    const weir_options options{.size = sizeof options, .flags = WEIR_INJECT | WEIR_QUIET};
    while (!accepted(
        weir_put(worker_, peer_, peer_key_, inbound_offset(0) + trial_.size, &marker, 1, this, &options))) {
    }
}

// False until the next one has arrived.
bool Bench::take_write() {
    uint8_t& marker = inbound(0).data()[trial_.verify ? trial_.size : trial_.size - 1];
    if (std::atomic_ref(marker).load(std::memory_order_acquire) != marker_for(tally_.received)) return false;
    if (trial_.verify) check_slot(0, tally_.received);
    ++tally_.received;
    return true;
}

void Bench::fetch_one() {
    while (!post_next(0)) {
    }
}

}  // namespace weir::tool
