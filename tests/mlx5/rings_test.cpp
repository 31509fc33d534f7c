// weir's own driving of mlx5's queues, beside that of libmlx5: the adapter must see the same bytes from both.
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <random>

#include "tests/mlx5/controls.hpp"
#include "verbs/handles.hpp"
#include "verbs/mlx5/send_ring.hpp"

namespace weir::verbs {
namespace {

constexpr uint32_t depth = 16, most_inline = 188, buffer_size = 512, qkey = 7;

using Bytes = std::vector<uint8_t>;

// What weir reads of a completion, and the bytes that it brought.
using Completion = std::tuple<uint64_t, ibv_wc_status, uint32_t, Bytes>;

void run_adapter() {
    static const auto run = reinterpret_cast<decltype(&mlx5_rig_run)>(dlsym(RTLD_DEFAULT, "mlx5_rig_run"));
    if (!run) throw std::runtime_error("this test needs libmlx5-rig.so in LD_PRELOAD");
    run();
}

struct Adapter {
    static ibv_context* open() {
        const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices(ibv_get_device_list(nullptr),
                                                                           ibv_free_device_list);
        for (ibv_device** each = created(devices.get(), "a list"); *each; ++each) {
            if (mlx5dv_is_supported(*each)) return ibv_open_device(*each);
        }
        return nullptr;
    }

    Handle<ibv_context, ibv_close_device> context{created(open(), "a context")};
    PdHandle pd{created(ibv_alloc_pd(context.get()), "a domain")};
    Bytes memory = Bytes(size_t{8} * depth * buffer_size);
    MrHandle region{
        created(ibv_reg_mr(pd.get(), memory.data(), memory.size(),
                           IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE),
                "a region")};
    ibv_ah_attr here{.dlid = 1, .sl = 3, .port_num = 1};
    AhHandle handle{created(ibv_create_ah(pd.get(), &here), "a handle")};

    uint64_t address_of(size_t buffer) const {
        return reinterpret_cast<uint64_t>(&memory[buffer * buffer_size]);
    }
};

// A queue pair that sends to itself. Its receive buffers are `first_buffer` and those that follow.
class Loop {
public:
    Loop(Adapter& adapter, ibv_qp_type type, bool is_direct, size_t first_buffer)
        : adapter_(adapter), first_buffer_(first_buffer) {
        ibv_context& context = *adapter.context;
        ibv_td_init_attr no_options{};
        threads_.reset(created(ibv_alloc_td(&context, &no_options), "a thread domain"));
        ibv_parent_domain_init_attr both{.pd = adapter.pd.get(), .td = threads_.get()};
        pd_.reset(created(ibv_alloc_parent_domain(&context, &both), "a parent domain"));
        cq_.reset(created(mlx5::CompletionRing::create_queue(context, nullptr, 4 * depth - 1), "a queue"));
        ibv_srq_init_attr shared{.attr = {.max_wr = depth, .max_sge = 1}};
        srq_.reset(created(ibv_create_srq(pd_.get(), &shared), "a shared queue"));
        if (is_direct) {
            completions_.emplace(*cq_, true);
            completions_->add(shared_.emplace(*srq_));
        }
        renew(type);
        for (uint32_t buffer = 0; buffer < depth; ++buffer) post_receive(buffer);
    }

    void renew(ibv_qp_type type) {
        qp_.reset();
        sends_.reset();
        const bool is_rc = type == IBV_QPT_RC;
        ibv_qp_init_attr wanted{.send_cq = cq_.get(),
                                .recv_cq = cq_.get(),
                                .srq = is_rc ? srq_.get() : nullptr,
                                .cap = {depth, is_rc ? 0 : depth, 1, !is_rc, most_inline},
                                .qp_type = type};
        qp_.reset(created(ibv_create_qp(pd_.get(), &wanted), "a queue pair"));
        layout_ = mlx5::layout_of(*qp_);
        if (completions_) sends_.emplace(*qp_, *completions_);
        if (completions_ && !is_rc) completions_->add(datagrams_.emplace(*qp_), qp_->qp_num);
        for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
            ibv_qp_attr attributes{.qp_state = state, .qkey = qkey, .dest_qp_num = qp_->qp_num};
            EXPECT_EQ(ibv_modify_qp(qp_.get(), &attributes, IBV_QP_STATE | IBV_QP_QKEY | IBV_QP_DEST_QPN), 0);
        }
    }

