// An adapter that fails and is reset under a running job.
#include <sys/mman.h>

#include <fstream>

#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

// Of node 0, which the model then opens when weir opens the adapter again.
void set_failed(int port, bool has_failed) {
    set(port, "fatal", has_failed ? "1" : "0");
    set("node", "0");
}

// A worker maps a named page, by which its host's kernel vouches for it. Those of other nodes show none.
void hide_workers_from_the_kernel() {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        if (!mentions(line, {"weir-worker-"})) continue;
        void* const page = reinterpret_cast<void*>(std::stoull(line, nullptr, 16));
        ASSERT_EQ(mmap(page, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), page);
    }
}

class Reset : public testing::TestWithParam<Settings> {
protected:
    Worker& add(int node, const Settings& more = {}) {
        return fabric.add(node, GetParam() + Settings{"VERBS_TIMEOUT=50ms"} + more);
    }

    // Some drivers wait for every user to let go before they reset.
    void fail(int port, const std::function<void()>& traffic) {
        const uint64_t others = model().counts(port).contexts.now - 1;
        set_failed(port, true);
        eventually(
            [&] { return traffic(), idle(fabric.job(), 10ms), model().counts(port).contexts.now == others; });
    }

    void until_it_carries(int port, const std::function<void()>& traffic) {
        const uint64_t before = model().counts(port).bytes_written;
        eventually([&] {
            return traffic(), idle(fabric.job(), 10ms), model().counts(port).bytes_written > before + MiB;
        });
    }

    void TearDown() override { EXPECT_LE(fabric.job().total("peers.lost"), closed); }

    Fabric fabric;
    uint64_t closed = 0;  // workers
};
INSTANTIATE_TEST_SUITE_P(Kinds, Reset, testing::Values(Settings{}, with_xrc),
                         [](const auto& test) { return test.param.empty() ? "Rc" : "Xrc"; });

TEST_P(Reset, TheJobGoesOnOverTcpAndReturnsWithItsRegions) {
    const Settings both{"TRANSPORTS=verbs,tcp"};
    Worker &one = add(0, both), &other = add(1, both);
    add(0, both);  // it never sees the failure itself
    Region here(one, Bytes(MiB)), there(other, Bytes(MiB));
    uint64_t seed = 0;
    const auto traffic = [&] {
        const Stream stream(one, other, 10);
        one.put(other, there.key, 0, pattern(MiB, ++seed), {.flags = WEIR_DELIVERED}).succeed();
        other.put(one, here.key, 0, there.bytes, {.flags = WEIR_DELIVERED}).succeed();
        EXPECT_TRUE(here.bytes == pattern(MiB, seed));
        stream.verify();
    };
    until_it_carries(0, traffic);

    for (int round = 0; round < 2; ++round) {
        fail(0, traffic);
        EXPECT_EQ(one.counter("verbs.queue_pairs.used"), 0U);
        set_failed(0, false);
        until_it_carries(0, traffic);
        until_it_carries(1, traffic);
    }
    EXPECT_EQ(one.transport_to(other), "verbs");
}

// The node's workers come back with each other's queue pair numbers.
TEST_P(Reset, AWorkerThatAnswersInItsNeighboursPlaceIsNoSignOfDeath) {
    constexpr int neighbours = 8;
    const Settings both{"TRANSPORTS=verbs,tcp", "MAX_CONNECTIONS=0", "LOG=info"};
    Worker& far = add(1, both + Settings{"MAX_COLD_PEERS=2"});
    for (int rank = 1; rank <= neighbours; ++rank) trade(far, add(0, both));
    // A link that broke with the adapter would come back over TCP, so others take the place of them all.
    Worker &witness = add(2, both), &bystander = add(2, both);
    eventually([&] {
        trade(far, witness), trade(far, bystander);
        return fabric.job().total("verbs.cold.used") == 4;  // the ends of those two
    });
    hide_workers_from_the_kernel();
    fail(0, [&] { trade(fabric[1], witness); });
    set_failed(0, false);
    fabric.job().until([&] { return queue_pairs(0, IBV_QPT_UD).size() == neighbours; });
    for (int rank = 1; rank <= neighbours; ++rank) trade(far, fabric[rank]);
    EXPECT_GT(fabric.lines_logged(1, "another worker"), 0U);
}

TEST_P(Reset, AContextThatHadNoWorkerFindsOutWhenOneOpens) {
    add(0).close();
    set_failed(0, true);
    set_failed(0, false);
    idle(fabric.job(), 50ms);  // the model's own thread brings the event
    Worker &one = add(0), &other = add(1);
    trade(one, other, MiB);
    EXPECT_EQ(fabric.lines_logged(0, "has failed"), 1U);
}

TEST_P(Reset, AWorkerThatOpensLongAfterTheLastHasClosedFindsItBack) {
    const Settings both{"TRANSPORTS=verbs,tcp"};
    Worker &gone = add(0, both), &other = add(1, both);
    fail(0, [&] { trade(gone, other); });
    gone.close(), ++closed;
    set_failed(0, false);
    Worker& late = add(0, both);
    trade(late, other);
    EXPECT_EQ(late.transport_to(other), "verbs");
}

TEST_P(Reset, OneOfTwoAdaptersReturnsToItsStripes) {
    set("adapters", "2");
    Worker &one = add(0), &other = add(1);
    const auto traffic = [&] { trade(one, other, 2 * MiB); };
    for (const int index : {0, 1}) {
        until_it_carries(adapter(0, index), traffic);
        fail(adapter(0, index), traffic);
        set_failed(adapter(0, index), false);
        until_it_carries(adapter(0, index), traffic);
    }
}

TEST_P(Reset, MemoryThatIsPinnedWhileItIsOutIsSentByRdmaAfterwards) {
    const Settings both{"TRANSPORTS=verbs,tcp"};
    Worker &one = fabric.add(0, GetParam() + both), &other = add(1, both);
    const Context& context = fabric.context(0, GetParam() + both);
    fail(0, [&] { trade(one, other); });
    Bytes memory = pattern(MiB);
    weir_pin* pin = nullptr;
    ASSERT_EQ(weir_pin_open(context, memory.data(), MiB, nullptr, &pin), WEIR_OK) << weir_last_error();
    set_failed(0, false);
    until_it_carries(0, [&] {
        const Operation receive = other.receive(one, 1, MiB);
        one.post([&](void* user) {
               return weir_send(one, one.peer(other), 1, memory.data(), MiB, user, nullptr);
           })
            .succeed();
        EXPECT_TRUE(receive.succeed().bytes == memory);
    });
    weir_pin_close(pin);
}

TEST_P(Reset, WorkersAndTheirContextCloseWhileItIsOut) {
    const Settings both{"TRANSPORTS=verbs,tcp"};
    Worker &one = add(0, both), &other = add(1, both);
    trade(one, other, MiB);
    fail(0, [&] { trade(one, other); });
    Worker& late = add(0, both);
    trade(late, other);
    EXPECT_EQ(late.transport_to(other), "tcp");
}

}  // namespace
}  // namespace weir::test
