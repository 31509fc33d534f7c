// Chores do not interrupt a worker that is busy with messages.
#include <sys/resource.h>

#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

long sleeps_of_other_threads() {
    rusage all{}, own{};
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

TEST(Noise, TheProgressThreadSleepsWhileTheOwnerPollsAndTakesOverWhenItStops) {
    isolated([] {
        Context context(alone());
        Worker worker(context);
        eventually([&] {
            constexpr Time three_looks = 35 * millisecond;
            const long before = sleeps_of_other_threads();
            weir_completion none;
            size_t count = 0;
            for (const Time end = now() + three_looks; now() < end;)
                check(weir_poll(worker, &none, 1, &count));
            return sleeps_of_other_threads() == before;
        });
        const uint64_t takeovers = worker.counter("caretaker.takeovers");
        eventually([&] { return usleep(50'000), worker.counter("caretaker.takeovers") > takeovers; });
    });
}

// A loan is 1 MiB at most, so each end renews one every 32 turns or sooner.
TEST(Noise, RenewalsOfCreditShareTheSystemCallsOfAnExchangeOverTcp) {
    constexpr uint64_t turns = 1024;
    Job job(2, alone({"TRANSPORTS=tcp"}));
    const Bytes ball = pattern(16 * KiB);
    const auto play = [&](uint64_t count) {
        for (uint64_t hit = 0; hit < 2 * count; ++hit) {
            Worker &from = job[hit % 2], &to = job[1 - hit % 2];
            succeed({to.receive(from, 1, ball.size()), from.send(to, 1, ball)});
        }
    };
    play(turns / 8);
    const uint64_t before = job.total("tcp.writes");
    play(turns);
    EXPECT_LT(job.total("tcp.writes") - before, 2 * turns + turns / 32);
}

}  // namespace
}  // namespace weir::test
