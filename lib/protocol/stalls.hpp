// Finds clients that keep wildcard receives while their payloads stand still.
#pragma once

#include <vector>

#include "lib/protocol/operations.hpp"

namespace weir {

class Stalls {
public:
    Stalls(Operations& operations, Sessions& sessions) : operations_(operations), sessions_(sessions) {}

    // It has just matched a rendezvous. False if there is no memory.
    bool watch(const Operation& receive) noexcept;

    Time due() const { return watches_.empty() ? never : next_look_; }
    // Gives the clients that have stalled.
    std::vector<Peer*> look(Time time);
    // In the order of their messages. None while the client could still write to one; that is seen to.
    std::vector<Operation*> free_receives_of(Peer& client);

private:
    struct Watch {
        uint64_t id;
        Peer* client;
        uint32_t advances = 0;  // of its link
        uint32_t looks = 0;     // in a row that found those unchanged
    };

    Operation* find(const Watch& watch);

    Operations& operations_;
    Sessions& sessions_;
    std::vector<Watch> watches_;
    Time next_look_ = 0;
};

}  // namespace weir
