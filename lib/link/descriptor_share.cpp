#include "lib/link/descriptor_share.hpp"

#include <algorithm>

#include "support/descriptor.hpp"
#include "support/per_process.hpp"

namespace weir {
namespace {

// Listeners, a spare, a caller that waits, and half of the worker's own.
constexpr int64_t beside_links = 6;
// One for a dial, and one for a peer's.
constexpr int64_t least_links = 2;
// Longer than an idle worker goes between sweeps.
constexpr Time exhaustion_span = 3 * second;
constexpr Time time_to_drain = 200 * millisecond;

}  // namespace

// Workers read it without a lock, so those that race may overdraw it by a link each.
struct DescriptorShare::Budget {
    std::atomic<int64_t> limit = 0;  // `ulimit -n`, when the latest rail was opened
    std::atomic<int64_t> rails = 0;
    std::atomic<int64_t> holders = 0;  // rails that have links
    std::atomic<int64_t> links = 0;
    std::atomic<int64_t> shrunk = 0;
    std::atomic<Time> shrunk_until = 0;
    std::atomic<Time> needy_until = 0;

    int64_t size() const {
        const int64_t usual = descriptors_for_links(limit, rails * beside_links);
        return now() < shrunk_until ? std::min(usual, shrunk.load()) : usual;
    }
};

DescriptorShare::DescriptorShare(bool is_cold) : budget_(per_process<Budget>()), is_cold_(is_cold) {
    budget_.limit = descriptor_limit();
    budget_.rails += !is_cold_;
}

DescriptorShare::~DescriptorShare() {
    budget_.links -= held_;
    budget_.holders -= held_ > 0;
    budget_.rails -= !is_cold_;
}

void DescriptorShare::take() {
    budget_.holders += held_++ == 0;
    ++budget_.links;
}

void DescriptorShare::give_back() {
    budget_.holders -= --held_ == 0;
    --budget_.links;
}

size_t DescriptorShare::allowance() const {
    const int64_t size = budget_.size();
    const int64_t left_by_others = size - (budget_.links - held_);
    const int64_t equal_share = size / std::max<int64_t>(budget_.holders + (held_ == 0), 1);
    const int64_t with_overdraft = std::max(held_, left_by_others + size / 8);
    return std::max({left_by_others, std::min(equal_share, with_overdraft), least_links});
}

size_t DescriptorShare::assured() const { return budget_.size() / std::max<int64_t>(budget_.rails, 1); }

void DescriptorShare::note_exhaustion() {
    const Time until = now() + exhaustion_span;
    if (held_ < least_links) budget_.needy_until = until;
    if (until < budget_.shrunk_until + time_to_drain) return;
    budget_.shrunk = budget_.links * 2 / 3;
    budget_.shrunk_until = until;
}

bool DescriptorShare::is_any_needy() const { return now() < budget_.needy_until; }

bool DescriptorShare::is_any_held() const { return budget_.links > 0; }

}  // namespace weir
