// A peer's own memory, read across the two processes.
#pragma once

#include <sys/uio.h>
#include <weir/weir.h>

#include <cerrno>

namespace weir::shmem {

class Source {
public:
    Source() = default;
    // 0 is the pid of a process that this one cannot see.
    explicit Source(pid_t pid) : pid_(pid) {}

    // A kernel that refuses once is not asked again, since it may log each refusal.
    weir_status read(const iovec* to, const iovec* from, size_t count) {
        if (pid_ == 0) return WEIR_ERR_UNSUPPORTED;
        ssize_t missing = -process_vm_readv(pid_, to, count, from, count, 0);
        if (missing > 0 && errno != EFAULT) pid_ = 0;
        for (size_t index = 0; index < count; ++index) missing += static_cast<ssize_t>(to[index].iov_len);
        return missing == 0 ? WEIR_OK : WEIR_ERR_UNSUPPORTED;
    }

private:
    pid_t pid_ = 0;
};

}  // namespace weir::shmem
