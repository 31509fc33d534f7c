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

// Each answer makes way for the next question, and those that get none hold their places for one period only.
// Repeats have places of their own, so silent peers take none from a first question.
class Pacer final : Task {
public:
    explicit Pacer(Agenda& agenda) : agenda_(agenda) {}

    void enqueue(Asker& asker) { enqueue(fresh_, asker); }
    void enqueue_repeat(Asker& asker) { enqueue(repeats_, asker); }

    // For a question on which an open link waits.
    void enqueue_first(Asker& asker) {
        fresh_.askers.remove(asker);
        fresh_.askers.push_front(asker);
        enqueue(asker);
    }

    void note_answer() {
        const bool for_fresh = fresh_.credit < window && (!fresh_.askers.empty() || repeats_.askers.empty());
        Queue& queue = for_fresh ? fresh_ : repeats_;
        queue.credit = std::min(queue.credit + 1, window);
        if (!queue.askers.empty()) agenda_.soon(*this);
    }

    // How long a request that was not lost waited for its answer.
    void note_delay(Time delay) { usual_delay_ = (3 * usual_delay_ + std::min(delay, longest_wait)) / 4; }
    Time usual_delay() const { return usual_delay_; }
    // Peers that are slow to answer are not helped by repeats, and thousands may be dialling one.
    Backoff dial_backoff(Time patience, Time last_pause) const {
        const Time longest = std::clamp(patience / 3, 4 * Backoff::shortest, longest_wait);
        const Time usual = std::clamp(4 * usual_delay_, Backoff::shortest, longest / 4);
        return {std::clamp(last_pause, usual, longest), longest};
    }

    void advance(Time now) noexcept override {
        if (now >= period_end_) {
            fresh_.credit = repeats_.credit = window;
            period_end_ = now + period;
        }
        for (Queue* queue : {&fresh_, &repeats_}) {
            while (queue->credit > 0 && !queue->askers.empty())
                queue->credit -= queue->askers.pop_front()->ask(now);
            if (!queue->askers.empty()) agenda_.at(*this, period_end_);
        }
    }

private:
    static constexpr int window = 16;
    static constexpr Time period = 10 * millisecond;
    static constexpr Time longest_wait = 2 * second;

    struct Queue {
        List<Asker, Asker> askers;
        int credit = window;
    };

    void enqueue(Queue& queue, Asker& asker) {
        queue.askers.include(asker);
        queue.credit > 0 ? agenda_.soon(*this) : agenda_.at(*this, period_end_);
    }

    Agenda& agenda_;
    Queue fresh_;
    Queue repeats_;
    Time period_end_ = 0;
    Time usual_delay_ = 0;
};

}  // namespace weir::verbs
