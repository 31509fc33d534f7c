// What sessions keep has a budget, and running out of memory loses nothing.
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "tests/sessions/faults.hpp"
#include "tests/sessions/rig.hpp"

namespace weir::test {
namespace {

TEST(Retained, HasItsSettingForALimit) {
    EXPECT_EQ(Job(1, alone())[0].counter("retained.limit"), 8 * MiB);
    EXPECT_EQ(Job(1, alone({"MAX_RETAINED=0"}))[0].counter("retained.limit"), 0u);
}

class RetainedWithin : public testing::TestWithParam<size_t> {};

TEST_P(RetainedWithin, StoppedPeersFillItWhileOthersGoOnAndThenItEmpties) {
    const size_t limit = GetParam();
    const Settings settings = alone({fmt::format("MAX_RETAINED={}", limit)});
    Context context(settings);
    Worker worker(context);
    Exchange healthy(worker, settings, on_node(1));
    std::deque<Exchange> stopped;
    for (size_t node = 2; node < 6; ++node) {
        Exchange& exchange = stopped.emplace_back(worker, settings, on_node(node));
        exchange.round_trip();
        exchange.process.stop();
        for (int message = 0; message < 300; ++message) exchange.echo(message % 2 ? 100 : 2000);
    }
    idle(worker, 50 * millisecond);
    figure("{} of {} bytes are retained", worker.counter("retained.used"), limit);
    // A shmem ring holds its own frames.
    if (limit > 0 && transport() != "shmem") {
        EXPECT_GT(worker.counter("retained.used"), 0u);
    }

    for (int message = 0; message < 300; ++message) healthy.echo(message * 10);
    healthy.post_every_kind();
    healthy.finish();

    for (Exchange& exchange : stopped) exchange.process.resume();
    for (Exchange& exchange : stopped) exchange.finish();
    await(worker, [&] { return worker.counter("retained.used") == 0; });
    EXPECT_LE(worker.counter("retained.peak"), limit);
}

INSTANTIATE_TEST_SUITE_P(Bytes, RetainedWithin, testing::Values(0, 64 * KiB),
                         testing::PrintToStringParamName());

TEST(Retained, EmptiesWhenThePeerIsKilled) {
    Context context(alone({"LOG=error", "PEER_TIMEOUT=1s"}));
    Worker worker(context);
    Exchange exchange(worker, alone(), on_node(1));
    exchange.round_trip();
    exchange.process.stop();
    for (int message = 0; message < 300; ++message)
        worker.send(exchange.peer, Responder::unheard, pattern(2000));
    idle(worker, 20 * millisecond);
    exchange.process.kill();
    await(worker, [&] { return worker.counter("peers.lost") == 1; });
    await(worker, [&] { return worker.counter("retained.used") == 0; });
    EXPECT_NE(worker.close(), WEIR_ERR_TIMEOUT);
}

// Credit that a break lost would stall the flood, and credit that it doubled would pass the budget.
TEST(Flood, StaysWithinBudgetsAndInOrderThroughBreaks) {
    constexpr size_t length = 1000, budget = 256 * KiB, batch = 200, messages = 25 * batch;
    const Settings settings =
        alone({fmt::format("MAX_UNEXPECTED={}", budget), fmt::format("MAX_RETAINED={}", budget)});
    const Bytes contents = pattern(length + messages);
    const Breaker breaker;
    Context context(settings);
    Worker worker(context);
    Partner flooder(worker, settings, [&](Worker& own, weir_peer caller, Channel&) {
        const auto quiet = sized<weir_options>({.flags = WEIR_QUIET});
        for (size_t index = 0; index < messages; ++index) {
            weir_status status = WEIR_AGAIN;
            await(own, [&] {
                status = weir_send(own, caller, 0, &contents[index], length, nullptr, &quiet);
                return status != WEIR_AGAIN;
            });
            check(status);
        }
        EXPECT_LE(own.counter("retained.peak"), budget);
        EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
    });
    size_t breaks = 0;
    for (size_t first = 0; first < messages; first += batch) {
        idle(worker, 2 * millisecond);
        if (first + 4 * batch < messages) breaks += breaker.break_all();
        std::deque<Operation> receives;
        while (receives.size() < batch) receives.push_back(worker.receive(WEIR_ANY_PEER, 0, length));
        for (size_t index = first; index < first + batch; ++index) {
            const Completion end = await(worker, receives[index - first]);
            ASSERT_TRUE(ended_with(end, WEIR_OK));
            ASSERT_TRUE(end.bytes == Bytes(&contents[index], &contents[index + length]))
                << "message " << index;
        }
    }
    EXPECT_GT(breaks, 0u);
    EXPECT_LE(worker.counter("unexpected.peak"), budget);
    EXPECT_EQ(flooder.wait(), 0);
}

// A sanitizer's own mappings leave no address space to limit.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
class AddressSpaceLimit {
public:
    explicit AddressSpaceLimit(size_t room) {
        size_t pages = 0;
        std::ifstream("/proc/self/statm") >> pages;
        getrlimit(RLIMIT_AS, &before_);
        const rlimit limit{pages * getpagesize() + room, before_.rlim_max};
        setrlimit(RLIMIT_AS, &limit);
    }
    AddressSpaceLimit(const AddressSpaceLimit&) = delete;
    ~AddressSpaceLimit() { setrlimit(RLIMIT_AS, &before_); }

private:
    rlimit before_{};
};

class HeapRunsOut : public testing::TestWithParam<std::string> {};

TEST_P(HeapRunsOut, AndEachOperationAcceptedStillCompletesOnce) {
    isolated([kind = GetParam()] {
        // Another thread's arena would hold 64 MiB of room that the limit does not see.
        mallopt(M_ARENA_MAX, 1);
        Responder responder;
        Context context(alone({"LOG=error"}));
        Worker worker(context);
        const weir_peer peer = worker.add(responder.address);
        ASSERT_TRUE(answers(worker, peer));
        responder.stop();

        uint64_t word = 0;
        const uint32_t flags = kind == "MatchedSends" ? WEIR_MATCHED | WEIR_INJECT : 0;
        const auto options = sized<weir_options>({.flags = flags, .timeout_ms = 200});
        const auto post = [&](void* user) {
            if (kind == "Receives")
                return weir_receive(worker, peer, Responder::unheard, &word, 8, user, &options);
            if (kind == "Puts") return weir_put(worker, peer, responder.key, 0, &word, 8, user, &options);
            return weir_send(worker, peer, Responder::unheard, &word, 8, user, &options);
        };
        std::vector<uint8_t> completions(4 * MiB);
        size_t accepted = 0, completed = 0;
        const auto collect = [&] {
            weir_completion done[64];
            size_t count = 0;
            weir_wait(worker, done, std::size(done), &count, 1);
            for (size_t index = 0; index < count; ++index) ++*static_cast<uint8_t*>(done[index].user);
            completed += count;
        };
        weir_status refusal = WEIR_OK;
        {
            const AddressSpaceLimit limit(2 * MiB);
            while ((refusal = post(&completions[accepted])) == WEIR_OK) ++accepted;
            for (const Time end = now() + 300 * millisecond; now() < end && completed < accepted;) collect();
        }
        EXPECT_EQ(refusal, WEIR_ERR_NO_MEMORY);
        responder.resume();
        eventually([&] { return collect(), completed >= accepted; });
        EXPECT_EQ(std::count(completions.begin(), completions.begin() + accepted, 1),
                  static_cast<ptrdiff_t>(accepted));
        EXPECT_EQ(completed, accepted);
        EXPECT_TRUE(answers(worker, peer));
        EXPECT_EQ(worker.close(), WEIR_OK) << weir_last_error();
    });
}

INSTANTIATE_TEST_SUITE_P(Posting, HeapRunsOut, testing::Values("Receives", "Sends", "MatchedSends", "Puts"),
                         [](const auto& kind) { return kind.param; });
#endif

}  // namespace
}  // namespace weir::test
