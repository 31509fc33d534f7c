// A test's own changes to what the kernel answers. They can't be undone, so they belong in a child process.
#pragma once

#include <functional>

namespace weir::test {

// Runs `body` in a forked child, and fails the test if it does.
void isolated(const std::function<void()>& body);

// As a container's default seccomp profile does.
void refuse_userfaultfd();

// Takes invalidation out of a cache that is open already: everything seems to be watched, and nothing is.
void blind_the_cache();

}  // namespace weir::test
