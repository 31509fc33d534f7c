#include "verbs/deferred_datagrams.hpp"

#include "verbs/arp_patience.hpp"

namespace weir::verbs {
namespace {

constexpr size_t most_deferred = 256;
constexpr Time longest_deferral = 2 * second;  // outlasts one lost ARP

}  // namespace

void DeferredDatagrams::add(const Path& path, const Datagram& datagram) noexcept try {
    const bool repeats =
        waiting_.remove_if([&](const Deferred& each) { return each.is_repeated_by(datagram); });
    if (waiting_.size() >= most_deferred) waiting_.pop_front();
    waiting_.push_back({path, datagram, now()});
    if (!repeats) agenda_.at(*this, next_look_for_arp(waiting_.back().since, waiting_.back().since));
} catch (const std::bad_alloc&) {
    // Lost.
}

void DeferredDatagrams::advance(Time now) noexcept {
    waiting_.remove_if([&](const Deferred& each) { return now >= each.since + longest_deferral; });
    std::list<Deferred> ready;  // apart, since resuming one may add another
    for (auto next = waiting_.begin(); next != waiting_.end();) {
        const auto each = next++;
        if (!must_wait_(each->path)) ready.splice(ready.end(), waiting_, each);
    }
    if (!waiting_.empty()) agenda_.at(*this, next_look_for_arp(waiting_.back().since, now));
    for (const Deferred& each : ready) resume_(each.path, each.datagram);
}

}  // namespace weir::verbs
