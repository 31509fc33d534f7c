// What weir gets from the real providers, beyond what the conformance suite can see.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <infiniband/verbs.h>

#include <malloc.h>
#include <fstream>

#include "tests/harness/harness.hpp"
#include "tests/mlx5/controls.hpp"

namespace weir::test {
namespace {

mlx5_rig::Counts counts() {
    const auto ask = reinterpret_cast<decltype(&mlx5_rig_counts)>(dlsym(RTLD_DEFAULT, "mlx5_rig_counts"));
    if (!ask) throw std::runtime_error("this test needs libmlx5-rig.so in LD_PRELOAD");
    mlx5_rig::Counts counts;
    ask(&counts);
    return counts;
}

// As an MPI library may, before weir is loaded.
struct DevicesListedFirst : testing::Environment {
    void SetUp() override { ibv_free_device_list(ibv_get_device_list(nullptr)); }
};
[[maybe_unused]] const auto* const devices_listed_first =
    testing::AddGlobalTestEnvironment(new DevicesListedFirst);

void pass_message(Job& job) {
    job[0].send(job[1], 1, pattern(8));
    EXPECT_EQ(job[1].receive(job[0], 1, 8).succeed().bytes, pattern(8));
}

int mappings_of_the_device() {
    std::ifstream maps("/proc/self/maps");
    int count = 0;
    for (std::string line; std::getline(maps, line);) count += line.find("/uverbs") != std::string::npos;
    return count;
}

TEST(Mlx5, ConnectionsUseAThreadDomainAndTheCheapestWayOfPosting) {
    for (const std::string setting : {"VERBS_DIRECT=yes", "VERBS_DIRECT=no", "XRC_DOMAIN=/proc/self/exe"}) {
        const mlx5_rig::Counts before = counts();
        Job job(2, {setting});
        for (int message = 0; message < 32; ++message) pass_message(job);
        const mlx5_rig::Counts after = counts();
        EXPECT_EQ(job[0].counter("verbs.xrc.initiators"), setting.starts_with("XRC"));
        EXPECT_GE(after.connected_queue_pairs - before.connected_queue_pairs, 2U);
        EXPECT_EQ(after.in_thread_domains - before.in_thread_domains,
                  after.connected_queue_pairs - before.connected_queue_pairs);
        EXPECT_EQ(after.wr_batches - before.wr_batches > 16, setting != "VERBS_DIRECT=yes") << setting;
    }
}

// A mapping keeps the device open, and with it the queue pairs of a parent that has died.
TEST(Mlx5, AForkedChildHasNoMappingOfTheDevice) {
    Job job(2);
    pass_message(job);
    ASSERT_GT(mappings_of_the_device(), 0);
    Child child([](Channel& parent) { parent.tell(mappings_of_the_device()); });
    EXPECT_EQ(child.hear<int>(), 0);
    pass_message(job);
}

TEST(Mlx5, AResetLeavesNothingOfTheOldQueues) {
    const auto reset = reinterpret_cast<decltype(&mlx5_rig_reset)>(dlsym(RTLD_DEFAULT, "mlx5_rig_reset"));
    Job job(2, {"TRANSPORTS=verbs,tcp"});
    const auto heap_after_reset = [&] {
        const uint64_t before = counts().connected_queue_pairs;
        reset();
        job.until([&] { return pass_message(job), counts().connected_queue_pairs >= before + 2; });
        const struct mallinfo2 heap = mallinfo2();
        return heap.uordblks + heap.hblkhd;
    };
    pass_message(job);
    const size_t first = heap_after_reset();
    EXPECT_LT(heap_after_reset(), first + 64 * KiB);
}

// It sends at most 96 bytes inline, and refuses more without setting errno.
TEST(Broadcom, AQueuePairIsMadeWithinItsInlineLimit) {
    const uint64_t before = counts().connected_queue_pairs;
    Job job(2, {"VERBS_DEVICE=bnxt_re0"});
    const Operation send = job[0].send(job[1], 1, pattern(8), {.flags = WEIR_DELIVERED});
    job.until([&] { return send.done() || counts().connected_queue_pairs > before; });
    ASSERT_FALSE(send.done()) << send.wait().why;
    EXPECT_GT(counts().inline_bytes, 64U);
    EXPECT_LE(counts().inline_bytes, 96U);
}

}  // namespace
}  // namespace weir::test
