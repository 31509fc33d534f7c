// A send queue of mlx5, RC or UD, whose requests weir writes itself.
#pragma once

#include "verbs/mlx5/completion_ring.hpp"

namespace weir::verbs::mlx5 {

// Its user keeps within the queue pair's depth and inline size, and destroys the queue pair first.
class SendRing {
public:
    static constexpr size_t most_inline = 220;
    static constexpr size_t in_one_block =
        sizeof(Block) - sizeof(mlx5_wqe_ctrl_seg) - sizeof(mlx5_wqe_inl_data_seg);

    SendRing(ibv_qp& qp, CompletionRing& completions) : SendRing(qp, layout_of(qp), completions) {}
    SendRing(const SendRing&) = delete;
    ~SendRing() { completions_.remove_sender(number_); }

    // One request of at most one piece: a datagram, a send with an immediate, an RDMA write or an RDMA read.
    void post(const ibv_send_wr& request);

    // An unsignalled inline send with an immediate, of 1 to `in_one_block` bytes. It reads so many.
    [[gnu::always_inline]] void post_short(uint64_t id, __be32 immediate, const std::byte* bytes,
                                           uint32_t length) {
        constexpr size_t before_data = sizeof(Block) - in_one_block;
        ids_[written_] = id;
        Block& block = blocks_[ids_.index(written_)];
        auto* place = reinterpret_cast<std::byte*>(&block);
        const mlx5_wqe_inl_data_seg heading{htobe32(length | MLX5_INLINE_SEG)};
        write_control(place, MLX5_OPCODE_SEND_IMM, before_data + length, 0, immediate);
        std::memcpy(place + sizeof(mlx5_wqe_ctrl_seg), &heading, sizeof heading);
        std::memcpy(place + before_data, bytes, in_one_block);
        set_record(*record_, ++written_);
        completions_.doorbell.ring(register_, {&block, 1});
    }

    // The queue pair has been in RESET.
    void restart() { written_ = 0; }

private:
    static constexpr size_t segment = 16;

    SendRing(const ibv_qp& qp, const mlx5dv_qp& layout, CompletionRing& completions);

    void write_control(std::byte* place, uint8_t opcode, uint32_t size, uint8_t flags,
                       __be32 immediate) const {
        const __be32 words[] = {htobe32(uint32_t{written_} << 8 | opcode),
                                htobe32(number_ << 8 | (size + segment - 1) / segment), htobe32(flags),
                                immediate};
        std::memcpy(place, words, sizeof words);
    }

    CompletionRing& completions_;
    Block* const blocks_;
    __be32* const record_;
    void* const register_;
    RequestIds ids_;
    const uint32_t number_;
    uint16_t written_ = 0;  // blocks
};

}  // namespace weir::verbs::mlx5
