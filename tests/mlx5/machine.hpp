// The process's one kernel and adapter, and the threads that drive them.
#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "tests/mlx5/kernel.hpp"

namespace mlx5_rig {

// Any thread may call it. It is never destroyed, and a forked child has a new one.
class Machine {
public:
    static Machine& instance();

    // These two take no lock, since every descriptor of the process comes by.
    static bool is_device(int descriptor) { return role_of(descriptor) == Role::device; }
    static bool is_known(int descriptor) { return role_of(descriptor) != Role::none; }

    void open(int descriptor, Driver driver);
    void close(int descriptor);
    int execute(int descriptor, const ib_uverbs_cmd_hdr& header);
    // Gives the adapter a turn, unless it is having one. That makes no system call.
    void run_adapter();
    void reset();
    Counts counts();

    std::atomic<uint64_t> wr_batches = 0;

private:
    enum class Role : uint8_t { none, device, channel };

    static Role role_of(int descriptor) {
        return static_cast<size_t>(descriptor) < roles_.size() ? roles_[descriptor].load() : Role::none;
    }
    void keep_running();

    static inline std::array<std::atomic<Role>, 1 << 20> roles_;  // by descriptor
    static inline int highest_known_ = 0;

    std::mutex mutex_;
    Kernel kernel_;
    bool has_thread_ = false;
};

}  // namespace mlx5_rig
