// A shared receive queue. Its buffers are lent for one upcall each, and go back in batches.
#pragma once

#include <array>

#include "verbs/completion_queue.hpp"
#include "verbs/pinned.hpp"

namespace weir::verbs {

class ReceiveQueue {
public:
    // Kind::shared_frame makes it an XRC queue.
    ReceiveQueue(const Device& device, const CompletionQueue& cq, Pool& pool, Kind kind, uint32_t buffers,
                 uint32_t buffer_bytes);
    ReceiveQueue(const ReceiveQueue&) = delete;

    ibv_srq* get() const { return srq_.get(); }

    void give_back(uint64_t id) {
        ibv_recv_wr& request = *vacant_;
        request.wr_id = id;
        request.sg_list->addr = id & ~kind_mask;
        vacant_ = request.next;
        if (!vacant_) [[unlikely]]
            repost();
    }

    uint64_t reposts() const { return reposts_; }
    // Verbs reports no RNR wait. This counts the times that all posted buffers were found full together.
    uint64_t stalls() const { return stalls_; }

private:
    static constexpr uint32_t largest_batch = 16;

    int post();
    void repost();

    const CompletionQueue& cq_;
    SrqHandle srq_;
    uint32_t buffers_;
    uint32_t batch_;

    uint32_t streak_ = 0;  // buffers taken since the completion queue last ran dry
    uint64_t episode_ = 0;
    uint64_t reposts_ = 0;
    uint64_t stalls_ = 0;
    std::array<ibv_recv_wr, largest_batch> requests_{};
    std::array<ibv_sge, largest_batch> pieces_{};
    ibv_recv_wr* vacant_ = requests_.data();  // in a chain of one batch
};

}  // namespace weir::verbs
