// One rail's part of the descriptors that all of a process's workers share for their links.
//
// A rail may take whatever is free. When nothing is, those with less than an equal share overdraw the budget
// a little, and those with more give back the difference. No rail waits for another to do so.
#pragma once

#include <cstddef>

#include "support/clock.hpp"

namespace weir {

class DescriptorShare {
public:
    // A cold rail needs descriptors only for its handshakes, and has none of its own beside them.
    explicit DescriptorShare(bool is_cold);
    DescriptorShare(const DescriptorShare&) = delete;
    ~DescriptorShare();

    void take();
    void give_back();
    size_t held() const { return held_; }

    // How many links the rail may hold now.
    size_t allowance() const;
    // What each rail would have if all were busy.
    size_t assured() const;

    // The kernel has no more, so the application holds more than was left for it. The budget shrinks a while.
    void note_exhaustion();
    // That has lately kept some rail from even its least.
    bool is_any_needy() const;
    // An eviction by some rail of the process could free one.
    bool is_any_held() const;

private:
    struct Budget;

    Budget& budget_;
    const bool is_cold_;
    int64_t held_ = 0;
};

}  // namespace weir
