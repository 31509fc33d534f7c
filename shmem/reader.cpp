#include "shmem/reader.hpp"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "shmem/processor.hpp"
#include "support/error.hpp"

namespace weir::shmem {
namespace {

// Room goes back a share at a time, so that the cursors' line seldom moves. What is withheld must never be
// what a writer waits for.
constexpr size_t ring_share = ring_size / 4;
constexpr size_t lane_share = lane_size / 8;
static_assert(ring_share + record_size(frame_limit) <= ring_size && lane_share + lane_piece <= lane_size);

// About what a core keeps in its caches. Streaming from 1 MiB on slows a program that reads what it receives.
constexpr size_t cache_share = 4 * 1024 * 1024;

[[noreturn]] void reject(Stamp stamp) {
    fail(WEIR_ERR_PROTOCOL, "the shared ring is corrupt: a record of kind {} and length {} is out of place",
         static_cast<int>(stamp.kind), stamp.length);
}

}  // namespace

// After a lull, one record goes up alone: looking for a second would keep it waiting for another core's line.
bool Reader::deliver(weir_owner* owner) {
    const uint64_t share_end = returned_ + ring_share;
    const uint64_t end = std::exchange(lull_, false) ? read_ + 1 : share_end;
    for (uint64_t at = read_; at < end; at = read_) {
        const Stamp stamp = channel_.stamp_at(at).load(std::memory_order_acquire);
        if (stamp.serial != Stamp::serial_at(at)) return false;
        const std::byte* body = channel_.ring_at(at) + sizeof stamp;
        const size_t length = stamp.length;
        if (stamp.kind == Stamp::Kind::frame && length - 1 < frame_limit && payload_left_ == 0) [[likely]] {
            read_ = at + record_size(length);
            if (end == share_end) __builtin_prefetch(body + 4 * line_size);  // in a burst
            core_.received(owner, body, length, 0);
        } else {
            take_bulk(stamp, body, owner);
            if (lane_read_ - lane_returned_ >= lane_share) return give_room(), true;
        }
    }
    if (read_ >= share_end) return give_room(), true;
    __builtin_prefetch(channel_.ring_at(read_));
    return false;
}

void Reader::give_room() {
    channel_.ring_read.store(returned_ = read_, std::memory_order_release);
    channel_.lane_read.store(lane_returned_ = lane_read_, std::memory_order_release);
}

[[gnu::noinline]] void Reader::take_bulk(Stamp stamp, const std::byte* body, weir_owner* owner) {
    const size_t length = stamp.length;
    const bool is_next_piece = length > 0 && length <= payload_left_;
    if (stamp.kind == Stamp::Kind::lane_piece && is_next_piece && length <= lane_piece) {
        read_ += record_size(0);
        return take_lane_piece(length, owner);
    }
    read_ += record_size(length);
    if (stamp.kind == Stamp::Kind::piece && is_next_piece && length <= frame_limit)
        return land(body, length, owner);

    uint64_t total = 0;
    if (stamp.kind != Stamp::Kind::bulk || payload_left_ > 0 || length < sizeof total ||
        length > sizeof total + WEIR_MAX_HEADER) {
        reject(stamp);
    }
    total = *reinterpret_cast<const volatile uint64_t*>(body);
    if (total == 0 || total > bulk_limit) reject(stamp);
    payload_left_ = total;
    const bool had_lane = has_lane();
    lanes_.count(*this, total);
    if (has_lane() && !had_lane) channel_.lane_open.store(1, std::memory_order_relaxed);
    core_.received(owner, body + sizeof total, length - sizeof total, total);
}

void Reader::take_lane_piece(size_t length, weir_owner* owner) {
    const Time start = now();
    land(channel_.lane_at(lane_read_), length, owner);
    lane_read_ += whole_lines(length);
    if (timer_.add(length, now() - start)) channel_.lap_cost.store(timer_.cost(), std::memory_order_relaxed);
    // The writer can free the lane only once it knows that it is empty.
    if (payload_left_ == 0) channel_.lane_read.store(lane_read_, std::memory_order_release);
}

// What lands behind a cache's worth would only push that out, so it goes straight to memory, unfetched.
void Reader::place_piece(std::byte* place, const std::byte* piece, size_t length) {
    if (place != run_end_) run_start_ = place;
    run_end_ = place + length;
    const bool overflows = static_cast<size_t>(place - run_start_) >= cache_share;
    copy_piece(place, piece, length, overflows && has_slow_mesh());
}

void Reader::land(const std::byte* piece, size_t length, weir_owner* owner) {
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

// This drops only our view of the pages, so pieces that are on their way stay whole.
bool Reader::leave_lane() {
    if (payload_left_ > 0) return false;
    channel_.lane_open.store(0, std::memory_order_relaxed);
    madvise(channel_.lane.data(), channel_.lane.size(), MADV_DONTNEED);
    return true;
}

}  // namespace weir::shmem
