// Nothing stays grown, and nothing piles up.
#include <dlfcn.h>
#include <malloc.h>
#include <netdb.h>

#include <atomic>
#include <filesystem>

#include "tests/service/rig.hpp"

// NOLINTNEXTLINE(bugprone-reserved-identifier): AddressSanitizer has a heap of its own
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace {
std::atomic<bool> is_name_server_stuck = false;
}

// Names in .invalid never leave the process.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int getaddrinfo(const char* host, const char* service, const addrinfo* hints, addrinfo** found) {
    if (!host || !std::string_view(host).ends_with(".invalid"))
        return reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"))(host, service, hints,
                                                                                         found);
    while (is_name_server_stuck) usleep(1000);
    return EAI_NONAME;
}

namespace weir::test {
namespace {

size_t heap_in_use() {
    if (__sanitizer_get_current_allocated_bytes) return __sanitizer_get_current_allocated_bytes();
    return mallinfo2().uordblks + mallinfo2().hblkhd;
}

TEST(Bursts, TheHeapReturnsToWhatItWas) {
    constexpr uint64_t count = 30'000;
    Job job(2, alone());
    job[0].send(job[1], count, Bytes(8), {.flags = WEIR_DELIVERED}).succeed();
    const Operation outliving = job[1].receive(job[0], count + 1, 8);
    const size_t before = heap_in_use();

    // Receives first and then messages first, in opposite orders, so that both are indexed.
    std::array<char, 100> bytes{};
    const auto receive_all = [&] {
        for (uint64_t tag = count; tag-- > 0;)
            check(
                weir_receive(job[1], job[1].peer(job[0]), tag, bytes.data(), bytes.size(), nullptr, nullptr));
    };
    const auto send_all = [&] {
        for (uint64_t tag = 0; tag < count; ++tag)
            check(
                weir_send(job[0], job[0].peer(job[1]), tag, "message of some length", 22, nullptr, nullptr));
    };
    const auto complete_all = [&](Worker& worker) {
        for (uint64_t done = 0; done < count; ++done) check(next_completion(worker).status);
    };
    receive_all(), send_all();
    EXPECT_GT(heap_in_use(), before + 6 * MiB);  // the receives alone; how many sends wait varies
    complete_all(job[0]), complete_all(job[1]);
    send_all(), complete_all(job[0]);
    receive_all(), complete_all(job[1]);

    eventually([&] {
        return idle(job[0], millisecond), idle(job[1], millisecond), heap_in_use() < before + 2 * MiB;
    });
    job[0].send(job[1], count + 1, pattern(8));
    EXPECT_EQ(outliving.succeed().bytes, pattern(8));
}

// One length runs out of credit for envelopes, and the other of credit for bytes.
TEST(Bursts, ASenderThatNeverPollsHearsOfNewCredit) {
    for (const size_t length : {size_t{8}, KiB}) {
        Job job(2, alone());
        job[0].send(job[1], 0, {}, {.flags = WEIR_DELIVERED}).succeed();
        Operation last;
        for (int message = 0; message < 12'000; ++message) {
            last = job[1].receive(job[0], 1, length);
            job[0].send(job[1], 1, Bytes(length));
            job[1].poll();
        }
        EXPECT_LT(job[0].counter("operations.peak"), 1000U) << length << " bytes";
        last.succeed();
    }
}

TEST(Bursts, FlushesThatTimeOutOnAStoppedPeerLeaveNothing) {
    Responder stopped;
    Job job(1, alone());
    const weir_peer peer = job[0].add(stopped.address);
    EXPECT_TRUE(answers(job[0], peer));
    stopped.stop();
    const uint64_t one = 1;
    const Operation add = job[0].atomic(peer, stopped.key, 64 * KiB,
                                        {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &one});
    for (int flush = 0; flush < 20; ++flush)
        EXPECT_EQ(job[0].flush(WEIR_ANY_PEER, {.timeout_ms = 1}).wait().status, WEIR_ERR_TIMEOUT);
    EXPECT_EQ(job[0].counter("operations.used"), 1u);
    stopped.resume();
    job[0].flush(WEIR_ANY_PEER).succeed();
    EXPECT_TRUE(add.done());
}

TEST(Bursts, ReleasedPeersObeyTheCeilingOfGuests) {
    Job job(1, alone({"MAX_GUESTS=2"}));
    for (int server = 0; server < 8; ++server) {
        const weir_peer peer = job[0].add(job.join().address());
        job[0].send(peer, 0, pattern(8));
        check(weir_peer_release(job[0], peer));
    }
    job.until([&] { return job[0].counter("guests.used") <= 2; });
    for (size_t server = 1; server < job.size(); ++server)
        EXPECT_EQ(job[server].receive(WEIR_ANY_PEER, 0, 8).succeed().bytes, pattern(8));
}

TEST(Bursts, AStuckNameServerCostsFewThreadsAndHoldsUpNoNumber) {
    Job job(1, alone());
    Worker& server = job.join(0, "127.0.0.1:0");
    const auto threads = [] {
        return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
    };
    const auto before = threads();
    is_name_server_stuck = true;
    std::vector<Operation> sends;
    sends.reserve(40);
    for (int name = 0; name < 40; ++name)
        sends.push_back(job[0].send(by_name(job[0], fmt::format("{}.invalid:7", name)), 0, {}));
    job[0].send(by_name(job[0], name_of(server)), 0, {}, {.flags = WEIR_DELIVERED}).succeed();
    EXPECT_LE(threads(), before + 8);
    is_name_server_stuck = false;
    for (const Operation& send : sends) EXPECT_EQ(send.wait().status, WEIR_ERR_UNREACHABLE);
}

}  // namespace
}  // namespace weir::test
