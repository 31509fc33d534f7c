// libweir-alloc.so, on a verbs device or the model of one.
#include <gtest/gtest.h>
#include <numaif.h>
#include <weir/alloc.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <thread>

#include "tests/harness/harness.hpp"

namespace weir::test {
namespace {

// With the cache off, only the allocator's own pins can spare a registration.
class Allocator : public testing::Test {
protected:
    Allocator() { check(weir_allocator_open(job.context, nullptr, &allocator)); }
    ~Allocator() override { weir_allocator_close(allocator); }

    uint8_t* allocate(size_t length, size_t alignment = 0) {
        void* memory = nullptr;
        if (weir_allocate(allocator, length, alignment, &memory))
            throw std::runtime_error(weir_allocator_last_error());
        return static_cast<uint8_t*>(memory);
    }

    static bool error_names(const char* cause) {
        return std::strstr(weir_allocator_last_error(), cause) != nullptr;
    }

    Job job{2, {"TRANSPORTS=verbs", "REGISTRATION_CACHE=no", "MAX_PINNED=8M"}};
    weir_allocator* allocator = nullptr;
};

TEST_F(Allocator, ItsMemoryTravelsWithNoNewRegistration) {
    weir_free(allocator, allocate(1));
    const uint64_t made = job[0].counter("registrations.made");
    size_t total = 0;
    for (const size_t length : {512 * KiB, 64 * KiB, 700 * KiB + 1}) {
        uint8_t* from = allocate(length);
        uint8_t* to = allocate(length);
        const Bytes bytes = pattern(length, length);
        std::copy(bytes.begin(), bytes.end(), from);
        succeed({job[0].post([&](void* user) {
                     return weir_send(job[0], job[0].peer(job[1]), 0, from, length, user, nullptr);
                 }),
                 job[1].post([&](void* user) {
                     return weir_receive(job[1], WEIR_ANY_PEER, 0, to, length, user, nullptr);
                 })});
        EXPECT_TRUE(std::equal(bytes.begin(), bytes.end(), to));
        total += length;
        weir_free(allocator, from);
        weir_free(allocator, to);
    }
    EXPECT_EQ(job[0].counter("registrations.made"), made);
    EXPECT_EQ(job[0].counter("verbs.rdma_bytes"), total);
}

TEST_F(Allocator, StopsAtHalfOfTheBudgetAndGivesAllBack) {
    const uint64_t before = job[0].counter("pinned.used");
    size_t total = 0;
    void* last = nullptr;
    weir_status status = WEIR_OK;
    while ((status = weir_allocate(allocator, 64 * KiB, 0, &last)) == WEIR_OK) total += 64 * KiB;
    EXPECT_EQ(status, WEIR_ERR_LIMIT);
    EXPECT_TRUE(error_names("MAX_PINNED")) << weir_allocator_last_error();
    EXPECT_GT(total, 3 * MiB);
    EXPECT_LE(job[0].counter("pinned.used") - before, 4 * MiB);
    weir_free(allocator, last);
    EXPECT_EQ(weir_allocate(allocator, 64 * KiB, 0, &last), WEIR_OK);
    weir_allocator_close(std::exchange(allocator, nullptr));
    EXPECT_EQ(job[0].counter("pinned.used"), before);
}

TEST_F(Allocator, ThreadsGetAlignedMemoryOfTheirOwn) {
    std::vector<std::jthread> threads;
    for (uint8_t mark = 1; mark <= 4; ++mark) {
        threads.emplace_back([this, mark] {
            std::mt19937 random(mark);
            for (int round = 0; round < 200; ++round) {
                const size_t length = random() % (size_t{16} << random() % 13);
                const size_t alignment = size_t{1} << random() % 15;
                uint8_t* memory = allocate(length, alignment);
                EXPECT_EQ(reinterpret_cast<uintptr_t>(memory) % alignment, 0U);
                std::memset(memory, mark, length);
                std::this_thread::yield();
                EXPECT_EQ(static_cast<size_t>(std::count(memory, memory + length, mark)), length);
                weir_free(allocator, memory);
            }
        });
    }
}

TEST_F(Allocator, PrefersTheChosenNode) {
    unsigned node = 0;
    getcpu(nullptr, &node);
    weir_allocator_close(std::exchange(allocator, nullptr));
    const auto options = sized<weir_allocator_options>({.flags = WEIR_ALLOCATOR_ON_NODE, .node = node});
    ASSERT_EQ(weir_allocator_open(job.context, &options, &allocator), WEIR_OK) << weir_allocator_last_error();
    int policy = -1;
    unsigned long nodes[16] = {};
    ASSERT_EQ(get_mempolicy(&policy, nodes, 1025, allocate(KiB), MPOL_F_ADDR), 0);
    EXPECT_EQ(policy, MPOL_PREFERRED);
    EXPECT_EQ(nodes[node / 64], 1UL << node % 64);
}

TEST_F(Allocator, RefusalsNameTheirCause) {
    void* memory = nullptr;
    EXPECT_EQ(weir_allocate(allocator, 8, 24, &memory), WEIR_ERR_INVALID);
    EXPECT_TRUE(error_names("power of two"));
    EXPECT_EQ(weir_allocate(allocator, SIZE_MAX, 0, &memory), WEIR_ERR_NO_MEMORY);
    EXPECT_NE(weir_allocate(allocator, 8, size_t{1} << 62, &memory), WEIR_OK);
    EXPECT_EQ(weir_allocate(allocator, 1024 * MiB, 0, &memory), WEIR_ERR_LIMIT);
    EXPECT_EQ(weir_allocate(nullptr, 8, 0, &memory), WEIR_ERR_INVALID);
    EXPECT_EQ(memory, nullptr);
    EXPECT_EQ(weir_free(allocator, nullptr), WEIR_OK);

    weir_allocator* other = nullptr;
    auto options = sized<weir_allocator_options>({.flags = WEIR_ALLOCATOR_ON_NODE, .node = 5000});
    EXPECT_EQ(weir_allocator_open(job.context, &options, &other), WEIR_ERR_INVALID);
    EXPECT_TRUE(error_names("node 5000"));
    options.flags = 0x100;
    EXPECT_EQ(weir_allocator_open(job.context, &options, &other), WEIR_ERR_INVALID);
    options = {};
    EXPECT_EQ(weir_allocator_open(job.context, &options, &other), WEIR_ERR_INVALID);
    EXPECT_TRUE(error_names("size"));
}

}  // namespace
}  // namespace weir::test
