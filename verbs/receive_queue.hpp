// A shared receive queue. Its buffers are lent for one upcall each, and go back in batches. Where pinned
// memory is ample, they double in number each time that they have all been found full.
#pragma once

#include <array>
#include <list>

#include "verbs/completion_queue.hpp"
#include "verbs/pinned.hpp"
#include "verbs/sizes.hpp"

namespace weir::verbs {

class ReceiveQueue {
public:
    // Kind::shared_frame makes it an XRC queue.
    ReceiveQueue(const Device& device, ibv_pd& pd, CompletionQueue& cq, Pool& pool, Kind kind,
                 uint32_t buffers, const Sizes& sizes);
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

    uint32_t buffers() const { return buffers_; }
    uint64_t reposts() const { return reposts_; }
    // Verbs reports no RNR wait. This counts the times that all posted buffers were found full together.
    uint64_t stalls() const { return stalls_; }

private:
    static constexpr uint32_t largest_batch = 16;

    struct Extension {
        Extension(const Device& device, size_t bytes)
            : charge(device.settings().host, bytes), pool(device, bytes, IBV_ACCESS_LOCAL_WRITE) {}

        Charge charge;
        Pool pool;
    };

    void add_buffers(Pool& pool, uint32_t count);
    void grow() noexcept;
    uint32_t key_of(uint64_t address) const;
    int post(ibv_recv_wr& chain);
    void repost();

    const Device& device_;
    const CompletionQueue& cq_;
    const Pool& first_pool_;
    std::list<Extension> extensions_;
    const Kind kind_;
    const uint32_t buffer_bytes_;
    uint32_t buffers_ = 0;
    uint32_t most_buffers_;
    const uint32_t batch_;
    SrqHandle srq_;
    std::optional<mlx5::SharedReceiveRing> ring_;

    uint32_t streak_ = 0;  // buffers taken since the completion queue last ran dry
    uint64_t episode_ = 0;
    uint64_t reposts_ = 0;
    uint64_t stalls_ = 0;
    std::array<ibv_recv_wr, largest_batch> requests_{};
    std::array<ibv_sge, largest_batch> pieces_{};
    ibv_recv_wr* vacant_ = requests_.data();  // in a chain of one batch
};

}  // namespace weir::verbs
