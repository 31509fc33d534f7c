// A system call filter, as a container has.
#pragma once

#include <gtest/gtest.h>
#include <seccomp.h>

#include <memory>
#include <vector>

namespace weir::test {

// From now on these calls fail in every thread of this process.
inline void refuse(const std::vector<const char*>& calls, int error) {
    const std::unique_ptr<void, decltype(&seccomp_release)> filter(seccomp_init(SCMP_ACT_ALLOW),
                                                                   seccomp_release);
    ASSERT_EQ(seccomp_attr_set(filter.get(), SCMP_FLTATR_CTL_TSYNC, 1), 0);
    for (const char* call : calls) {
        const int number = seccomp_syscall_resolve_name(call);
        ASSERT_EQ(seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(error), number, 0), 0) << call;
    }
    ASSERT_EQ(seccomp_load(filter.get()), 0);
}

}  // namespace weir::test
