// Sleeping, waking and sharing a worker between threads.
#include <poll.h>

#include <atomic>
#include <csignal>
#include <future>

#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

// get() passes on what the thread threw.
std::future<void> in_thread(std::function<void()> body) {
    return std::async(std::launch::async, std::move(body));
}

int descriptor_of(weir_worker* worker) {
    int descriptor = -1;
    check(weir_worker_descriptor(worker, &descriptor));
    return descriptor;
}

bool readable(int descriptor, int timeout_ms) {
    pollfd watch{.fd = descriptor, .events = POLLIN};
    return ::poll(&watch, 1, timeout_ms) == 1;
}

weir_completion next_by_waiting(weir_worker* worker) {
    weir_completion completion{};
    for (size_t count = 0; count == 0;) check(weir_wait(worker, &completion, 1, &count, patience_ms()));
    return completion;
}

weir_completion next_by_descriptor(weir_worker* worker) {
    const int descriptor = descriptor_of(worker);
    weir_completion completion{};
    for (size_t count = 0; count == 0;) {
        const weir_status armed = weir_arm(worker);
        if (armed != WEIR_AGAIN) check(armed);
        if (armed == WEIR_OK && !readable(descriptor, patience_ms()))
            throw std::runtime_error("a wake-up was lost");
        check(weir_poll(worker, &completion, 1, &count));
    }
    return completion;
}

struct Sleeping : Pair {
    // Each side sleeps for each of its operations, so a lost wake-up stops both.
    void ping_pong(weir_completion (*next)(weir_worker*)) {
        const auto play = [&](Worker& self, weir_peer other, size_t parity) {
            for (size_t turn = 0; turn < 2 * scaled(500); ++turn) {
                const Bytes message = pattern(turn % 50 == 7 ? large : turn % 200, turn);
                Bytes buffer(message.size());
                check(turn % 2 == parity
                          ? weir_send(self, other, 1, message.data(), message.size(), nullptr, nullptr)
                          : weir_receive(self, other, 1, buffer.data(), buffer.size(), nullptr, nullptr));
                ASSERT_EQ(next(self).status, WEIR_OK);
                ASSERT_TRUE(turn % 2 == parity || buffer == message);
            }
        };
        auto partner = in_thread([&] { play(b, b.peer(a), 1); });
        play(a, a.peer(b), 0);
        partner.get();
    }

    weir_status wait(int timeout_ms) {
        weir_completion completion;
        size_t count = 9;
        const weir_status status = weir_wait(a, &completion, 1, &count, timeout_ms);
        EXPECT_EQ(count, 0U);
        return status;
    }
};

TEST_F(Sleeping, WaitLosesNoWakeUp) { ping_pong(next_by_waiting); }

TEST_F(Sleeping, TheDescriptorLosesNoWakeUp) { ping_pong(next_by_descriptor); }

TEST_F(Sleeping, WaitTimesOutNoSoonerThanAsked) {
    EXPECT_EQ(wait(0), WEIR_ERR_TIMEOUT);
    const auto start = std::chrono::steady_clock::now();
    EXPECT_EQ(wait(20), WEIR_ERR_TIMEOUT);
    EXPECT_GE(std::chrono::steady_clock::now() - start, std::chrono::milliseconds(20));
}

TEST_F(Sleeping, AWakeEndsThePresentOrNextWaitOnce) {
    check(weir_wake(a));
    EXPECT_TRUE(readable(descriptor_of(a), 0));
    EXPECT_EQ(wait(patience_ms()), WEIR_OK);
    EXPECT_EQ(wait(1), WEIR_ERR_TIMEOUT);
    for (size_t round = 0; round < scaled(200); ++round) {
        const auto waker = in_thread([&] { weir_wake(a); });
        ASSERT_EQ(wait(patience_ms()), WEIR_OK);
        waker.wait();
    }
}

TEST_F(Sleeping, ASignalHandlerMayWake) {
    static weir_worker* sleeper;
    sleeper = a;
    const auto previous =
        std::signal(SIGUSR1, [](int) { weir_wake(sleeper); });  // NOLINT: documented as safe
    std::raise(SIGUSR1);
    std::signal(SIGUSR1, previous);
    EXPECT_EQ(wait(patience_ms()), WEIR_OK);
}

TEST_F(Sleeping, ADeadlineWakesASleeper) {
    const auto soon = sized<weir_options>({.timeout_ms = 10});
    for (const auto next : {next_by_waiting, next_by_descriptor}) {
        check(weir_receive(a, WEIR_ANY_PEER, 1, nullptr, 0, nullptr, &soon));
        EXPECT_EQ(next(a).status, WEIR_ERR_TIMEOUT);
    }
}

