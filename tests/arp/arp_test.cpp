// On RoCE, only helper threads wait for ARP, and one that is lost is sent again.
#include <climits>

#include "tests/arp/neighbour_table.hpp"
#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

// Longer than weir uses a handle in handshakes before it makes another.
constexpr auto handle_aged = 1100ms;

struct Arp : testing::Test {
    ~Arp() override {
        for (int node = 0; node < nodes; ++node)
            EXPECT_EQ(table.counts(node).waits_in_a_caller, 0) << "for node " << node;
    }

    Worker& add_node(const Settings& settings = {}) {
        set(nodes, "link", "roce");
        set(nodes, "gids", "v2/10.0.0." + std::to_string(nodes + 1));
        return fabric.add(nodes++, settings);
    }

    void await_arp(int node, int number) {
        fabric.job().until([&] { return table.counts(node).arps >= number; });
    }

    Fabric fabric;
    NeighbourTable table;  // ends first, and so lets go of the threads that a context waits for
    int nodes = 0;
};

struct ArpOnEachCarrier : Arp, testing::WithParamInterface<bool> {
    // Gives another worker on the node of one that `old` has traded with, and whose MAC the kernel has
    // dropped.
    Worker& replace(Worker& old, Worker& gone, int node) {
        trade(old, gone);
        gone.close();
        table.expire(node);
        return fabric.add(node, carrier);
    }

    const Settings carrier = GetParam() ? with_xrc : Settings{};
};

INSTANTIATE_TEST_SUITE_P(, ArpOnEachCarrier, testing::Bool(),
                         [](const auto& test) { return test.param ? "Xrc" : "Rc"; });

TEST_P(ArpOnEachCarrier, ALostOneIsRepeatedAtEachEnd) {
    Worker &a = add_node(carrier), &b = add_node(carrier);
    for (const int node : {0, 1}) table.lose(node, 2);
    trade(a, b);
    for (const int node : {0, 1}) EXPECT_EQ(table.counts(node).arps, 3);
}

TEST_P(ArpOnEachCarrier, ASlowAnswerHoldsUpNobodyElseAndStillGivesAConnection) {
    Worker &a = add_node(carrier), &b = add_node(carrier), &bystander = add_node(carrier);
    trade(a, bystander);
    table.hold(1);
    const Operation receive = b.receive(a, 2, 8);
    a.send(b, 2, pattern(8));
    await_arp(1, 1);
    trade(a, bystander);
    idle(fabric.job(), 30ms);
    EXPECT_FALSE(receive.done());
    table.release(1);
    EXPECT_EQ(receive.succeed().bytes, pattern(8));
    EXPECT_EQ(a.counter("verbs.cold.messages_sent"), 0U);
}

// One worker has a handle for the other's node already, so nothing but the connection needs the MAC. The
// kernel has dropped that, and the first ARP is lost.
TEST_P(ArpOnEachCarrier, ConnectingAQueuePairHoldsUpNobodyElse) {
    for (const bool dials : {true, false}) {
        SCOPED_TRACE(dials);
        Worker &old = add_node(carrier), &bystander = add_node(carrier);
        const int node = nodes;
        Worker& fresh = replace(old, add_node(carrier), node);
        table.lose(node, 1);
        table.hold(node);
        const auto [from, to] = dials ? std::pair(&old, &fresh) : std::pair(&fresh, &old);
        const Operation receive = to->receive(*from, 2, 8);
        from->send(*to, 2, pattern(8));
        await_arp(node, 2);
        trade(old, bystander);
        table.release(node);
        EXPECT_EQ(receive.succeed().bytes, pattern(8));
        connect(*from, *to);
        // The table counts each helper that asks while the answer is held, where a kernel would send one ARP.
        EXPECT_GE(table.counts(node).arps, 3);
    }
}

// Its queue pairs are still in a helper thread's hands, and so are counted, until the kernel lets that go.
TEST_P(ArpOnEachCarrier, APeerThatClosesWhileItIsBeingConnectedHoldsUpNobodyAndLeavesNothing) {
    Worker &old = add_node(carrier), &bystander = add_node(carrier);
    const int node = nodes;
    Worker& fresh = replace(old, add_node(carrier), node);
    table.hold(node);
    const Operation send = fresh.send(old, 2, pattern(8), {.flags = WEIR_DELIVERED});
    await_arp(node, 2);
    idle(fabric.job(), 30ms);
    fresh.close();
    trade(old, bystander);
    bystander.close();
    idle(fabric.job(), 30ms);
    EXPECT_GT(old.counter("verbs.queue_pairs.used"), 0U);
    table.release(node);
    fabric.job().until([&] { return old.counter("verbs.queue_pairs.used") == 0; });
}

TEST_F(Arp, ACallThatMissesItsAnswerIsNotWaitedFor) {
    Worker &a = add_node(), &b = add_node();
    for (const int node : {0, 1}) table.miss_answer(node);
    trade(a, b);
    for (const int node : {0, 1}) EXPECT_EQ(table.counts(node).arps, 1);
}

TEST_F(Arp, AHostThatReturnsWithAnotherMacIsAnswered) {
    const Settings cold{"MAX_CONNECTIONS=0"};
    Worker &server = add_node(cold), &gone = add_node(cold);
    trade(gone, server);
    gone.close();
    idle(fabric.job(), handle_aged);
    table.change_mac(1);
    Worker& returned = fabric.add(1, cold);
    const Operation receive = server.receive(WEIR_ANY_PEER, 2, 8);  // so that it dials nobody
    returned.send(server, 2, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    EXPECT_EQ(receive.succeed().bytes, pattern(8));
}

TEST_F(Arp, AHostThatNeverAnswersIsNamed) {
    const Settings hasty{"CONNECT_TIMEOUT=300ms"};
    Worker &a = add_node(hasty), &b = add_node(hasty);
    table.lose(1, INT_MAX);
    const Completion end = a.send(b, 1, pattern(8), {.flags = WEIR_DELIVERED}).wait();
    EXPECT_EQ(end.status, WEIR_ERR_UNREACHABLE);
    EXPECT_TRUE(mentions(end.why, {"10.0.0.2"}));
}

TEST_F(Arp, MoreHostsThanHandlesAllGetThrough) {
    for (int node = 0; node < 12; ++node) add_node({"MAX_CONNECTIONS=2"});
    all_pairs(fabric.job(), 3);
    EXPECT_EQ(fabric[0].counter("verbs.address_handles.peak"), 2U);
}

}  // namespace
}  // namespace weir::test
