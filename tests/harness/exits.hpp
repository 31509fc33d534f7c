// Ways for a test's child process to end. Each ends it through exit(), with this status.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <functional>

#include "tests/harness/harness.hpp"

namespace weir::test {

inline constexpr int left = 7;

[[noreturn]] inline void leave(int = 0) { std::exit(left); }

// The status changes if `handler` gives false.
inline void at_exit(std::function<bool()> handler) {
    static auto& kept = *new std::function<bool()>;
    kept = std::move(handler);
    std::atexit([] {
        if (!kept()) _exit(left + 1);
    });
}

// A buffer whose first reader is interrupted by a signal, whose handler leaves.
inline const void* tripwire() {
    std::signal(SIGSEGV, leave);
    return mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

// Its status. Unlike Child::wait(), this runs out of patience: the child's end of the channel closes with it.
inline int await_end(Child& child) {
    eventually([&] { return usleep(1000), child.has_news(); });
    return child.wait();
}

inline void leave_by_signal_after(useconds_t microseconds) {
    std::signal(SIGALRM, leave);
    ualarm(microseconds, 0);
}

}  // namespace weir::test
