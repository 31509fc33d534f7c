// However a process ends, weir neither crashes nor hangs it.
#include "tests/harness/exits.hpp"

#include <thread>

#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

// The parameter is the workers' flags. Those that are thread-safe hold a mutex through each call.
class Exits : public testing::TestWithParam<uint64_t> {
protected:
    // The status of a child that runs `body` on two connected workers.
    static int status_after(const std::function<void(Job&)>& body) {
        Child child([&](Channel&) {
            Job job(2, {}, GetParam());
            round_trip(job[0], job[1]);
            body(job);
        });
        return await_end(child);
    }
};

INSTANTIATE_TEST_SUITE_P(With, Exits, testing::Values(0, WEIR_WORKER_THREAD_SAFE));

void trade(Job& job, const Bytes& message) {
    succeed({job[0].send(job[1], 1, message), job[1].receive(job[0], 1, message.size())});
}

weir_status wait_on(weir_worker* worker, int timeout_ms) {
    weir_completion completion;
    size_t count = 0;
    return weir_wait(worker, &completion, 1, &count, timeout_ms);
}

bool explains_a_failure(Worker& worker) {
    const Operation receive = worker.receive(WEIR_ANY_PEER, 9, 8);
    receive.cancel();
    return mentions(receive.wait().why, "canceled") && weir_cancel(worker, nullptr) != WEIR_OK &&
           mentions(weir_last_error(), "no operation");
}

TEST_P(Exits, AHandlerMayDoAllThatMainMay) {
    const auto body = [](Job& job) {
        explains_a_failure(job[0]);
        at_exit([&] {
            Job another(2);
            trade(another, pattern(large));
            trade(job, pattern(large));
            return explains_a_failure(job[0]) && job[0].close() == WEIR_OK && job[1].close() == WEIR_OK;
        });
        leave();
    };
    EXPECT_EQ(status_after(body), left);
}

TEST_P(Exits, OneThreadMayLeaveWhileAnotherMovesData) {
    const auto body = [](Job& job) {
        const std::jthread watchdog([] { usleep(20'000), leave(); });
        for (const Bytes message = pattern(large);;) trade(job, message);
    };
    for (int round = 0; round < 5; ++round) EXPECT_EQ(status_after(body), left);
}

TEST_P(Exits, AWorkerOnWhichAnotherThreadWaitsIsLeftOpen) {
    const auto body = [](Job& job) {
        const std::jthread waiter([&] { wait_on(job[0], WEIR_FOREVER); });
        at_exit([&] { return weir_worker_close(job[0], 0) == WEIR_ERR_INVALID; });
        await_sleep_of_other_threads();
        leave();
    };
    EXPECT_EQ(status_after(body), left);
}

TEST_P(Exits, ASignalInsideACallLeavesItsWorkerOpen) {
    const auto body = [](Job& job) {
        Region region(job[0], Bytes(8));
        at_exit([&] {
            return wait_on(job[0], WEIR_FOREVER) == WEIR_ERR_INVALID && region.close() == WEIR_ERR_INVALID &&
                   weir_worker_close(job[0], WEIR_FOREVER) == WEIR_ERR_INVALID &&
                   mentions(weir_last_error(), "signal") &&
                   weir_context_close(job.context) == WEIR_ERR_INVALID;
        });
        const auto injected = sized<weir_options>({.flags = WEIR_INJECT});
        weir_send(job[0], job[0].peer(job[1]), 1, tripwire(), 8, nullptr, &injected);
    };
    EXPECT_EQ(status_after(body), left);
}

TEST_P(Exits, ASignalAtAnyPointOfAWaitLetsAHandlerClose) {
    for (const useconds_t delay : {1, 3, 10, 20, 30, 50, 100, 20'000}) {
        const auto body = [&](Job& job) {
            at_exit([&] {
                const weir_status status = weir_worker_close(job[0], patience_ms());
                return status == WEIR_OK || status == WEIR_ERR_INVALID;
            });
            wait_on(job[0], 1);
            leave_by_signal_after(delay);
            wait_on(job[0], WEIR_FOREVER);
        };
        EXPECT_EQ(status_after(body), left) << delay;
    }
}

TEST_P(Exits, AChildsHandlerIsRefusedWhatItInheritedAndClosesIt) {
    Rig job({.flags = GetParam()});
    round_trip(job[0], job[1]);
    const weir_peer peer = job[0].peer(job[1]);
    std::jthread waiter([&] { wait_on(job[1], WEIR_FOREVER); });
    Child child([&](Channel&) {
        at_exit([&] {
            weir_completion completion;
            size_t count = 0;
            return weir_send(job[0], peer, 1, "", 1, nullptr, nullptr) == WEIR_ERR_INVALID &&
                   weir_poll(job[0], &completion, 1, &count) == WEIR_ERR_INVALID &&
                   wait_on(job[1], WEIR_FOREVER) == WEIR_ERR_INVALID &&
                   mentions(weir_last_error(), "parent") && job[0].close() == WEIR_OK &&
                   job[1].close() == WEIR_OK;
        });
        leave();
    });
    EXPECT_EQ(await_end(child), left);
    check(weir_wake(job[1]));
    waiter.join();
    trade(job, pattern(large));
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // whose own locks a fork doesn't survive
TEST_P(Exits, AChildOpensAfreshWhateverItsParentsThreadsWereDoing) {
    const auto open_and_trade = [] {
        Job job(2, {}, GetParam());
        trade(job, pattern(8));
    };
    const std::jthread opener([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) open_and_trade();
    });
    for (int round = 0; round < 5; ++round) {
        Child child([&](Channel&) { open_and_trade(), leave(); });
        EXPECT_EQ(await_end(child), left);
    }
}
#endif

}  // namespace
}  // namespace weir::test
