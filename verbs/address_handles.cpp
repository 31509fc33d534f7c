#include "verbs/address_handles.hpp"

#include <algorithm>

namespace weir::verbs {

AddressHandles::Entry* AddressHandles::find(const Path& path) {
    const Key key{path.peer.gid, uint16_t{path.peer.lid}, path.gid_index};
    if (const auto found = index_.find(key); found != index_.end()) {
        entries_.splice(entries_.end(), entries_, found->second);
        return &entries_.back();
    }
    if (entries_.size() >= limit_ && !evict()) return nullptr;

    ibv_ah_attr vector = device_.port().vector(path);
    AhHandle handle(ibv_create_ah(&device_.pd(), &vector));
    if (!handle) {
        const int error = errno;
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

bool AddressHandles::evict() {
    const auto idle =
        std::find_if(entries_.begin(), entries_.end(), [](const Entry& entry) { return entry.sends == 0; });
    if (idle == entries_.end()) return false;
    index_.erase(idle->key);
    entries_.erase(idle);
    return true;
}

}  // namespace weir::verbs
