#include "lib/match/posted.hpp"

namespace weir {

[[gnu::noinline]] Operation* Posted::search(const Peer* from, uint64_t tag) {
    index_newcomers();
    Operation* oldest = nullptr;
    for (const PatternUse& use : patterns_) {
        Operation* found = index_.find(use.pattern.hash(from, tag), [&](const Operation& receive) {
            return selector_of(receive).accepts(from, tag);
        });
        if (found && (!oldest || found->rank < oldest->rank)) oldest = found;
    }
    return oldest;
}

void Posted::index_newcomers() {
    Operation* first = nullptr;
    for (Operation* at = receives_.last(); at && !index_.holds(*at); at = receives_.before(*at)) first = at;
    for (Operation* at = first; at; at = receives_.after(*at)) {
        const Pattern pattern = selector_of(*at).pattern();
        auto use = use_of(pattern);
        if (use == patterns_.end()) use = patterns_.insert(use, {pattern, 0});
        index_.insert(*at, [](const Operation& receive) { return selector_of(receive).hash(); });
        ++use->receives;
        at->rank = next_rank_++;
    }
}

void Posted::unindex(Operation& receive) {
    if (!is_indexed(receive)) return;
    index_.remove(receive, selector_of(receive).hash());
    const auto use = use_of(selector_of(receive).pattern());
    if (--use->receives == 0) patterns_.erase(use);
}

std::vector<Posted::PatternUse>::iterator Posted::use_of(const Pattern& pattern) {
    return std::find_if(patterns_.begin(), patterns_.end(),
                        [&](const PatternUse& use) { return use.pattern == pattern; });
}

}  // namespace weir
