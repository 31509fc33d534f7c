// The number of waiting messages past which their senders are held back.
//
// A program that waits for a message behind any number of others needs the mark to rise. A slow consumer with
// a standing receive needs it to stay. Both only poll, but the consumer keeps taking what waits. So the mark
// doubles only after a standstill whose length is in proportion to it: a program gets memory for its longest
// standstill, and none for the length of its stream.
#pragma once

#include "lib/base/pool.hpp"
#include "support/clock.hpp"

namespace weir {

class Mark {
public:
    explicit Mark(const Gauge& envelopes)
        : envelopes_(envelopes), soft_(envelopes.limit / 64), level_(soft_) {}

    // How many more may come from a sender of which `waiting` wait. Only one that is `needed` gains by a
    // rise.
    int64_t room_for(uint32_t waiting, bool needed) const;
    // Enough to be worth a frame.
    bool has_ample_room_for(uint32_t waiting, bool needed) const;
    // A client never gains by a rise, and may have only as many waiting as it leaves room for.
    int64_t room_for_client(uint32_t waiting) const;
    bool has_ample_room_for_client(uint32_t waiting) const;
    bool has_ample_room_for_all() const { return envelopes_.used <= soft_ - soft_ / 8; }
    bool has_risen() const { return level_ > soft_; }

    // The application has taken one of a sender's `waiting`. True if that shortens a backlog.
    bool note_taken(uint32_t waiting);
    // The application has polled or slept for so long, while a needed sender could not go on.
    void note_standstill(Time span);
    void end_standstill() { standstill_ = 0; }
    bool is_due_to_rise() const;
    // There is no room to rise, and the standstill has been too long for a consumer's.
    bool is_jammed() const;
    void rise(Time time);
    void settle(Time time);

private:
    uint64_t share(bool needed) const;
    int64_t level_for_clients() const;
    uint64_t level(bool needed) const { return needed ? level_ : soft_; }

    const Gauge& envelopes_;
    const uint64_t soft_;
    uint64_t level_;
    Time risen_at_ = 0;
    Time standstill_ = 0;
    bool busy_ = false;  // with messages that had not piled up
};

}  // namespace weir
