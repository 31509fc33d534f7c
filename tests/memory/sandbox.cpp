#include "tests/memory/sandbox.hpp"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/memory/scenarios.hpp"

namespace weir::test {
namespace {

// Every thread's system call `number`, if its second argument is `request` under `mask`, only gives `error`.
void answer(uint32_t number, uint32_t request, uint32_t mask, uint32_t error) {
    sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog program{std::size(filter), filter};
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
}

}  // namespace

void isolated(const std::function<void()>& body) {
    std::fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        EXPECT_NO_THROW(body());
        std::fflush(stdout);
        _exit(testing::Test::HasFailure());
    }
    int status = 0;
    must(child > 0 && waitpid(child, &status, 0) == child);
    EXPECT_EQ(status, 0) << "the child failed";
}

void refuse_userfaultfd() { answer(SYS_userfaultfd, 0, 0, EPERM); }

void blind_the_cache() {
    answer(SYS_ioctl, UFFDIO_REGISTER, UINT32_MAX, 0);
    answer(SYS_ioctl, UFFDIO_CONTINUE, UINT32_MAX, EINVAL);
}

}  // namespace weir::test
