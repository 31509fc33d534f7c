// A capped cache of address handles: one for each port that datagrams went to lately.
//
// On RoCE the kernel needs the peer's MAC to make one. If it has none, it waits up to a second for ARP. So
// helper threads make the handles.
#pragma once

#include <list>
#include <map>
#include <tuple>

#include "verbs/agenda.hpp"
#include "verbs/arp_patience.hpp"
#include "verbs/device.hpp"

namespace weir::verbs {

// As a task, it collects what the helper threads have made.
class AddressHandles final : Task {
public:
    using Key = std::tuple<Gid, uint16_t, int>;
    struct Entry {
        Key key;
        AhHandle handle;
        uint32_t sends = 0;  // in flight; the handle must outlive them
    };

    AddressHandles(const Device& device, Agenda& agenda, ArpPatience& patience, size_t limit)
        : device_(device), agenda_(agenda), patience_(patience), limit_(limit) {}

    // Null while every handle is in use. Fails if the kernel finds no route, and with WEIR_AGAIN while it is
    // still looking.
    Entry* find(const Path& path);
    // Whether find() would say WEIR_AGAIN.
    bool is_pending(const Path& path) noexcept;

    // A handle holds a MAC, and the host may have come back with another. This has an old handle replaced,
    // which serves meanwhile.
    void refresh(const Path& path) noexcept;
    void forget(const Path& path);

    size_t used() const { return entries_.size(); }
    size_t peak() const { return peak_; }
    size_t limit() const { return limit_; }

private:
    // What has lately been asked of the kernel about one port, and what came of it.
    struct Search {
        std::optional<Device::HandleMakers::Errand> errand;
        std::optional<Device::HandleMakers::Errand> second_look;  // while the first errand lasts
        std::optional<MadeHandle> made;                           // until the cache takes it
        int timeouts = 0;                                         // in a row
        Time wanted_at = 0;
        Time started_at = 0;
        Time answered_at = 0;
    };

    static Key key_of(const Path& path) { return {path.peer.gid, uint16_t{path.peer.lid}, path.gid_index}; }
    void advance(Time now) noexcept override;
    MadeHandle make(const Path& path);
    Search& search_for(const Path& path);
    Device::HandleMakers::Errand ask_kernel(const Path& path, bool is_likely_slow);
    void start(const Path& path, Search& search);
    void pursue(const Path& path, Search& search);
    void collect(const Key& key, Search& search);
    bool evict();

    const Device& device_;
    Agenda& agenda_;
    ArpPatience& patience_;
    size_t limit_;
    size_t peak_ = 0;
    std::list<Entry> entries_;  // least recently used first
    std::map<Key, std::list<Entry>::iterator> index_;
    std::map<Key, Search> searches_;
};

}  // namespace weir::verbs
