// What the model adds to a device: settings, faults and counts.
#include <algorithm>
#include <chrono>

#include "rig.hpp"

namespace rig {
namespace {

void set_node(int node, const char* name, const std::string& value) {
    set("node", std::to_string(node));
    set(name, value);
}

ibv_wc_status try_send(End& from, const End& to, uint32_t length = 8) {
    to.receive(0, to.memory.size());
    return from.outcome(from.request(IBV_WR_SEND, 0, length));
}

TEST(Settings, TakeUnitsAndCaseButNotNonsense) {
    EXPECT_EQ(model->set("MAX_CQE", " 1 KiB\n"), 0);
    EXPECT_EQ(End({.cq_depth = 1024}).cq->cqe, 1024);
    EXPECT_ANY_THROW(End({.cq_depth = 1025}));
    const char* const nonsense[][2] = {{"mtu", "1500"},   {"max_qp", "-1"},   {"max_qp", "9G"},
                                       {"ud_loss", "2"},  {"gids", "v3/::1"}, {"node", "16384"},
                                       {"colour", "red"}, {"xrc", ""}};
    for (const auto& setting : nonsense) EXPECT_EQ(model->set(setting[0], setting[1]), EINVAL) << setting[0];
}

TEST(Settings, MessagesAreLimitedByThePort) {
    set("max_msg_sz", "4K");
    auto [a, b] = Pair();
    EXPECT_EQ(try_send(a, b, 4096), IBV_WC_SUCCESS);
    EXPECT_EQ(try_send(a, b, 4097), IBV_WC_LOC_LEN_ERR);
}

TEST(Settings, APortGoesDownAndSaysSo) {
    auto [a, b] = Pair({}, impatient);
    set("port", "down");
    EXPECT_EQ(b.event(), IBV_EVENT_PORT_ERR);
    EXPECT_EQ(try_send(a, b), IBV_WC_RETRY_EXC_ERR);
}

TEST(Settings, EachAdapterIsANodeOfItsOwn) {
    set("adapters", "2");
    set_node(verbs_model_adapter(3, 1), "speed", "200");
    set("node", "3");
    int count = 0;
    ibv_device** devices = ibv_get_device_list(&count);
    ASSERT_EQ(count, 2);
    EXPECT_STREQ(ibv_get_device_name(devices[1]), "model1");
    for (const int adapter : {0, 1}) {
        ibv_port_attr port{};
        EXPECT_EQ(ibv_query_port(own(ibv_open_device(devices[adapter])).get(), 1, &port), 0);
        EXPECT_EQ(port.lid, verbs_model_adapter(3, adapter) + 1);
        EXPECT_EQ(port.active_speed, 32 << adapter);
    }
    ibv_free_device_list(devices);
}

TEST(Settings, OnlyTheNewLidReachesAPort) {
    End a({.node = 0}), b({.node = 1});
    join(a, b, impatient);
    set_node(1, "lid", "40000");
    EXPECT_EQ(b.event(), IBV_EVENT_LID_CHANGE);
    EXPECT_EQ(try_send(a, b), IBV_WC_RETRY_EXC_ERR);
    End c({.node = 0}), d({.node = 1});
    join(c, d);
    EXPECT_EQ(d.card().lid, 40000);
    EXPECT_EQ(try_send(c, d), IBV_WC_SUCCESS);
}

TEST(Faults, AHeldWriteOutlivesItsSenderButNotItsResponderOrKey) {
    enum { nothing, responder, key };
    for (const int gone : {nothing, responder, key}) {
        auto [a, b] = Pair({}, impatient);
        set("hold_writes", "1");
        a.memory[0] = 42;
        EXPECT_EQ(a.outcome(a.request(IBV_WR_RDMA_WRITE, 0, 8, b.card())), IBV_WC_RETRY_EXC_ERR);
        a.qp.reset();
        EXPECT_EQ(b.memory[0], 0);
        if (gone == responder) b.qp.reset();
        if (gone == key) b.mr.reset();
        EXPECT_EQ(model->deliver_held_writes(), gone == nothing ? 1U : 0U);
        EXPECT_EQ(b.memory[0], gone == nothing ? 42 : 0);
    }
}

TEST(Settings, StrictCqRefusesASendThatCouldOverrun) {
    set("strict_cq", "1");
    auto [a, b] = Pair({.cq_depth = 3});
    a.receive(0);
    EXPECT_EQ(a.send(1), 0);
    EXPECT_EQ(a.send(2), 0);
    EXPECT_EQ(a.send(3), ENOSPC);
}

TEST(Settings, ADelayedSendReadsItsBufferLate) {
    auto [a, b] = Pair();
    a.send(0);  // stalls, which holds the next one back however slow this thread is
    set("delay_us", "20000");
    const auto start = std::chrono::steady_clock::now();
    a.send(1);
    a.memory[0] = 42;
    b.receive(0, 8, 8);
    b.receive(1, 8, 0);
    b.completion();
    b.completion();
    EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(20));
    EXPECT_EQ(b.memory[0], 42);
}

TEST(Paths, UnequalMtusFailOnlyLongMessages) {
    End a, b;
    a.connect(b.card(), {.mtu = IBV_MTU_4096});
    b.connect(a.card(), {.mtu = IBV_MTU_1024});
    EXPECT_EQ(try_send(a, b, 1024), IBV_WC_SUCCESS);
    EXPECT_EQ(try_send(a, b, 1025), IBV_WC_REM_INV_REQ_ERR);

    set_node(1, "mtu", "1024");
    End wide, narrow({.node = 1});
    join(wide, narrow, {.mtu = IBV_MTU_4096, .timeout = 8});
    EXPECT_EQ(try_send(wide, narrow, 1024), IBV_WC_SUCCESS);
    EXPECT_EQ(try_send(wide, narrow, 1025), IBV_WC_RETRY_EXC_ERR);
}

TEST(Paths, PkeysMatchByValueAndNeedAFullMember) {
    set_node(0, "pkeys", "0x8002,0x0001");
    set_node(1, "pkeys", "0x0001,,0x8001");
    const auto outcome = [](uint16_t ours, uint16_t theirs) {
        End a, b({.node = 1});
        a.connect(b.card(), {.timeout = 8, .pkey_index = ours});
        b.connect(a.card(), {.pkey_index = theirs});
        return try_send(a, b);
    };
    EXPECT_EQ(outcome(1, 2), IBV_WC_SUCCESS);
    EXPECT_EQ(outcome(1, 0), IBV_WC_RETRY_EXC_ERR);
    EXPECT_EQ(outcome(0, 2), IBV_WC_RETRY_EXC_ERR);
}

TEST(Paths, RoceGidsMustAgreeAndBeRoutable) {
    set_node(0, "link", "roce");
    set_node(1, "link", "roce");
    set_node(1, "gids", "fe80::9, , v1/10.9.0.1, v2/10.9.0.1");
    const auto outcome = [](int ours, int theirs) {
        End a, b({.node = 1});
        a.gid_index = ours;
        b.gid_index = theirs;
        join(a, b, impatient);
        return try_send(a, b);
    };
    EXPECT_EQ(outcome(1, 0), IBV_WC_SUCCESS);
    EXPECT_EQ(outcome(2, 2), IBV_WC_SUCCESS);
    EXPECT_EQ(outcome(3, 2), IBV_WC_RETRY_EXC_ERR);  // v2 against v1
    EXPECT_ANY_THROW(outcome(3, 0));                 // IPv4 against IPv6
    EXPECT_ANY_THROW(outcome(3, 1));                 // a gap
    EXPECT_ANY_THROW(outcome(-1, -1));               // no GRH
    set_node(1, "segment", "1");
    EXPECT_EQ(outcome(1, 0), IBV_WC_RETRY_EXC_ERR);
    EXPECT_EQ(outcome(2, 2), IBV_WC_RETRY_EXC_ERR);
    EXPECT_EQ(outcome(3, 3), IBV_WC_SUCCESS);
}

TEST(Paths, AReusedNumberTakesAStalePacketWithTheRightPsn) {
    End stale, fresh, server({.node = 1});
    join(stale, server, impatient);
    const uint32_t number = server.qp->qp_num;
    server.qp.reset();
    server.qp = server.make_qp(IBV_QPT_RC);
    ASSERT_EQ(server.qp->qp_num, number);
    join(fresh, server);
    EXPECT_EQ(try_send(stale, server), IBV_WC_RETRY_EXC_ERR);
    EXPECT_TRUE(server.poll());
}

TEST(Faults, ALostAcknowledgementFailsASendThatRanOnce) {
    End a, b({.node = 1});
    join(a, b, impatient);
    model->drop_packets(1, 0, true);
    b.receive(1);
    EXPECT_EQ(try_send(a, b), IBV_WC_RETRY_EXC_ERR);
    EXPECT_TRUE(b.poll());
    EXPECT_FALSE(b.poll());
    EXPECT_EQ(counts().packets_dropped, impatient.retries + 1U);
}

TEST(Faults, APathRestoredInTimeLosesNothing) {
    auto [a, b] = Pair({}, {.timeout = 17});
    model->drop_packets(0, VERBS_MODEL_FABRIC, true);
    b.receive(1);
    a.send(2);
    EXPECT_FALSE(b.poll());
    model->drop_packets(0, VERBS_MODEL_FABRIC, false);
    EXPECT_EQ(b.completion().wr_id, 1U);
}

TEST(Faults, ResendsNeverRepeatAnAtomic) {
    auto [a, b] = Pair({}, {.timeout = 4, .retries = 7});
    set("rc_loss", "0.2");
    ibv_send_wr increment = a.request(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8, b.card());
    increment.wr.atomic.compare_add = 1;
    for (int before = 0; before < 100; ++before) {
        ASSERT_EQ(a.outcome(increment), IBV_WC_SUCCESS);
        ASSERT_EQ(a.memory[0], before);
    }
    EXPECT_GT(counts().faults_injected, 5U);
}

TEST(Faults, ABrokenSendMayOrMayNotHaveRun) {
    set("rc_break", "1");
    int ran = 0;
    for (int round = 0; round < 20; ++round) {
        auto [a, b] = Pair();
        EXPECT_EQ(try_send(a, b), IBV_WC_RETRY_EXC_ERR);
        ran += b.poll().has_value();
    }
    EXPECT_TRUE(ran > 0 && ran < 20) << ran;
}

TEST(Faults, BreakingAQpFlushesItAndPoisonsTheCompletion) {
    auto [a, b] = Pair();
    a.send(1);
    EXPECT_EQ(model->break_qps(0, a.qp->qp_num), 1U);
    EXPECT_EQ(a.event(), IBV_EVENT_QP_FATAL);
    const ibv_wc wc = a.completion();
    EXPECT_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
    EXPECT_NE(wc.opcode, IBV_WC_SEND);
    EXPECT_EQ(b.state(), IBV_QPS_RTS);
}

std::vector<uint8_t> datagrams_received(const char* fault, const char* seed) {
    constexpr int sent = 100;
    model->reset();
    auto [a, b] = Pair({.type = IBV_QPT_UD, .cq_depth = 255, .queue_depth = 2 * sent});
    ibv_ah_attr route = a.route_to(b.card());
    const auto ah = own(ibv_create_ah(a.pd.get(), &route));
    for (int slot = 0; slot < 2 * sent; ++slot) b.receive(slot, 41, 41 * slot);
    set("seed", seed);
    set(fault, "0.3");
    for (a.memory[0] = 0; a.memory[0] < sent; ++a.memory[0]) a.send_datagram(ah.get(), b.card(), 1);
    const uint64_t extra = fault == std::string("ud_duplicate") ? counts().faults_injected : 0;
    std::vector<uint8_t> received(sent + extra - counts().packets_dropped);
    for (uint8_t& value : received) value = b.memory[41 * b.completion().wr_id + 40];
    EXPECT_FALSE(b.poll());
    return received;
}

TEST(Faults, DatagramsAreLostRepeatedAndReorderedBySeed) {
    const auto lossy = datagrams_received("ud_loss", "1");
    EXPECT_LT(lossy.size(), 90U);
    EXPECT_EQ(datagrams_received("ud_loss", "1"), lossy);
    EXPECT_NE(datagrams_received("ud_loss", "2"), lossy);
    EXPECT_GT(datagrams_received("ud_duplicate", "1").size(), 110U);
    const auto shuffled = datagrams_received("ud_reorder", "1");
    EXPECT_EQ(shuffled.size(), 100U);
    EXPECT_FALSE(std::is_sorted(shuffled.begin(), shuffled.end()));
}

TEST(Faults, AFailedCreationLeavesNothing) {
    for (const char* fault : {"fail_reg_mr", "fail_create_cq", "fail_create_srq", "fail_create_qp"}) {
        set(fault, "1");
        EXPECT_ANY_THROW(End({.srq = true})) << fault;
        set(fault, "0");
        EXPECT_EQ(counts().pinned_bytes.now, 0U);
    }
    EXPECT_EQ(counts().faults_injected, 4U);
}

TEST(Counts, QueuesAndOverlapsArePinned) {
    End end;
    const uint64_t before = counts().pinned_bytes.now;
    set("memlock", std::to_string(before + 32768));
    ibv_qp_init_attr init{
        .send_cq = end.cq.get(), .recv_cq = end.cq.get(), .cap = {128, 0, 1}, .qp_type = IBV_QPT_RC};
    auto qp = own(ibv_create_qp(end.pd.get(), &init));
    EXPECT_EQ(init.cap.max_inline_data, 60U);
    EXPECT_EQ(counts().pinned_bytes.now, before + 32768);
    EXPECT_EQ(ibv_reg_mr(end.pd.get(), end.memory.data(), 1, 0), nullptr);
    EXPECT_EQ(errno, ENOMEM);
    qp.reset();
    const auto straddling = own(ibv_reg_mr(end.pd.get(), &end.memory[4095 - end.bytes(0).addr % 4096], 2, 0));
    EXPECT_EQ(counts().pinned_bytes.now, before + 8192);
    EXPECT_EQ(counts().pinned_bytes.peak, before + 32768);
}

TEST(Counts, ClosingADeviceDestroysAndReportsWhatWasLeft) {
    const End bystander;
    ibv_context* context = ibv_open_device(bystander.context->device);
    [[maybe_unused]] static ibv_cq* volatile left;  // in sight of LeakSanitizer
    left = ibv_create_cq(context, 1, nullptr, nullptr, 0);
    const End later;
    EXPECT_EQ(ibv_close_device(context), 0);
    EXPECT_EQ(counts().objects_leaked, 1U);
    EXPECT_EQ(counts().cqs.now, 2U);
}

TEST(Counts, FollowTheNodeAndShowQpAttributes) {
    End a, b({.node = 5});
    join(a, b, {.traffic_class = 104});
    EXPECT_EQ(try_send(a, b, 24), IBV_WC_SUCCESS);
    EXPECT_EQ(counts(0).sends_signalled, 1U);
    EXPECT_EQ(counts(0).bytes_sent, 24U);
    EXPECT_EQ(counts(5).sends_posted, 0U);
    EXPECT_EQ(counts(5).receive_calls, 1U);
    EXPECT_EQ(counts(5).cq_entries.now, 63U);
    EXPECT_EQ(counts(VERBS_MODEL_PROCESS).qps.now, 2U);
    verbs_model_qp qp{};
    ASSERT_EQ(model->list_qps(5, &qp, 1), 1U);
    EXPECT_EQ(qp.attr.ah_attr.grh.traffic_class, 104);
}

}  // namespace
}  // namespace rig
