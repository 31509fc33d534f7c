// Waiting costs no processor time, and misses nothing.
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "support/descriptor.hpp"
#include "tests/service/rig.hpp"

namespace {
thread_local uint64_t yields = 0;
}

extern "C" int sched_yield() noexcept { return ++yields, static_cast<int>(syscall(SYS_sched_yield)); }

namespace weir::test {
namespace {

Time processor_time() {
    timespec time{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * second + time.tv_nsec;
}

long sleeps_so_far() {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

// Sleeps in weir_wait(), or in an epoll of the application's own.
class Sleeper {
public:
    Sleeper(weir_worker* worker, const std::string& way) : worker_(worker) {
        if (way == "weir_wait") return;
        int descriptor = -1;
        check(weir_worker_descriptor(worker, &descriptor));
        epoll_ = open_epoll();
        epoll_event event{.events = EPOLLIN};
        if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0)
            fail_errno("watching the worker");
    }

    // One sleep at most. Gives the number of completions, or nothing if the time ran out.
    std::optional<size_t> sleep(int timeout_ms) {
        weir_completion done;
        size_t count = 0;
        if (epoll_) {
            epoll_event event;
            const weir_status armed = weir_arm(worker_);
            if (armed != WEIR_AGAIN) check(armed);
            if (armed == WEIR_OK && epoll_wait(epoll_.get(), &event, 1, timeout_ms) == 0) return {};
            check(weir_poll(worker_, &done, 1, &count));
        } else {
            const weir_status status = weir_wait(worker_, &done, 1, &count, timeout_ms);
            if (status == WEIR_ERR_TIMEOUT) return {};
            check(status);
        }
        if (count && done.status != WEIR_OK) fail(done.status, "{}", done.error);
        return count;
    }

    void until_completion() {
        while (sleep(patience_ms()).value() == 0) continue;
    }

private:
    weir_worker* worker_;
    Descriptor epoll_;
};

struct Rally {
    long sleeps;
    Time longest;
};

// One end of a game of ping-pong. Now and then it dawdles, so that the ball arrives at every moment of the
// other end's way to sleep.
Rally play(Channel& other, const std::string& way, size_t rounds, bool serves) {
    Context context(alone());
    Worker worker(context);
    Sleeper sleeper(worker, way);
    Dice dice;
    other.tell(worker.address());
    const weir_peer peer = worker.add(other.hear<weir_address>());
    const auto quiet = sized<weir_options>({.flags = WEIR_QUIET | WEIR_INJECT});
    Rally rally{.sleeps = -sleeps_so_far()};
    for (uint64_t round = 0; round < rounds; ++round) {
        uint64_t ball = 0;
        const auto hit = [&] {
            if (dice.one_in(32)) {
                for (const Time end = now() + dice.below(150) * microsecond; now() < end;) continue;
            }
            check(weir_send(worker, peer, 0, &round, sizeof round, nullptr, &quiet));
        };
        const Time start = now();
        check(weir_receive(worker, WEIR_ANY_PEER, 0, &ball, sizeof ball, nullptr, nullptr));
        if (serves) hit();
        sleeper.until_completion();
        if (!serves) hit();
        if (ball != round) fail(WEIR_ERR_PROTOCOL, "round {} brought ball {}", round, ball);
        if (round != 0) rally.longest = std::max(rally.longest, now() - start);
    }
    rally.sleeps += sleeps_so_far();
    check(worker.close());
    return rally;
}

class Waiting : public testing::TestWithParam<std::string> {};

// A lost wake-up would hang, or last until the worker's next look at its connections, up to 2 s later.
TEST_P(Waiting, NoWakeUpIsLost) {
    const size_t rounds = scaled(200'000);
    within(second / 2, [&] {
        Child partner([&](Channel& parent) { parent.tell(play(parent, GetParam(), rounds / 2, false)); });
        const Rally here = play(partner, GetParam(), rounds / 2, true);
        const auto there = partner.hear<Rally>();
        figure("{} rounds in {}: {} slept in the kernel; the longest took {:.1f} ms", rounds, GetParam(),
               here.sleeps + there.sleeps, in_ms(here.longest));
        EXPECT_GT(here.sleeps + there.sleeps, 0);
        return here.longest;
    });
}

TEST_P(Waiting, NoWakeFromAnotherThreadIsLost) {
    const size_t rounds = scaled(50'000);
    Context context(alone());
    Worker worker(context);
    Sleeper sleeper(worker, GetParam());
    std::atomic<size_t> asked = 0, answered = 0;
    const std::jthread waker([&](const std::stop_token& stop) {
        while (asked < rounds && !stop.stop_requested()) {
            ++asked;
            weir_wake(worker);
            while (answered != asked && !stop.stop_requested()) std::this_thread::yield();
        }
    });
    while (answered < rounds) {
        ASSERT_TRUE(sleeper.sleep(patience_ms())) << "round " << answered;
        answered = asked.load();
    }
}

TEST_P(Waiting, AHundredIdlePeersCostUnderOnePercentOfACore) {
    const Time window = std::max(second, scaled(10) * second);
    std::deque<Responder> processes(100);
    Context context(alone());
    Worker worker(context);
    Sleeper sleeper(worker, GetParam());
    for (const Responder& process : processes) ASSERT_TRUE(answers(worker, worker.add(process.address)));
    ASSERT_EQ(worker.links(transport()), processes.size());
    worker.receive(WEIR_ANY_PEER, Responder::unheard, 8);

    const Time used = within(window / 100, [&] {
        const Time before = processor_time();
        for (const Time end = now() + window; now() < end;) sleeper.sleep(1 + (end - now()) / millisecond);
        return processor_time() - before;
    });
    figure("idle in {} with 100 peers for {} s: {:.3f}% of a core", GetParam(), window / second,
           100.0 * used / window);
}

INSTANTIATE_TEST_SUITE_P(In, Waiting, testing::Values("weir_wait", "epoll"),
                         [](const auto& way) { return way.param; });

TEST(Timeouts, AWaitLastsAsLongAsAsked) {
    Context context(alone());
    Worker worker(context);
    for (const int timeout_ms : {0, 1, 50}) {
        weir_completion done;
        size_t count = 1;
        const Time start = now();
        EXPECT_EQ(weir_wait(worker, &done, 1, &count, timeout_ms), WEIR_ERR_TIMEOUT);
        EXPECT_GE(now() - start, timeout_ms * millisecond);
        EXPECT_EQ(count, 0u);
    }
}

TEST_P(Waiting, ADeadlineWakesTheSleeper) {
    Context context(alone());
    Worker worker(context);
    Sleeper sleeper(worker, GetParam());
    worker.receive(WEIR_ANY_PEER, 0, 8, {.timeout_ms = 30});
    try {
        sleeper.until_completion();
        ADD_FAILURE() << "the receive succeeded";
    } catch (const Error& error) {
        EXPECT_EQ(error.status(), WEIR_ERR_TIMEOUT) << error.what();
    }
}

#ifndef __SANITIZE_ADDRESS__  // under which no loop is fast enough to count as a spin
// Or a peer on the same core would wait out the spinner's turn for every message.
TEST(Spinning, YieldsWhicheverCallItRepeats) {
    Job job(1, alone());
    weir_completion none;
    size_t count = 0;
    auto message = sized<weir_message>({});
    const auto await_yield = [](const auto& call) {
        eventually([&] {
            const uint64_t before = yields;
            for (int turn = 0; turn < 10'000; ++turn) call();
            return yields > before;
        });
    };
    const auto probe = [&] { weir_probe(job[0], WEIR_ANY_PEER, 0, &message, nullptr); };
    await_yield([&] { weir_poll(job[0], &none, 1, &count); });
    await_yield([&] { weir_wait(job[0], &none, 1, &count, 0); });
    await_yield(probe);

    // A completion that these calls leave where it is, is no work of theirs.
    job[0].receive(WEIR_ANY_PEER, 1, 8).cancel();
    await_yield(probe);
    await_yield([&] { weir_poll(job[0], &none, 0, &count); });
}
#endif

// On shmem a send is in its ring at once.
TEST(LoneReceive, HidesNoOtherPeerFromAProbe) {
    Job job(3, alone());
    for (const size_t other : {1, 2, 1, 2}) {
        succeed({job[0].send(job[other], 0, {}), job[other].receive(job[0], 0, 0)});
        succeed({job[other].send(job[0], 0, {}), job[0].receive(job[other], 0, 0)});
    }
    job[2].send(job[0], 1, {});
    job[0].receive(job[1], 1, 0);
    auto message = sized<weir_message>();
    EXPECT_EQ(weir_probe(job[0], job[0].peer(job[2]), 1, &message, nullptr), WEIR_OK);
}

}  // namespace
}  // namespace weir::test
