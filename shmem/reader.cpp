#include "shmem/reader.hpp"

#include <sys/mman.h>

#include <utility>

namespace weir::shmem {
namespace {

// Room goes back a share at a time, so that the cursors' line seldom moves. What is withheld must never be
// what a writer waits for.
constexpr size_t ring_share = ring_size / 4;
constexpr size_t lane_share = lane_size / 8;
// More completions than this seldom fit the caller's array, and the rest would be copied twice.
constexpr size_t records_per_turn = 64;
// Of a lone frame, so much is fetched while the core looks for its receive.
constexpr size_t early_bytes = 1024;
// About what a core keeps in its caches. What lands behind that would only push it out, and so may go
// straight to memory. Streaming from 1 MiB on slows a program that reads what it receives.
constexpr size_t cache_share = 4 * 1024 * 1024;
static_assert(ring_share + 2 * record_stride(frame_limit) <= ring_size &&
              lane_share + lane_piece <= lane_size);

}  // namespace

[[gnu::always_inline]] inline bool Reader::take_baton(weir_owner* owner) {
    Baton::Tag tag;
    if (!baton_.has_come(read_, tag)) return false;
    if (tag.length - size_t{1} >= Baton::most_bytes || !intake_.is_idle()) [[unlikely]]
        intake_.reject({tag.serial, Stamp::Kind::frame, tag.length});
    core_.received(owner, baton_.body(), tag.length, 0);
    baton_.take(tag);
    parity_ ^= Stamp::parity_bit;
    return true;
}

template <Reader::Amount amount>
[[gnu::always_inline]] inline Reader::Step Reader::take_record(weir_owner* owner) {
    const uint64_t at = read_;
    const Stamp stamp = channel_.stamp_at(at).load(std::memory_order_acquire);
    if (stamp.serial != next_serial()) return take_baton(owner) ? Step::go_on : Step::stop;

    const std::byte* body = channel_.ring_at(at) + sizeof stamp;
    const size_t length = stamp.length;
    if (stamp.kind != Stamp::Kind::frame || length - 1 >= frame_limit || !intake_.is_idle()) [[unlikely]] {
        if (stamp.kind == Stamp::Kind::shuttle) return take_shuttle(stamp, body, owner), Step::go_on;
        return take_bulk(stamp, body, owner) ? Step::give_room : Step::go_on;
    }
    read_ = at + record_stride(length);
    if (amount == Amount::one && length > line_size - sizeof stamp) {
        prefetch_span(body + line_size - sizeof stamp, body + std::min(length, early_bytes));
    }
    length < RingTimer::long_copy ? core_.received(owner, body, length, 0)
                                  : take_long_frame(body, length, owner);
    return Step::go_on;
}

bool Reader::deliver_short(weir_owner* owner) {
    const uint64_t at = read_;
    const std::byte* const record = channel_.ring_at(at);
    const Stamp stamp = channel_.stamp_at(at).load(std::memory_order_acquire);
    if (stamp.serial != next_serial()) [[unlikely]]
        return take_baton(owner);
    if (!stamp.is_short_frame() || !intake_.is_idle()) [[unlikely]]
        return false;
    read_ = at + line_size;
    core_.received(owner, record + sizeof stamp, stamp.length, 0);
    return true;
}

// With its cursor in registers, for half of what take_record() costs. Gives the number of records.
[[gnu::noinline]] size_t Reader::take_short_run(weir_owner* owner, size_t most) {
    if (!intake_.is_idle()) return 0;
    const auto received = core_.received;
    const std::byte* const first = channel_.ring_at(read_);
    const std::byte* const end = first + std::min(most * line_size, ring_size - read_ % ring_size);
    const std::byte* record = first;
    for (uint32_t serial = next_serial(); record < end; record += line_size, ++serial) {
        const Stamp stamp =
            reinterpret_cast<const std::atomic<Stamp>*>(record)->load(std::memory_order_acquire);
        if (stamp.serial != serial || !stamp.is_short_frame()) [[unlikely]]
            break;
        received(owner, record + sizeof stamp, stamp.length, 0);
    }
    read_ += record - first;
    return (record - first) / line_size;
}

bool Reader::give_room_if_due() {
    if (read_ - returned_ < ring_share) [[likely]]
        return false;
    return give_room(), true;
}

// Room is given for the records before it, so that the store travels while this one is copied. The next line
// is left alone, since its writer may have claimed it.
bool Reader::deliver_one(weir_owner* owner) {
    const bool is_room_due = give_room_if_due();
    if (take_record<Amount::one>(owner) == Step::give_room) return give_room(), true;
    return is_room_due;
}

bool Reader::deliver(weir_owner* owner) {
    const bool was_room_due = give_room_if_due();
    Step step = Step::go_on;
    const uint64_t end = returned_ + ring_share;
    size_t left = records_per_turn;
    if (read_ < end) left -= take_short_run(owner, std::min(left, (end - read_) / line_size));
    for (; step == Step::go_on && read_ < end && left > 0; --left) step = take_record<Amount::share>(owner);
    if (step != Step::give_room && read_ < end) return was_room_due;
    return give_room(), true;
}

void Reader::give_room() {
    if (withholds_room_) return;
    channel_.ring_read.store(returned_ = read_, std::memory_order_release);
    channel_.lane_read.store(lane_returned_ = lane_read_, std::memory_order_release);
}

template <typename Copy>
void Reader::time_ring(size_t length, Copy&& copy) {
    const size_t index = size_class(record_size(length));
    RingTimer& timer = ring_timers_[index];
    if (timer.run(length, copy)) channel_.ring_costs[index].store(timer.cost(), std::memory_order_relaxed);
}

[[gnu::noinline]] void Reader::take_long_frame(const std::byte* body, size_t length, weir_owner* owner) {
    time_ring(length, [&] { core_.received(owner, body, length, 0); });
}

[[gnu::noinline]] void Reader::take_shuttle(Stamp stamp, const std::byte* body, weir_owner* owner) {
    const bool which = *reinterpret_cast<const volatile uint8_t*>(body) != 0;
    if (stamp.length - size_t{1} >= frame_limit || !intake_.is_idle() || shuttles_.is_held(which))
        intake_.reject(stamp);
    read_ += line_size;
    const std::byte* const frame = shuttles_.frame(which);
    prefetch_span(frame, frame + early_bytes);
    core_.received(owner, frame, stamp.length, 0);
    if (!withholds_room_) shuttles_.take(which);
}

[[gnu::noinline]] bool Reader::take_bulk(Stamp stamp, const std::byte* body, weir_owner* owner) {
    if (stamp.kind == Stamp::Kind::lane_piece && intake_.expects(stamp.length) &&
        stamp.length <= lane_piece) {
        read_ += record_stride(0);
        take_lane_piece(stamp.length, owner);
        return lane_read_ - lane_returned_ >= lane_share;
    }
    read_ += record_stride(stamp.length);
    uint64_t begun = 0;
    time_ring(stamp.length, [&] { begun = intake_.take(stamp, body, owner); });
    if (begun > 0) count(begun);
    return false;
}

void Reader::count(size_t payload) {
    const bool had_lane = has_lane();
    lanes_.count(*this, payload);
    if (has_lane() && !had_lane) channel_.lane_open.store(1, std::memory_order_relaxed);
}

void Reader::take_lane_piece(size_t length, weir_owner* owner) {
    auto& [policy, timer] = intake_.run_length() < cache_share ? into_cache_ : past_cache_;
    const Time start = now();
    intake_.land(channel_.lane_at(lane_read_), length, owner, policy.way());
    lane_read_ += whole_lines(length);
    if (timer.add(length, now() - start)) {
        channel_.lap_cost.store(timer.cost(), std::memory_order_relaxed);
        policy.end_lap(timer.cost());
    }
    // The writer can free the lane only once it knows that it is empty.
    if (intake_.is_idle()) channel_.lane_read.store(lane_read_, std::memory_order_release);
}

// This drops only our view of the pages, so pieces that are on their way stay whole.
bool Reader::leave_lane() {
    if (!intake_.is_idle()) return false;
    channel_.lane_open.store(0, std::memory_order_relaxed);
    madvise(channel_.lane.data(), channel_.lane.size(), MADV_DONTNEED);
    return true;
}

}  // namespace weir::shmem
