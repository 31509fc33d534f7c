#include "shmem/writer.hpp"

#include <sys/mman.h>

#include <cstring>
#include <utility>

#include "support/error.hpp"

namespace weir::shmem {
namespace {

// Small enough that the two ends work on the ring side by side.
constexpr size_t ring_piece = ring_size / 8 - sizeof(Stamp);

// It is the peer's word, and must not make a sum wrap round.
Time readers_cost(const std::atomic<uint64_t>& published) {
    return std::min(published.load(std::memory_order_relaxed), second);
}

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

// A far core's line takes as long to come as three short records take to write. That distance is gained
// little by little, since the burst may be short.
void Writer::claim_burst(size_t size) {
    const uint64_t begin = std::max(claimed_, written_);
    claimed_ = std::min(written_ + 3 * size + line_size, begin + 2 * size);
    for (uint64_t at = begin; at < claimed_; at += line_size) claim_line(channel_.ring_at(at));
}

// Outside a burst, not its first line, which the reader may be polling.
[[gnu::noinline]] void Writer::claim_record(size_t size) {
    if (size <= 10 * line_size && !is_answer_next_) return claim_burst(size);
    const auto claim = [&] {
        const std::byte* const record = channel_.ring_at(written_);
#pragma GCC unroll 4
        for (size_t at = is_answer_next_ ? line_size : 0; at < size; at += line_size) claim_line(record + at);
    };
    if (size <= RingTimer::long_copy) return claim();
    // For a page or two they take more from the reader's fetching of this record than they save on the next.
    // String and streaming stores need no line's old bytes, so the claims are a cost of the other ways.
    auto& [timer, policy] = ring_loaders_[size_class(size)];
    const Stores way = policy.way();
    if (size > 8 * 1024 && (way == Stores::vector || way == Stores::strands)) timer.run_also(claim);
}

// Streaming stores are quick for the writer at the reader's expense, so both ends' times count.
void Writer::copy_long(size_t offset, const std::byte* from, size_t length) {
    std::byte* const to = channel_.ring_at(written_) + offset;
    const size_t index = size_class(whole_lines(offset + length));
    auto& [timer, policy] = ring_loaders_[index];
    const Stores way = policy.way();
    if (!timer.run(length, [&] { copy_piece(to, from, length, way); })) return;
    policy.end_lap(timer.cost() + readers_cost(channel_.ring_costs[index]));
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
        copy_piece(channel_.lane_at(lane_written_), payload_, length, lane_policy_.way());
        lane_written_ += whole_lines(length);
        publish(Stamp::Kind::lane_piece, length, 0);
        if (lane_timer_.add(length, now() - start)) {
            // The slower end sets the pace of a stream. In an exchange, each core does the work of both.
            const auto [lesser, greater] = std::minmax({lane_timer_.cost(), readers_cost(channel_.lap_cost)});
            lane_policy_.end_lap(greater + lesser / 2);
        }
    } else {
        copy_long(sizeof(Stamp), payload_, length);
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
