// The bandwidth loops: many operations in flight, timed until the last has taken effect at the other end.
#include "tools/perf/bench.hpp"

namespace weir::tool {

void Bench::stream(Pacer& pacer, uint64_t iterations) {
    const bool checked_writes = trial_.verify && trial_.operation == Operation::write;
    uint64_t announced = 0;
    const auto advance = [&] {
        poll();
        give_credit();
        if (checked_writes && tally_.completed == tally_.posted && announced < tally_.posted) {
            announced = tally_.posted;
            tell({.kind = Note::written, .value = announced});
        }
    };

    while (pacer.more(tally_.posted, ticks())) {
        const uint64_t limit = std::min(stream_limit(), iterations);
        while (tally_.posted < limit && post_next(trial_.verify ? tally_.posted % slots_ : 0)) {
        }
        advance();
    }
    while (tally_.completed < tally_.posted) advance();

    if (trial_.operation == Operation::write && !checked_writes) {
        check(weir_flush(worker_, peer_, this, nullptr));
        --tally_.completed;  // the flush's completion makes up for this
        poll_until([&] { return tally_.completed == tally_.posted; });
    }
    tell({.kind = Note::finished, .value = tally_.posted});
    if (trial_.operation == Operation::send || checked_writes) {
        while (tally_.credit < tally_.posted) advance();
    }
}

// The end that is sent to, written or read keeps its worker turning until the other is done.
void Bench::absorb() {
    const bool counts_arrivals = trial_.operation == Operation::send;
    give_credit();
    while (!tally_.peer_total || (counts_arrivals && tally_.received < *tally_.peer_total)) {
        poll();
        give_credit();
    }
}

// Credit keeps a sender within the posted receives, as an adapter's flow control does for perftest.
void Bench::give_credit() {
    if (trial_.operation != Operation::send || tally_.received == tally_.credited) return;
    if (tally_.received - tally_.credited < window_ / 4 && tally_.received != tally_.peer_total) return;
    tally_.credited = tally_.received;
    tell({.kind = Note::credit, .value = tally_.credited});
}

// How many operations may have been posted by now.
uint64_t Bench::stream_limit() const {
    uint64_t limit = tally_.completed + trial_.send_depth;
    // Completions come in any order, so checked slots are reused only once all of them are free.
    if (trial_.verify) limit = (tally_.completed / slots_ + 1) * slots_;
    const bool needs_credit =
        trial_.operation == Operation::send || (trial_.verify && trial_.operation == Operation::write);
    return needs_credit ? std::min(limit, tally_.credit + window_) : limit;
}

// Either kind of atomic raises the slot's counter by one, and fetches what it was.
weir_status Bench::increment(uint64_t slot) {
    const uint64_t before = tally_.posted / slots_;
    const uint64_t operand = trial_.compare_swap ? before + 1 : 1;
    const weir_atomic_args atomic{.size = sizeof atomic,
                                  .op = trial_.compare_swap ? WEIR_ATOMIC_COMPARE_SWAP : WEIR_ATOMIC_ADD,
                                  .type = WEIR_UINT64,
                                  .operand = &operand,
                                  .compare = &before,
                                  .fetched = outbound(slot).data()};
    const weir_options options{.size = sizeof options, .label = static_cast<uint32_t>(slot)};
    message_in_slot_[slot] = tally_.posted;
    return weir_atomic(worker_, peer_, peer_key_, inbound_offset(slot), &atomic, this, &options);
}

bool Bench::post_next(uint64_t slot) {
    weir_status status;
    if (trial_.operation == Operation::atomic) {
        status = increment(slot);
    } else if (trial_.operation == Operation::read) {
        if (trial_.verify) std::memset(inbound(slot).data(), 0, trial_.size);
        message_in_slot_[slot] = tally_.posted;
        const weir_options options{.size = sizeof options, .label = static_cast<uint32_t>(slot)};
        status = weir_get(worker_, peer_, peer_key_, outbound_offset(slot), inbound(slot).data(), trial_.size,
                          this, &options);
    } else {
        if (trial_.verify) fill_pattern(outbound(slot), tally_.posted);
        const uint8_t* message = outbound(slot).data();
        status = trial_.operation == Operation::send
                     ? weir_send(worker_, peer_, 0, message, trial_.size, this, &send_options_)
                     : weir_put(worker_, peer_, peer_key_, inbound_offset(slot), message, trial_.size, this,
                                &send_options_);
    }
    if (!accepted(status)) return false;
    count_posted();
    return true;
}

}  // namespace weir::tool
