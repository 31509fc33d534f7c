// What two workers share. Either may write anything anywhere, so each keeps its own cursors in private,
// reads a shared word once, and checks it before use.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

#include "support/prefetch.hpp"
#include "support/short_frame.hpp"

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
        shuttle,     // the body is one byte, which names the shuttle that has a frame of `length` bytes
    };

    // Different on every lap, and never what a new ring holds.
    static constexpr uint32_t serial_at(uint64_t position) { return position / line_size + 1; }
    // Flips in a ring's serials with each frame that goes by the baton, so that no record overtakes one.
    static constexpr uint32_t parity_bit = 1U << 31;

    // A frame that ends in this line.
    bool is_short_frame() const {
        return kind == Kind::frame && length - size_t{1} < line_size - sizeof(Stamp);
    }

    uint32_t serial;
    Kind kind;
    uint16_t length;
};

constexpr size_t record_size(size_t body) { return whole_lines(sizeof(Stamp) + body); }

// From a record's start to the next one's. Long records pass between cores faster with a gap between them,
// and when their stamps keep to few lines. So they come in four strides for each power of two.
constexpr size_t record_stride(size_t body) {
    constexpr size_t longest_packed = 1024;
    const size_t size = record_size(body);
    if (size <= longest_packed) [[likely]]
        return size;
    const size_t step = std::bit_floor(size) / 4;
    return (size + step - 1) & ~(step - 1);
}

// The stores that suit a page may not suit four, so long records are timed by class of size.
inline constexpr size_t size_classes = 3;
constexpr size_t size_class(size_t record) { return std::min(record / (6 * 1024), size_classes - 1); }

// See Baton.
struct BatonLine {
    struct alignas(8) Tag {
        uint32_t serial;    // of the ring's record that the frame comes before
        uint16_t answered;  // how many lines of the other ring its writer had read
        uint8_t is_diallers;
        uint8_t length;
    };

    std::atomic<Tag> tag;
    std::array<std::byte, line_size - sizeof(Tag)> body;
};

// See Shuttles. A payload behind the core's header starts on a line, which takes a tenth off its time.
struct alignas(apart) Shuttle {
    std::array<std::byte, line_size - ShortFrame::header> before_frame;
    std::array<std::byte, frame_limit> frame;
};

// See Deposits. The addresses are in the reader's process.
struct Hatch {
    std::atomic<uintptr_t> flag;
    std::atomic<uintptr_t> gate;  // 0 unless the writer may deposit
};

// What Hatch::flag points to.
struct DepositFlag {
    std::atomic<uint8_t> is_raised;
    std::atomic<pid_t> thread;  // the writer's that raises it, which is changed only while it is down
};

// One direction of a connection. Positions count bytes from the link's start. A record or piece never wraps:
// it runs on into the slack at the end.
struct Channel {
    // The reader writes these, rarely, so the writer finds them in its cache.
    alignas(apart) std::atomic<uint8_t> polled;  // the reader looks here unasked; else ring its doorbell
    std::atomic<uint8_t> button;                 // which one to press
    std::atomic<uint8_t> lane_open;
    Hatch hatch;

    // The reader writes these as it goes.
    alignas(apart) std::atomic<uint64_t> ring_read;
    std::atomic<uint64_t> lane_read;
    std::atomic<uint64_t> lap_cost;  // nanoseconds that it took to copy the lane's last lap
    std::array<std::atomic<uint64_t>, size_classes> ring_costs;  // the same for the ring's long records

    alignas(apart) std::atomic<uint8_t> wants_room;  // the writer is going to sleep

    alignas(line_size) BatonLine baton;  // only that of `to_acceptor`, which serves both directions

    alignas(apart) std::array<std::byte, ring_size + record_size(frame_limit)> ring;
    std::array<std::byte, line_size> after_ring;
    Shuttle shuttle;  // the writer's at first
    std::array<std::byte, rest_of_page(3 * apart + sizeof ring + sizeof after_ring + sizeof shuttle)>
        after_shuttle;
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

template <size_t bits>
struct Bitmap {
    std::atomic<uint64_t>& word_of(size_t bit) { return words[bit % bits / 64]; }
    void set(size_t bit) { word_of(bit).fetch_or(uint64_t{1} << bit % 64); }

