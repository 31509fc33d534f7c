// Regions, reads, writes and atomics.
#include <unistd.h>

#include <atomic>

#include "fixture.hpp"

namespace weir::ofi::test {
namespace {

constexpr uint64_t key = 42;

TEST(Regions, OffsetsAndChosenKeysOrAddressesAndRandomOnes) {
    for (const int mode : {0, FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY}) {
        const Pair pair({.mr_mode = mode, .transmit_flags = FI_DELIVERY_COMPLETE});
        const auto& [a, b] = pair;
        std::string memory(300'000, 0), out = pattern(200'000), in(out.size(), 0);
        const auto region = b.expose(memory.data(), memory.size(), key);
        EXPECT_EQ(region->key == key, mode == 0);
        const uint64_t at = 100 + (mode ? reinterpret_cast<uintptr_t>(memory.data()) : 0);
        must(fi_write(a.ep(), out.data(), out.size(), nullptr, 0, at, region->key, nullptr));
        EXPECT_EQ(next(a.sent).flags, FI_RMA | FI_WRITE);
        must(fi_read(a.ep(), in.data(), in.size(), nullptr, 0, at, region->key, nullptr));
        EXPECT_EQ(next(a.sent).flags, FI_RMA | FI_READ);
        EXPECT_TRUE(is_empty(b.received));
        EXPECT_TRUE(memory.substr(100, out.size()) == out && in == out);
    }
}

TEST(Regions, ARawKeyMapsToTheKey) {
    for (const int mode : {0, FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY}) {
        const Node node({.mr_mode = mode});
        char memory = 0;
        const auto region = node.expose(&memory, 1, key);
        uint64_t base = 1, mapped = 0;
        size_t size = 0;
        EXPECT_EQ(fi_mr_raw_attr(region.get(), &base, nullptr, &size, 0), -FI_ETOOSMALL);
        std::vector<uint8_t> raw(size);
        must(fi_mr_raw_attr(region.get(), &base, raw.data(), &size, 0));
        EXPECT_EQ(base, mode ? reinterpret_cast<uintptr_t>(&memory) : 0);
        EXPECT_EQ(fi_mr_map_raw(node.domain.get(), base, raw.data(), size - 1, &mapped, 0), -FI_EINVAL);
        must(fi_mr_map_raw(node.domain.get(), base, raw.data(), size, &mapped, 0));
        EXPECT_EQ(mapped, region->key);
        EXPECT_EQ(fi_mr_unmap_key(node.domain.get(), mapped), 0);
    }
}

TEST(Regions, AKeyIsUniqueUntilItsRegionCloses) {
    const Node node;
    char memory[8];
    auto first = node.expose(memory, sizeof memory, key);
    fid_mr* second = nullptr;
    EXPECT_EQ(fi_mr_reg(node.domain.get(), memory, 8, FI_REMOTE_READ, 0, key, 0, &second, nullptr),
              -FI_ENOKEY);
    EXPECT_TRUE(node.expose(memory, sizeof memory, key, FI_SEND));
    first.reset();
    EXPECT_TRUE(node.expose(memory, sizeof memory, key));
}

TEST(Regions, EveryEndpointOfTheDomainServesThem) {
    Pair pair;
    auto& [a, b] = pair;
    char memory = 'm';
    const auto region = b.expose(&memory, 1, key);
    const auto later = b.open_endpoint();
    for (const fi_addr_t target : {fi_addr_t{0}, a.insert(Node::address_of(later.get()))}) {
        char got = 0;
        must(fi_read(a.ep(), &got, 1, nullptr, target, 0, key, nullptr));
        EXPECT_EQ(next(a.sent).err, 0);
        EXPECT_EQ(got, 'm');
    }
}

TEST(Regions, ABadAccessIsReportedAndCountedEvenIfNoCompletionWasAsked) {
    const Pair pair({.binding = FI_SELECTIVE_COMPLETION});
    const auto& [a, b] = pair;
    char memory[8] = "intact";
    const auto writable = b.expose(memory, 4, key), readable = b.expose(memory, 8, key + 1, FI_REMOTE_READ);
    b.expose(memory, 8, key + 2).reset();
    for (const uint64_t bad : {key, key + 1, key + 2}) {
        must(fi_inject_write(a.ep(), "damage", 6, 0, 0, bad));
        EXPECT_EQ(fi_cntr_wait(a.counter.get(), 1, patience_ms), -FI_EAVAIL);
        EXPECT_EQ(next(a.sent).err, FI_EACCES);
    }
    EXPECT_EQ(fi_cntr_readerr(a.counter.get()), 3);
    EXPECT_STREQ(memory, "intact");
}

TEST(Writes, RemoteDataArrivesAfterTheBytesAndTakesNoReceive) {
    Pair pair({.caps = FI_MSG | FI_RMA});
    auto& [a, b] = pair;
    std::string memory(1 << 20, 0), out = pattern(memory.size());
    const auto region = b.expose(memory.data(), memory.size(), key);
    must(fi_recv(b.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, &memory));
    must(fi_writedata(a.ep(), out.data(), out.size(), nullptr, 7, 0, 0, key, &out));
    const Entry done = next(a.sent), got = next(b.received);
    EXPECT_EQ(std::tuple(done.op_context, done.flags), std::tuple(&out, FI_RMA | FI_WRITE));
    EXPECT_EQ(got.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    EXPECT_EQ(std::tuple(got.op_context, got.data, got.len), std::tuple(nullptr, 7, out.size()));
    EXPECT_TRUE(memory == out);

    must(fi_writedata(a.ep(), "x", 1, nullptr, 8, 0, 0, key + 1, &out));
    const Entry refused = next(a.sent);
    EXPECT_EQ(std::tuple(refused.op_context, refused.err), std::tuple(&out, FI_EACCES));

    must(fi_inject_writedata(a.ep(), "y", 1, 9, 0, 0, key));
    a.endpoint.reset();
    EXPECT_EQ(next(b.received).data, 9);
    EXPECT_EQ(memory[0], 'y');
}

TEST(Writes, RemoteDataNeedsNoFurtherCallByTheInitiator) {
    const Pair pair;
    const auto& [a, b] = pair;
    std::string memory(300'000, 0), out = pattern(memory.size());
    const auto region = b.expose(memory.data(), memory.size(), key);
    must(fi_writedata(a.ep(), out.data(), out.size(), nullptr, 1, 0, 0, key, nullptr));
    EXPECT_EQ(next(b.received).data, 1);
    EXPECT_TRUE(memory == out);
    must(fi_inject_writedata(a.ep(), "", 1, 2, 0, 0, key));
    EXPECT_EQ(next(b.received).data, 2);
    EXPECT_EQ(memory[0], 0);
}

TEST(Writes, AnEmptyOneNeedsNoRegion) {
    const Pair pair({.caps = FI_RMA});
    const auto& [a, b] = pair;
    const fi_rma_iov nowhere{};
    for (const size_t remote_segments : {0, 1}) {
        const fi_msg_rma write = {.rma_iov = &nowhere, .rma_iov_count = remote_segments, .data = 5};
        for (const uint64_t flags : {uint64_t{0}, uint64_t{FI_REMOTE_CQ_DATA}}) {
            must(fi_writemsg(a.ep(), &write, flags));
            const Entry done = next(a.sent);
            EXPECT_EQ(std::tuple(done.err, done.flags), std::tuple(0, FI_RMA | FI_WRITE));
        }
        const Entry got = next(b.received);
        EXPECT_EQ(std::tuple(got.err, got.data, got.len), std::tuple(0, 5, 0));
        EXPECT_TRUE(is_empty(b.received));
    }
}

TEST(Writes, UnderAutomaticProgressRoomComesWithNoReadOfAQueue) {
    const Pair pair({.progress = FI_PROGRESS_AUTO});
    const auto& [a, b] = pair;
    EXPECT_EQ(a.info->domain_attr->data_progress, FI_PROGRESS_AUTO);
    const uint64_t one = 1, total = 3 * a.info->tx_attr->size;
    uint64_t memory = 0;
    const auto region = b.expose(&memory, sizeof memory, key);
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(patience_ms);
    for (uint64_t posted = 0; posted < total || std::atomic_ref(memory) < total;) {
        ASSERT_LT(std::chrono::steady_clock::now(), deadline);
        if (posted < total && fi_inject_atomic(a.ep(), &one, 1, 0, 0, key, FI_UINT64, FI_SUM) == 0) {
            ++posted;
        } else {
            usleep(100);
        }
    }
}

TEST(Writes, AFullTransmitQueuePushesBack) {
    const Pair pair;
    const auto& [a, b] = pair;
    char memory = 0;
    const auto region = b.expose(&memory, 1, key);
    const size_t size = a.info->tx_attr->size;
    for (size_t i = 0; i < size; ++i) must(fi_inject_write(a.ep(), "x", 1, 0, 0, key));
    EXPECT_EQ(fi_inject_write(a.ep(), "x", 1, 0, 0, key), -FI_EAGAIN);
    EXPECT_EQ(fi_cntr_wait(a.counter.get(), size, patience_ms), 0);
    EXPECT_EQ(fi_inject_write(a.ep(), "x", 1, 0, 0, key), 0);
}

template <typename T>
void expect_atomics(fi_datatype type) {
    const Pair pair;
    const auto& [a, b] = pair;
    T memory = 12, fetched = 0;
    const auto region = b.expose(&memory, sizeof memory, key);
    const auto fetch = [&, ep = a.ep(), &queue = a.sent](fi_op operation, T operand) {
        must(fi_fetch_atomic(ep, &operand, 1, nullptr, &fetched, nullptr, 0, 0, key, type, operation,
                             nullptr));
        EXPECT_EQ(next(queue).flags, FI_ATOMIC | FI_READ);
        return fetched;
    };
    const T three = 3;
    must(fi_inject_atomic(a.ep(), &three, 1, 0, 0, key, type, FI_SUM));
    EXPECT_EQ(fetch(FI_MIN, 9), 15);
    EXPECT_EQ(fetch(FI_MAX, 11), 9);
    EXPECT_EQ(fetch(FI_ATOMIC_WRITE, 6), 11);
    EXPECT_EQ(fetch(FI_LAND, 8), 6);
    EXPECT_EQ(fetch(FI_LXOR, 8), 1);
    EXPECT_EQ(fetch(FI_LOR, 8), 0);
    EXPECT_EQ(fetch(FI_ATOMIC_WRITE, 6), 1);
    EXPECT_EQ(fetch(FI_ATOMIC_READ, 0), 6);
    if constexpr (std::is_integral_v<T>) {
        EXPECT_EQ(fetch(FI_BOR, 3), 6);
        EXPECT_EQ(fetch(FI_BAND, 13), 7);
        EXPECT_EQ(fetch(FI_BXOR, 12), 5);
        for (const T expected : {8, 9}) {
            must(fi_compare_atomic(a.ep(), &three, 1, nullptr, &expected, nullptr, &fetched, nullptr, 0, 0,
                                   key, type, FI_CSWAP, nullptr));
            EXPECT_EQ(next(a.sent).err, 0);
            EXPECT_EQ(fetched, 9);
        }
        EXPECT_EQ(fetch(FI_MIN, -1), 3);
        EXPECT_EQ(fetch(FI_ATOMIC_READ, 0), std::min<T>(3, -1));
    }
}

TEST(Atomics, EveryTypeAndOperation) {
    expect_atomics<int32_t>(FI_INT32);
    expect_atomics<uint32_t>(FI_UINT32);
    expect_atomics<int64_t>(FI_INT64);
    expect_atomics<uint64_t>(FI_UINT64);
    expect_atomics<float>(FI_FLOAT);
    expect_atomics<double>(FI_DOUBLE);
}

TEST(Atomics, FloatsAreComparedByValue) {
    const Pair pair;
    const auto& [a, b] = pair;
    double memory = -0.0, fetched = 1;
    const double zero = 0.0, three = 3;
    const auto region = b.expose(&memory, sizeof memory, key);
    for (const double earlier : {0.0, 3.0}) {
        must(fi_compare_atomic(a.ep(), &three, 1, nullptr, &zero, nullptr, &fetched, nullptr, 0, 0, key,
                               FI_DOUBLE, FI_CSWAP, nullptr));
        EXPECT_EQ(next(a.sent).err, 0);
        EXPECT_EQ(fetched, earlier);
    }
}

TEST(Atomics, TheRestAreRefused) {
    const Pair pair;
    fid_ep* ep = pair.a.ep();
    size_t count = 0;
    EXPECT_EQ(fi_atomicvalid(ep, FI_UINT64, FI_SUM, &count), 0);
    EXPECT_EQ(count, 1);
    EXPECT_EQ(fi_atomicvalid(ep, FI_UINT8, FI_SUM, &count), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_atomicvalid(ep, FI_UINT64, FI_PROD, &count), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_atomicvalid(ep, FI_UINT64, FI_CSWAP, &count), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_atomicvalid(ep, FI_UINT64, FI_ATOMIC_READ, &count), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_fetch_atomicvalid(ep, FI_DOUBLE, FI_BOR, &count), -FI_EOPNOTSUPP);
    EXPECT_EQ(fi_compare_atomicvalid(ep, FI_UINT64, FI_SUM, &count), -FI_EOPNOTSUPP);
    const uint64_t two[2] = {};
    EXPECT_EQ(fi_atomic(ep, two, 2, nullptr, 0, 0, key, FI_UINT64, FI_SUM, nullptr), -FI_EMSGSIZE);
}

}  // namespace
}  // namespace weir::ofi::test
