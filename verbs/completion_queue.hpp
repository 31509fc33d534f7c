// A worker's one completion queue. Sends, receives and datagrams share it, so one call polls them all, and
// they are seen in the order in which they happened.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "verbs/mlx5/completion_ring.hpp"
#include "verbs/thread_domain.hpp"

namespace weir::verbs {

class CompletionQueue : weir_watcher {
public:
    static constexpr int batch = 32;

    CompletionQueue(const Device& device, const ThreadDomain& domain, const weir_core& core,
                    uint32_t entries);
    CompletionQueue(const CompletionQueue&) = delete;
    ~CompletionQueue();

    ibv_cq* get() const { return cq_.get(); }
    // Null where libibverbs drives the queues.
    mlx5::CompletionRing* ring() { return ring_ ? &*ring_ : nullptr; }

    // Polling is in two steps, so that finding nothing costs little. The result lasts until the next poll.
    int fetch() { return ring_ ? ring_->poll(polled_) : ibv_poll_cq(cq_.get(), batch, polled_.data()); }
    std::span<const ibv_wc> fetched(int count) {
        count_ = count;
        ++(count < batch ? dry_polls_ : full_polls_);
        return {polled_.data(), static_cast<size_t>(std::max(count, 0))};
    }
    std::span<const ibv_wc> poll() { return fetched(fetch()); }

    // Asks for a wake-up. What had come already is returned instead, as by poll().
    std::span<const ibv_wc> arm();

    // Everything in the queue at mark() has been polled once passed(). Running dry counts as a whole lap.
    uint64_t mark() const { return position() + entries_; }
    bool passed(uint64_t mark) const { return position() >= mark; }
    // Polls have the same number if the queue was never found empty between them.
    uint64_t episode() const { return dry_polls_ - (count_ < batch); }
    bool ruined() const { return count_ < 0 || deaf_; }

private:
    uint64_t position() const { return dry_polls_ * entries_ + full_polls_ * batch; }
    static int close_channel(ibv_comp_channel* channel);
    static void take_events(weir_watcher* watcher, uint32_t events);

    const weir_core& core_;
    Handle<ibv_comp_channel, close_channel> channel_;
    CqHandle cq_;
    std::optional<mlx5::CompletionRing> ring_;
    uint64_t entries_;
    uint64_t dry_polls_ = 0;
    uint64_t full_polls_ = 0;
    int count_ = 0;
    bool deaf_ = false;  // it can wake nobody
    std::array<ibv_wc, batch> polled_;
};

}  // namespace weir::verbs
