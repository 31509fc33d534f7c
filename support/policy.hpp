// Chooses among ways of doing one thing, by what each has cost for a lap of the work. Costs depend on the
// processor and on where threads run, and any one may be a fluke. So a way that has lost is tried again for a
// few laps: soon at first, and ever later while it keeps losing.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "support/clock.hpp"

namespace weir {

template <typename Way>
class Policy {
public:
    static constexpr size_t most_ways = 5;

    // It begins with the first way. `longest_rest` is in laps, for a way that loses narrowly. `ways` must
    // outlast it.
    Policy(std::span<const Way> ways, uint16_t longest_rest) : ways_(ways), longest_rest_(longest_rest) {}

    Way way() const { return ways_[way_]; }

    // Of a lap by the best way known; `never` before the first.
    Time least_cost() const {
        Time least = never;
        for (const Record& each : records_) least = std::min(least, each.cost > 0 ? each.cost : never);
        return least;
    }

    [[gnu::noinline]] void end_lap(Time cost) {
        if (++laps_ < settling_laps) return;
        const std::span records = std::span(records_).first(ways_.size());
        Record& own = records[way_];
        const bool is_fresh = laps_ == settling_laps;
        // One interrupt must not unseat the best way.
        own.cost = 1 + (is_fresh ? cost : (3 * own.cost + std::min(cost, own.cost + own.cost / 2)) / 4);
        own.rested = 0;
        if (!is_fresh) {
            own.rest = shortest_rest;
            for (Record& each : records) {
                // The trial of a dear way costs more, and so comes later.
                if (++each.rested * own.cost > each.rest * std::min(each.cost, 4 * own.cost)) each.cost = 0;
            }
        }
        const auto cheapest = std::ranges::min_element(records, {}, &Record::cost);
        if (cheapest->cost + (is_fresh ? 0 : cheapest->cost / 8) >= own.cost) return;
        if (is_fresh) own.rest = std::min<uint16_t>(4 * own.rest, longest_rest_);
        way_ = cheapest - records.begin();
        laps_ = 0;
    }

private:
    static constexpr unsigned settling_laps = 3;  // a cost may trail the change of way by two
    static constexpr uint16_t shortest_rest = 8;

    struct Record {
        Time cost = 0;  // smoothed, as last seen; 0 has the way tried
        uint16_t rest = shortest_rest;
        uint16_t rested = 0;
    };

    std::span<const Way> ways_;
    uint16_t longest_rest_;
    uint8_t way_ = 0;
    unsigned laps_ = 0;  // since the last change
    std::array<Record, most_ways> records_{};
};

}  // namespace weir
