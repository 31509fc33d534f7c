// small-messages COUNT BURST: 8-byte messages between two workers of one thread, for counting instructions.
#include "bench.hpp"

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    const size_t count = std::strtoul(argv[1], nullptr, 10);
    const size_t burst = std::strtoul(argv[2], nullptr, 10);
    weir_worker* workers[] = {open_worker(), open_worker()};
    const weir_peer other[] = {add_peer(workers[0], workers[1]), add_peer(workers[1], workers[0])};
    uint64_t out = 0;
    uint64_t in = 0;
    for (size_t sent = 0; sent < count; sent += burst) {
        out = sent;
        for (size_t at = 0; at < burst; ++at) {
            check(weir_receive(workers[1], other[1], 1, &in, sizeof in, nullptr, nullptr));
            check(weir_send(workers[0], other[0], 1, &out, sizeof out, nullptr, nullptr));
        }
        await_completions(workers[0], burst);
        await_completions(workers[1], burst);
        if (in != out) return 1;
    }
    return 0;
}
