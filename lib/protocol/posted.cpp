#include "lib/protocol/posted.hpp"

namespace weir {

[[gnu::noinline]] Operation* Posted::search(const Peer* from, uint64_t tag) {
    if (!is_indexed(*receives_.last())) index_newcomers();
    Operation* oldest = nullptr;
    for (const PatternUse& use : patterns_) {
        Operation* found = index_.find(use.pattern.hash(from, tag), [&](const Operation& receive) {
            return selector_of(receive).accepts(from, tag);
        });
        if (found && (!oldest || found->rank < oldest->rank)) oldest = found;
    }
    return oldest;
}

[[gnu::noinline]] void Posted::index_newcomers() {
    Operation* first = nullptr;
    for (Operation* at = receives_.last(); at && !is_indexed(*at); at = receives_.before(*at)) first = at;
    for (Operation* at = first; at; at = receives_.after(*at)) {
        const Pattern pattern = selector_of(*at).pattern();
        auto use = use_of(pattern);
        if (use == patterns_.end()) use = patterns_.insert(use, {pattern, 0});
        at->hash = selector_of(*at).hash();
        index_.insert(*at, [](const Operation& receive) { return receive.hash; });
        ++use->receives;
        at->rank = next_rank_++;
    }
}

void Posted::remove_from_index(Operation& receive) {
    index_.remove(receive, receive.hash);
    const auto use = use_of(selector_of(receive).pattern());
    if (--use->receives == 0) patterns_.erase(use);
}

std::vector<Posted::PatternUse>::iterator Posted::use_of(const Pattern& pattern) {
    auto use = patterns_.begin();
    while (use != patterns_.end() && use->pattern != pattern) ++use;
    return use;
}

}  // namespace weir
