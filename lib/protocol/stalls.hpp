// Finds clients that keep wildcard receives while their payloads stand still, and which of those receives can
// be taken back with no change to the order of matching.
#pragma once

#include <functional>
#include <vector>

#include "lib/protocol/operations.hpp"
#include "lib/protocol/pattern.hpp"

namespace weir {

// A receive, and the message that it took.
struct Match {
    Selector selector;
    Peer* sender;
    uint64_t tag;
    bool is_untagged;
    bool is_stretch = false;  // of a WEIR_MULTIPLE buffer, which is not posted anew

    // Were `earlier` undone, this would have been matched out of turn.
    bool settles(const Match& earlier) const;
};

inline const Operation& posted_as(const Operation& receive) {
    return receive.transfer.parent ? *receive.transfer.parent : receive;
}

class Stalls {
public:
    struct Watch {
        uint64_t id;  // of the receive
        Match match;
        uint64_t arrival;  // of the message
        bool is_settled = false;
        bool is_stuck = false;  // its client has stalled for long
        uint32_t advances = 0;  // of its link
        uint32_t looks = 0;     // in a row that found those unchanged
    };

    Stalls(Operations& operations, Sessions& sessions) : operations_(operations), sessions_(sessions) {}

    // It has just matched a rendezvous. False if there is no memory.
    bool watch(const Operation& receive, const Match& match, uint64_t arrival) noexcept;
    // While this holds, every match that is not watched must be noted.
    bool needs_matches() const { return unsettled_ > 0; }
    void note(const Match& match) { settle(match, watches_.size()); }

    Time due() const { return watches_.empty() ? never : next_look_; }
    // Gives the clients that have stalled.
    std::vector<Peer*> look(Time time);
    // The matches that can be undone, of those that are `wanted` or were canceled, oldest first. None while
    // the client could still write to one; that is seen to.
    std::vector<Watch> free_receives_of(Peer& client, const std::function<bool(const Match&)>& wanted);
    // The last resort, for matches that cannot be undone: those of stuck clients in the newest receive, or
    // WEIR_MULTIPLE buffer, that is `needed` or was canceled. None while a client could still write there;
    // that is seen to.
    std::vector<Watch> stuck_in_the_way(const std::function<bool(const Match&)>& needed);
    // Their receives have been taken back.
    void forget(std::span<const Watch> undone) noexcept;
    Operation* find(const Watch& watch);

private:
    void settle(const Match& match, size_t end);
    void count_unsettled();
    bool shut_out_writers(std::span<const Watch> watches);

    Operations& operations_;
    Sessions& sessions_;
    std::vector<Watch> watches_;  // in the order of matching
    size_t unsettled_ = 0;        // none is before the last so many
    Time next_look_ = 0;
};

}  // namespace weir
