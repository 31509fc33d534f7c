#include "verbs/mlx5/completion_ring.hpp"

#include "verbs/mlx5/layouts.hpp"

namespace weir::verbs::mlx5 {
namespace {

constexpr int consumed_record = 0, arming_record = 1;
constexpr uint32_t no_queue_pair = low_24_bits;  // the number is kept for multicast

uint32_t queue_pair_of(const mlx5_cqe64& entry) { return be32toh(entry.sop_drop_qpn) & low_24_bits; }

ibv_wc_status failure_of(const mlx5_cqe64& entry) {
    switch (reinterpret_cast<const uint8_t*>(&entry)[offsetof(mlx5_err_cqe, syndrome)]) {
        case MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR: return IBV_WC_LOC_LEN_ERR;
        case MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR: return IBV_WC_LOC_QP_OP_ERR;
        case MLX5_CQE_SYNDROME_LOCAL_PROT_ERR: return IBV_WC_LOC_PROT_ERR;
        case MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR: return IBV_WC_LOC_ACCESS_ERR;
        case MLX5_CQE_SYNDROME_WR_FLUSH_ERR: return IBV_WC_WR_FLUSH_ERR;
        case MLX5_CQE_SYNDROME_BAD_RESP_ERR: return IBV_WC_BAD_RESP_ERR;
        case MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR: return IBV_WC_REM_INV_REQ_ERR;
        case MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR: return IBV_WC_REM_ACCESS_ERR;
        case MLX5_CQE_SYNDROME_REMOTE_OP_ERR: return IBV_WC_REM_OP_ERR;
        case MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR: return IBV_WC_REM_ABORT_ERR;
        case MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR: return IBV_WC_RETRY_EXC_ERR;
        case MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR: return IBV_WC_RNR_RETRY_EXC_ERR;
        default: return IBV_WC_GENERAL_ERR;
    }
}

// A short message comes in the first half of its entry.
[[gnu::always_inline]] inline void read_receive(const mlx5_cqe64& entry, const mlx5_wqe_data_seg& buffer,
                                                ibv_wc& completion) {
    completion.byte_len = be32toh(entry.byte_cnt);
    completion.imm_data = entry.imm_inval_pkey;
    if (entry.op_own & MLX5_INLINE_SCATTER_32)
        std::memcpy(reinterpret_cast<void*>(be64toh(buffer.addr)), &entry, shortest_buffer);
}

}  // namespace

ibv_cq* CompletionRing::create_queue(ibv_context& context, ibv_comp_channel* channel, uint32_t entries) {
    ibv_cq_init_attr_ex common{.cqe = entries, .channel = channel};
    mlx5dv_cq_init_attr own{.comp_mask = MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE, .cqe_size = sizeof(mlx5_cqe64)};
    return ibv_cq_ex_to_cq(mlx5dv_create_cq(&context, &common, &own));
}

CompletionRing::CompletionRing(ibv_cq& cq, bool has_thread_domain) : doorbell(has_thread_domain) {
    const mlx5dv_cq layout = layout_of(cq);
    entries_ = static_cast<mlx5_cqe64*>(layout.buf);
    size_ = layout.cqe_cnt;
    number_ = layout.cqn;
    records_ = layout.dbrec;
    arming_register_ = static_cast<std::byte*>(layout.cq_uar) + MLX5_CQ_DOORBELL;
}

int CompletionRing::take(std::span<ibv_wc> into) {
    ibv_wc* completion = into.data();
    const ibv_wc* const end = completion + into.size();
    uint32_t position = taken_;
    do {
        const mlx5_cqe64& entry = entry_at(position);
        completion->status = IBV_WC_SUCCESS;
        completion->qp_num = queue_pair_of(entry);
        if (entry.op_own >> 4 == MLX5_CQE_RESP_SEND_IMM && completion->qp_num != mailbox_) [[likely]] {
            read_receive(entry, shared_->release(be16toh(entry.wqe_counter), completion->wr_id), *completion);
            ++completion;
        } else {
            completion += read_unusual(entry, *completion);
        }
    } while (is_written(++position) && completion != end);
    taken_ = position;
    set_record(records_[consumed_record], position & low_24_bits);
    return static_cast<int>(completion - into.data());
}

// False if there is nothing to report.
[[gnu::noinline]] bool CompletionRing::read_unusual(const mlx5_cqe64& entry, ibv_wc& completion) {
    const uint16_t place = be16toh(entry.wqe_counter);
    const int opcode = entry.op_own >> 4;
    if (opcode == MLX5_CQE_REQ_ERR || opcode == MLX5_CQE_RESP_ERR) completion.status = failure_of(entry);
    if (opcode == MLX5_CQE_REQ || opcode == MLX5_CQE_REQ_ERR) {
        const auto sender = senders_.find(completion.qp_num);
        if (sender == senders_.end()) return false;
        completion.wr_id = (*sender->second)[place];
        return true;
    }
    if (opcode > MLX5_CQE_RESP_SEND_INV && opcode != MLX5_CQE_RESP_ERR) return false;
    const mlx5_wqe_data_seg& buffer = completion.qp_num == mailbox_
                                          ? datagrams_->release(place, completion.wr_id)
                                          : shared_->release(place, completion.wr_id);
    if (completion.status == IBV_WC_SUCCESS) read_receive(entry, buffer, completion);
    return true;
}

// The adapter ignores an arming that does not count the events that it has raised.
void CompletionRing::arm() {
    const uint32_t arming = events_ % 4 << 28 | MLX5_CQ_DB_REQ_NOT | (taken_ & low_24_bits);
    set_record(records_[arming_record], arming);
    write_register(arming_register_, htobe64(uint64_t{arming} << 32 | number_));
}

void CompletionRing::remove_sender(uint32_t queue_pair) {
    senders_.erase(queue_pair);
    for (uint32_t position = taken_; position - taken_ < size_ && is_written(position); ++position) {
        mlx5_cqe64& entry = entry_at(position);
        if (queue_pair_of(entry) == queue_pair) entry.sop_drop_qpn = htobe32(no_queue_pair);
    }
}

}  // namespace weir::verbs::mlx5
