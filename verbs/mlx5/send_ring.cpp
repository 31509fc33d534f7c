#include "verbs/mlx5/send_ring.hpp"

#include <array>

namespace weir::verbs::mlx5 {
namespace {

uint8_t opcode_of(const ibv_send_wr& request) {
    switch (request.opcode) {
        case IBV_WR_RDMA_WRITE: return MLX5_OPCODE_RDMA_WRITE;
        case IBV_WR_RDMA_READ: return MLX5_OPCODE_RDMA_READ;
        case IBV_WR_SEND_WITH_IMM: return MLX5_OPCODE_SEND_IMM;
        default: return MLX5_OPCODE_SEND;
    }
}

mlx5_wqe_av destination_of(const ibv_send_wr& datagram) {
    mlx5dv_ah handle{};
    mlx5dv_obj objects{.ah = {datagram.wr.ud.ah, &handle}};
    mlx5dv_init_obj(&objects, MLX5DV_OBJ_AH);
    mlx5_wqe_av destination = *handle.av;
    destination.dqp_dct = htobe32(datagram.wr.ud.remote_qpn | MLX5_EXTENDED_UD_AV);
    destination.key.qkey.qkey = htobe32(datagram.wr.ud.remote_qkey);
    return destination;
}

}  // namespace

SendRing::SendRing(const ibv_qp& qp, const mlx5dv_qp& layout, CompletionRing& completions)
    : completions_(completions),
      blocks_(static_cast<Block*>(layout.sq.buf)),
      record_(&layout.dbrec[MLX5_SND_DBR]),
      register_(layout.bf.reg),
      ids_(layout.sq.wqe_cnt),
      number_(qp.qp_num) {
    completions.doorbell.learn(layout);
    completions.add_sender(number_, ids_);
}

// It is put together apart, since it may wrap around the ring.
void SendRing::post(const ibv_send_wr& request) {
    std::array<Block, 4> blocks;
    static_assert(sizeof blocks == sizeof(mlx5_wqe_ctrl_seg) + sizeof(mlx5_wqe_raddr_seg) +
                                       sizeof(mlx5_wqe_inl_data_seg) + most_inline);
    auto* const bytes = reinterpret_cast<std::byte*>(blocks.data());
    uint32_t size = sizeof(mlx5_wqe_ctrl_seg);
    const auto append = [&](const auto& part) {
        std::memcpy(bytes + size, &part, sizeof part);
        size += sizeof part;
    };

    const uint8_t opcode = opcode_of(request);
    const bool has_immediate = opcode == MLX5_OPCODE_SEND_IMM;
    if (opcode == MLX5_OPCODE_SEND) {
        append(destination_of(request));
    } else if (!has_immediate) {
        append(mlx5_wqe_raddr_seg{htobe64(request.wr.rdma.remote_addr), htobe32(request.wr.rdma.rkey)});
    }
    const ibv_sge piece = request.num_sge > 0 ? *request.sg_list : ibv_sge{};
    if (piece.length > 0 && (request.send_flags & IBV_SEND_INLINE)) {
        append(mlx5_wqe_inl_data_seg{htobe32(piece.length | MLX5_INLINE_SEG)});
        std::memcpy(bytes + size, reinterpret_cast<const void*>(piece.addr), piece.length);
        size += piece.length;
    } else if (piece.length > 0) {
        append(segment_for(piece));
    }
    write_control(bytes, opcode, size, request.send_flags & IBV_SEND_SIGNALED ? MLX5_WQE_CTRL_CQ_UPDATE : 0,
                  has_immediate ? request.imm_data : 0);

    const std::span used(blocks.data(), (size + sizeof(Block) - 1) / sizeof(Block));
    ids_[written_] = request.wr_id;
    for (const Block& block : used) blocks_[ids_.index(written_++)] = block;
    set_record(*record_, written_);
    completions_.doorbell.ring(register_, used);
}

}  // namespace weir::verbs::mlx5
