#include "verbs/slots.hpp"

#include <algorithm>

namespace weir::verbs {
namespace {

// Each initiator keeps room for a target, by which its node's answers can come.
uint32_t weight(Use use) { return use == Use::initiator ? 2 : 1; }

}  // namespace

Slots::Slots(const weir_host& host, const Sizes& sizes)
    : limit_(sizes.queue_pairs),
      remedy_(sizes.few_pinnable ? "`ulimit -l` and WEIR_MAX_PINNED" : "WEIR_MAX_CONNECTIONS"),
      ring_bytes_(sizes.ring_bytes()),
      rings_(host, rings_bytes()) {}

void Slots::fail_full() const {
    fail(WEIR_ERR_LIMIT, "{} of {} queue pairs are in use; raise {}", used(), limit_, remedy_);
}

void Slots::take(Use use) {
    uint32_t& taken = counts_[static_cast<int>(use)];
    const uint32_t initiators = count(Use::initiator) + (use == Use::initiator);
    const uint32_t kept_for_targets = initiators - std::min(initiators, count(Use::target));
    if (used() + (use == Use::target ? 0 : kept_for_targets) >= limit_) fail_full();
    ++taken;
    try {
        rings_.resize(rings_bytes());
    } catch (const Error&) {
        --taken;
        throw;
    }
    peak_ = std::max(peak_, used());
}

void Slots::release(Use use) {
    --counts_[static_cast<int>(use)];
    rings_.shrink(rings_bytes());
}

size_t Slots::rings_bytes() const {
    return std::max(count(Use::rc) + count(Use::initiator), Sizes::reserved_rings) * ring_bytes_;
}

void Slot::require_room_to_dial(const Slots& slots, Use use) {
    const size_t pinnable =
        slots.rings_.room() / slots.ring_bytes_ + std::max(slots.used(), Sizes::reserved_rings);
    if (slots.held_by_dials_ == 0) return;
    if (slots.held_by_dials_ + weight(use) > std::min<size_t>(slots.limit_, pinnable) / 2) {
        fail(WEIR_AGAIN, "half of the queue pairs are dialling");
    }
}

void Slot::begin_dial() {
    if (dials_++ == 0) slots_.held_by_dials_ += weight(use_);
}

void Slot::end_dial() {
    if (--dials_ == 0) slots_.held_by_dials_ -= weight(use_);
}

}  // namespace weir::verbs
