// What two workers share. Either may write anything anywhere, so each keeps its own cursors in private,
// reads a shared word once, and checks it before use.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace weir::shmem {

inline constexpr size_t line_size = 64;
inline constexpr size_t apart = 2 * line_size;  // processors fetch lines in pairs
inline constexpr size_t page_size = 64 * 1024;  // the largest in use

inline constexpr size_t frame_limit = 16 * 1024 + 56;  // room for the core's header beside 16 KiB
inline constexpr size_t bulk_limit = size_t{1} << 30;
inline constexpr size_t ring_size = 64 * 1024;
inline constexpr size_t lane_size = 1024 * 1024;
inline constexpr size_t lane_piece = 32 * 1024;

constexpr size_t whole_lines(size_t bytes) { return (bytes + line_size - 1) & ~(line_size - 1); }
constexpr size_t rest_of_page(size_t bytes) { return page_size - bytes % page_size; }

// A record starts on a line with this word, whose store publishes it. Its body follows.
struct alignas(8) Stamp {
    enum class Kind : uint16_t {
        frame = 1,
        bulk,        // the body is the payload's length in 8 bytes, then the header; pieces follow
        piece,       // the body is some of the payload
        lane_piece,  // no body: `length` bytes of the payload are next in the lane
    };

    // Different on every lap, and never what a new ring holds.
    static constexpr uint32_t serial_at(uint64_t position) { return position / line_size + 1; }

    uint32_t serial;
    Kind kind;
    uint16_t length;
};

constexpr size_t record_size(size_t body) { return whole_lines(sizeof(Stamp) + body); }

// One direction of a link. Positions count bytes from the link's start. A record or piece never wraps: it
// runs on into the slack at the end.
struct Channel {
    // The reader writes these, rarely, so the writer finds them in its cache.
    alignas(apart) std::atomic<uint8_t> polled;  // the reader looks here unasked; else ring its doorbell
    std::atomic<uint8_t> button;                 // which one to press
    std::atomic<uint8_t> lane_open;

    // The reader writes these as it goes.
    alignas(apart) std::atomic<uint64_t> ring_read;
    std::atomic<uint64_t> lane_read;
    std::atomic<uint64_t> lap_cost;  // nanoseconds that it took to copy the lane's last lap

    alignas(apart) std::atomic<uint8_t> wants_room;  // the writer is going to sleep

    alignas(apart) std::array<std::byte, ring_size + record_size(frame_limit)> ring;
    std::array<std::byte, rest_of_page(3 * apart + sizeof ring)> after_ring;
    // For long runs of payload. Its pages exist only while both ends can afford them; see Lanes.
    std::array<std::byte, lane_size + lane_piece> lane;
    std::array<std::byte, rest_of_page(sizeof lane)> after_lane;

    std::byte* ring_at(uint64_t position) { return &ring[position % ring_size]; }
    std::byte* lane_at(uint64_t position) { return &lane[position % lane_size]; }
    std::atomic<Stamp>& stamp_at(uint64_t position) {
        return *reinterpret_cast<std::atomic<Stamp>*>(ring_at(position));
    }
};

struct Segment {
    Channel to_acceptor;
    Channel to_dialler;
};

// One for each endpoint, shared with all its peers. Links share buttons, so that one line serves any number.
struct Doorbell {
    static constexpr size_t button_count = 56;

    void press(size_t button) {
        buttons[button % button_count].store(1, std::memory_order_release);
        any.store(1, std::memory_order_release);
    }

    alignas(apart) std::atomic<uint8_t> any;
    std::array<std::atomic<uint8_t>, button_count> buttons;
    alignas(apart) std::atomic<uint64_t> nap;  // nonzero, and new each time, while the owner may be asleep
};

static_assert(record_size(24 + 32) == line_size && std::atomic<Stamp>::is_always_lock_free);
static_assert(offsetof(Channel, lane) % page_size == 0 && sizeof(Channel) % page_size == 0);
static_assert(frame_limit <= UINT16_MAX && lane_piece <= UINT16_MAX);

}  // namespace weir::shmem
