// Neighbours that stop or die inside a shared inbox.
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "shmem/layout.hpp"
#include "tests/service/rig.hpp"

namespace weir::test {
namespace {

const Settings cold = {"MAX_CONNECTIONS=0", "LOG=error"};

// Sends a message, and then takes a signal halfway through writing a second: its buffer runs into a page that
// cannot be read until the signal has been dealt with.
class InterruptedWriter : public Child {
public:
    InterruptedWriter(const Worker& reader, int signal, size_t length)
        : Child([&](Channel& parent) { run(reader.address(), signal, length, parent); }) {}

private:
    static void run(const weir_address& reader, int signal, size_t length, Channel& parent) {
        static const size_t page = getpagesize();
        static auto* const pages = static_cast<uint8_t*>(
            mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        static const int interruption = signal;
        uint8_t* const buffer = pages + page - length / 2;
        std::ranges::copy(pattern(length, 2), buffer);
        mprotect(pages + page, page, PROT_NONE);
        std::ignore = std::signal(SIGSEGV, [](int) {
            std::ignore = raise(interruption);
            mprotect(pages + page, page, PROT_READ);
        });

        Context context(alone(cold));
        Worker worker(context);
        const weir_peer peer = worker.add(reader);
        worker.send(peer, 0, {}, {.flags = WEIR_DELIVERED}).succeed();
        worker.send(peer, 1, pattern(length, 1)).succeed();
        parent.tell(true);
        worker.post([&](void* user) { return weir_send(worker, peer, 2, buffer, length, user, nullptr); })
            .succeed();
        check(worker.close());
    }
};

// The parameter is the length of the writers' messages.
struct SharedInbox : testing::TestWithParam<size_t> {
    void expect_message(uint64_t tag) {
        EXPECT_EQ(reader.receive(WEIR_ANY_PEER, tag, GetParam()).succeed().bytes, pattern(GetParam(), tag));
    }

    Responder healthy{{.settings = alone(cold)}};
    Context context{alone(cold)};
    Worker reader{context};
    const weir_peer peer = reader.add(healthy.address);
};

INSTANTIATE_TEST_SUITE_P(In, SharedInbox, testing::Values(64, 400),
                         [](const auto& length) { return length.index == 0 ? "Cells" : "LargeBlocks"; });

TEST_P(SharedInbox, StoppedWritersHoldUpNobodyAndLoseNothing) {
    std::deque<InterruptedWriter> writers;
    for (int count = 0; count < 8; ++count) {
        InterruptedWriter& writer = writers.emplace_back(reader, SIGSTOP, GetParam());
        expect_message(1);
        siginfo_t stop{};
        ASSERT_EQ(waitid(P_PID, writer.pid(), &stop, WSTOPPED), 0);
        EXPECT_TRUE(answers(reader, peer, 12'000));
    }
    idle(reader, 400 * millisecond);  // their blocks are swept, and must stay theirs
    for (InterruptedWriter& writer : writers) {
        EXPECT_TRUE(answers(reader, peer, 12'000));
        writer.resume();
        expect_message(2);
        EXPECT_EQ(writer.wait(), 0);
    }
}

TEST_P(SharedInbox, MoreWritersAreKilledInItThanItHasBlocks) {
    const size_t blocks_at_stake = GetParam() < sizeof(shmem::Inbox::Cell) ? 1 : shmem::Inbox::block_count;
    for (size_t count = 0; count < blocks_at_stake + 8; ++count) {
        InterruptedWriter writer(reader, SIGKILL, GetParam());
        expect_message(1);
        ASSERT_EQ(writer.wait(), 128 + SIGKILL);
        ASSERT_TRUE(answers(reader, peer));
    }
    weir_message half = sized<weir_message>();
    EXPECT_EQ(weir_probe(reader, WEIR_ANY_PEER, 2, &half, nullptr), WEIR_ERR_NOT_FOUND);
}

}  // namespace
}  // namespace weir::test
