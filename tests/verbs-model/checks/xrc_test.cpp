// XRC, which only the model has: one initiator reaches every SRQ of a domain, and they share its fate.
#include <sys/mman.h>

#include "rig.hpp"

namespace rig {
namespace {

struct Xrc : testing::Test {
    ~Xrc() override { close(file); }

    Owned<ibv_qp> open_target(const End& end, uint32_t number) const {
        ibv_qp_open_attr attr{IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE, number,
                              end.domain.get(), nullptr, IBV_QPT_XRC_RECV};
        return Owned<ibv_qp>(ibv_open_qp(end.context.get(), &attr));
    }
    ibv_wc_status send_to(const Card& card) {
        return sender.outcome(sender.request(IBV_WR_SEND, 0, 8, card));
    }

    const int file = memfd_create("domain", 0);
    const Shape member{.type = IBV_QPT_XRC_RECV, .node = 1, .domain_file = file};
    End sender{{.type = IBV_QPT_XRC_SEND}}, neighbour{member};
};

TEST_F(Xrc, OneTargetServesEverySrqWithItsOwnKeys) {
    const End owner(member);
    join(sender, owner);
    neighbour.receive(7);
    EXPECT_EQ(send_to(neighbour.card()), IBV_WC_SUCCESS);
    EXPECT_EQ(neighbour.completion().qp_num, owner.qp->qp_num);
    EXPECT_FALSE(owner.poll());
    Card mixed = neighbour.card();
    EXPECT_EQ(sender.outcome(sender.request(IBV_WR_RDMA_WRITE, 0, 8, mixed)), IBV_WC_SUCCESS);
    mixed.srq_number = owner.card().srq_number;
    EXPECT_EQ(sender.outcome(sender.request(IBV_WR_RDMA_WRITE, 0, 8, mixed)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Xrc, ADomainIsOneFileOnOneNode) {
    const End other_file({.type = IBV_QPT_XRC_RECV, .node = 1});
    const End other_node({.type = IBV_QPT_XRC_RECV, .node = 2, .domain_file = file});
    EXPECT_FALSE(open_target(other_file, neighbour.qp->qp_num));
    join(sender, neighbour);
    other_node.receive(1);
    EXPECT_EQ(send_to(other_node.card()), IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(Xrc, AnEmptySrqStallsItsNeighbours) {
    const End owner(member);
    join(sender, owner);
    owner.receive(1);
    sender.post(sender.request(IBV_WR_SEND, 0, 8, neighbour.card()));
    sender.post(sender.request(IBV_WR_SEND, 0, 8, owner.card()));
    EXPECT_FALSE(owner.poll());
    neighbour.receive(2);
    EXPECT_EQ(owner.completion().wr_id, 1U);
}

TEST_F(Xrc, ADeadProcesssSrqBreaksThePairForTheLiving) {
    Peer doomed(End({.type = IBV_QPT_XRC_SEND}), member);
    join(sender, neighbour);
    const End holder(member);
    const auto handle = open_target(holder, neighbour.qp->qp_num);
    EXPECT_EQ(send_to(doomed.card), IBV_WC_SUCCESS);
    doomed.kill();
    neighbour.receive(1);
    EXPECT_EQ(send_to(doomed.card), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(send_to(neighbour.card()), IBV_WC_WR_FLUSH_ERR);
    EXPECT_EQ(neighbour.event(), IBV_EVENT_QP_ACCESS_ERR);
    EXPECT_EQ(holder.event(), IBV_EVENT_QP_ACCESS_ERR);
}

TEST_F(Xrc, ATargetDiesWithItsLastHandle) {
    Peer creator(sender, member, impatient);
    auto handle = open_target(neighbour, creator.card.qp_number);
    EXPECT_EQ(counts(1).opened_qps.now, 1U);
    creator.kill();
    neighbour.receive(1);
    neighbour.receive(2);
    EXPECT_EQ(send_to(neighbour.card()), IBV_WC_SUCCESS);
    EXPECT_EQ(counts(1).qps.now, 2U);
    handle.reset();
    EXPECT_EQ(send_to(neighbour.card()), IBV_WC_RETRY_EXC_ERR);
    EXPECT_FALSE(open_target(neighbour, creator.card.qp_number));
}

TEST_F(Xrc, ACompletionOfADestroyedSrqFailsThePoll) {
    join(sender, neighbour);
    neighbour.receive(1);
    EXPECT_EQ(send_to(neighbour.card()), IBV_WC_SUCCESS);
    neighbour.srq.reset();
    EXPECT_ANY_THROW(neighbour.poll());
}

}  // namespace
}  // namespace rig
