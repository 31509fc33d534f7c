// Which bytes of a buffer slices have filled. A peer must not pass off what the buffer held before as its
// own.
#pragma once

#include <algorithm>
#include <vector>

#include "lib/base/wire.hpp"

namespace weir {

class Coverage {
public:
    void add(uint64_t begin, uint64_t end) {
        const auto first = std::ranges::lower_bound(ranges_, begin, {}, &Range::end);
        const auto past = std::ranges::upper_bound(ranges_, end, {}, &Range::begin);
        if (first != past) begin = std::min(begin, first->begin), end = std::max(end, std::prev(past)->end);
        ranges_.insert(ranges_.erase(first, past), {begin, end});
        wire::require(ranges_.size() <= most_ranges, "slices with more gaps than can be under way");
    }

    // If it holds all of these, it forgets them and all before.
    bool take(uint64_t begin, uint64_t end) {
        const auto found = std::ranges::lower_bound(ranges_, end, {}, &Range::end);
        if (found == ranges_.end() || found->begin > begin) return false;
        found->begin = end;
        ranges_.erase(ranges_.begin(), found + (found->end == end));
        return true;
    }

private:
    struct Range {
        uint64_t begin, end;
    };
    static constexpr size_t most_ranges = 1024;

    std::vector<Range> ranges_;  // in order, and apart
};

}  // namespace weir
