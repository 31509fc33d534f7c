// The ceiling on lanes. Any link could use its lane, but only a few at each end may, in each direction: those
// that carry the most. The others pass payloads through their rings.
#pragma once

#include <algorithm>

#include "shmem/layout.hpp"
#include "support/list.hpp"

namespace weir::shmem {

class Lanes {
public:
    class User : public Hook<Lanes> {
    public:
        bool has_lane() const { return linked(); }

    protected:
        ~User() { unlink(); }

    private:
        friend Lanes;
        // Frees the lane's pages, unless they are in use.
        virtual bool leave_lane() = 0;

        uint64_t last_use_ = 0;
        uint64_t carried_ = 0;  // since it last asked
    };

    // A worker with few links makes and ends them often, and would never win back a lane's page faults.
    static size_t affordable(uint64_t max_links) { return std::min<uint64_t>(max_links / 16, 3); }

    explicit Lanes(size_t limit) : limit_(limit) {}

    // Counts a payload, which may earn its link a lane.
    void count(User& user, size_t bytes) {
        user.last_use_ = traffic_ += bytes;
        if (user.has_lane() || (user.carried_ += bytes) < lane_size / 2) return;
        user.carried_ = 0;
        if (used() < limit_ || evict()) holders_.push_back(user);
    }

    size_t used() {
        size_t count = 0;
        for ([[maybe_unused]] const User& holder : holders_) ++count;
        return count;
    }

private:
    // Idleness is measured in the others' traffic, so a move is always small beside what it speeds up.
    static constexpr uint64_t idle_traffic = 64 * lane_size;

    bool evict() {
        for (User& holder : holders_) {
            if (traffic_ - holder.last_use_ < idle_traffic || !holder.leave_lane()) continue;
            holders_.remove(holder);
            return true;
        }
        return false;
    }

    const size_t limit_;
    List<User, Lanes> holders_;
    uint64_t traffic_ = 0;
};

}  // namespace weir::shmem
