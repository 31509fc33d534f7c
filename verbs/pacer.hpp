// Paces the datagrams that want an answer. UD has no flow control, so a worker that asked all its peers at
// once would overflow their mailboxes, and its own with their answers.
#pragma once

#include <algorithm>

#include "verbs/agenda.hpp"
#include "verbs/backoff.hpp"

namespace weir::verbs {

class Asker : public Hook<Asker> {
public:
    Asker() = default;
    Asker(const Asker&) = delete;

    // False if it no longer has a question.
    virtual bool ask(Time now) = 0;

protected:
    ~Asker() { unlink(); }
};

// Each answer makes way for the next question. Those that get none hold their places for one period only, so
// dead peers delay the living little.
class Pacer final : Task {
public:
    explicit Pacer(Agenda& agenda) : agenda_(agenda) {}

    void enqueue(Asker& asker) {
        askers_.include(asker);
        credit_ > 0 ? agenda_.soon(*this) : agenda_.at(*this, period_end_);
    }

    // For a question on which many links wait.
    void enqueue_first(Asker& asker) {
        askers_.remove(asker);
        askers_.push_front(asker);
        enqueue(asker);
    }

    void note_answer() {
        credit_ = std::min(credit_ + 1, window);
        if (!askers_.empty()) agenda_.soon(*this);
    }

    // How long a request that was not lost waited for its answer.
    void note_delay(Time delay) { usual_delay_ = (3 * usual_delay_ + std::min(delay, longest_wait)) / 4; }
    // Peers that are slow to answer are not helped by repeats, and thousands may be dialling one.
    Backoff dial_backoff(Time patience) const {
        const Time longest = std::clamp(patience / 16, 4 * Backoff::shortest, longest_wait);
        return {std::clamp(4 * usual_delay_, Backoff::shortest, longest / 4), longest};
    }

    void advance(Time now) noexcept override {
        if (now >= period_end_) {
            credit_ = window;
            period_end_ = now + period;
        }
        while (credit_ > 0 && !askers_.empty()) credit_ -= askers_.pop_front()->ask(now);
        if (!askers_.empty()) agenda_.at(*this, period_end_);
    }

private:
    static constexpr int window = 16;
    static constexpr Time period = 10 * millisecond;
    static constexpr Time longest_wait = 2 * second;

    Agenda& agenda_;
    List<Asker, Asker> askers_;
    int credit_ = window;
    Time period_end_ = 0;
    Time usual_delay_ = 0;
};

}  // namespace weir::verbs
