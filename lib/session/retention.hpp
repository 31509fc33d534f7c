// What a session has sent and its peer has not yet acknowledged: one record for each counted frame.
//
// A record is the frame itself, or a memo from which the layer above can make it again. Either begins with a
// head, in which the place of the count holds the record's length.
#pragma once

#include <array>
#include <utility>

#include "lib/base/pool.hpp"
#include "lib/base/wire.hpp"

namespace weir {

// Records lie end to end behind this, each aligned to 8.
struct alignas(8) Chunk {
    std::byte* begin() { return reinterpret_cast<std::byte*>(this + 1); }

    Chunk* next;
    std::byte* end;  // of its records, and
    uint32_t last;   // the number of the last, once there is a next chunk
    uint8_t grade;
};

// MAX_RETAINED. When it runs out, a record that cannot be done without gets a slip: a chunk to itself, which
// is not charged, since it stands for an operation or an answer that has a ceiling of its own.
class RetentionBudget {
public:
    static constexpr uint8_t slip = 0;
    static constexpr size_t slip_size = 64;

    explicit RetentionBudget(uint64_t limit) : gauge{.limit = limit} {}
    RetentionBudget(const RetentionBudget&) = delete;
    ~RetentionBudget() { free_spares(); }

    static uint8_t grade_for(size_t record);
    static size_t capacity(uint8_t grade);

    // Null if there is no room. A session that holds `held` gets no more than it leaves for the others.
    Chunk* take(uint8_t grade, size_t held) noexcept;
    void give(Chunk& chunk) noexcept;
    void free_spares() noexcept;

    Gauge gauge;

private:
    std::array<Chunk*, 14> spares_{};  // by grade
    size_t spare_bytes_ = 0;
};

class Retention {
public:
    Retention() = default;
    // The next record follows the first `sent`. One that is `sparing`, as thousands may be, begins with small
    // chunks.
    Retention(RetentionBudget& budget, uint32_t sent, bool sparing = false)
        : sent_(sent), confirmed_(sent), gone_(sent), sparing_(sparing), budget_(&budget) {}
    Retention(Retention&& other) noexcept { *this = std::move(other); }
    Retention& operator=(Retention&& other) noexcept;
    ~Retention() { clear(); }

    uint32_t sent() const { return sent_; }
    uint32_t confirmed() const { return confirmed_; }
    bool empty() const { return confirmed_ == sent_; }
    bool has_unconfirmed(wire::Kind kind) const;
    bool has_watched() const { return watched_ > 0; }
    // Whether a peer's count could be true.
    bool covers(uint32_t count) const { return count - confirmed_ <= sent_ - confirmed_; }

    bool has_room(size_t length) const { return length <= static_cast<size_t>(limit_ - cursor_); }
    // False if the budget or the heap has none. Only a record of at most slip_size can be `essential`.
    bool grow(size_t length, bool essential) noexcept;
    bool is_on_slip() const { return tail_->grade == RetentionBudget::slip; }

    // There is room. `head` is the first word. Gives the place for the rest of the record.
    std::byte* append(uint32_t head, size_t length) {
        const uint64_t word = head | uint64_t{length} << 32;
        std::byte* const record = std::exchange(cursor_, cursor_ + padded(length));
        std::memcpy(record, &word, sizeof word);
        ++sent_;
        return record + sizeof word;
    }
    // The same for a head, two words and a payload that the transport still has. The record gets its full
    // size, so that fill() needs no memory.
    struct Unfilled {
        uint64_t second, third;
        const void* payload;
    };
    void append_unfilled(uint32_t head, const Unfilled& rest, size_t payload);
    // Copies those payloads in. Until then only the first words of such a record mean anything.
    void fill() noexcept;
    // Each record that is `watched` is shown when it is confirmed.
    void append(Bytes record, bool watched);

    // Drops the records up to `count`, which it covers. visit(record) is shown the watched ones, or all.
    template <typename Visit>
    void confirm(uint32_t count, bool show_all, Visit&& visit) {
        while (gone_ != count && (show_all || watched_ > 0)) {
            const bool is_new = gone_ == confirmed_;
            const auto [record, watched] = pop();
            if (is_new) confirmed_ = gone_;
            if (is_new && (watched || show_all)) visit(record);
        }
        trim(count);
    }
    // The same where nothing is watched and the count could be true; otherwise nothing.
    void trim(uint32_t count) noexcept;

private:
    static constexpr uint32_t watched_bit = 1U << 31, unfilled_bit = 1U << 30, length_bits = unfilled_bit - 1;
    static size_t padded(size_t length) { return (length + 7) & ~size_t{7}; }

    // visit(record, its length with the bits above), for all that are here.
    template <typename Visit>
    void for_each(Visit&& visit) const;
    std::pair<Bytes, bool> pop();
    void drop_head() noexcept;
    void clear() noexcept;

    std::byte* cursor_ = nullptr;
    std::byte* limit_ = nullptr;
    uint32_t sent_ = 0;
    uint32_t confirmed_ = 0;
    uint32_t gone_ = 0;  // whole chunks go, so records that are confirmed may still be here
    uint32_t watched_ = 0;
    std::byte* oldest_ = nullptr;
    Chunk* head_ = nullptr;
    Chunk* tail_ = nullptr;
    size_t held_ = 0;
    uint32_t slips_ = 0;
    bool sparing_ = false;
    RetentionBudget* budget_ = nullptr;
};

}  // namespace weir
