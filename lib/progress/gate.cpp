#include "lib/progress/gate.hpp"

#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/base/rivals.hpp"
#include "support/error.hpp"
#include "support/fork_lock.hpp"

namespace weir {
namespace {

constinit ForkLock gates_mutex;
constinit List<Gate> gates;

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
    watch_forks();
    const std::lock_guard lock(gates_mutex);
    gates.push_back(*this);
}

Gate::~Gate() {
    const std::lock_guard lock(gates_mutex);
    unlink();
}

// A child lacks its parent's rings and descriptors, so it must be kept off the short path.
void Gate::watch_forks() {
    const auto shut_all = [] {
        while (Gate* gate = gates.pop_front()) gate->detour_ = gate->inherited_ = true;
        gates_mutex.end_fork();
    };
    [[maybe_unused]] static const int registered =
        pthread_atfork([] { gates_mutex.begin_fork(); }, [] { gates_mutex.end_fork(); }, shut_all);
}

void Gate::lock() {
    if (inherited_) fail(WEIR_ERR_INVALID, "the worker belongs to the parent process; open another context");
    if (CriticalSection::depth() > 0) fail(WEIR_ERR_INVALID, "{}", interruption);
    CriticalSection::enter();
    leave();
    if (mutex_.try_lock()) return;
    ++waiting_;
    mutex_.lock();
    --waiting_;
    rivals::excuse_sleep();
}

bool Gate::seize(Time deadline) {
    if (!await([&] { return mutex_.try_lock(); }, deadline)) return false;
    CriticalSection::enter();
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
    CriticalSection::leave();
}

}  // namespace weir
