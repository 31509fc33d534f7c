#include "lib/protocol/stalls.hpp"

#include <algorithm>
#include <unordered_map>

#include "lib/base/best_effort.hpp"
#include "lib/protocol/channel.hpp"

namespace weir {
namespace {

// Looks are counted, and not time, since this worker may itself have been away.
constexpr Time look_period = 25 * millisecond;
constexpr uint64_t least_looks = 4;
constexpr uint64_t looks_until_stuck = 36;  // after those
// A write by RDMA shows nothing until it has ended.
constexpr uint64_t written_per_look = 1 << 20;

uint64_t patience_with(const Operation& receive) {
    const Transfer& transfer = receive.transfer;
    const uint64_t unseen = transfer.rdma_link ? transfer.cleared - transfer.done : 0;
    return (least_looks + unseen / written_per_look) << receive.peer->stalls;
}

// The application has canceled it, and waits for the buffer.
bool is_unwanted(const Operation& receive) {
    const Transfer& posted = posted_as(receive).transfer;
    return posted.is_unwanted || posted.verdict == WEIR_ERR_CANCELED;
}

}  // namespace

bool Match::settles(const Match& earlier) const {
    if (is_untagged != earlier.is_untagged) return false;
    if (sender == earlier.sender && selector.accepts(sender, earlier.tag)) return true;
    return !earlier.is_stretch && !selector.peer && earlier.selector.accepts(sender, tag);
}

bool Stalls::watch(const Operation& receive, const Match& match, uint64_t arrival) noexcept {
    return best_effort([&] { watches_.push_back({receive.id(), match, arrival}), ++unsettled_; });
}

void Stalls::settle(const Match& match, size_t end) {
    for (size_t at = watches_.size() - unsettled_; at < end; ++at)
        watches_[at].is_settled |= match.settles(watches_[at].match);
    while (unsettled_ > 0 && watches_[watches_.size() - unsettled_].is_settled) --unsettled_;
}

void Stalls::count_unsettled() {
    unsettled_ = static_cast<size_t>(watches_.end() - std::ranges::find(watches_, false, &Watch::is_settled));
}

Operation* Stalls::find(const Watch& watch) {
    Operation* receive = operations_.find(watch.id, watch.match.sender);
    return receive && is_receiving(*receive) && receive->transfer.verdict == WEIR_OK ? receive : nullptr;
}

// A client's later receives wait behind its first, so that alone is judged.
std::vector<Peer*> Stalls::look(Time time) {
    next_look_ = time + look_period;
    for (size_t at = 0; at < watches_.size(); ++at) {
        if (find(watches_[at])) continue;
        watches_[at].is_settled = true;
        settle(watches_[at].match, at);
    }
    std::erase_if(watches_, [&](const Watch& watch) { return !find(watch); });
    if (watches_.empty()) watches_.shrink_to_fit();
    count_unsettled();

    std::unordered_map<const Peer*, const Watch*> judged;
    std::vector<Peer*> stalled;
    for (Watch& watch : watches_) {
        Peer* const client = watch.match.sender;
        if (const auto [first, is_new] = judged.try_emplace(client, &watch); !is_new) {
            watch.is_stuck = first->second->is_stuck;
            continue;
        }
        const Channel* link = client->channel();
        const uint32_t advances = link && link->is_up() ? link->pipeline.advances() : watch.advances;
        watch.looks = std::exchange(watch.advances, advances) == advances ? watch.looks + 1 : 0;
        const uint64_t patience = patience_with(*find(watch));
        watch.is_stuck = watch.looks >= patience + looks_until_stuck;
        if (watch.looks >= patience) stalled.push_back(client);
    }
    return stalled;
}

std::vector<Stalls::Watch> Stalls::free_receives_of(Peer& client,
                                                    const std::function<bool(const Match&)>& wanted) {
    std::vector<Watch> free;
    std::vector<const Match*> later;  // that stay
    for (size_t left = watches_.size(); left > 0; --left) {
        const Watch& watch = watches_[left - 1];
        const bool is_free =
            watch.match.sender == &client && !watch.is_settled && find(watch) &&
            (is_unwanted(*find(watch)) || wanted(watch.match)) &&
            std::ranges::none_of(later, [&](const Match* match) { return match->settles(watch.match); });
        is_free ? free.push_back(watch) : later.push_back(&watch.match);
    }
    std::ranges::reverse(free);
    if (shut_out_writers(free)) free.clear();
    return free;
}

std::vector<Stalls::Watch> Stalls::stuck_in_the_way(const std::function<bool(const Match&)>& needed) {
    const auto newest = std::find_if(watches_.rbegin(), watches_.rend(), [&](const Watch& watch) {
        return watch.is_stuck && find(watch) && (is_unwanted(*find(watch)) || needed(watch.match));
    });
    if (newest == watches_.rend()) return {};
    const Operation* const posted = &posted_as(*find(*newest));
    std::vector<Watch> stuck;
    std::ranges::copy_if(watches_, std::back_inserter(stuck), [&](const Watch& watch) {
        return watch.is_stuck && find(watch) && &posted_as(*find(watch)) == posted;
    });
    if (shut_out_writers(stuck)) stuck.clear();
    return stuck;
}

// Gives whether there were any.
bool Stalls::shut_out_writers(std::span<const Watch> watches) {
    bool found = false;
    for (const Watch& watch : watches) {
        if (!is_open_to_writes(*find(watch))) continue;
        sessions_.drop(*watch.match.sender->link());
        found = true;
    }
    return found;
}

void Stalls::forget(std::span<const Watch> undone) noexcept {
    std::erase_if(watches_, [&](const Watch& watch) {
        const bool is_next = !undone.empty() && undone.front().arrival == watch.arrival;
        if (is_next) undone = undone.subspan(1);
        return is_next;
    });
    count_unsettled();
}

}  // namespace weir
