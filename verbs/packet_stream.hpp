// The two ends of a stream of frames in numbered packets, which may be lost, repeated or overtaken. They know
// of neither the device nor the clock.
//
// Nothing keeps a datagram that finds no buffer, so the receiver *grants* packets out of what it has posted.
// Only a stream that had fallen idle sends one ungranted, which says how many wait behind it.
#pragma once

#include <span>
#include <vector>

#include "verbs/datagram.hpp"

namespace weir::verbs {

// Counts wrap.
inline bool precedes(uint32_t one, uint32_t other) { return static_cast<int32_t>(one - other) < 0; }

// The heap that an endpoint's streams hold. Past `ample`, each holds only a frame, or a few small ones.
struct StreamMemory {
    static constexpr size_t ample = 1 << 20;
    size_t used = 0;
    // Packets that wait for an earlier one. Counted apart: a crowd's unfinished frames would leave them no
    // room, and every loss would then cost a whole window.
    size_t early = 0;
};

class StreamBuffer {
public:
    explicit StreamBuffer(StreamMemory& memory) : memory_(memory) {}
    StreamBuffer(const StreamBuffer&) = delete;
    ~StreamBuffer() { memory_.used -= bytes_.size(); }

    std::span<const std::byte> contents() const { return std::span(bytes_).first(end_).subspan(begin_); }
    bool empty() const { return begin_ == end_; }
    bool is_memory_short() const { return memory_.used > StreamMemory::ample; }

    // Room behind the contents, or null. It grows past `most`, or while memory is short, only if `essential`.
    std::byte* reserve(size_t length, bool essential) noexcept;
    void commit(size_t length) { end_ += length; }
    void consume(size_t length);
    // If it is empty.
    void release();

private:
    static constexpr size_t most = 128 << 10;

    StreamMemory& memory_;
    std::vector<std::byte> bytes_;
    uint32_t begin_ = 0;
    uint32_t end_ = 0;
};

class Outflow {
public:
    struct News {
        uint32_t confirmed = 0;  // packets
        bool has_moved = false;
    };

    explicit Outflow(StreamMemory& memory) : buffer_(memory) {}
    void set_payload(uint32_t bytes) { payload_ = bytes; }

    std::byte* reserve(size_t length) noexcept;
    void commit(size_t length);
    bool empty() const { return buffer_.empty(); }
    void release() { buffer_.release(); }

    bool has_packet() const { return lost_ != 0 || may_send_new(); }
    bool has_begun() const { return next_ != 0; }
    bool is_resending() const { return lost_ != 0; }
    // The peer has all that went, and has put this stream in line for a grant.
    bool is_in_line() const { return in_flight() == 0 && unsent() > 0 && !may_send_new(); }
    bool awaits_peer() const { return in_flight() > 0 || is_in_line(); }
    // Fills in this end's part of a header, and gives the bytes to go behind it: those of has_packet(), or
    // none.
    std::span<const std::byte> describe(Packet& header) const;
    void note_sent(const Packet& header, size_t length);

    // False if the header cannot be true.
    bool hear(const Packet& header, News& news);
    // The oldest packet goes again, and its answer shows what else is missing.
    void on_timeout() { lost_ |= in_flight() > 0; }

private:
    struct Flight {
        uint32_t length;
        uint32_t sent_at;
    };

    uint32_t in_flight() const { return next_ - confirmed_; }
    size_t unsent() const { return buffer_.contents().size() - bytes_in_flight_; }
    bool may_send_new() const;
    void find_losses(uint32_t echo);

    StreamBuffer buffer_;
    std::vector<Flight> flights_;  // from `confirmed_` on; reserve() makes room for them
    uint32_t payload_ = 0;
    uint32_t bytes_in_flight_ = 0;
    uint32_t confirmed_ = 0;
    uint32_t next_ = 0;
    uint32_t granted_ = 0;    // those before it may be sent
    uint32_t announced_ = 0;  // the peer has been told of those before it
    // A bit for each flight.
    uint32_t arrived_ = 0;
    uint32_t lost_ = 0;
};

class Inflow {
public:
    static constexpr size_t prefix = 8;

    explicit Inflow(StreamMemory& memory) : memory_(memory), partial_(memory) {}
    Inflow(const Inflow&) = delete;
    ~Inflow();

    // deliver(frame) is called for each frame that is now whole, and this gives
    // whether the packet is new and was granted. It throws if the stream cannot go on.
    template <typename Deliver>
    bool hear(const Packet& header, std::span<const std::byte> bytes, size_t max_frame, Deliver&& deliver) {
        note_demand(header);
        if (bytes.empty()) return false;
        const bool was_granted = precedes(header.sequence, granted_);
        if (header.sequence != received_) return keep_early(header.sequence, bytes) && was_granted;
        for (std::vector<std::byte> kept; !bytes.empty(); bytes = kept = take_early()) {
            if (granted_ == received_++) granted_ = received_;
            while (!bytes.empty()) {
                const std::span<const std::byte> frame = next_frame(bytes, max_frame);
                if (frame.empty()) continue;
                deliver(frame);
                if (!partial_.empty()) partial_.consume(partial_.contents().size());
            }
        }
        return was_granted;
    }

    bool wants_grant() const { return grantable() > 0; }
    // Gives how many it granted.
    uint32_t grant(uint32_t most);
    void describe(Packet& header) const;
    void release() { partial_.release(); }

private:
    struct Early {
        uint32_t sequence;
        std::vector<std::byte> bytes;
    };

    uint32_t window() const { return granted_ - received_; }
    uint32_t grantable() const;
    void note_demand(const Packet& header);
    bool keep_early(uint32_t sequence, std::span<const std::byte> bytes);
    std::vector<std::byte> take_early();
    std::span<const std::byte> next_frame(std::span<const std::byte>& bytes, size_t max_frame);

    StreamMemory& memory_;
    StreamBuffer partial_;  // the start of a frame
    std::vector<Early> early_;
    uint32_t frame_length_ = 0;  // of that one
    uint32_t received_ = 0;
    uint32_t granted_ = 0;
    uint32_t wanted_ = 0;
};

}  // namespace weir::verbs
