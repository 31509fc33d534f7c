// Two buffers of a connection that change hands with the frames in them: whoever has taken a long frame from
// one may put the next there. Its core owns those lines by then, where it would have to take each line of a
// ring back from the reader. With two, ends that speak at the same time have one each.
#pragma once

#include <utility>

#include "shmem/layout.hpp"

namespace weir::shmem {

class Shuttles {
public:
    // For a shorter frame, the trip of the record that tells of it costs more than is saved.
    static constexpr size_t least_bytes = 1024;

    Shuttles(Segment& segment, bool is_dialler)
        : segment_(segment), is_held_{is_dialler, !is_dialler}, warmest_(!is_dialler) {}

    std::byte* frame(bool which) {
        return (which ? segment_.to_dialler : segment_.to_acceptor).shuttle.frame.data();
    }

    bool is_held(bool which) const { return is_held_[which]; }
    // Its frame has been counted, so its sender will not want it again.
    void take(bool which) { is_held_[warmest_ = which] = true; }

    bool has_one() const { return is_held_[warmest_]; }
    // Says which.
    bool give_one() {
        is_held_[warmest_] = false;
        return std::exchange(warmest_, !warmest_);
    }

private:
    Segment& segment_;
    std::array<bool, 2> is_held_;
    bool warmest_;  // held, if either is
};

}  // namespace weir::shmem