TEST_F(Sleeping, ASenderThatWasToldAgainCanSleepUntilThereIsRoom) {
    const size_t count = 2000 + scaled(8000);
    auto consumer = in_thread([&] {
        for (size_t i = 0; i < count; ++i) {
            check(weir_receive(b, b.peer(a), 1, nullptr, 0, nullptr, nullptr));
            ASSERT_EQ(next_by_waiting(b).status, WEIR_OK);
        }
    });
    const auto quiet = sized<weir_options>({.flags = WEIR_QUIET});
    for (size_t sent = 0; sent < count;) {
        const weir_status status = weir_send(a, a.peer(b), 1, nullptr, 0, nullptr, &quiet);
        ASSERT_EQ(status == WEIR_AGAIN ? wait(patience_ms()) : status, WEIR_OK);
        sent += status == WEIR_OK;
    }
    consumer.get();
}

TEST_F(Sleeping, ArmRefusesWhileACompletionWaits) {
    const Operation receive = a.receive(WEIR_ANY_PEER, 1, 0);
    receive.cancel();
    EXPECT_EQ(weir_arm(a), WEIR_AGAIN);
    receive.wait();
    const int descriptor = descriptor_of(a);
    job.until([&] { return weir_arm(a) == WEIR_OK && !readable(descriptor, 0); });
}

TEST_F(Sleeping, AWakeThatCameBeforeTheArmingIsNotLost) {
    const int descriptor = descriptor_of(a);
    check(weir_wake(a));
    while (weir_arm(a) == WEIR_AGAIN) a.poll();
    EXPECT_TRUE(readable(descriptor, 0));
}

TEST_F(Sleeping, AnAcceptedSendLeavesWhileItsOwnerComputes) {
    a.away = true;
    for (const size_t size : typical_sizes) a.send(b, 1, pattern(size));
    for (const size_t size : typical_sizes) EXPECT_EQ(b.receive(a, 1, size).succeed().bytes, pattern(size));
}

// Any thread may take any completion, and passes its status on through `user`.
struct Shared : testing::Test {
    using Outcome = std::atomic<int>;
    static constexpr int pending = 1;

    static void reap(weir_worker* worker) {
        weir_completion completions[4];
        size_t count = 0;
        check(weir_poll(worker, completions, std::size(completions), &count));
        for (size_t i = 0; i < count; ++i) {
            EXPECT_EQ(static_cast<Outcome*>(completions[i].user)->exchange(completions[i].status), pending);
        }
    }

    void converse(uint64_t tag) {
        for (size_t round = 0; round < scaled(300); ++round) {
            const Bytes message = pattern(round % 10 == 0 ? 100'000 : round, tag + round);
            Bytes buffer(message.size());
            Outcome sent = pending;
            Outcome received = pending;
            check(weir_receive(b, a_at_b, tag, buffer.data(), buffer.size(), &received, nullptr));
            check(weir_send(a, b_at_a, tag, message.data(), message.size(), &sent, nullptr));
            eventually([&] {
                reap(a);
                reap(b);
                return sent != pending && received != pending;
            });
            ASSERT_EQ(std::pair(sent.load(), received.load()), std::pair(0, 0));
            ASSERT_EQ(buffer, message);
        }
    }

    Rig job{{.flags = WEIR_WORKER_THREAD_SAFE}};
    Worker& a = job[0];
    Worker& b = job[1];
    const weir_peer b_at_a = a.peer(b);
    const weir_peer a_at_b = b.peer(a);
};

TEST_F(Shared, ManyThreadsSendReceiveAndPollAtOnce) {
    std::vector<std::future<void>> threads;
    for (uint64_t tag = 0; tag < 4; ++tag) threads.push_back(in_thread([this, tag] { converse(tag); }));
    for (auto& thread : threads) thread.get();
}

TEST_F(Shared, ASleeperLetsOthersPostAndGetsTheirCompletions) {
    for (uint64_t round = 0; round < scaled(100); ++round) {
        auto sleeper = in_thread([&] { EXPECT_EQ(next_by_waiting(a).tag, round); });
        const Operation receive = b.receive(a, round, 0);
        check(weir_send(a, b_at_a, round, nullptr, 0, nullptr, nullptr));
        eventually([&] {
            b.poll();
            return receive.done();
        });
        sleeper.get();
    }
}

TEST_F(Shared, EverySleeperGetsACompletion) {
    std::vector<std::future<void>> sleepers;
    for (int i = 0; i < 3; ++i) {
        check(weir_receive(a, b_at_a, 1, nullptr, 0, nullptr, nullptr));
        sleepers.push_back(in_thread([&] { EXPECT_EQ(next_by_waiting(a).status, WEIR_OK); }));
    }
    a.away = true;
    for (int i = 0; i < 3; ++i) b.send(a, 1, {}).succeed();
    for (auto& sleeper : sleepers) sleeper.get();
}

}  // namespace
}  // namespace weir::test
