#include "shmem/writer.hpp"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "support/copy.hpp"
#include "support/error.hpp"

namespace weir::shmem {
namespace {

// Small enough that the two ends work on the ring side by side.
constexpr size_t ring_piece = ring_size / 8 - sizeof(Stamp);

}  // namespace

void Writer::refresh() {
    // Acquire: the reader must be done with the bytes before they are written again.
    const uint64_t ring_read = channel_.ring_read.load(std::memory_order_acquire);
    const uint64_t lane_read = channel_.lane_read.load(std::memory_order_acquire);
    if (ring_read < ring_read_ || ring_read > written_ || lane_read < lane_read_ ||
        lane_read > lane_written_) {
        fail(WEIR_ERR_PROTOCOL,
             "the shared ring is corrupt: the peer claims to have read what was never sent");
    }
    ring_read_ = ring_read;
    lane_read_ = lane_read;
}

// Not its first line, which the reader is polling.
void Writer::claim_long_record() {
    const size_t size = std::exchange(last_long_record_, 0);
    if (!has_slow_mesh()) return;
    for (size_t at = line_size; at < size; at += line_size) claim_line(channel_.ring_at(written_) + at);
}

void Writer::begin_bulk(const weir_bulk& bulk) {
    write_heading(body(), bulk);
    publish(Stamp::Kind::bulk, heading_size(bulk), heading_size(bulk));

    payload_ = static_cast<const std::byte*>(bulk.payload);
    payload_left_ = bulk.length;
    lanes_.count(*this, bulk.length);
    by_lane_ = lane_usable();
}

bool Writer::piece_fits() const {
    if (!by_lane_) return fits(std::min(payload_left_, ring_piece));
    return fits(0) && lane_written_ + lane_piece <= lane_read_ + lane_size;
}

void Writer::write_piece() {
    const size_t length = std::min(payload_left_, by_lane_ ? lane_piece : ring_piece);
    if (by_lane_) {
        const Time start = now();
        copy_piece(channel_.lane_at(lane_written_), payload_, length, policy_.streaming());
        lane_written_ += whole_lines(length);
        publish(Stamp::Kind::lane_piece, length, 0);
        if (timer_.add(length, now() - start)) {
            const Time readers_cost = std::min(channel_.lap_cost.load(std::memory_order_relaxed), second);
            policy_.end_lap(std::max(timer_.cost(), readers_cost));
        }
    } else {
        copy_cached(static_cast<std::byte*>(body()), payload_, length);
        publish(Stamp::Kind::piece, length, length);
        by_lane_ = lane_usable();  // the reader opens it on seeing a long payload begin
    }
    payload_ += length;
    payload_left_ -= length;
}

bool Writer::leave_lane() {
    if (payload_left_ > 0 || channel_.lane_read.load(std::memory_order_acquire) != lane_written_)
        return false;
    madvise(channel_.lane.data(), channel_.lane.size(), MADV_REMOVE);
    return true;
}

}  // namespace weir::shmem
