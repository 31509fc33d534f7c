// A stopped process is alive, however long, and costs the others nothing.
#include <unistd.h>

#include <fstream>

#include "tests/service/hosts.hpp"
#include "tests/sessions/faults.hpp"
#include "tests/sessions/rig.hpp"

namespace weir::test {
namespace {

// One peer for each moment at which a stop may come, so that the wait is paid once.
TEST(Stop, AtAnyMomentLosesNobodyAndTheOthersGoOn) {
    const Settings settings = alone(brief_timeouts + few_connections());
    const Breaker breaker;
    Context context(settings);
    Worker worker(context);
    Crowd healthy(worker, settings);
    std::deque<Exchange> stopped;
    const auto next_peer = [&]() -> Exchange& {
        return stopped.emplace_back(worker, settings, on_node(1 + stopped.size()));
    };
    Exchange &unmet = next_peer(), &evicted = next_peer(), &broken = next_peer(), &awaited = next_peer(),
             &in_transfer = next_peer();

    unmet.process.stop();
    evicted.round_trip();
    healthy.visit();
    evicted.process.stop();

    broken.round_trip();
    broken.process.stop();
    broken.echo(100);
    breaker.break_all();

    awaited.round_trip();
    const Operation receive = worker.receive(awaited.peer, Responder::unheard, 8);
    awaited.process.stop();

    in_transfer.round_trip();
    for (int round = 0; round < 8; ++round) in_transfer.post_every_kind();
    worker.poll();
    in_transfer.process.stop();

    for (Exchange* busy : {&unmet, &evicted, &broken, &in_transfer}) busy->post_every_kind();
    const Time start = now();
    Time slowest = 0;
    while (now() < start + long_stop) {
        const Time before = now();
        healthy.visit();
        slowest = std::max(slowest, now() - before);
        idle(worker, 50 * millisecond);
    }
    figure("beside {} stopped peers, the slowest round of the others took {:.0f} ms", stopped.size(),
           in_ms(slowest));
    EXPECT_LT(in_ms(slowest), in_ms(long_stop));

    for (Exchange& exchange : stopped) exchange.process.resume();
    for (Exchange& exchange : stopped) exchange.round_trip();
    EXPECT_FALSE(receive.done()) << receive.wait().why;
    EXPECT_EQ(worker.counter("peers.lost"), 0u);
}

TEST(Stop, WithAFullBacklogLosesNoClient) {
    isolated([] {
        enter_sandbox();
        ASSERT_TRUE(std::ofstream("/proc/sys/net/core/somaxconn") << 2 << std::flush);
        const Settings settings = alone(brief_timeouts + Settings{"LOG=error"});
        Responder server({.settings = settings});
        server.stop();
        Job clients(0, settings);
        std::vector<Operation> sends;
        for (int index = 0; index < 12; ++index) {
            Worker& client = clients.join();
            sends.push_back(client.send(client.add(server.address), Responder::unheard, pattern(8),
                                        {.flags = WEIR_DELIVERED}));
        }
        idle(clients[0], long_stop);
        for (const Operation& send : sends) EXPECT_FALSE(send.done()) << send.wait().why;
        server.resume();
        for (const Operation& send : sends) {
            eventually([&] { return idle(clients[0], millisecond), send.done(); });
            EXPECT_TRUE(ended_with(send.wait(), WEIR_OK));
        }
    });
}

// With no second transport to ask, verbs has only the adapter's acknowledgements to go by.
TEST(Stop, OfAConnectedPeerLosesNothingThatACloseDelivers) {
    const Settings settings = alone(brief_timeouts);
    constexpr size_t messages = 300;
    Context context(settings);
    Worker worker(context);
    Partner closer(worker, settings, [&](Worker& own, weir_peer, Channel& parent) {
        const weir_peer sleeper = own.add(parent.hear<weir_address>());
        check(await(own, own.send(sleeper, 0, pattern(8), {.flags = WEIR_DELIVERED})).status);
        parent.tell(true);
        parent.hear<bool>();
        for (size_t index = 0; index < messages; ++index) own.send(sleeper, 1, pattern(1000, index));
        EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
    });
    Partner sleeper(
        worker, settings,
        [&](Worker& own, weir_peer, Channel& parent) {
            parent.tell(own.address());
            parent.hear<bool>();
            for (size_t index = 0; index < messages; ++index) {
                const Completion end = await(own, own.receive(WEIR_ANY_PEER, 1, 1000));
                ASSERT_TRUE(ended_with(end, WEIR_OK));
                ASSERT_EQ(end.bytes, pattern(1000, index));
            }
            own.close();
        },
        on_node(1));
    closer.tell(sleeper.hear<weir_address>());
    closer.hear<bool>();
    sleeper.stop();
    closer.tell(true);
    usleep(long_stop / microsecond);
    sleeper.resume();
    sleeper.tell(true);
    EXPECT_EQ(sleeper.wait(), 0);
    EXPECT_EQ(closer.wait(), 0);
}

}  // namespace
}  // namespace weir::test
