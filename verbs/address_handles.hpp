// A capped cache of address handles: one for each port that datagrams went to lately.
#pragma once

#include <list>
#include <map>
#include <tuple>

#include "support/clock.hpp"
#include "verbs/device.hpp"

namespace weir::verbs {

class AddressHandles {
public:
    using Key = std::tuple<Gid, uint16_t, int>;
    struct Entry {
        Key key;
        AhHandle handle;
        uint32_t sends = 0;  // in flight; the handle must outlive them
    };

    AddressHandles(const Device& device, size_t limit) : device_(device), limit_(limit) {}

    // Null while every handle is in use. Fails if the kernel finds no route, and with WEIR_AGAIN while it is
    // still looking.
    Entry* find(const Path& path);
    // The handle holds a MAC, and the host may have come back with another.
    void forget(const Path& path);

    size_t used() const { return entries_.size(); }
    size_t peak() const { return peak_; }
    size_t limit() const { return limit_; }

private:
    // A handle that is being made, or could not be.
    struct Search {
        std::optional<Device::HandleMakers::Errand> errand;
        int timeouts = 0;  // in a row
        Time wanted_at = 0;
    };

    static Key key_of(const Path& path) { return {path.peer.gid, uint16_t{path.peer.lid}, path.gid_index}; }
    MadeHandle make(const Path& path);
    Search& search_for(const Key& key);
    bool evict();

    const Device& device_;
    size_t limit_;
    size_t peak_ = 0;
    std::list<Entry> entries_;  // least recently used first
    std::map<Key, std::list<Entry>::iterator> index_;
    std::map<Key, Search> searches_;
};

}  // namespace weir::verbs
