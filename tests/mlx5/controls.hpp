// What a test can ask of the rig.
#pragma once

#include <cstdint>

namespace mlx5_rig {

// Running totals of this process, but for the last.
struct Counts {
    uint64_t connected_queue_pairs = 0;  // RC and XRC initiators, as they are made
    uint64_t in_thread_domains = 0;      // those of them that were given a doorbell of their own
    uint64_t wr_batches = 0;             // calls of ibv_wr_complete
    uint32_t inline_bytes = 0;           // granted to the latest
};

}  // namespace mlx5_rig

// The rig is preloaded and not linked, so find these with dlsym.
extern "C" void mlx5_rig_counts(mlx5_rig::Counts* counts);
// Gives the adapter a turn.
extern "C" void mlx5_rig_run();
// As the kernel does at a reset: the open contexts lose their objects, and their commands fail with EIO.
extern "C" void mlx5_rig_reset();
