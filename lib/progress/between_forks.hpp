// Keeps the progress threads still while the process forks.
//
// fork() copies a pinned page at once instead of protecting it, so a thread that runs meanwhile leaves the
// child a heap that never existed. One free() is enough to make the child's malloc() abort.
#pragma once

#include "support/clock.hpp"

namespace weir {

// A stretch of a progress thread's work, or the opening of a context or worker, which may be loading a
// transport or setting up a library. It waits for a fork to end, and a fork waits up to 200 ms for it.
class BetweenForks {
public:
    // An application's thread needs a deadline, since it may itself be in a handler of the fork.
    explicit BetweenForks(Time deadline = never);
    BetweenForks(const BetweenForks&) = delete;
    ~BetweenForks();
};

}  // namespace weir
