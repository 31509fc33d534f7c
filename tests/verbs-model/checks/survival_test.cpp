// The model under crowds, and under processes that stop or die inside it.
#include <sys/stat.h>
#include <sys/wait.h>

#include <set>
#include <thread>
#include <utility>

#include "rig.hpp"

namespace rig {
namespace {

uint64_t fabric_bytes() {
    struct stat status {};
    check(stat(getenv("VERBS_MODEL_FABRIC"), &status) == 0, "measuring the fabric");
    return status.st_blocks * 512;
}

// A churning peer spends most of its time holding the model's lock.
TEST(Survival, KilledPeersWedgeNothingAndLeaveNothing) {
    End end;
    const verbs_model_counts before = counts();
    uint64_t warmed_up = 0;
    for (int round = 0; round < 100; ++round) {
        end.move_to(IBV_QPS_RESET);
        Peer peer(end, {.srq = true, .node = 1}, impatient, Peer::churns);
        ASSERT_EQ(end.outcome(end.request(IBV_WR_SEND, 0, 4096)), IBV_WC_SUCCESS);
        std::thread killer([&] {
            usleep(round * 10);  // varies where it dies
            peer.kill();
        });
        ibv_wc_status status = IBV_WC_SUCCESS;
        while (status == IBV_WC_SUCCESS)
            status = end.outcome(end.request(IBV_WR_RDMA_WRITE, 0, 8, peer.card));
        killer.join();
        ASSERT_EQ(status, IBV_WC_RETRY_EXC_ERR);
        const verbs_model_counts after = counts();
        ASSERT_EQ(after.qps.now, before.qps.now);
        ASSERT_EQ(after.pinned_bytes.now, before.pinned_bytes.now);
        ASSERT_EQ(model->list_qps(1, nullptr, 0), 0U);
        if (round == 10) warmed_up = fabric_bytes();
    }
    EXPECT_LE(fabric_bytes(), warmed_up + 16384);
}

TEST(Survival, APeerStoppedInsideTheModelHoldsNobodyUp) {
    End end;
    const Peer peer(end, {.node = 1}, {}, Peer::churns);
    for (int round = 0; round < 20; ++round) {
        usleep(200);  // varies where it stops
        peer.stop();
        ASSERT_EQ(end.outcome(end.request(IBV_WR_RDMA_WRITE, 0, 8, peer.card)), IBV_WC_SUCCESS);
        peer.await_stillness();
        peer.resume();
    }
}

TEST(Survival, AForkedChildCannotHarmItsParentsObjects) {
    auto [a, b] = Pair();
    const pid_t child = fork();
    if (child == 0) _exit(ibv_destroy_qp(b.qp.get()));
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), EACCES);
    EXPECT_EQ(a.outcome(a.request(IBV_WR_RDMA_WRITE, 0, 8, b.card())), IBV_WC_SUCCESS);
}

TEST(Survival, ThousandsOfSendersShareOneSmallSrq) {
    constexpr uint32_t senders = 8191;
    End clients({.cq_depth = senders, .queue_depth = 1}), server({.srq = true, .node = 1});
    std::vector<Owned<ibv_qp>> qps;
    for (uint32_t sender = 0; sender < senders; ++sender) {
        qps.push_back(std::exchange(clients.qp, clients.make_qp(IBV_QPT_RC)));
        qps.push_back(std::exchange(server.qp, server.make_qp(IBV_QPT_RC)));
        join(clients, server);
        ASSERT_EQ(clients.send(sender), 0);
    }
    for (uint32_t id = 0; id < server.shape.queue_depth; ++id) server.receive(id);
    std::set<uint32_t> heard_from;
    for (uint32_t message = 0; message < senders; ++message) {
        heard_from.insert(server.completion().qp_num);
        ASSERT_EQ(server.receive(0), 0);
        ASSERT_EQ(clients.completion().status, IBV_WC_SUCCESS);
    }
    EXPECT_EQ(heard_from.size(), senders);
    EXPECT_GE(counts().rnr_naks, senders);
}

}  // namespace
}  // namespace rig
