// Completions that wait for the application, oldest first.
#pragma once

#include <weir/weir.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <string>
#include <vector>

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
        next() = completion;
    }
    void add_failure(weir_completion completion, std::string_view sentence);

    // Must not be full. Field by field, because the compiler clears a whole struct with a slow instruction.
    void succeed(weir_kind kind, void* user, uint32_t label, weir_peer peer, uint64_t tag, uint64_t length,
                 void* buffer = nullptr, uint64_t data = 0, uint32_t flags = 0) {
        weir_completion& completion = next();
        completion.user = user;
        completion.status = WEIR_OK;
        completion.label = label;
        completion.kind = kind;
        completion.flags = flags;
        completion.peer = peer;
        completion.tag = tag;
        completion.data = data;
        completion.length = length;
        completion.full_length = kind == WEIR_RECEIVE ? length : 0;
        completion.buffer = buffer;
        completion.error = nullptr;
    }

    size_t take(weir_completion* to, size_t capacity) {
        const size_t count = std::min(capacity, count_);
        if (count == 0) return 0;
        const weir_completion* oldest = tail_ - count_;
        if (count == 1) {
            *to = *oldest;
        } else {
            std::copy_n(oldest, count, to);
        }
        if ((count_ -= count) == 0) tail_ = store_.data();
        if (!sentences_.empty()) [[unlikely]]
            hand_over_sentences(to, count);
        return count;
    }

private:
    weir_completion& next() { return ++count_, *tail_++; }
    void grow();
    void hand_over_sentences(const weir_completion* taken, size_t count);

    std::vector<weir_completion> store_ = std::vector<weir_completion>(16);
    weir_completion* tail_ = store_.data();
    weir_completion* end_ = tail_ + store_.size();
    size_t count_ = 0;
    std::deque<std::shared_ptr<const std::string>> sentences_;  // one for each failure, in order
};

}  // namespace weir
