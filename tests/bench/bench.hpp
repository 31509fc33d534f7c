// The little that the benchmarks share. They call weir.h directly, so that nothing else is measured.
#pragma once

#include <weir/weir.h>

#include <cstdio>
#include <cstdlib>

inline void check(weir_status status) {
    if (status == WEIR_OK) return;
    std::fprintf(stderr, "%s\n", weir_last_error());
    std::_Exit(1);
}

inline weir_worker* open_worker() {
    static weir_context* context = nullptr;
    if (!context) check(weir_context_open(nullptr, &context));
    weir_worker* worker = nullptr;
    check(weir_worker_open(context, nullptr, &worker));
    return worker;
}

inline weir_peer add_peer(weir_worker* worker, weir_worker* other) {
    weir_address address;
    weir_peer peer = 0;
    check(weir_worker_address(other, &address));
    check(weir_peer_add(worker, &address, &peer));
    return peer;
}

inline void await_completions(weir_worker* worker, size_t wanted) {
    weir_completion completions[64];
    for (size_t count = 0; wanted > 0; wanted -= count) {
        check(weir_poll(worker, completions, wanted < 64 ? wanted : 64, &count));
        for (size_t at = 0; at < count; ++at) check(completions[at].status);
    }
}
