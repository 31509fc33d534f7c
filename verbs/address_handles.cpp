#include "verbs/address_handles.hpp"

#include <algorithm>
#include <utility>

namespace weir::verbs {

namespace {

// About as long as an ARP that is answered takes.
constexpr std::chrono::microseconds patience_for_arp{2000};
constexpr int most_lost_arps = 3;
constexpr size_t most_searches = 1024;

}  // namespace

AddressHandles::Entry* AddressHandles::find(const Path& path) {
    const Key key = key_of(path);
    if (const auto found = index_.find(key); found != index_.end()) {
        entries_.splice(entries_.end(), entries_, found->second);
        return &entries_.back();
    }
    if (entries_.size() >= limit_ && !evict()) return nullptr;

    auto [handle, error] = make(path);
    if (!handle) {
        if (error == ENOMEM && !entries_.empty()) return evict() ? find(path) : nullptr;
        fail(WEIR_ERR_UNREACHABLE,
             "no address handle for {}: {}; check that ping reaches that address, and WEIR_VERBS_GID_INDEX",
             device_.port().describe(path), describe_errno(error));
    }
    entries_.push_back({key, std::move(handle)});
    index_.emplace(key, std::prev(entries_.end()));
    peak_ = std::max(peak_, entries_.size());
    return &entries_.back();
}

MadeHandle AddressHandles::make(const Path& path) {
    auto create = [pd = &device_.pd(), vector = device_.port().vector(path)]() mutable {
        AhHandle handle(ibv_create_ah(pd, &vector));
        return MadeHandle{std::move(handle), errno};
    };
    if (path.peer.network == Network::infiniband) return create();

    Search& search = search_for(key_of(path));
    const bool is_new = !search.errand;
    if (is_new) {
        Device::HandleMakers::Errand errand(create);
        device_.handle_makers().start(errand, search.timeouts > 0);
        search.errand = std::move(errand);
    }
    if (search.errand->has_ended(is_new && search.timeouts == 0 ? patience_for_arp
                                                                : std::chrono::microseconds{})) {
        MadeHandle made = std::exchange(search.errand, std::nullopt)->take();
        if (made.handle || made.error != ETIMEDOUT) return searches_.erase(key_of(path)), std::move(made);
        ++search.timeouts;
    }
    if (search.timeouts >= most_lost_arps) return {nullptr, ETIMEDOUT};
    fail(WEIR_AGAIN, "the kernel is still looking for {}", describe(path.peer));
}

AddressHandles::Search& AddressHandles::search_for(const Key& key) {
    if (searches_.size() == most_searches && !searches_.contains(key))
        searches_.erase(
            std::ranges::min_element(searches_, {}, [](const auto& each) { return each.second.wanted_at; }));
    Search& search = searches_[key];
    // What was learnt long ago says nothing now.
    if (now() - search.wanted_at > 10 * second) search.timeouts = 0;
    search.wanted_at = now();
    return search;
}

void AddressHandles::forget(const Path& path) {
    const auto found = index_.find(key_of(path));
    if (path.peer.network == Network::infiniband || found == index_.end() || found->second->sends > 0) return;
    entries_.erase(found->second);
    index_.erase(found);
}

bool AddressHandles::evict() {
    const auto idle =
        std::find_if(entries_.begin(), entries_.end(), [](const Entry& entry) { return entry.sends == 0; });
    if (idle == entries_.end()) return false;
    index_.erase(idle->key);
    entries_.erase(idle);
    return true;
}

}  // namespace weir::verbs
