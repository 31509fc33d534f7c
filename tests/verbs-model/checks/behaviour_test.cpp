// What an RDMA device does. These run on the model and on Soft-RoCE; each mention of `model` is a known
// difference, listed in the README.
#include <fcntl.h>
#include <sys/mman.h>

#include <numeric>

#include "rig.hpp"

namespace rig {
namespace {

void expect_next(const End& end, uint64_t id, ibv_wc_status status = IBV_WC_SUCCESS) {
    const ibv_wc wc = end.completion();
    EXPECT_EQ(wc.wr_id, id);
    EXPECT_EQ(wc.status, status);
}

TEST(States, ABadMaskOrTransitionChangesNothing) {
    const End end;
    ibv_qp_attr attr{.qp_state = IBV_QPS_INIT, .port_num = 1};
    constexpr int needed = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    EXPECT_EQ(ibv_modify_qp(end.qp.get(), &attr, needed & ~IBV_QP_ACCESS_FLAGS), EINVAL);
    EXPECT_EQ(ibv_modify_qp(end.qp.get(), &attr, needed | IBV_QP_QKEY), EINVAL);
    attr.port_num = 2;
    EXPECT_EQ(ibv_modify_qp(end.qp.get(), &attr, needed), EINVAL);
    attr = {.qp_state = IBV_QPS_RTS};
    EXPECT_EQ(ibv_modify_qp(end.qp.get(), &attr, IBV_QP_STATE), EINVAL);
    EXPECT_EQ(end.state(), IBV_QPS_RESET);
}

TEST(States, NothingIsSentBeforeRts) { EXPECT_EQ(End().send(1), EINVAL); }

TEST(States, ErrorFlushesReceivesAndUnsignalledSends) {
    auto [a, b] = Pair();
    a.receive(1);
    a.move_to(IBV_QPS_ERR);
    expect_next(a, 1, IBV_WC_WR_FLUSH_ERR);
    ibv_send_wr marker = a.request(IBV_WR_SEND, 2, 0);
    marker.send_flags = 0;
    ASSERT_EQ(a.post(marker), 0);
    expect_next(a, 2, IBV_WC_WR_FLUSH_ERR);
}

TEST(States, ResetKeepsTheNumberAndAllowsANewConnection) {
    auto [a, b] = Pair();
    b.receive(1);
    a.move_to(IBV_QPS_RESET);
    b.move_to(IBV_QPS_RESET);
    join(a, b, {.send_psn = 7, .receive_psn = 7});
    b.receive(2);
    a.send(3);
    expect_next(b, 2);
}

TEST(Objects, ThoseInUseCannotBeDestroyed) {
    const End end({.srq = true});
    EXPECT_EQ(ibv_destroy_srq(end.srq.get()), EBUSY);
    EXPECT_EQ(ibv_destroy_cq(end.cq.get()), EBUSY);
    EXPECT_EQ(ibv_destroy_comp_channel(end.channel.get()), EBUSY);
    EXPECT_EQ(ibv_dealloc_pd(end.pd.get()), EBUSY);
}

TEST(Objects, DeviceLimitsBind) {
    End end;
    ibv_device_attr limits{};
    ASSERT_EQ(ibv_query_device(end.context.get(), &limits), 0);
    EXPECT_EQ(ibv_create_cq(end.context.get(), limits.max_cqe + 1, nullptr, nullptr, 0), nullptr);
    EXPECT_EQ(errno, EINVAL);
    end.shape.queue_depth = limits.max_qp_wr + 1;
    EXPECT_ANY_THROW(end.make_qp(IBV_QPT_RC));
}

TEST(Memory, RegistrationChecksRightsAndPages) {
    const End end;
    void* page = mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const auto error_for = [&](int access) {
        return Owned<ibv_mr>(ibv_reg_mr(end.pd.get(), page, 4096, access)) ? 0 : errno;
    };
    EXPECT_EQ(error_for(IBV_ACCESS_REMOTE_WRITE), EINVAL);
    EXPECT_EQ(error_for(IBV_ACCESS_LOCAL_WRITE), EFAULT);
    EXPECT_EQ(error_for(IBV_ACCESS_REMOTE_READ), 0);
    munmap(page, 4096);
    EXPECT_EQ(error_for(0), EFAULT);
}

TEST(Send, GathersScattersAndCarriesImmediateData) {
    auto [a, b] = Pair();
    std::iota(a.memory.begin(), a.memory.end(), 1);
    ibv_sge to[] = {b.bytes(1000), b.bytes(4000, 8192)}, from[] = {a.bytes(2500, 5), a.bytes(500, 9000)};
    ibv_recv_wr receive{.wr_id = 1, .sg_list = to, .num_sge = 2}, *bad = nullptr;
    ASSERT_EQ(ibv_post_recv(b.qp.get(), &receive, &bad), 0);
    ibv_send_wr wr = a.request(IBV_WR_SEND_WITH_IMM, 2, 0);
    wr.sg_list = from;
    wr.num_sge = 2;
    wr.imm_data = 0xabcd;
    ASSERT_EQ(a.outcome(wr), IBV_WC_SUCCESS);
    const ibv_wc wc = b.completion();
    EXPECT_EQ(wc.opcode, IBV_WC_RECV);
    EXPECT_EQ(wc.byte_len, 3000U);
    EXPECT_EQ(wc.qp_num, b.qp->qp_num);
    EXPECT_EQ(wc.imm_data, 0xabcdU);
    EXPECT_EQ(wc.wc_flags, IBV_WC_WITH_IMM | (model ? 0U : 1U * IBV_WC_GRH));
    EXPECT_EQ(memcmp(&b.memory[0], &a.memory[5], 1000), 0);
    EXPECT_EQ(memcmp(&b.memory[8192], &a.memory[1005], 1500), 0);
    EXPECT_EQ(memcmp(&b.memory[9692], &a.memory[9000], 500), 0);
    EXPECT_EQ(b.memory[10192], 0);
}

TEST(Send, InlineDataNeedsNoKeyAndIsCopiedAtThePost) {
    auto [a, b] = Pair();
    char text[] = "before";
    ibv_send_wr wr = a.request(IBV_WR_SEND, 1, sizeof text);
    *wr.sg_list = {reinterpret_cast<uintptr_t>(text), sizeof text, 0};
    wr.send_flags |= IBV_SEND_INLINE;
    ASSERT_EQ(a.post(wr), 0);
    text[0] = 'X';
    b.receive(2);
    expect_next(b, 2);
    EXPECT_STREQ(reinterpret_cast<char*>(b.memory.data()), "before");
    *wr.sg_list = a.bytes(2048);
    EXPECT_NE(a.post(wr), 0);
}

TEST(Send, ABadLkeyFailsTheQp) {
    auto [a, b] = Pair();
    b.receive(1);
    const ibv_send_wr wr = a.request(IBV_WR_SEND, 2, 8);
    wr.sg_list->lkey = b.mr->lkey;
    EXPECT_EQ(a.outcome(wr), model ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_QP_OP_ERR);
    a.send(3);
    expect_next(a, 3, IBV_WC_WR_FLUSH_ERR);
}

TEST(Send, TooLongForItsReceiveBreaksBothEnds) {
    auto [a, b] = Pair({.srq = true});
    b.receive(1, 64);
    a.send(2, 65);
    expect_next(a, 2, model ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR);
    expect_next(b, 1, model ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_QP_OP_ERR);
}

TEST(Send, WaitsInOrderForReceivesAndFillsItsQueue) {
    auto [a, b] = Pair();
    uint64_t posted = 0;
    while (posted < 1000 && a.send(posted) == 0) ++posted;
    EXPECT_GE(posted, a.shape.queue_depth);
    EXPECT_EQ(a.send(posted), ENOMEM);
    EXPECT_FALSE(a.poll());
    for (uint64_t id = 0; id < posted; ++id) {
        b.receive(id);
        expect_next(b, id);
        expect_next(a, id);
    }
}

TEST(Send, GivesUpAfterItsRnrRetries) {
    auto [a, b] = Pair({}, {.rnr_retries = 2});
    a.send(1);
    expect_next(a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
    EXPECT_EQ(b.state(), IBV_QPS_RTS);
}

TEST(Send, UnsignalledOnesKeepTheirSlots) {
    auto [a, b] = Pair();
    ibv_send_wr wr = a.request(IBV_WR_SEND, 0, 8);
    wr.send_flags = 0;
    int sent = 0;
    for (; sent < 100 && b.receive(0) == 0 && a.post(wr) == 0; ++sent) expect_next(b, 0);
    EXPECT_EQ(sent, model ? 16 : 100);
    EXPECT_FALSE(a.poll());
}

TEST(Send, ToADestroyedQpRunsOutOfRetries) {
    auto [a, b] = Pair({}, impatient);
    b.qp.reset();
    a.send(1);
    a.send(2);
    expect_next(a, 1, IBV_WC_RETRY_EXC_ERR);
    expect_next(a, 2, IBV_WC_WR_FLUSH_ERR);
}

TEST(Send, IsResentUntilThePeerIsReady) {
    End a, b({.srq = true});
    a.connect(b.card(), {.timeout = 17});
    a.send(1);
    b.receive(2);
    b.connect(a.card());
    expect_next(a, 1);
    expect_next(b, 2);
}

TEST(Psn, AnOldOneIsAcknowledgedAndDiscarded) {
    auto [a, b] = Pair();
    b.receive(0);
    a.send(0);
    expect_next(a, 0);
    expect_next(b, 0);
    a.move_to(IBV_QPS_RESET);
    a.connect(b.card());  // from the first PSN again
    b.receive(1);
    a.send(2, 8);
    expect_next(a, 2);
    a.send(3, 16);
    EXPECT_EQ(b.completion().byte_len, 16U);
}

TEST(Psn, AnEarlyOneIsNeverDelivered) {
    auto [a, b] = Pair({}, {.send_psn = 200, .receive_psn = 100, .timeout = 8, .retries = 2});
    b.receive(1);
    a.send(2);
    expect_next(a, 2, IBV_WC_RETRY_EXC_ERR);
    EXPECT_FALSE(b.poll());
}

TEST(Psn, WrapsAround) {
    auto [a, b] = Pair({}, {.send_psn = 0xfffffe, .receive_psn = 0xfffffe});
    for (uint64_t id = 0; id < 3; ++id) {
        b.receive(id);
        a.send(id, 3000);
        expect_next(b, id);
    }
}

TEST(Rdma, WritesReadsAndAnnounces) {
    auto [a, b] = Pair();
    std::iota(a.memory.begin(), a.memory.end(), 1);
    b.receive(1, 0);
    ASSERT_EQ(a.outcome(a.request(IBV_WR_RDMA_WRITE_WITH_IMM, 2, a.memory.size(), b.card())), IBV_WC_SUCCESS);
    const ibv_wc wc = b.completion();
    EXPECT_EQ(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
    EXPECT_EQ(wc.byte_len, a.memory.size());
    EXPECT_EQ(a.memory, b.memory);
    std::iota(b.memory.begin(), b.memory.end(), 9);
    ASSERT_EQ(a.outcome(a.request(IBV_WR_RDMA_READ, 3, a.memory.size(), b.card())), IBV_WC_SUCCESS);
    EXPECT_EQ(a.memory, b.memory);
    EXPECT_FALSE(b.poll());
}

TEST(Rdma, AddressesFollowTheIova) {
    auto [a, b] = Pair();
    const auto mr =
        own(ibv_reg_mr_iova2(b.pd.get(), &b.memory[0], 4096, b.card().address % 4096, full_access));
    a.memory[0] = 42;
    const Card window{.rkey = mr->rkey, .address = b.card().address % 4096 + 10};
    ASSERT_EQ(a.outcome(a.request(IBV_WR_RDMA_WRITE, 1, 1, window)), IBV_WC_SUCCESS);
    EXPECT_EQ(b.memory[10], 42);
}

TEST(Rdma, NoBytesNeedNoKey) {
    auto [a, b] = Pair();
    EXPECT_EQ(a.outcome(a.request(IBV_WR_RDMA_WRITE, 1, 0)), IBV_WC_SUCCESS);
}

TEST(Rdma, TheKeyMustCoverTheAccess) {
    enum { past_the_end, deregistered, read_only, other_pd, fault_count };
    for (int fault = 0; fault < fault_count; ++fault) {
        SCOPED_TRACE(fault);
        auto [a, b] = Pair();
        const auto other = own(ibv_alloc_pd(b.context.get()));
        auto mr = own(ibv_reg_mr(fault == other_pd ? other.get() : b.pd.get(), &b.memory[0], 64,
                                 fault == read_only ? IBV_ACCESS_REMOTE_READ : full_access));
        const Card target{.rkey = mr->rkey, .address = b.card().address + (fault == past_the_end)};
        if (fault == deregistered) mr.reset();
        a.memory[0] = 1;
        EXPECT_EQ(a.outcome(a.request(IBV_WR_RDMA_WRITE, 1, 64, target)), IBV_WC_REM_ACCESS_ERR);
        EXPECT_EQ(b.memory[0] + b.memory[1], 0);
        EXPECT_EQ(b.event(0), model ? std::optional(IBV_EVENT_QP_ACCESS_ERR) : std::nullopt);
    }
}

TEST(Rdma, TheQpMustAllowTheAccess) {
    auto [a, b] = Pair({}, {.access = IBV_ACCESS_REMOTE_READ});
    EXPECT_EQ(a.outcome(a.request(IBV_WR_RDMA_WRITE, 1, 8, b.card())), IBV_WC_REM_INV_REQ_ERR);
}

TEST(Rdma, AtomicsReturnTheOldValue) {
    auto [a, b] = Pair();
    const auto run = [](End& from, const End& to, ibv_wr_opcode opcode, uint64_t operand, uint64_t swap) {
        ibv_send_wr wr = from.request(opcode, 0, 8, to.card());
        wr.wr.atomic.compare_add = operand;
        wr.wr.atomic.swap = swap;
        EXPECT_EQ(from.outcome(wr), IBV_WC_SUCCESS);
        return from.memory[0];
    };
    EXPECT_EQ(run(a, b, IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0), 0);
    EXPECT_EQ(run(a, b, IBV_WR_ATOMIC_CMP_AND_SWP, 4, 8), 5);
    EXPECT_EQ(run(a, b, IBV_WR_ATOMIC_CMP_AND_SWP, 5, 9), 5);
    EXPECT_EQ(b.memory[0], 9);
}

TEST(Srq, FillsUpAndReportsItsLimitOnce) {
    auto [a, b] = Pair({.srq = true});
    ibv_srq_attr attr{};
    ASSERT_EQ(ibv_query_srq(b.srq.get(), &attr), 0);
    for (uint32_t id = 0; id < attr.max_wr; ++id) ASSERT_EQ(b.receive(id), 0);
    EXPECT_NE(b.receive(99), 0);
    attr.srq_limit = attr.max_wr - 1;
    ASSERT_EQ(ibv_modify_srq(b.srq.get(), &attr, IBV_SRQ_LIMIT), 0);
    for (uint64_t id = 0; id < 3; ++id) {
        a.send(id);
        expect_next(b, id);
        EXPECT_EQ(b.event(0), id == 1 ? std::optional(IBV_EVENT_SRQ_LIMIT_REACHED) : std::nullopt);
    }
}

TEST(Srq, IsNotFlushedWithAQp) {
    auto [a, b] = Pair({.srq = true});
    b.receive(1);
    b.move_to(IBV_QPS_ERR);
    EXPECT_EQ(b.event(0), model ? std::optional(IBV_EVENT_QP_LAST_WQE_REACHED) : std::nullopt);
    a.qp = a.make_qp(IBV_QPT_RC);
    b.qp = b.make_qp(IBV_QPT_RC);
    join(a, b);
    a.send(2);
    expect_next(b, 1);
}

TEST(Cq, DestroyingAQpErasesItsCompletions) {
    auto [a, b] = Pair({.srq = true});
    b.receive(1);
    a.send(2);
    expect_next(a, 2);
    b.qp.reset();
    EXPECT_EQ(b.poll().has_value(), !model);
}

TEST(Cq, OverrunRaisesAnEvent) {
    auto [a, b] = Pair({.cq_depth = 3});
    for (int id = 0; id <= a.cq->cqe; ++id) a.post(a.request(IBV_WR_RDMA_WRITE, id, 8, b.card()));
    EXPECT_EQ(a.event(), IBV_EVENT_CQ_ERR);
}

TEST(Cq, NotifiesOnceForEachArming) {
    auto [a, b] = Pair();
    const auto notifies = [](End& from, const End& to, int flags) {
        to.receive(0);
        ibv_send_wr wr = from.request(IBV_WR_SEND, 0, 8);
        wr.send_flags |= flags;
        EXPECT_EQ(from.outcome(wr), IBV_WC_SUCCESS);
        ibv_cq* cq = nullptr;
        void* context = nullptr;
        const bool readable = becomes_readable(to.channel->fd, 0);
        EXPECT_EQ(ibv_get_cq_event(to.channel.get(), &cq, &context) == 0, readable);
        EXPECT_EQ(cq, readable ? to.cq.get() : nullptr);
        if (cq) ibv_ack_cq_events(cq, 1);
        return readable;
    };
    fcntl(b.channel->fd, F_SETFL, O_NONBLOCK);
    EXPECT_FALSE(notifies(a, b, 0));
    ibv_req_notify_cq(b.cq.get(), 0);
    EXPECT_TRUE(notifies(a, b, 0));
    EXPECT_FALSE(notifies(a, b, 0));
    ibv_req_notify_cq(b.cq.get(), 1);
    EXPECT_FALSE(notifies(a, b, 0));
    EXPECT_TRUE(notifies(a, b, IBV_SEND_SOLICITED));
}

TEST(Ud, DeliversAfterFortyBytesAndDropsAWrongQkey) {
    auto [a, b] = Pair({.type = IBV_QPT_UD});
    ibv_ah_attr route = a.route_to(b.card());
    const auto ah = own(ibv_create_ah(a.pd.get(), &route));
    a.memory[0] = 42;
    b.receive(1);
    EXPECT_EQ(a.send_datagram(ah.get(), b.card(), 5, qkey + 1), IBV_WC_SUCCESS);
    EXPECT_EQ(a.send_datagram(ah.get(), b.card(), 8), IBV_WC_SUCCESS);
    const ibv_wc wc = b.completion();
    EXPECT_EQ(wc.byte_len, 48U);
    EXPECT_EQ(wc.src_qp, a.qp->qp_num);
    EXPECT_EQ(b.memory[40], 42);
    EXPECT_EQ(a.send_datagram(ah.get(), b.card(), 8), IBV_WC_SUCCESS);  // with no receive posted
    EXPECT_EQ(a.send_datagram(ah.get(), b.card(), 4097), model ? IBV_WC_LOC_LEN_ERR : IBV_WC_SUCCESS);
}

TEST(Processes, AStoppedPeerStillAnswersAndAKilledOneDoesNot) {
    End end;
    Peer peer(end, {.node = 1}, {.timeout = 15, .retries = 5});
    peer.stop();
    end.memory[0] = 42;
    EXPECT_EQ(end.outcome(end.request(IBV_WR_SEND, 1, 8)), IBV_WC_SUCCESS);
    end.memory[0] = 0;
    EXPECT_EQ(end.outcome(end.request(IBV_WR_RDMA_READ, 2, 8, peer.card)), IBV_WC_SUCCESS);
    EXPECT_EQ(end.memory[0], 42);
    peer.kill();
    EXPECT_EQ(end.outcome(end.request(IBV_WR_SEND, 3, 8)), IBV_WC_RETRY_EXC_ERR);
}

}  // namespace
}  // namespace rig
