#include "shmem/intake.hpp"

#include <algorithm>
#include <cstring>

#include "shmem/copy.hpp"
#include "shmem/processor.hpp"
#include "support/error.hpp"

namespace weir::shmem {
namespace {

// About what a core keeps in its caches. Streaming from 1 MiB on slows a program that reads what it receives.
constexpr size_t cache_share = 4 * 1024 * 1024;

}  // namespace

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
        return land(body, length, owner), 0;

    uint64_t total = 0;
    if (stamp.kind != Stamp::Kind::bulk || !is_idle() || length - sizeof total > WEIR_MAX_HEADER)
        reject(stamp);
    total = *reinterpret_cast<const volatile uint64_t*>(body);
    if (total == 0 || total > bulk_limit) reject(stamp);
    payload_left_ = total;
    core_.received(owner, body + sizeof total, length - sizeof total, total);
    return total;
}

// What lands behind a cache's worth would only push that out, so it goes straight to memory, unfetched.
void Intake::place_piece(std::byte* place, const std::byte* piece, size_t length) {
    if (place != run_end_) run_start_ = place;
    run_end_ = place + length;
    const bool overflows = static_cast<size_t>(place - run_start_) >= cache_share;
    copy_piece(place, piece, length, overflows && has_slow_mesh() ? Stores::streaming : Stores::vector);
}

void Intake::land(const std::byte* piece, size_t length, weir_owner* owner) {
    payload_left_ -= length;
    while (length > 0) {
        size_t room = payload_left_ + length;
        auto* place = static_cast<std::byte*>(core_.landing(owner, &room));
        room = std::min(room, length);
        if (place) place_piece(place, piece, room);
        core_.landed(owner, room);
        piece += room;
        length -= room;
    }
}

}  // namespace weir::shmem
