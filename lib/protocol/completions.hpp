// Completions that wait for the application, in a ring that doubles when full.
#pragma once

#include <weir/weir.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

namespace weir {

class Completions {
public:
    size_t size() const { return tail_ - head_; }
    bool empty() const { return tail_ == head_; }
    bool full() const { return size() > mask_; }

    // The caller sets every field.
    weir_completion& add() {
        if (full()) [[unlikely]]
            grow();
        return ring_[tail_++ & mask_];
    }

    void add_failure(weir_completion completion, std::string_view sentence);

    size_t take(weir_completion* to, size_t capacity) {
        const size_t count = std::min(capacity, size());
        for (size_t at = 0; at < count; ++at) to[at] = ring_[(head_ + at) & mask_];
        head_ += count;
        if (count > 0 && !sentences_.empty()) [[unlikely]]
            hand_over_sentences(to, count);
        return count;
    }

private:
    void grow();
    void hand_over_sentences(const weir_completion* taken, size_t count);

    std::vector<weir_completion> ring_ = std::vector<weir_completion>(16);
    size_t mask_ = 15;
    size_t head_ = 0;
    size_t tail_ = 0;
    std::deque<std::shared_ptr<const std::string>> sentences_;  // one for each failure in the ring, in order
};

}  // namespace weir
