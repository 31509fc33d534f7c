#include "shmem/inbox_writer.hpp"

#include "shmem/processor.hpp"

namespace weir::shmem {
namespace {

// Writers that come one after another share the last few blocks, and so touch little memory.
constexpr size_t common_blocks = 4;

static_assert((UINT8_MAX + 1) % Inbox::blocks_per_link == 0);

}  // namespace

bool InboxWriter::holds(size_t block, uint8_t sequence) const {
    const Contents contents = contents_of(block);
    return contents.link == link_ && contents.sequence == sequence;
}

bool InboxWriter::fits(size_t block, size_t place, size_t body) const {
    return place * 8 + inbox_record_size(body) <= inbox_.bytes(block).size();
}

bool InboxWriter::may_add(size_t body) const {
    return last_.link != 0 && fits(last_block(), last_.end, body) && contents_of(last_block()) == last_;
}

bool InboxWriter::may_begin_block() const {
    const uint8_t next = last_.sequence + 1;
    return !holds(blocks_[next % Inbox::blocks_per_link], next - Inbox::blocks_per_link);
}

bool InboxWriter::is_free(size_t block) const {
    return contents_of(block) == Contents{} &&
           inbox_.label(block).writer.load(std::memory_order_relaxed) == 0;
}

bool InboxWriter::has_room(size_t body) const {
    if (may_add(body) && inbox_.label(last_block()).writer.load(std::memory_order_relaxed) == 0) return true;
    if (!may_begin_block()) return false;
    if (fits(cell(), 0, body) && is_free(cell())) return true;
    for (size_t block = 0; block < Inbox::block_count; ++block) {
        if (is_free(block)) return true;
    }
    return false;
}

bool InboxWriter::lock(size_t block, Contents expected) {
    std::atomic<uint64_t>& writer = inbox_.label(block).writer;
    uint64_t nobody = 0;
    if (!writer.compare_exchange_strong(nobody, incarnation_, std::memory_order_acquire)) return false;
    locked_ = block;
    if (contents_of(block) == expected) return true;
    writer.store(0, std::memory_order_release);
    return false;
}

// In a crowd each writer keeps to one large block. Any other would cost it page faults.
bool InboxWriter::lock_free_block(size_t body) {
    const auto take = [&](size_t block) { return is_free(block) && lock(block, {}); };
    if (fits(cell(), 0, body) && take(cell())) return true;
    size_t next = Inbox::block_count;
    while (!has_met_crowd_) {
        if (take(--next)) return true;
        has_met_crowd_ = next == Inbox::block_count - common_blocks;
    }
    if (take(link_ % Inbox::block_count)) return true;
    while (next > 0) {
        if (take(--next)) return true;
    }
    return false;
}

void InboxWriter::prefetch() const {
    inbox_.prefetch(last_block());
    prefetch_line(&inbox_.filled.word_of(last_block()));
    prefetch_line(&inbox_.doorbell.any);
    prefetch_line(&inbox_.doorbell.nap);
}

std::byte* InboxWriter::reserve(size_t body) {
    // None of these is likely in this core's cache, and the steps below would fetch them one after another.
    claim_line(&inbox_.label(last_block()));
    claim_line(&inbox_.filled.word_of(last_block()));
    claim_line(&inbox_.doorbell.any);
    prefetch_line(&inbox_.doorbell.nap);
    if (may_add(body) && lock(last_block(), last_)) {
        place_ = last_.end;
    } else if (may_begin_block() && lock_free_block(body)) {
        place_ = 0;
    } else {
        return nullptr;
    }
    return &inbox_.bytes(locked_)[place_ * size_t{8} + sizeof(Stamp)];
}

// If the reader has emptied the block since reserve(), the record begins the link's next one, where it lies.
void InboxWriter::publish(Stamp::Kind kind, size_t body) {
    Inbox::Label& label = inbox_.label(locked_);
    reinterpret_cast<std::atomic<Stamp>&>(inbox_.bytes(locked_)[place_ * size_t{8}])
        .store({0, kind, static_cast<uint16_t>(body)}, std::memory_order_relaxed);
    Contents before = last_;
    last_.end = place_ + inbox_record_size(body) / 8;
    if (place_ == 0 || !label.contents.compare_exchange_strong(before, last_)) {
        last_.link = link_;
        last_.begin = place_;
        blocks_[++last_.sequence % Inbox::blocks_per_link] = locked_;
        label.contents.store(last_, std::memory_order_release);
    }
    label.writer.store(0, std::memory_order_release);
    inbox_.filled.set(locked_);
}

}  // namespace weir::shmem
