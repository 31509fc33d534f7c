#include "lib/progress/gate.hpp"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace weir {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

template <typename Condition>
bool await(Condition&& holds, Time deadline) {
    while (!holds()) {
        if (now() >= deadline) return false;
        sched_yield();
    }
    return true;
}

}  // namespace

// A container's filter may refuse membarrier, and then every call takes the mutex.
Gate::Gate(bool thread_safe)
    : thread_safe_(thread_safe),
      always_lock_(thread_safe || !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)) {
    detour_ = always_lock_;
}

void Gate::lock() {
    leave();
    if (mutex_.try_lock()) return;
    ++waiting_;
    mutex_.lock();
    --waiting_;
}

bool Gate::seize(Time deadline) {
    if (!await([&] { return mutex_.try_lock(); }, deadline)) return false;
    if (detour_.load(std::memory_order_relaxed)) return true;
    detour_ = true;
    const auto is_out = [&] { return !inside_.load(std::memory_order_acquire); };
    // The first look saves interrupting every core for an owner that is plainly inside.
    if (await(is_out, deadline) && membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED) && await(is_out, deadline))
        return true;
    unlock(false);
    return false;
}

void Gate::unlock(bool keep_detour) {
    detour_.store(keep_detour || always_lock_, std::memory_order_release);
    mutex_.unlock();
}

}  // namespace weir
