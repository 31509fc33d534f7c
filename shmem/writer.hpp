// The sending end of a channel.
#pragma once

#include <weir/transport.h>

#include <cstring>
#include <utility>

#include "shmem/copy.hpp"
#include "shmem/intake.hpp"
#include "shmem/lanes.hpp"
#include "shmem/processor.hpp"

namespace weir::shmem {

class Writer final : public Lanes::User {
public:
    Writer(Channel& channel, Lanes& lanes) : channel_(channel), lanes_(lanes) {}

    Channel& channel() { return channel_; }

    // Whether a record of this body fits, by the reader's last known cursor.
    bool fits(size_t body) const { return written_ + record_stride(body) <= ring_read_ + ring_size; }
    // Fetches the reader's cursors. Throws if they are impossible.
    void refresh();

    void* body() { return channel_.ring_at(written_) + sizeof(Stamp); }

    [[gnu::always_inline]] void publish(Stamp::Kind kind, size_t length, size_t body) {
        const size_t size = record_size(body), stride = record_stride(body);
        const uint64_t next = written_ + stride;
        if (size > line_size) payloads_until_ = next + ring_size;
        // The reader will look there next. An old payload must not pass for that record's stamp.
        std::atomic<Stamp>& following = channel_.stamp_at(next);
        if (next < payloads_until_ &&
            ((following.load(std::memory_order_relaxed).serial ^ Stamp::serial_at(next)) &
             ~Stamp::parity_bit) == 0) [[unlikely]] {
            following.store({~Stamp::serial_at(next)}, std::memory_order_relaxed);
        }
        channel_.stamp_at(written_).store(
            {Stamp::serial_at(written_) ^ parity_, kind, static_cast<uint16_t>(length)},
            std::memory_order_release);
        written_ = next;
        // The next is likely to be as long. A line further on pays only in a burst.
        if (size > line_size) claim_record(size);
        if (!std::exchange(is_answer_next_, false))
            claim_line(channel_.ring_at(next + std::max(stride, lines_ahead * line_size)));
    }

    uint64_t position() const { return written_; }
    // A frame has gone by the baton.
    void note_bypass() {
        parity_ ^= Stamp::parity_bit;
        is_answer_next_ = false;
    }

    // A lone record has come.
    void expect_answer() { is_answer_next_ = true; }

    // Into the next record, at this offset. In a burst the reader keeps fetching lines that were claimed, and
    // a string store need not wait for their old bytes.
    void copy(size_t offset, const std::byte* from, size_t length) {
        if (length >= RingTimer::long_copy) return copy_long(offset, from, length);
        std::byte* const to = channel_.ring_at(written_) + offset;
        if (length >= shortest_string && !is_answer_next_)
            return copy_piece(to, from, length, Stores::string);
        std::memcpy(to, from, length);
    }

    // Publishes the header, which must fit. Nothing else may be written until the payload is.
    void begin_bulk(const weir_bulk& bulk);
    size_t payload_left() const { return payload_left_; }
    bool piece_fits() const;
    void write_piece();

private:
    static constexpr Stores ways[] = {Stores::string, Stores::vector, Stores::strands, Stores::streaming,
                                      Stores::streaming_strands};
    static constexpr uint16_t longest_rest = 256;
    // Claims further on are a little better for a quick writer, and much worse for one that falls behind its
    // reader.
    static constexpr size_t lines_ahead = 3;
    static constexpr size_t shortest_string = 7 * line_size;

    // One way of putting long records into the ring, and the search for a better.
    struct RingLoader {
        RingTimer timer;
        StorePolicy policy{std::span(ways).first(4), longest_rest};
    };

    void copy_long(size_t offset, const std::byte* from, size_t length);
    void claim_record(size_t size);
    void claim_burst(size_t size);
    bool leave_lane() override;
    bool lane_usable() const { return has_lane() && channel_.lane_open.load(std::memory_order_relaxed); }

    Channel& channel_;
    uint64_t written_ = 0;
    uint64_t ring_read_ = 0;
    // From here on every line starts with an old stamp, and need not be fetched.
    uint64_t payloads_until_ = 0;
    size_t payload_left_ = 0;
    const std::byte* payload_ = nullptr;
    uint32_t parity_ = 0;
    bool by_lane_ = false;
    bool is_answer_next_ = false;
    uint64_t claimed_ = 0;  // by claim_burst()
    std::array<RingLoader, size_classes> ring_loaders_;

    Lanes& lanes_;
    uint64_t lane_written_ = 0;
    uint64_t lane_read_ = 0;
    LapTimer lane_timer_{lane_size};
    StorePolicy lane_policy_{ways, longest_rest};
};

}  // namespace weir::shmem