    // Clears those that are set, and calls visit(bit) for each.
    template <typename Visit>
    void take(Visit&& visit) {
        for (size_t word = 0; word < words.size(); ++word) {
            if (!words[word].load(std::memory_order_relaxed)) continue;
            for (uint64_t left = words[word].exchange(0); left; left &= left - 1)
                visit(64 * word + std::countr_zero(left));
        }
    }

    std::array<std::atomic<uint64_t>, bits / 64> words;
};

// One for each endpoint, which takes the records of all its cold links.
//
// A writer locks a block, adds a record and unlocks it. The reader takes no lock, and nobody ever waits for
// one, so a writer that stops or dies costs the others one block. A block holds the records of one link at a
// time. Beside the large blocks, which any link may take, each link has a small one of its own: its cell.
struct Inbox {
    static constexpr size_t block_count = 256;
    static constexpr size_t block_size = record_size(frame_limit);
    static constexpr size_t link_count = 1024;
    static constexpr size_t blocks_per_link = ring_size / block_size + 1;

    // All zero while the block is empty. Only the holder of the lock fills it, and only the reader empties
    // it.
    struct Contents {
        uint64_t link : 32;     // the reader's name for it; its index is the remainder by link_count
        uint64_t sequence : 8;  // among that link's blocks
        uint64_t
            begin : 12;  // in words; records are aligned to 8, and the serials of their stamps are unused
        uint64_t end : 12;

        bool operator==(const Contents&) const = default;
    };
    struct Label {
        std::atomic<uint64_t> writer;  // the lock: its holder's incarnation, by which a dead one is told
        std::atomic<Contents> contents;
    };

    struct Cell {
        Label label;
        std::array<std::byte, 2 * apart - sizeof(Label)> bytes;
    };

    // Cells are numbered after the large blocks.
    static size_t cell_of(uint32_t link) { return block_count + link % link_count; }
    Label& label(size_t block) {
        return block < block_count ? labels[block] : cells[block - block_count].label;
    }
    std::span<std::byte> bytes(size_t block) {
        if (block < block_count) return blocks[block];
        return cells[block - block_count].bytes;
    }
    // Its label, and the lines of a short record at its start.
    void prefetch(size_t block) {
        prefetch_line(&label(block));
        prefetch_span(bytes(block).data(), bytes(block).data() + apart - sizeof(Label));
    }

    Doorbell doorbell;
    alignas(apart) Bitmap<block_count + link_count> filled;
    alignas(apart) std::atomic<uint64_t> pulse;  // changes while the reader lives and runs
    alignas(apart) Bitmap<link_count> sleepers;  // links whose writers wait for the reader to take something
    Bitmap<link_count> leavers;                  // links whose other ends have closed
    std::array<Label, block_count> labels;
    std::array<std::atomic<uint32_t>, link_count> seats;  // each link's name, until the reader closes it
    alignas(apart) std::array<Cell, link_count> cells;
    alignas(apart) std::array<std::array<std::byte, block_size>, block_count> blocks;
};

constexpr size_t inbox_record_size(size_t body) { return sizeof(Stamp) + (body + 7) / 8 * 8; }

// What each end of a cold link sends the other on their socket, with its inbox.
struct Introduction {
    uint64_t incarnation;
    uint64_t link;
};

static_assert(std::atomic<Inbox::Contents>::is_always_lock_free && Inbox::block_size / 8 < 1 << 12);
static_assert(record_size(24 + 32) == line_size && std::atomic<Stamp>::is_always_lock_free);
static_assert(offsetof(Channel, lane) % page_size == 0 && sizeof(Channel) % page_size == 0);
static_assert(frame_limit <= UINT16_MAX && lane_piece <= UINT16_MAX);

}  // namespace weir::shmem
