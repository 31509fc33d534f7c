// Keeps the progress threads still while the process forks.
//
// fork() copies a pinned page at once instead of protecting it, so a thread that runs meanwhile leaves the
// child a heap that never existed. One free() is enough to make the child's malloc() abort.
#pragma once

namespace weir {

// A stretch of a progress thread's work. It waits for a fork to end, and a fork waits up to 200 ms for it.
class BetweenForks {
public:
    // Before the first of these.
    static void watch_forks();

    BetweenForks();
    BetweenForks(const BetweenForks&) = delete;
    ~BetweenForks();
};

}  // namespace weir
