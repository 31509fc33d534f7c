// small-messages COUNT BURST: 8-byte messages between two workers of one thread, for counting instructions.
#include "bench.hpp"

// Callgrind zeroes its counts each time that this begins.
extern "C" [[gnu::noinline]] bool trade(weir_worker* sender, weir_worker* receiver, size_t count,
                                        size_t burst) {
    const weir_peer to = add_peer(sender, receiver);
    const weir_peer from = add_peer(receiver, sender);
    uint64_t in = 0;
    for (uint64_t sent = 0; sent < count; sent += burst) {
        for (size_t at = 0; at < burst; ++at) {
            check(weir_receive(receiver, from, 1, &in, sizeof in, nullptr, nullptr));
            check(weir_send(sender, to, 1, &sent, sizeof sent, nullptr, nullptr));
        }
        await_completions(sender, burst);
        await_completions(receiver, burst);
        if (in != sent) return false;
    }
    return true;
}

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const size_t count = std::strtoul(argv[1], nullptr, 10);
    const size_t burst = std::strtoul(argv[2], nullptr, 10);
    weir_worker* sender = open_worker();
    weir_worker* receiver = open_worker();
    // The first run connects, and fills the pools.
    return trade(sender, receiver, 1024, burst) && trade(sender, receiver, count, burst) ? 0 : 1;
}
