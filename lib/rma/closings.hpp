// Regions that are being closed. Each ends once no peer and no transport can touch its memory.
#pragma once

#include <list>
#include <memory>

#include "lib/protocol/endings.hpp"
#include "lib/rma/region.hpp"

namespace weir {

class Closings {
public:
    // How long peers have to let go in good order, while a caller waits and while none does.
    static constexpr Time short_grace = 25 * millisecond;
    static constexpr Time long_grace = 500 * millisecond;

    struct Terms {
        bool is_awaited;  // otherwise it gives a completion
        void* user;
        uint32_t label;
    };

    Closings(Operations& operations, Endings& endings, Completions& completions, Sessions& sessions)
        : operations_(operations), endings_(endings), completions_(completions), sessions_(sessions) {}

    // Takes the region, unless it throws. Gives a number for has_ended().
    uint64_t begin(std::unique_ptr<Region>& region, const Terms& terms);
    bool has_ended(uint64_t number) const;

    void on_revoked(RmaChannel& link, uint64_t key);
    void on_close(RmaChannel& link) noexcept;
    Time due() const { return closings_.empty() ? never : next_look_; }
    void on_time(Time time) noexcept;

private:
    struct Closing {
        std::unique_ptr<Region> region;
        Terms terms;
        uint64_t number;
        Time deadline;
    };

    template <typename Visit>
    void for_each_reader(Region& region, Visit&& visit);
    void stop_readers(Region& region);
    void shut_out(Region& region) noexcept;
    bool try_to_end(Closing& closing, Time time) noexcept;

    Operations& operations_;
    Endings& endings_;
    Completions& completions_;
    Sessions& sessions_;
    std::list<Closing> closings_;  // oldest first
    uint64_t begun_ = 0;
    Time next_look_ = 0;
};

}  // namespace weir
