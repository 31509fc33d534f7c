#include "lib/protocol/mark.hpp"

namespace weir {
namespace {

constexpr Time least_standstill = 25 * millisecond;
constexpr Time standstill_per_message = 1500;  // nanoseconds
constexpr Time least_jam = 500 * millisecond;
// A program that takes some senders' messages may still be waiting for another's, but that is less likely.
constexpr Time busy_discount = 16;
// So that a program pays for a standstill once, and not in each of its iterations.
constexpr Time tenure = 10 * second;
constexpr uint64_t least_for_clients = 65536;

}  // namespace

// Any sender may have so many waiting, so one that floods is held back alone. It halves with each sixteenth
// of the budget that is used, so that no number of senders can fill that.
uint64_t Mark::share(bool needed) const {
    return std::max<uint64_t>(soft_ / 256 >> 16 * envelopes_.used / envelopes_.limit, needed);
}

int64_t Mark::room_for(uint32_t waiting, bool needed) const {
    return std::max(static_cast<int64_t>(level(needed) - envelopes_.used),
                    static_cast<int64_t>(share(needed) - waiting));
}

bool Mark::has_ample_room_for(uint32_t waiting, bool needed) const {
    return envelopes_.used <= level(needed) - soft_ / 8 || 2 * uint64_t{waiting} < share(needed);
}

// A small budget is theirs whole.
int64_t Mark::level_for_clients() const {
    return static_cast<int64_t>(std::max(soft_, std::min(envelopes_.limit, least_for_clients)));
}

int64_t Mark::room_for_client(uint32_t waiting) const {
    const int64_t free = level_for_clients() - static_cast<int64_t>(envelopes_.used);
    return std::max((free - waiting) / 2, static_cast<int64_t>(share(true) - waiting));
}

bool Mark::has_ample_room_for_client(uint32_t waiting) const {
    return room_for_client(waiting) >= level_for_clients() / 16 || 2 * uint64_t{waiting} < share(true);
}

bool Mark::note_taken(uint32_t waiting) {
    const bool is_backlog = waiting > share(true);
    if (is_backlog) end_standstill();
    busy_ = true;
    return is_backlog;
}

void Mark::note_standstill(Time span) {
    standstill_ += std::exchange(busy_, false) ? span / busy_discount : span;
}

bool Mark::is_due_to_rise() const {
    return standstill_ >= least_standstill + standstill_per_message * std::max(level_, envelopes_.used);
}

bool Mark::is_jammed() const { return is_due_to_rise() && standstill_ >= least_jam; }

void Mark::rise(Time time) {
    level_ = std::min(2 * std::max(level_, envelopes_.used), envelopes_.limit);
    risen_at_ = time;
    end_standstill();
}

void Mark::settle(Time time) {
    if (envelopes_.used < soft_ && time > risen_at_ + tenure) level_ = soft_;
}

}  // namespace weir
