// A worker's one completion queue. Sends, receives and datagrams share it, so one call polls them all, and
// they are seen in the order in which they happened.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "verbs/device.hpp"

namespace weir::verbs {

class CompletionQueue : weir_watcher {
public:
    static constexpr int batch = 32;

    CompletionQueue(const Device& device, const weir_core& core, uint32_t entries);
    CompletionQueue(const CompletionQueue&) = delete;
    ~CompletionQueue();

    ibv_cq* get() const { return cq_.get(); }

    // The result lasts until the next call.
    std::span<const ibv_wc> poll() {
        count_ = ibv_poll_cq(cq_.get(), batch, polled_.data());
        const int count = std::max(count_, 0);
        position_ += count < batch ? entries_ : batch;
        return {polled_.data(), static_cast<size_t>(count)};
    }

    // Asks for a wake-up. What had come already is returned instead, as by poll().
    std::span<const ibv_wc> arm();

    // Everything in the queue at mark() has been polled once passed(). Running dry counts as a whole lap.
    uint64_t mark() const { return position_ + entries_; }
    bool passed(uint64_t mark) const { return position_ >= mark; }
    bool ruined() const { return count_ < 0; }

private:
    static int close_channel(ibv_comp_channel* channel);
    static void take_events(weir_watcher* watcher, uint32_t events);

    const weir_core& core_;
    Handle<ibv_comp_channel, close_channel> channel_;
    CqHandle cq_;
    uint64_t entries_;
    uint64_t position_ = 0;
    int count_ = 0;
    std::array<ibv_wc, batch> polled_;
};

}  // namespace weir::verbs
