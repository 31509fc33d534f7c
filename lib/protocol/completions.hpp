// Completions that wait for the application, oldest first.
#pragma once

#include <weir/weir.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lib/protocol/peer.hpp"
#include "lib/session/peers.hpp"
#include "support/error.hpp"

namespace weir {

class Completions {
public:
    explicit Completions(Peers& peers) : peers_(peers) {}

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
        clear_rest(completion);
    }
    void draft_receipt(const Operation& receive, const Peer& from, uint64_t tag, uint64_t length) {
        weir_completion& completion = draft_arrival(from, tag, length);
        completion.user = receive.user;
        completion.label = receive.label;
        completion.buffer = receive.buffer.data();
    }
    // The caller adds what the receive was posted with.
    weir_completion& draft_arrival(const Peer& from, uint64_t tag, uint64_t length) {
        weir_completion& completion = *tail_;
        completion.tag = tag;
        completion.length = completion.full_length = length;
        completion.status = WEIR_OK;
        completion.kind = WEIR_RECEIVE;
        completion.flags = 0;
        completion.peer = from.handle();
        completion.data = 0;
        clear_rest(completion);
        return completion;
    }
    void attach_data(uint64_t data) {
        tail_->flags = WEIR_HAS_DATA;
        tail_->data = data;
    }
    void publish() { ++count_, ++tail_; }

    // Until the next take(), which must be into the same array, completions are written straight there. If it
    // overflows they move to the store. None may be waiting.
    void borrow(weir_completion* array, size_t capacity) {
        tail_ = array;
        end_ = array + std::min(capacity, store_size_);
    }
    // In place of take(), while they are plain: all are in the borrowed array.
    size_t return_array() {
        rewind();
        return std::exchange(count_, 0);
    }

    // Frees what a past peak took, and gives the bytes. No array is borrowed.
    size_t shrink() noexcept;

    // Some peer has a pointer of the application's.
    void attach_users() { attaches_users_ = true, are_plain_ = false; }
    // Its handle is ending. The last event that says that it was lost keeps the pointer, so that it can be
    // freed.
    void leave_user(const Session& forgotten) noexcept;
    // None needs more than a copy, and none has moved since the last take().
    bool are_plain() const { return are_plain_; }
    size_t take(weir_completion* to, size_t capacity) {
        const size_t count = std::min(capacity, count_);
        if (const weir_completion* oldest = tail_ - count_; oldest != to) copy_out(to, oldest, count);
        if ((count_ -= count) == 0) rewind();
        if (!are_plain_) [[unlikely]]
            finish_taking(to, count);
        return count;
    }

private:
    struct Sentence {
        uint64_t failure;  // its number among all of the worker's
        std::shared_ptr<const std::string> text;
    };

    static void copy_out(weir_completion* to, const weir_completion* from, size_t count) {
        for (size_t i = 0; i < count; ++i) to[i] = from[i];
    }
    void rewind() { tail_ = store_.data(), end_ = std::to_address(store_.end()); }
    static void clear_rest(weir_completion& completion) {
        completion.error = nullptr;
        completion.peer_user = nullptr;
        completion.reserved[0] = 0;
    }
    void grow();
    bool try_grow(size_t room) noexcept;
    void finish_taking(weir_completion* taken, size_t count) noexcept;
    void hand_over_sentences(weir_completion* taken, size_t count) noexcept;
    void hand_over_users(weir_completion* taken, size_t count) noexcept;

    Peers& peers_;
    // `error` is always null here. A failure gets its sentence as it is taken.
    std::vector<weir_completion> store_ = std::vector<weir_completion>(16);
    size_t store_size_ = store_.size();
    weir_completion* tail_ = store_.data();
    weir_completion* end_ = tail_ + store_.size();
    size_t count_ = 0;
    size_t failures_ = 0;
    bool attaches_users_ = false;
    bool are_plain_ = true;
    uint64_t failures_taken_ = 0;
    std::deque<Sentence> sentences_;  // in order
};

}  // namespace weir
