// An endpoint's own inbox: it finds each link's blocks, in order, and empties them.
#pragma once

#include <vector>

#include "shmem/layout.hpp"
#include "shmem/mapping.hpp"
#include "shmem/socket.hpp"
#include "support/clock.hpp"
#include "support/stream/watch.hpp"

namespace weir::shmem {

class ColdLink;

class InboxReader {
public:
    InboxReader(const weir_core& core, uint64_t incarnation);

    Inbox& shared() const { return *inbox_; }
    int descriptor() const { return memory_.get(); }
    uint64_t incarnation() const { return incarnation_; }
    const Knocker& knocker() const { return knocker_; }

    // Gives the link's name. There are seats for as many as the core makes.
    uint32_t seat(ColdLink& link);
    void unseat(uint32_t name) noexcept;
    // Null if it has gone.
    ColdLink* link_named(uint32_t name) const {
        const size_t index = name % Inbox::link_count;
        return index < places_.size() && places_[index].name == name ? places_[index].link : nullptr;
    }
    // Has the next poll ask the link whether its peer has left.
    void suspect(uint32_t name);

    // The doorbell has rung. True if anything moved.
    bool poll();
    void show_life() { inbox_->pulse.store(++pulse_, std::memory_order_relaxed); }
    // Finds what dead writers have left: blocks that are locked, and those that they never rang for.
    void sweep();

private:
    friend stream::Watch<InboxReader>;

    struct Place {
        ColdLink* link = nullptr;
        uint32_t name = 0;
        uint8_t sequence = 0;  // of its next block,
        uint16_t read = 0;     // and how far that has been read, in words
    };

    void ready(uint32_t /*events*/) const { knocker_.silence(); }
    Place* find(uint32_t name);
    bool take_filled();
    void take(size_t block);
    bool take_next(Place& place);
    bool take_in_turn(Place& place, size_t block, Inbox::Contents contents);
    void see_off(Place& place);
    void ring(size_t block);

    const weir_core& core_;
    const uint64_t incarnation_;
    Descriptor memory_;
    Mapping<Inbox> inbox_;
    Knocker knocker_;
    stream::Watch<InboxReader> watch_;

    std::vector<Place> places_;  // by index
    uint32_t generations_ = 0;
    uint64_t pulse_ = 0;
    Time swept_ = 0;
};

}  // namespace weir::shmem
