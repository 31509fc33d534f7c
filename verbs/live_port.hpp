// A port as it is now. The subnet manager, or the host's network, may change it under a running job.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "verbs/port.hpp"

namespace weir::verbs {

// For any thread.
class LivePort {
public:
    // Fails if the port can't be used.
    LivePort(ibv_context& context, uint8_t number, const Settings& settings);

    // The last state in which it could be used. The reference stays good, and what it names never changes.
    const Port& get() const { return *present_.load(std::memory_order_acquire); }
    void read_again();
    void note_dead_adapter();
    bool is_dead() const { return dead_; }
    bool usable() const { return usable_.load(std::memory_order_acquire); }
    std::string fault() const;  // why not, and the remedy

private:
    Port read() const;

    ibv_context& context_;
    const uint8_t number_;
    const Settings& settings_;
    mutable std::mutex mutex_;
    std::list<Port> states_;  // each distinct one so far, since another thread may still be reading it
    std::string fault_;
    std::atomic<bool> dead_ = false;
    std::atomic<const Port*> present_;
    std::atomic<bool> usable_ = true;
};

}  // namespace weir::verbs
