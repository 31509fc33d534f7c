#include "lib/session/retention.hpp"

namespace weir {
namespace {

constexpr size_t least_chunk = 256;
constexpr size_t usual_chunk = 4096;
constexpr size_t slack = 128;  // so that a payload of a power of two fits beside its header
constexpr size_t payload_at = sizeof(wire::AnyHead) + offsetof(Retention::Unfilled, payload);
// A session that has so many waits for an acknowledgement.
constexpr uint32_t most_slips = 256;

size_t charge_for(uint8_t grade) {
    return grade == RetentionBudget::slip ? 0 : RetentionBudget::capacity(grade);
}

}  // namespace

uint8_t RetentionBudget::grade_for(size_t record) {
    return 1 + std::bit_width((std::max(record, slack + 1) - slack - 1) / least_chunk);
}

size_t RetentionBudget::capacity(uint8_t grade) {
    return grade == slip ? slip_size : (least_chunk << (grade - 1)) + slack;
}

Chunk* RetentionBudget::take(uint8_t grade, size_t held) noexcept {
    if (grade >= spares_.size()) return nullptr;
    const size_t charge = charge_for(grade);
    if (charge > 0 && gauge.used + held + charge > gauge.limit) return nullptr;
    void* memory = spares_[grade];
    if (memory) {
        spares_[grade] = spares_[grade]->next;
        spare_bytes_ -= charge;
    } else {
        if (charge > 0 && gauge.used + spare_bytes_ + charge > gauge.limit) free_spares();
        memory = operator new(sizeof(Chunk) + capacity(grade), std::nothrow);
        if (!memory) return nullptr;
    }
    if (charge > 0) gauge.add(charge);
    return new (memory) Chunk{.grade = grade};
}

void RetentionBudget::give(Chunk& chunk) noexcept {
    gauge.used -= charge_for(chunk.grade);
    spare_bytes_ += charge_for(chunk.grade);
    chunk.next = std::exchange(spares_[chunk.grade], &chunk);
}

void RetentionBudget::free_spares() noexcept {
    for (Chunk*& spare : spares_) {
        while (spare) operator delete(std::exchange(spare, spare->next));
    }
    spare_bytes_ = 0;
}

Retention& Retention::operator=(Retention&& other) noexcept {
    std::swap(cursor_, other.cursor_);
    std::swap(limit_, other.limit_);
    std::swap(sent_, other.sent_);
    std::swap(confirmed_, other.confirmed_);
    std::swap(gone_, other.gone_);
    std::swap(watched_, other.watched_);
    std::swap(oldest_, other.oldest_);
    std::swap(head_, other.head_);
    std::swap(tail_, other.tail_);
    std::swap(held_, other.held_);
    std::swap(slips_, other.slips_);
    std::swap(sparing_, other.sparing_);
    std::swap(budget_, other.budget_);
    return *this;
}

bool Retention::grow(size_t length, bool essential) noexcept {
    const size_t least = sparing_ ? std::min(held_, usual_chunk) : usual_chunk;
    Chunk* chunk = budget_->take(RetentionBudget::grade_for(std::max(length, least)), held_);
    if (!chunk && essential && slips_ < most_slips) chunk = budget_->take(RetentionBudget::slip, 0);
    if (!chunk) return false;
    if (tail_) {
        tail_->next = chunk;
        tail_->end = cursor_;
        tail_->last = sent_;
    } else {
        head_ = chunk;
        oldest_ = chunk->begin();
    }
    tail_ = chunk;
    cursor_ = chunk->begin();
    limit_ = cursor_ + (is_on_slip() ? padded(length) : RetentionBudget::capacity(chunk->grade));
    held_ += charge_for(chunk->grade);
    slips_ += is_on_slip();
    return true;
}

void Retention::append(Bytes record, bool watched) {
    std::byte* const place = std::exchange(cursor_, cursor_ + padded(record.size()));
    const uint32_t length = record.size() | (watched ? watched_bit : 0);
    std::memcpy(place, record.data(), record.size());
    std::memcpy(place + offsetof(wire::AnyHead, taken), &length, sizeof length);
    ++sent_;
    watched_ += watched;
}

void Retention::append_unfilled(uint32_t head, const Unfilled& rest, size_t payload) {
    const uint32_t length = payload_at + payload, marked = length | unfilled_bit;
    std::byte* const words = append(head, length);
    std::memcpy(words - sizeof marked, &marked, sizeof marked);
    // Word by word: a wider load from the stack would wait for the transport's stores, and so for another
    // core.
    std::memcpy(words, &rest.second, sizeof rest.second);
    std::memcpy(words + offsetof(Unfilled, third), &rest.third, sizeof rest.third);
    std::memcpy(words + offsetof(Unfilled, payload), &rest.payload, sizeof rest.payload);
}

template <typename Visit>
void Retention::for_each(Visit&& visit) const {
    for (Chunk* chunk = head_; chunk; chunk = chunk == tail_ ? nullptr : chunk->next) {
        const std::byte* const end = chunk == tail_ ? cursor_ : chunk->end;
        uint32_t length = 0;
        for (std::byte* record = chunk == head_ ? oldest_ : chunk->begin(); record != end;
             record += padded(length & length_bits)) {
            std::memcpy(&length, record + offsetof(wire::AnyHead, taken), sizeof length);
            visit(record, length);
        }
    }
}

void Retention::fill() noexcept {
    for_each([](std::byte* record, uint32_t length) {
        if (!(length & unfilled_bit)) return;
        length &= ~unfilled_bit;
        std::memcpy(record + offsetof(wire::AnyHead, taken), &length, sizeof length);
        Unfilled rest;
        std::memcpy(&rest, record + sizeof(wire::AnyHead), sizeof rest);
        std::memcpy(record + payload_at, rest.payload, length - payload_at);
    });
}

bool Retention::has_unconfirmed(wire::Kind kind) const {
    bool found = false;
    uint32_t position = 0;
    for_each([&](const std::byte* record, uint32_t) {
        found |= position++ >= confirmed_ - gone_ && static_cast<wire::Kind>(*record) == kind;
    });
    return found;
}

// The record stays in place until the next call.
std::pair<Bytes, bool> Retention::pop() {
    while (head_ != tail_ && oldest_ == head_->end) drop_head();
    uint32_t length = 0;
    std::memcpy(&length, oldest_ + offsetof(wire::AnyHead, taken), sizeof length);
    const bool watched = length & watched_bit;
    const Bytes record(oldest_, length & length_bits);
    oldest_ += padded(record.size());
    watched_ -= watched;
    ++gone_;
    return {record, watched};
}

void Retention::trim(uint32_t count) noexcept {
    if (!covers(count) || (watched_ > 0 && count != gone_)) return;
    confirmed_ = count;
    if (count == sent_) return clear();
    while (head_ != tail_ && head_->last - gone_ <= count - gone_) {
        gone_ = head_->last;
        drop_head();
    }
}

void Retention::drop_head() noexcept {
    Chunk& chunk = *std::exchange(head_, head_->next);
    oldest_ = head_ ? head_->begin() : nullptr;
    held_ -= charge_for(chunk.grade);
    slips_ -= chunk.grade == RetentionBudget::slip;
    budget_->give(chunk);
}

void Retention::clear() noexcept {
    while (head_) drop_head();
    tail_ = nullptr;
    cursor_ = limit_ = nullptr;
    gone_ = sent_;
    watched_ = 0;
}

}  // namespace weir
