// Completions that wait for the application, oldest first.
#pragma once

#include <weir/weir.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/protocol/peer.hpp"
#include "support/error.hpp"

namespace weir {

class Completions {
public:
    size_t size() const { return count_; }
    bool empty() const { return count_ == 0; }
    // The next one would need more room.
    bool full() const { return tail_ == end_; }

    void make_room() {
        if (full()) [[unlikely]]
            grow();
    }
    void add(const weir_completion& completion) {
        make_room();
        *tail_ = completion;
        publish();
    }
    // False if there is no memory for so many more.
    bool try_reserve(size_t count) noexcept {
        return static_cast<size_t>(end_ - tail_) >= count || try_grow(count);
    }
    // There is room. With no memory for the sentence, the failure gets a general one.
    void add_failure(const weir_completion& completion, std::string_view sentence) noexcept;
    // The oldest that says that something may not have arrived.
    std::optional<Error> first_loss() const;

    // Writes a success behind the last, where it counts only after publish(). Must not be full. Field by
    // field, because the compiler clears a whole struct with a slow instruction.
    void draft(weir_kind kind, void* user, uint32_t label, weir_peer peer, uint64_t tag, uint64_t length) {
        weir_completion& completion = *tail_;
        completion.user = user;
        completion.status = WEIR_OK;
        completion.label = label;
        completion.kind = kind;
        completion.flags = 0;
        completion.peer = peer;
        completion.tag = tag;
        completion.data = 0;
        completion.length = length;
        completion.full_length = 0;
        completion.buffer = nullptr;
    }
    void draft_receipt(const Operation& receive, const Peer& from, uint64_t tag, uint64_t length) {
        weir_completion& completion = *tail_;
        completion.tag = tag;
        completion.length = completion.full_length = length;
        completion.user = receive.user;
        completion.status = WEIR_OK;
        completion.label = receive.label;
        completion.kind = WEIR_RECEIVE;
        completion.flags = 0;
        completion.peer = from.handle();
        completion.data = 0;
        completion.buffer = receive.buffer.data();
    }
    void attach_data(uint64_t data) {
        tail_->flags = WEIR_HAS_DATA;
        tail_->data = data;
    }
    const weir_completion& drafted() const { return *tail_; }
    void publish() { ++count_, ++tail_; }

    bool has_failures() const { return failures_ > 0; }
    size_t take(weir_completion* to, size_t capacity) {
        const size_t count = take_successes(to, capacity);
        if (count > 0 && has_failures()) hand_over_sentences(to, count);
        return count;
    }
    // Only while there is no failure.
    size_t take_successes(weir_completion* to, size_t capacity) {
        const size_t count = std::min(capacity, count_);
        if (count == 0) return 0;
        const weir_completion* oldest = tail_ - count_;
        if (count == 1) {
            copy_fresh(*to, *oldest);
        } else {
            std::copy_n(oldest, count, to);
        }
        if ((count_ -= count) == 0) tail_ = store_.data();
        return count;
    }

private:
    struct Sentence {
        uint64_t failure;  // its number among all of the worker's
        std::shared_ptr<const std::string> text;
    };

    // A lone one has just been written, and a load wider than a field would wait for those stores to finish.
    static void copy_fresh(weir_completion& to, const volatile weir_completion& from) {
        to.user = from.user;
        to.status = from.status;
        to.label = from.label;
        to.kind = from.kind;
        to.flags = from.flags;
        to.peer = from.peer;
        to.tag = from.tag;
        to.data = from.data;
        to.length = from.length;
        to.full_length = from.full_length;
        to.buffer = from.buffer;
        to.error = nullptr;
        to.reserved[0] = to.reserved[1] = 0;
    }
    void grow();
    bool try_grow(size_t room) noexcept;
    void hand_over_sentences(weir_completion* taken, size_t count) noexcept;

    // `error` is always null here. A failure gets its sentence as it is taken.
    std::vector<weir_completion> store_ = std::vector<weir_completion>(16);
    weir_completion* tail_ = store_.data();
    weir_completion* end_ = tail_ + store_.size();
    size_t count_ = 0;
    size_t failures_ = 0;
    uint64_t failures_taken_ = 0;
    std::deque<Sentence> sentences_;  // in order
};

}  // namespace weir
