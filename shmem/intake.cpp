#include "shmem/intake.hpp"

#include <algorithm>
#include <cstring>

#include "support/error.hpp"

namespace weir::shmem {

void Intake::reject(Stamp stamp) const {
    fail(on_corruption_, "the shared ring is corrupt: a record of kind {} and length {} is out of place",
         static_cast<int>(stamp.kind), stamp.length);
}

void write_heading(void* body, const weir_bulk& bulk) {
    const uint64_t length = bulk.length;
    std::memcpy(body, &length, sizeof length);
    std::copy_n(static_cast<const std::byte*>(bulk.header), bulk.header_length,
                static_cast<std::byte*>(body) + sizeof length);
}

uint64_t Intake::take(Stamp stamp, const std::byte* body, weir_owner* owner) {
    const size_t length = stamp.length;
    if (stamp.kind == Stamp::Kind::piece && expects(length) && length <= frame_limit)
        return land(body, length, owner, Stores::vector), 0;

    uint64_t total = 0;
    if (stamp.kind != Stamp::Kind::bulk || !is_idle() || length - sizeof total > WEIR_MAX_HEADER)
        reject(stamp);
    total = *reinterpret_cast<const volatile uint64_t*>(body);
    if (total == 0 || total > bulk_limit) reject(stamp);
    payload_left_ = total;
    core_.received(owner, body + sizeof total, length - sizeof total, total);
    return total;
}

void Intake::land(const std::byte* piece, size_t length, weir_owner* owner, Stores way) {
    payload_left_ -= length;
    while (length > 0) {
        size_t room = payload_left_ + length;
        auto* place = static_cast<std::byte*>(core_.landing(owner, &room));
        room = std::min(room, length);
        if (place) {
            if (place != run_end_) run_start_ = place;
            run_end_ = place + room;
            copy_piece(place, piece, room, way);
        }
        core_.landed(owner, room);
        piece += room;
        length -= room;
    }
}

}  // namespace weir::shmem
