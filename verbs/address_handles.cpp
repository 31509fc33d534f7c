#include "verbs/address_handles.hpp"

#include <algorithm>
#include <utility>

namespace weir::verbs {

namespace {

constexpr Time refresh_age = second;
constexpr Time missed_answer = 20 * millisecond;
constexpr Time search_lifetime = 10 * second;
constexpr Time collection_period = 50 * millisecond;
constexpr size_t most_searches = 1024;

MadeHandle create_handle(ibv_pd* pd, ibv_ah_attr vector) {
    AhHandle handle(ibv_create_ah(pd, &vector));
    return {std::move(handle), errno};
}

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
    if (!path.needs_arp()) return create_handle(&device_.pd(), device_.port().vector(path));
    Search& search = search_for(path);
    if (!search.made) pursue(path, search);
    if (search.made) return *std::exchange(search.made, std::nullopt);
    if (search.timeouts >= most_lost_arps) return {nullptr, ETIMEDOUT};
    fail(WEIR_AGAIN, "the kernel is still looking for {}", describe(path.peer));
}

bool AddressHandles::is_pending(const Path& path) noexcept try {
    if (!path.needs_arp() || index_.contains(key_of(path))) return false;
    Search& search = search_for(path);
    if (!search.made) pursue(path, search);
    return !search.made && search.timeouts < most_lost_arps;
} catch (const std::exception&) {
    return false;  // find() meets the same lack
}

void AddressHandles::refresh(const Path& path) noexcept try {
    if (!path.needs_arp() || !index_.contains(key_of(path))) return;
    Search& search = search_for(path);
    if (now() >= search.answered_at + refresh_age) start(path, search);
} catch (const std::exception&) {
    // The old handle stays.
}

AddressHandles::Search& AddressHandles::search_for(const Path& path) {
    const Key key = key_of(path);
    if (searches_.size() == most_searches && !searches_.contains(key))
        searches_.erase(
            std::ranges::min_element(searches_, {}, [](const auto& each) { return each.second.wanted_at; }));
    Search& search = searches_[key];
    search.wanted_at = now();
    collect(key, search);
    return search;
}

Device::HandleMakers::Errand AddressHandles::ask_kernel(const Path& path, bool is_likely_slow) {
    Device::HandleMakers::Errand errand(
        [pd = &device_.pd(), vector = device_.port().vector(path)] { return create_handle(pd, vector); });
    device_.handle_makers().start(errand, is_likely_slow);
    return errand;
}

void AddressHandles::start(const Path& path, Search& search) {
    if (search.errand) return;
    search.started_at = now();
    agenda_.at(*this, search.started_at + collection_period);
    search.errand = ask_kernel(path, search.timeouts > 0);
}

// The kernel asks once by ARP, which may be lost. So it is asked for as long as an answer is wanted. It also
// sleeps its whole second if the answer comes before it has begun to wait, but a second call finds the MAC.
void AddressHandles::pursue(const Path& path, Search& search) {
    start(path, search);
    if (search.timeouts > 0) return;
    if (!search.second_look && now() >= search.started_at + missed_answer)
        search.second_look = ask_kernel(path, true);
    patience_.await(*search.errand, search.started_at);
    collect(key_of(path), search);
}

void AddressHandles::collect(const Key& key, Search& search) {
    if (search.second_look && search.second_look->has_ended()) std::swap(search.errand, search.second_look);
    if (search.errand && search.errand->has_ended()) {
        search.second_look.reset();
        MadeHandle made = std::exchange(search.errand, std::nullopt)->take();
        const bool timed_out = !made.handle && made.error == ETIMEDOUT;
        search.timeouts = timed_out ? search.timeouts + 1 : 0;
        search.answered_at = timed_out ? 0 : now();
        if (!timed_out) search.made = std::move(made);
    }
    const auto cached = search.made ? index_.find(key) : index_.end();
    if (cached == index_.end() || cached->second->sends > 0) return;
    if (search.made->handle) cached->second->handle = std::move(search.made->handle);
    search.made.reset();
}

// What was learnt long ago says nothing now.
void AddressHandles::advance(Time now) noexcept {
    std::erase_if(searches_,
                  [&](const auto& each) { return now >= each.second.wanted_at + search_lifetime; });
    bool is_busy = false;
    for (auto& [key, search] : searches_) {
        collect(key, search);
        is_busy |= search.errand || (search.made && index_.contains(key));
    }
    if (!searches_.empty()) agenda_.at(*this, now + (is_busy ? collection_period : search_lifetime));
}

void AddressHandles::forget(const Path& path) {
    const auto found = index_.find(key_of(path));
    if (!path.needs_arp() || found == index_.end() || found->second->sends > 0) return;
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
