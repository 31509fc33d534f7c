#include "lib/protocol/completions.hpp"

#include "lib/base/text.hpp"

namespace weir {

void Completions::add_failure(weir_completion completion, std::string_view sentence) {
    if (full()) grow();
    std::string text = printable(sentence);
    // A lost peer fails many operations for one reason.
    const bool repeated = !sentences_.empty() && *sentences_.back() == text;
    sentences_.push_back(repeated ? sentences_.back() : std::make_shared<const std::string>(std::move(text)));
    completion.error = sentences_.back()->c_str();
    add() = completion;
}

[[gnu::noinline]] void Completions::grow() {
    std::vector<weir_completion> larger(2 * ring_.size());
    for (size_t at = head_; at != tail_; ++at) larger[at & (larger.size() - 1)] = ring_[at & mask_];
    ring_ = std::move(larger);
    mask_ = ring_.size() - 1;
}

[[gnu::noinline]] void Completions::hand_over_sentences(const weir_completion* taken, size_t count) {
    // They become the thread's, since another thread may poll this worker at any time.
    thread_local std::vector<std::shared_ptr<const std::string>> shown;
    shown.clear();
    for (size_t at = 0; at < count; ++at) {
        if (!taken[at].error) continue;
        shown.push_back(std::move(sentences_.front()));
        sentences_.pop_front();
    }
}

}  // namespace weir
