// Receives that wait for a message. Nothing is hashed while messages arrive in the order of their receives.
#pragma once

#include "lib/protocol/operation.hpp"
#include "lib/protocol/pattern.hpp"

namespace weir {

inline Selector selector_of(const Operation& receive) { return {receive.peer, receive.tag, receive.ignore}; }

class Posted {
public:
    List<Operation>& all() { return receives_; }

    static bool is_indexed(const Operation& receive) { return receive.chains[0].next != nullptr; }
    // Before it leaves the list.
    void unindex(Operation& receive) {
        if (is_indexed(receive)) remove_from_index(receive);
    }

    // The oldest that accepts this message.
    Operation* find(const Peer* from, uint64_t tag) {
        Operation* oldest = receives_.first();
        if (!oldest || selector_of(*oldest).accepts(from, tag)) [[likely]]
            return oldest;
        return oldest == receives_.last() ? nullptr : search(from, tag);
    }

    size_t shrink() noexcept {
        const size_t freed = index_.shrink();
        if (freed > 0) patterns_.clear();
        return freed;
    }

private:
    struct PatternUse {
        Pattern pattern;
        size_t receives;
    };

    Operation* search(const Peer* from, uint64_t tag);
    void index_newcomers();
    void remove_from_index(Operation& receive);
    std::vector<PatternUse>::iterator use_of(const Pattern& pattern);

    List<Operation> receives_;  // those in the index come first
    Index<Operation> index_{0, 1};
    std::vector<PatternUse> patterns_;
    uint64_t next_rank_ = 0;
};

}  // namespace weir
