// crowded-latency alone|crowded ROUND_TRIPS: 8-byte latency between two workers, each of which may also have
// 60 idle connected peers and know a million more.
#include <sched.h>

#include <string_view>
#include <thread>

#include "bench.hpp"
#include "lib/base/address.hpp"
#include "support/clock.hpp"

namespace {

constexpr int idle_peers = 60;
constexpr int known_peers = 1'000'000;

void crowd(weir_worker* worker) {
    for (int peer = 0; peer < idle_peers; ++peer) {
        weir_worker* idle = open_worker();
        check(weir_receive(worker, WEIR_ANY_PEER, 0, nullptr, 0, nullptr, nullptr));
        check(weir_send(idle, add_peer(idle, worker), 0, nullptr, 0, nullptr, nullptr));
        await_completions(worker, 1);
    }
    for (int known = 0; known < known_peers; ++known) {
        const weir_address address = weir::Address::generate().bytes();
        weir_peer peer = 0;
        check(weir_peer_add(worker, &address, &peer));
    }
}

void take_core(int which) {
    cpu_set_t cores;
    sched_getaffinity(0, sizeof cores, &cores);
    for (int core = 0; core < CPU_SETSIZE; ++core) {
        if (CPU_ISSET(core, &cores) && which-- != 0) CPU_CLR(core, &cores);
    }
    sched_setaffinity(0, sizeof cores, &cores);
}

weir::Time play(weir_worker* worker, weir_peer other, int round_trips, bool serves) {
    take_core(serves);
    const weir_options quiet{.size = sizeof quiet, .flags = WEIR_QUIET | WEIR_INJECT};
    uint64_t ball = 0;
    weir::Time start = 0;
    for (int trip = -round_trips / 10; trip < round_trips; ++trip) {
        if (trip == 0) start = weir::now();
        if (serves) check(weir_send(worker, other, 1, &ball, sizeof ball, nullptr, &quiet));
        check(weir_receive(worker, other, 1, &ball, sizeof ball, nullptr, nullptr));
        await_completions(worker, 1);
        if (!serves) check(weir_send(worker, other, 1, &ball, sizeof ball, nullptr, &quiet));
    }
    return weir::now() - start;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
    if (argc != 3) return 2;
    const int round_trips = std::atoi(argv[2]);
    weir_worker* first = open_worker();
    weir_worker* second = open_worker();
    if (std::string_view(argv[1]) == "crowded") {
        crowd(first);
        crowd(second);
    }
    std::thread partner(play, second, add_peer(second, first), round_trips, false);
    const weir::Time took = play(first, add_peer(first, second), round_trips, true);
    partner.join();
    std::printf("latency_8B_ns %.4g\n", static_cast<double>(took) / round_trips / 2);
    return 0;
}
