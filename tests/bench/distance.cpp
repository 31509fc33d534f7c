// distance CPU CPU: prints "near" or "far", by the time that a bare cache line takes between them.
#include <sched.h>

#include <atomic>
#include <cstdio>
#include <string>
#include <thread>

#include "support/clock.hpp"

namespace {

constexpr weir::Time far_trip = 120;  // nanoseconds, as in paired.c
constexpr long trips = 20'000;

struct Line {
    alignas(128) std::atomic<long> turn = 0;
};
Line lines[2];

// Gives the time of one trip.
weir::Time play(int side, int cpu) {
    cpu_set_t cpus{};
    CPU_SET(cpu, &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    weir::Time start = 0;
    for (long turn = 1; turn <= 2 * trips; ++turn) {
        if (turn == trips) start = weir::now();
        if (side == 0) lines[side].turn.store(turn, std::memory_order_release);
        while (lines[1 - side].turn.load(std::memory_order_acquire) != turn) continue;
        if (side == 1) lines[side].turn.store(turn, std::memory_order_release);
    }
    return (weir::now() - start) / trips / 2;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const std::jthread other(play, 1, std::stoi(argv[2]));
    std::puts(play(0, std::stoi(argv[1])) > far_trip ? "far" : "near");
}
