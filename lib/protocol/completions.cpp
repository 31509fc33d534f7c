#include "lib/protocol/completions.hpp"

#include "lib/base/best_effort.hpp"
#include "lib/base/per_thread.hpp"
#include "support/text.hpp"

namespace weir {
namespace {

constexpr size_t kept_completions = 1024;
constexpr const char* no_sentence = "it failed while memory had run out, so the cause could not be kept";

// A receive has lost nothing if it was canceled, or its peer closed or was never reached. Nor has an atomic
// that met a guard.
bool is_loss(const weir_completion& completion) {
    if (completion.status == WEIR_OK || completion.status == WEIR_AGAIN) return false;
    if (completion.kind == WEIR_EVENT_PEER_LOST) return completion.flags & WEIR_UNDELIVERED;
    return completion.kind != WEIR_RECEIVE ||
           (completion.status != WEIR_ERR_CANCELED && completion.status != WEIR_ERR_PEER_CLOSED &&
            completion.status != WEIR_ERR_UNREACHABLE);
}

}  // namespace

void Completions::add_failure(const weir_completion& completion, std::string_view sentence) noexcept {
    best_effort([&] {
        if (sentence.empty()) return;
        std::string text = printable(sentence);
        // A lost peer fails many operations for one reason.
        const bool repeated = !sentences_.empty() && *sentences_.back().text == text;
        sentences_.push_back(
            {failures_taken_ + failures_,
             repeated ? sentences_.back().text : std::make_shared<const std::string>(std::move(text))});
    });
    ++failures_;
    are_plain_ = false;
    *tail_ = completion;
    publish();
}

std::optional<Error> Completions::first_loss() const {
    uint64_t failure = failures_taken_;
    for (const weir_completion& completion : std::span(tail_ - count_, count_)) {
        if (is_loss(completion)) {
            const auto found = std::find_if(sentences_.begin(), sentences_.end(),
                                            [&](const Sentence& each) { return each.failure == failure; });
            return Error(completion.status, found == sentences_.end() ? no_sentence : *found->text);
        }
        failure += completion.status != WEIR_OK;
    }
    return std::nullopt;
}

[[gnu::noinline]] void Completions::grow() {
    if (!try_grow(1)) throw std::bad_alloc();
}

// Moves those that wait to the front, and leaves at least as much room behind them if memory allows.
[[gnu::noinline]] bool Completions::try_grow(size_t room) noexcept {
    if (tail_ - count_ != store_.data()) std::copy(tail_ - count_, tail_, store_.data());
    if (2 * count_ > store_.size()) best_effort([&] { store_.resize(2 * store_.size()); });
    store_size_ = store_.size();
    are_plain_ = false;
    rewind();
    tail_ += count_;
    return store_size_ - count_ >= room;
}

size_t Completions::shrink() noexcept {
    const size_t before = store_size_;
    if (!empty() || before <= kept_completions) return 0;
    best_effort([&] { store_ = std::vector<weir_completion>(kept_completions); });
    store_size_ = store_.size();
    rewind();
    return (before - store_size_) * sizeof(weir_completion);
}

void Completions::leave_user(const Session& forgotten) noexcept {
    if (!forgotten.user || failures_ == 0) return;
    for (size_t age = 1; age <= count_; ++age) {
        weir_completion& completion = *(tail_ - age);
        if (completion.kind == WEIR_EVENT_PEER_LOST && completion.peer == forgotten.handle())
            return void(completion.peer_user = forgotten.user);
    }
}

[[gnu::noinline]] void Completions::finish_taking(weir_completion* taken, size_t count) noexcept {
    if (count > 0 && failures_ > 0) hand_over_sentences(taken, count);
    if (attaches_users_) hand_over_users(taken, count);
    are_plain_ = failures_ == 0 && !attaches_users_;
}

// Only now, so that none has a pointer that the application has since freed.
void Completions::hand_over_users(weir_completion* taken, size_t count) noexcept {
    for (weir_completion& completion : std::span(taken, count)) {
        if (const Session* peer = peers_.state_if_current(completion.peer)) completion.peer_user = peer->user;
    }
}

void Completions::hand_over_sentences(weir_completion* taken, size_t count) noexcept {
    // They become the thread's, since another thread may poll this worker at any time.
    auto* shown = per_thread<std::vector<std::shared_ptr<const std::string>>>();
    if (shown) shown->clear();
    for (weir_completion& completion : std::span(taken, count)) {
        if (completion.status == WEIR_OK) continue;
        completion.error = no_sentence;
        --failures_;
        const uint64_t failure = failures_taken_++;
        if (sentences_.empty() || sentences_.front().failure != failure) continue;
        if (shown && best_effort([&] { shown->push_back(sentences_.front().text); }))
            completion.error = shown->back()->c_str();
        sentences_.pop_front();
    }
}

}  // namespace weir
