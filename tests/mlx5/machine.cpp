#include "tests/mlx5/machine.hpp"

#include <pthread.h>

#include <thread>

#include "support/thread.hpp"

namespace mlx5_rig {

Machine& Machine::instance() {
    static Machine* machine = [] {
        pthread_atfork(nullptr, nullptr, [] {
            for (int descriptor = 0; descriptor <= highest_known_; ++descriptor)
                roles_[descriptor] = Role::none;
            machine = new Machine;
        });
        return new Machine;
    }();
    return *machine;
}

// A child's handlers run in the order of their making. This one's must come before weir's, which close
// devices.
[[maybe_unused]] const Machine& first_machine = Machine::instance();

void Machine::open(int descriptor, Driver driver) {
    const std::lock_guard lock(mutex_);
    kernel_.open(descriptor, driver);
    roles_.at(descriptor) = Role::device;
    highest_known_ = std::max(highest_known_, descriptor);
    if (std::exchange(has_thread_, true)) return;
    const weir::SignalsBlocked blocked;
    std::thread([this] { keep_running(); }).detach();
}

void Machine::close(int descriptor) {
    const std::lock_guard lock(mutex_);
    roles_[descriptor] = Role::none;
    kernel_.close(descriptor);
}

int Machine::execute(int descriptor, const ib_uverbs_cmd_hdr& header) {
    const std::lock_guard lock(mutex_);
    const int error = kernel_.execute(descriptor, header);
    if (error == 0 && header.command == IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL) {
        roles_.at(kernel_.newest_channel()) = Role::channel;
        highest_known_ = std::max(highest_known_, kernel_.newest_channel());
    }
    return error;
}

void Machine::run_adapter() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock) kernel_.adapter.run();
}

// For workers that sleep or compute. Those that poll drive the adapter themselves.
void Machine::keep_running() {
    pthread_setname_np(pthread_self(), "mlx5-adapter");
    for (;;) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        const std::unique_lock lock(mutex_, std::try_to_lock);
        if (!lock) continue;
        kernel_.adapter.run();
        has_thread_ = kernel_.is_in_use();
        if (!has_thread_) return;
    }
}

void Machine::reset() {
    const std::lock_guard lock(mutex_);
    kernel_.reset();
}

Counts Machine::counts() {
    const std::lock_guard lock(mutex_);
    Counts counts = kernel_.counts;
    counts.wr_batches = wr_batches;
    return counts;
}

}  // namespace mlx5_rig

void mlx5_rig_counts(mlx5_rig::Counts* counts) { *counts = mlx5_rig::Machine::instance().counts(); }
void mlx5_rig_run() { mlx5_rig::Machine::instance().run_adapter(); }
void mlx5_rig_reset() { mlx5_rig::Machine::instance().reset(); }