    void post(ibv_send_wr request) {
        if (qp_->qp_type == IBV_QPT_UD) request.wr.ud = {adapter_.handle.get(), qp_->qp_num, qkey};
        first_block_ = record();
        const ibv_sge& piece = *request.sg_list;
        ibv_send_wr* refused = nullptr;
        if (!sends_) {
            EXPECT_EQ(ibv_post_send(qp_.get(), &request, &refused), 0);
        } else if (request.opcode == IBV_WR_SEND_WITH_IMM && request.send_flags == IBV_SEND_INLINE &&
                   piece.length <= mlx5::SendRing::in_one_block) {
            sends_->post_short(request.wr_id, request.imm_data, reinterpret_cast<std::byte*>(piece.addr),
                               piece.length);
        } else {
            sends_->post(request);
        }
        half_ = posted_++ % 2;
    }

    uint32_t record() const { return be32toh(layout_.dbrec[MLX5_SND_DBR]); }

    // The start of the latest request, less the queue pair's own number.
    Bytes in_ring(size_t size) const {
        const size_t ring_size = size_t{layout_.sq.wqe_cnt} * layout_.sq.stride;
        Bytes bytes(size);
        for (size_t at = 0; at < size; ++at)
            bytes[at] = static_cast<uint8_t*>(
                layout_.sq.buf)[(size_t{first_block_} * layout_.sq.stride + at) % ring_size];
        return without_number(bytes);
    }
    Bytes in_register(size_t size) const {
        const uint8_t* start = static_cast<uint8_t*>(layout_.bf.reg) + size_t{half_} * layout_.bf.size;
        return without_number({start, start + size});
    }

    // Receive buffers go back in the reverse order, which shuffles the shared queue's list.
    std::vector<Completion> await(size_t count) {
        std::vector<Completion> found;
        while (found.size() < count) {
            std::array<ibv_wc, 3> polled;
            for (const ibv_wc& each : std::span(polled).first(poll(polled))) found.push_back(read(each));
            run_adapter();
        }
        for (auto each = found.rbegin(); each != found.rend(); ++each) {
            if (std::get<0>(*each) < depth) post_receive(std::get<0>(*each));
        }
        return found;
    }
    int poll(std::span<ibv_wc> into) {
        return completions_ ? completions_->poll(into)
                            : ibv_poll_cq(cq_.get(), static_cast<int>(into.size()), into.data());
    }

private:
    Bytes without_number(Bytes bytes) const {
        const auto remove_at = [&](size_t offset) {
            for (size_t at = 0; at < 3; ++at) bytes[offset + at] ^= qp_->qp_num >> 8 * (2 - at);
        };
        remove_at(offsetof(mlx5_wqe_ctrl_seg, qpn_ds));
        if (qp_->qp_type == IBV_QPT_UD)
            remove_at(sizeof(mlx5_wqe_ctrl_seg) + offsetof(mlx5_wqe_av, dqp_dct) + 1);
        return bytes;
    }

    void post_receive(uint64_t buffer) {
        ibv_sge piece{adapter_.address_of(first_buffer_ + buffer), buffer_size, adapter_.region->lkey};
        ibv_recv_wr request{.wr_id = buffer, .sg_list = &piece, .num_sge = 1}, *refused = nullptr;
        if (datagrams_) return datagrams_->post(request);
        if (shared_) return shared_->post(request);
        EXPECT_EQ(qp_->srq ? ibv_post_srq_recv(qp_->srq, &request, &refused)
                           : ibv_post_recv(qp_.get(), &request, &refused),
                  0);
    }

    Completion read(const ibv_wc& completion) const {
        if (completion.wr_id >= depth) return {completion.wr_id, completion.status, 0, {}};
        EXPECT_EQ(completion.qp_num, qp_->qp_num);
        const auto* start = reinterpret_cast<uint8_t*>(adapter_.address_of(first_buffer_ + completion.wr_id));
        return {completion.wr_id,
                completion.status,
                qp_->srq ? completion.imm_data : 0,
                {start, start + completion.byte_len}};
    }

    Adapter& adapter_;
    const size_t first_buffer_;
    Handle<ibv_td, ibv_dealloc_td> threads_;
    PdHandle pd_;
    CqHandle cq_;
    SrqHandle srq_;
    std::optional<mlx5::CompletionRing> completions_;
    std::optional<mlx5::SharedReceiveRing> shared_;
    std::optional<mlx5::DatagramReceiveRing> datagrams_;
    std::optional<mlx5::SendRing> sends_;
    QpHandle qp_;
    mlx5dv_qp layout_{};
    uint32_t first_block_ = 0, posted_ = 0, half_ = 0;
};

class Rings : public testing::Test {
protected:
    void open(ibv_qp_type type) {
        theirs.emplace(adapter, type, false, depth);
        ours.emplace(adapter, type, true, 2 * depth);
        std::ranges::generate(std::span(adapter.memory).first(buffer_size), std::ref(random));
    }

