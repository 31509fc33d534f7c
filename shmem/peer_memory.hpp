// A peer's own memory, read and written across the two processes.
#pragma once

#include <sys/uio.h>
#include <unistd.h>
#include <weir/weir.h>

#include <cerrno>
#include <utility>

#include "shmem/layout.hpp"

namespace weir::shmem {

// A kernel that refuses once is not asked again, since it may log each refusal.
class PeerMemory {
public:
    PeerMemory() = default;
    // 0 is the pid of a process that this one cannot see.
    explicit PeerMemory(pid_t pid) : pid_(pid), may_read_(pid != 0), may_write_(pid != 0) {}

    weir_status read(const iovec* to, const iovec* from, size_t count) {
        if (!may_read_) return WEIR_ERR_UNSUPPORTED;
        ssize_t missing = -process_vm_readv(pid_, to, count, from, count, 0);
        may_read_ = missing <= 0 || errno == EFAULT;
        for (size_t index = 0; index < count; ++index) missing += static_cast<ssize_t>(to[index].iov_len);
        return missing == 0 ? WEIR_OK : WEIR_ERR_UNSUPPORTED;
    }

    // Deposits says why it takes these steps, and all in one call.
    weir_status write(const Hatch& hatch, uint64_t address, const void* from, size_t length) {
        const iovec gate{reinterpret_cast<void*>(hatch.gate.load(std::memory_order_acquire)), 1};
        const iovec flag{reinterpret_cast<void*>(hatch.flag.load(std::memory_order_relaxed)), 1};
        if (!may_write_ || !gate.iov_base || !name_thread(flag.iov_base)) return WEIR_ERR_UNSUPPORTED;
        uint8_t ones[] = {1, 1}, zero = 0;
        const iovec sources[] = {{ones, 2}, {const_cast<void*>(from), length}, {&zero, 1}};
        const iovec targets[] = {flag, gate, {reinterpret_cast<void*>(address), length}, flag};
        const ssize_t written = process_vm_writev(pid_, sources, 3, targets, 4, 0);
        may_write_ = static_cast<size_t>(written) == length + 3;
        if (may_write_) return WEIR_OK;
        if (written > 0) process_vm_writev(pid_, &sources[2], 1, &flag, 1, 0);
        return WEIR_ERR_UNSUPPORTED;
    }

private:
    bool name_thread(void* flag) {
        const pid_t thread = gettid();
        if (std::exchange(named_thread_, thread) == thread) return true;
        const iovec source{&named_thread_, sizeof thread};
        const iovec target{static_cast<std::byte*>(flag) + offsetof(DepositFlag, thread), sizeof thread};
        return may_write_ = process_vm_writev(pid_, &source, 1, &target, 1, 0) == sizeof thread;
    }

    pid_t pid_ = 0;
    pid_t named_thread_ = 0;
    bool may_read_ = false;
    bool may_write_ = false;
};

}  // namespace weir::shmem
