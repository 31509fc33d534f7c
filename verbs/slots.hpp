// The budget of queue pairs for connections, and of the pinned memory of their rings.
#pragma once

#include "verbs/pinned.hpp"
#include "verbs/sizes.hpp"

namespace weir::verbs {

enum class Use { rc, initiator, target };

class Slots {
public:
    Slots(const weir_host& host, const Sizes& sizes);

    uint32_t used() const { return count(Use::rc) + count(Use::initiator) + count(Use::target); }
    uint32_t count(Use use) const { return counts_[static_cast<int>(use)]; }
    uint32_t peak() const { return peak_; }
    uint32_t limit() const { return limit_; }
    bool full() const { return used() >= limit_; }
    [[noreturn]] void fail_full() const;

private:
    friend class Slot;

    void take(Use use);
    void release(Use use);
    size_t rings_bytes() const;

    uint32_t limit_;
    const char* remedy_;
    size_t ring_bytes_;
    uint32_t counts_[3] = {};
    uint32_t held_by_dials_ = 0;
    uint32_t peak_ = 0;
    Charge rings_;
};

// The right to one queue pair, from before it is made until after it is destroyed.
class Slot {
public:
    // Fails with WEIR_ERR_LIMIT.
    Slot(Slots& slots, Use use) : slots_(slots), use_(use) { slots.take(use); }
    Slot(const Slot&) = delete;
    ~Slot() { slots_.release(use_); }

    // Dials can't be evicted. If they held every slot, workers that dial in a circle would wait for ever, so
    // one that would take more than half fails with WEIR_AGAIN.
    static void require_room_to_dial(const Slots& slots, Use use);
    bool dialling() const { return dials_ > 0; }
    void begin_dial();
    void end_dial();

private:
    Slots& slots_;
    Use use_;
    uint32_t dials_ = 0;
};

}  // namespace weir::verbs