    // Gives the number of completions that it makes, if it succeeds.
    size_t post_both(ibv_wr_opcode opcode, uint32_t length, unsigned flags, uint32_t spoilt_key = 0) {
        ibv_sge piece{adapter.address_of(0) + random() % 64, length, adapter.region->lkey};
        ibv_send_wr request{.wr_id = next_id++,
                            .sg_list = &piece,
                            .num_sge = length > 0,
                            .opcode = opcode,
                            .send_flags = flags};
        request.imm_data = random();
        request.wr.rdma = {adapter.address_of(1), adapter.region->rkey ^ spoilt_key};
        if (opcode == IBV_WR_RDMA_READ) piece.addr = adapter.address_of(2);
        theirs->post(request);
        ours->post(request);

        const bool is_rdma = opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_READ;
        const size_t addressing = is_rdma                 ? sizeof(mlx5_wqe_raddr_seg)
                                  : opcode == IBV_WR_SEND ? sizeof(mlx5_wqe_av)
                                                          : 0;
        const size_t data =
            flags & IBV_SEND_INLINE ? sizeof(mlx5_wqe_inl_data_seg) + length : sizeof(mlx5_wqe_data_seg);
        const size_t size = sizeof(mlx5_wqe_ctrl_seg) + addressing + (length > 0 ? data : 0);
        EXPECT_EQ(ours->record(), theirs->record());
        EXPECT_EQ(ours->in_ring(size), theirs->in_ring(size)) << "request " << request.wr_id;
        EXPECT_EQ(ours->in_register(size), ours->in_ring(size));
        // libmlx5 gives a request with no data a doorbell alone.
        if (length > 0) {
            EXPECT_EQ(ours->in_register(size), theirs->in_register(size));
        }
        return !is_rdma + ((flags & IBV_SEND_SIGNALED) != 0);
    }

    void compare_completions(size_t count) { EXPECT_EQ(ours->await(count), theirs->await(count)); }

    std::mt19937 random{1};
    uint64_t next_id = depth;
    Adapter adapter;
    std::optional<Loop> theirs, ours;
};

TEST_F(Rings, CarryConnectedTrafficAsLibmlx5Does) {
    constexpr ibv_wr_opcode opcodes[] = {IBV_WR_SEND_WITH_IMM, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
                                         IBV_WR_RDMA_READ};
    open(IBV_QPT_RC);
    // Until the counts of 16 bits have wrapped.
    for (size_t receives = 0; receives < 70'000 && !HasFailure();) {
        size_t due = 0;
        for (uint32_t left = depth; left > 0; --left) {
            const ibv_wr_opcode opcode = opcodes[random() % (next_id < 5000 ? 4 : 2)];
            const bool is_send = opcode == IBV_WR_SEND_WITH_IMM;
            const uint32_t length = is_send + random() % (random() % 2 ? 48 : 400);
            const bool is_inline =
                opcode != IBV_WR_RDMA_READ && length > 0 && length <= most_inline && random() % 4;
            const bool is_signalled = left == 1 || random() % 4 == 0;
            due += post_both(opcode, length,
                             (is_inline ? IBV_SEND_INLINE : 0) | (is_signalled ? IBV_SEND_SIGNALED : 0));
            receives += is_send;
        }
        compare_completions(due);
    }
}

TEST_F(Rings, CarryDatagramsAsLibmlx5Does) {
    open(IBV_QPT_UD);
    for (int round = 0; round < 100 && !HasFailure(); ++round) {
        size_t due = 0;
        for (uint32_t left = 1 + random() % depth; left > 0; --left)
            due += post_both(IBV_WR_SEND, 1 + random() % 400, IBV_SEND_SIGNALED);
        compare_completions(due);
    }
}

TEST_F(Rings, ReportAFailureAndWhatItFlushesAsLibmlx5Does) {
    open(IBV_QPT_RC);
    post_both(IBV_WR_RDMA_WRITE, 8, 0, 0x1000);
    post_both(IBV_WR_SEND_WITH_IMM, 8, IBV_SEND_INLINE);
    const std::vector<Completion> expected{{depth, IBV_WC_REM_ACCESS_ERR, 0, {}},
                                           {depth + 1, IBV_WC_WR_FLUSH_ERR, 0, {}}};
    EXPECT_EQ(theirs->await(2), expected);
    EXPECT_EQ(ours->await(2), expected);
}

TEST_F(Rings, GiveAQueuePairNoCompletionOfTheLastWithItsNumber) {
    open(IBV_QPT_RC);
    size_t due = 0;
    for (int request = 0; request < 5; ++request) due += post_both(IBV_WR_RDMA_WRITE, 8, IBV_SEND_SIGNALED);

    theirs->await(due);
    run_adapter();
    ours->renew(IBV_QPT_RC);
    std::array<ibv_wc, depth> polled;
    EXPECT_EQ(ours->poll(polled), 0);
}

}  // namespace
}  // namespace weir::verbs
