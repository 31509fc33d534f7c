// One cold link's way into its peer's inbox.
#pragma once

#include "shmem/layout.hpp"

namespace weir::shmem {

class InboxWriter {
public:
    // `link` is the reader's name for it, and `incarnation` the writer's own.
    InboxWriter(Inbox& inbox, uint32_t link, uint64_t incarnation)
        : inbox_(inbox), incarnation_(incarnation), link_(link) {}

    // Locks a block, and gives the place for the body; null if there is no room. publish() follows at once.
    std::byte* reserve(size_t body);
    void publish(Stamp::Kind kind, size_t body);
    // Whether reserve() could succeed.
    bool has_room(size_t body) const;
    // The lines that the next record is likely to touch.
    void prefetch() const;

    Inbox& inbox() const { return inbox_; }
    uint32_t link() const { return link_; }
    bool is_seated() const { return inbox_.seats[link_ % Inbox::link_count] == link_; }

private:
    using Contents = Inbox::Contents;

    Contents contents_of(size_t block) const {
        return inbox_.label(block).contents.load(std::memory_order_acquire);
    }
    bool holds(size_t block, uint8_t sequence) const;
    bool fits(size_t block, size_t place, size_t body) const;
    bool may_add(size_t body) const;
    bool may_begin_block() const;
    bool is_free(size_t block) const;
    bool lock(size_t block, Contents expected);
    bool lock_free_block(size_t body);
    size_t cell() const { return Inbox::cell_of(link_); }
    size_t last_block() const { return blocks_[last_.sequence % Inbox::blocks_per_link]; }

    Inbox& inbox_;
    const uint64_t incarnation_;
    const uint32_t link_;
    Contents last_{.sequence = UINT8_MAX};                   // what it last published
    std::array<uint16_t, Inbox::blocks_per_link> blocks_{};  // its latest, by sequence
    uint16_t locked_ = 0;
    uint16_t place_ = 0;  // in that block, in words
    bool has_met_crowd_ = false;
};

}  // namespace weir::shmem
