// An mlx5 completion queue that weir reads itself, in half the instructions of libmlx5. That library then
// knows nothing of what completes, so every queue that reports here must be a SendRing or a receive ring.
#pragma once

#include <unordered_map>

#include "verbs/mlx5/doorbell.hpp"
#include "verbs/mlx5/receive_rings.hpp"

namespace weir::verbs::mlx5 {

class CompletionRing {
public:
    static bool is_possible(const ibv_context& context) {
        return has_fences && mlx5dv_is_supported(context.device);
    }
    // As ibv_create_cq(), but with entries of the size that this reads, whatever MLX5_CQE_SIZE says.
    static ibv_cq* create_queue(ibv_context& context, ibv_comp_channel* channel, uint32_t entries);

    CompletionRing(ibv_cq& cq, bool has_thread_domain);
    CompletionRing(const CompletionRing&) = delete;

    // As ibv_poll_cq(). It fills in wr_id, status and qp_num, and for a receive byte_len and imm_data.
    int poll(std::span<ibv_wc> into) { return is_written(taken_) ? take(into) : 0; }
    void arm();
    void note_event() { ++events_; }

    void add(SharedReceiveRing& ring) { shared_ = &ring; }
    void add(DatagramReceiveRing& ring, uint32_t queue_pair) { datagrams_ = &ring, mailbox_ = queue_pair; }
    void add_sender(uint32_t queue_pair, const RequestIds& ids) { senders_[queue_pair] = &ids; }
    // Once it is destroyed. What it has left in the ring must not pass for the next one's of that number.
    void remove_sender(uint32_t queue_pair);

    Doorbell doorbell;

private:
    mlx5_cqe64& entry_at(uint32_t position) const { return entries_[position & (size_ - 1)]; }
    // The low bit flips with each lap, and in the first lap the opcode is invalid. Acquire: the rest follows.
    bool is_written(uint32_t position) const {
        const uint8_t last = std::atomic_ref(entry_at(position).op_own).load(std::memory_order_acquire);
        return (last & MLX5_CQE_OWNER_MASK) == ((position & size_) != 0) && last >> 4 != MLX5_CQE_INVALID;
    }
    int take(std::span<ibv_wc> into);
    bool read_unusual(const mlx5_cqe64& entry, ibv_wc& completion);

    mlx5_cqe64* entries_;
    uint32_t size_;  // a power of two
    uint32_t taken_ = 0;
    uint32_t events_ = 0;
    uint32_t number_;
    __be32* records_;
    void* arming_register_;
    SharedReceiveRing* shared_ = nullptr;
    DatagramReceiveRing* datagrams_ = nullptr;
    uint32_t mailbox_ = 0;
    std::unordered_map<uint32_t, const RequestIds*> senders_;
};

}  // namespace weir::verbs::mlx5
