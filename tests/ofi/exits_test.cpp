// However a process ends, the provider neither crashes nor hangs it.
#include <thread>

#include "fixture.hpp"
#include "tests/harness/exits.hpp"

namespace weir::ofi::test {
namespace {

using weir::test::at_exit;
using weir::test::await_sleep_of_other_threads;
using weir::test::Channel;
using weir::test::Child;
using weir::test::leave;
using weir::test::left;

bool trade(const Pair& pair, size_t length = 8) {
    std::string out = pattern(length), in(length, 0);
    must(fi_recv(pair.b.ep(), in.data(), length, nullptr, 0, nullptr));
    must(fi_send(pair.a.ep(), out.data(), length, nullptr, 0, nullptr));
    return next(pair.b.received).err == 0 && next(pair.a.sent).err == 0 && in == out;
}

ssize_t wait_on(const Owned<fid_cq>& queue) {
    fi_cq_tagged_entry entry;
    return fi_cq_sread(queue.get(), &entry, 1, nullptr, -1);
}

class Exits : public testing::TestWithParam<fi_threading> {
protected:
    static void SetUpTestSuite() { query(nullptr); }  // so that each child need not load the providers

    static int status_after(const std::function<void(Pair&)>& body) {
        Child child([&](Channel&) {
            Pair pair({.threading = GetParam()});
            trade(pair);
            body(pair);
        });
        return await_end(child);
    }
};

INSTANTIATE_TEST_SUITE_P(With, Exits, testing::Values(FI_THREAD_DOMAIN, FI_THREAD_SAFE));

TEST_P(Exits, AHandlerMayGoOnAndClose) {
    const auto body = [](Pair& pair) {
        at_exit([&] { return trade(pair, 1 << 20) && fi_close(&pair.a.endpoint.release()->fid) == 0; });
        leave();
    };
    EXPECT_EQ(status_after(body), left);
}

TEST_P(Exits, OneThreadMayLeaveWhileAnotherMovesData) {
    const auto body = [](Pair& pair) {
        const std::jthread watchdog([] { usleep(20'000), leave(); });
        while (trade(pair, 1 << 16)) continue;
    };
    for (int round = 0; round < 5; ++round) EXPECT_EQ(status_after(body), left);
}

TEST_P(Exits, ASignalInsideACallLeavesItsEndpointOpen) {
    const auto body = [](Pair& pair) {
        at_exit([&] { return fi_close(&pair.a.ep()->fid) == -FI_EBUSY; });
        fi_inject(pair.a.ep(), weir::test::tripwire(), 8, 0);
    };
    EXPECT_EQ(status_after(body), left);
}

TEST_P(Exits, AQueueOnWhichAThreadWaitsIsLeftOpen) {
    const auto body = [](Pair& pair) {
        fi_cq_attr attributes = {.wait_obj = FI_WAIT_FD};
        const auto queue = open<fid_cq>(
            [&](auto out) { return fi_cq_open(pair.a.domain.get(), &attributes, out, nullptr); });
        at_exit([&] { return fi_close(&queue->fid) == -FI_EBUSY; });
        weir::test::leave_by_signal_after(100'000);
        wait_on(queue);
    };
    EXPECT_EQ(status_after(body), left);
}

TEST_P(Exits, AChildIsRefusedWhatItInheritedClosesItAndOpensAfresh) {
    Pair pair({.threading = GetParam()});
    trade(pair);
    std::jthread waiter([&] { wait_on(pair.b.received); });
    await_sleep_of_other_threads();
    Child child([&](Channel&) {
        const Pair own;
        at_exit([&] {
            const bool refused =
                fi_inject(pair.a.ep(), "", 1, 0) == -FI_EINVAL && wait_on(pair.b.received) == -FI_EINVAL;
            pair.~Pair();
            return refused && trade(own, 1 << 20) && !HasFailure();
        });
        leave();
    });
    EXPECT_EQ(await_end(child), left);
    must(fi_cq_signal(pair.b.received.get()));
    waiter.join();
    EXPECT_TRUE(trade(pair, 1 << 20));
}

}  // namespace
}  // namespace weir::ofi::test
