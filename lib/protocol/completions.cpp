#include "lib/protocol/completions.hpp"

#include "support/text.hpp"

namespace weir {

void Completions::add_failure(const weir_completion& completion, std::string_view sentence) {
    make_room();
    std::string text = printable(sentence);
    // A lost peer fails many operations for one reason.
    const bool repeated = !sentences_.empty() && *sentences_.back() == text;
    sentences_.push_back(repeated ? sentences_.back() : std::make_shared<const std::string>(std::move(text)));
    add(completion);
}

// Moves those that wait to the front, and leaves at least as much room behind them.
[[gnu::noinline]] void Completions::grow() {
    if (count_ < store_.size()) std::copy(tail_ - count_, tail_, store_.data());
    if (2 * count_ > store_.size()) store_.resize(2 * store_.size());
    tail_ = store_.data() + count_;
    end_ = store_.data() + store_.size();
}

[[gnu::noinline]] void Completions::hand_over_sentences(weir_completion* taken, size_t count) {
    // They become the thread's, since another thread may poll this worker at any time.
    thread_local std::vector<std::shared_ptr<const std::string>> shown;
    shown.clear();
    for (size_t at = 0; at < count; ++at) {
        if (taken[at].status == WEIR_OK) continue;
        taken[at].error = sentences_.front()->c_str();
        shown.push_back(std::move(sentences_.front()));
        sentences_.pop_front();
    }
}

}  // namespace weir
