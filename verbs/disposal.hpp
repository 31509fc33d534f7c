// Destroys queue pairs. Soft-RoCE does that only once their packets have left the kernel, which takes three
// seconds for those that wait for a vanished host's ARP. So there a helper thread does the waiting.
#pragma once

#include <list>

#include "support/helper_threads.hpp"
#include "verbs/queue_pair.hpp"

namespace weir::verbs {

class Disposal {
public:
    explicit Disposal(const Device& device) : may_wait_(device.limits().vendor_id == soft_roce) {}

    // On return it touches no memory, and makes no completion.
    void destroy(QpHandle qp) noexcept {
        if (!may_wait_) return;
        pending_.remove_if([](const Threads::Errand& each) { return each.has_ended(); });
        if (pending_.size() == most_pending || move_to(*qp, IBV_QPS_RESET) != 0) return;
        weir_reason no_thread;
        if (guarded(&no_thread, [&] {
                threads_.start(pending_.emplace_back([qp = std::move(qp)]() mutable { qp.reset(); }));
            }) != WEIR_OK)
            pending_.clear();
    }

private:
    using Threads = HelperThreads<void>;
    static constexpr uint32_t soft_roce = 0xffffff;
    static constexpr size_t most_pending = 32;

    const bool may_wait_;
    Threads threads_;
    std::list<Threads::Errand> pending_;  // one that is dropped before its turn destroys its queue pair here
};

}  // namespace weir::verbs
