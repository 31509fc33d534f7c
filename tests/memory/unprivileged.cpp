// Linked into a test program, makes it run as an ordinary user's would: no capability, and `ulimit -l` 8 MiB.
#include <gtest/gtest.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "tests/memory/scenarios.hpp"

namespace weir::test {
namespace {

class Unprivileged : public testing::Environment {
    void SetUp() override {
        const rlimit memlock{8 << 20, 64 << 20};  // a test may raise the first to the second
        must(setrlimit(RLIMIT_MEMLOCK, &memlock) == 0);
        __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3};
        __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3]{};
        must(syscall(SYS_capget, &header, kept) == 0);
        // Root still has to read a build folder that is somebody else's.
        const uint32_t files = kept[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE);
        kept[0] = {files, files};
        kept[1] = {};
        must(syscall(SYS_capset, &header, kept) == 0);
    }
};

[[maybe_unused]] const auto* const installed = testing::AddGlobalTestEnvironment(new Unprivileged);

}  // namespace
}  // namespace weir::test
