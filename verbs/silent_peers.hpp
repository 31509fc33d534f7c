// The peers whose last dial met only silence, and how far apart its requests had come.
//
// The core repeats short dials. If each began its backoff afresh, thousands that dial one busy worker would
// keep its mailbox overflowing. A peer may be forgotten early, which costs a few requests.
#pragma once

#include <string_view>
#include <vector>

#include "support/clock.hpp"
#include "verbs/address.hpp"

namespace weir::verbs {

class SilentPeers {
public:
    explicit SilentPeers(size_t room) : entries_(room) {}

    void note(const Address& peer, Time pause) {
        const size_t key = key_of(peer);
        entries_[key % entries_.size()] = {key, pause};
    }

    // 0 for a peer that was not silent.
    Time pause(const Address& peer) const {
        const size_t key = key_of(peer);
        const Entry& entry = entries_[key % entries_.size()];
        return entry.key == key ? entry.pause : 0;
    }

private:
    struct Entry {
        size_t key = 0;
        Time pause = 0;
    };

    static size_t key_of(const Address& peer) {
        return std::hash<std::string_view>{}({reinterpret_cast<const char*>(&peer), sizeof peer});
    }

    std::vector<Entry> entries_;
};

}  // namespace weir::verbs
