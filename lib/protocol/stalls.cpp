#include "lib/protocol/stalls.hpp"

#include <algorithm>
#include <unordered_set>

#include "lib/base/best_effort.hpp"
#include "lib/protocol/channel.hpp"

namespace weir {
namespace {

// Looks are counted, and not time, since this worker may itself have been away.
constexpr Time look_period = 25 * millisecond;
constexpr uint64_t least_looks = 4;
// A write by RDMA shows nothing until it has ended.
constexpr uint64_t written_per_look = 1 << 20;

uint64_t patience_with(const Operation& receive) {
    const Transfer& transfer = receive.transfer;
    const uint64_t unseen = transfer.rdma_link ? transfer.cleared - transfer.done : 0;
    return (least_looks + unseen / written_per_look) << receive.peer->stalls;
}

}  // namespace

bool Stalls::watch(const Operation& receive) noexcept {
    return best_effort([&] { watches_.push_back({receive.id(), receive.peer}); });
}

Operation* Stalls::find(const Watch& watch) {
    Operation* receive = operations_.find(watch.id, watch.client);
    return receive && is_receiving(*receive) && receive->transfer.verdict == WEIR_OK ? receive : nullptr;
}

// A client's later receives wait behind its first, so that alone is judged.
std::vector<Peer*> Stalls::look(Time time) {
    next_look_ = time + look_period;
    std::erase_if(watches_, [&](const Watch& watch) { return !find(watch); });
    if (watches_.empty()) watches_.shrink_to_fit();
    std::unordered_set<const Peer*> judged;
    std::vector<Peer*> stalled;
    for (Watch& watch : watches_) {
        if (!judged.insert(watch.client).second) continue;
        const Channel* link = watch.client->channel();
        const uint32_t advances = link && link->is_up() ? link->pipeline.advances() : watch.advances;
        watch.looks = std::exchange(watch.advances, advances) == advances ? watch.looks + 1 : 0;
        if (watch.looks >= patience_with(*find(watch))) stalled.push_back(watch.client);
    }
    return stalled;
}

std::vector<Operation*> Stalls::free_receives_of(Peer& client) {
    std::vector<Operation*> receives;
    for (const Watch& watch : watches_) {
        if (Operation* receive = watch.client == &client ? find(watch) : nullptr) receives.push_back(receive);
    }
    if (std::ranges::none_of(receives, [](const Operation* each) { return is_open_to_writes(*each); }))
        return receives;
    sessions_.drop(*client.link());
    return {};
}

}  // namespace weir
