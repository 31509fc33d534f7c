// The kernel's uverbs and its two drivers: the commands that libibverbs writes to a device file.
#pragma once

#include <memory>

#include "tests/mlx5/adapter.hpp"
#include "tests/mlx5/controls.hpp"

namespace mlx5_rig {

enum class Driver { mlx5, bnxt_re };

// For one thread at a time.
class Kernel {
public:
    void open(int descriptor, Driver driver) { contexts_[descriptor].driver = driver; }
    // Of a device file or a channel.
    void close(int descriptor);
    void reset();
    // Gives 0 or an errno.
    int execute(int descriptor, const ib_uverbs_cmd_hdr& header);

    bool is_in_use() const { return !contexts_.empty(); }
    int newest_channel() const { return newest_channel_; }

    Adapter adapter;
    Counts counts;

private:
    struct Context {
        Driver driver;
        std::optional<AsyncFile> async_file;
        bool is_cut_off = false;
    };
    class Command;

    void destroy_objects(int context);
    void dispatch(uint32_t number, const Command& command);
    void get_context(const Command& command);
    void register_memory(const Command& command);
    void create_channel(const Command& command);
    void create_cq(const Command& command);
    void destroy_cq(const Command& command);
    template <typename Request>
    void create_srq(const Command& command, std::optional<uint32_t> cq);
    void create_qp(const Command& command);
    void open_qp(const Command& command);
    void modify_qp(const Command& command);
    void destroy_qp(const Command& command);

    std::map<int, Context> contexts_;
    std::map<int, std::unique_ptr<Channel>> channels_;
    int newest_channel_ = -1;
    uint32_t last_handle_ = 0;
};

}  // namespace mlx5_rig
