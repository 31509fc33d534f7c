// A capped cache of address handles: one for each port that datagrams went to lately.
#pragma once

#include <list>
#include <map>
#include <tuple>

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

    // Null while every handle is in use. Fails if the kernel finds no route.
    Entry* find(const Path& path);

    size_t used() const { return entries_.size(); }
    size_t peak() const { return peak_; }
    size_t limit() const { return limit_; }

private:
    bool evict();

    const Device& device_;
    size_t limit_;
    size_t peak_ = 0;
    std::list<Entry> entries_;  // least recently used first
    std::map<Key, std::list<Entry>::iterator> index_;
};

}  // namespace weir::verbs
