// What a link has yet to write: records in a buffer, and between them payloads that stay where they are.
// A link holds an outbox only while something is in it.
#pragma once

#include <weir/transport.h>

#include <array>
#include <cstring>
#include <optional>

#include "tcp/lender.hpp"
#include "tcp/record.hpp"

namespace weir::tcp {

class Outbox {
public:
    enum class Outcome { sent, blocked, failed };

    bool has_room(size_t length) const { return end_ + record_size(length) <= capacity; }
    bool has_room_for_bulk() const {
        return has_room(WEIR_MAX_HEADER) && queued_ - retired_ < payloads_.size();
    }
    bool has_unsent() const { return begin_ < end_ || sent_ < queued_; }
    size_t unsent() const;  // bytes
    bool empty() const { return !has_unsent() && retired_ == queued_; }
    // Waiting for more company would only keep the receiver idle.
    bool has_full_batch() const { return queued_ - sent_ >= batch; }
    uint64_t bytes_written() const { return bytes_written_; }

    void* next_frame() { return &bytes_[end_ + sizeof(Prefix)]; }

    // The frame is at next_frame() already.
    void add(const Prefix& prefix) {
        std::memcpy(&bytes_[end_], &prefix, sizeof prefix);
        // Padding must not carry what the buffer last held, which may have been another peer's.
        std::memset(&bytes_[end_ + sizeof prefix + prefix.length], 0, sizeof(uint64_t));
        end_ += record_size(prefix.length);
    }

    void add_bulk(const weir_bulk& bulk, bool lend);
    // Writes until the socket is full. After `failed`, errno says why.
    Outcome write(int socket, Lender& lender);
    // The token of the oldest payload, if it is free again. A lent one uses up a receipt.
    std::optional<void*> retire(uint64_t& receipts);
    bool can_retire(uint64_t receipts) const;
    void clear();

private:
    static constexpr size_t capacity = 2 * record_size(frame_limit);
    static constexpr size_t batch = 32;

    struct Payload {
        size_t position;  // in the buffer: the bytes before it go first
        const std::byte* data;
        size_t length;
        void* token;
        bool lent;
    };

    Payload& payload(uint64_t number) { return payloads_[number % payloads_.size()]; }
    ssize_t write_batch(int socket, size_t& offered);
    void advance(size_t length);

    size_t begin_ = 0;
    size_t end_ = 0;
    uint64_t retired_ = 0;  // retired_ <= sent_ <= queued_ count payloads
    uint64_t sent_ = 0;
    uint64_t queued_ = 0;
    uint64_t bytes_written_ = 0;
    std::array<Payload, 2 * batch> payloads_;
    alignas(8) std::array<std::byte, capacity + sizeof(uint64_t)> bytes_;  // add() clears a word past a frame
};

}  // namespace weir::tcp
