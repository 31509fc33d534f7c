// A receiver reads straight from its neighbour's buffer, which the sender may take back.
#include <sys/syscall.h>

#include "tests/service/filter.hpp"
#include "tests/service/rig.hpp"

namespace {

thread_local size_t bytes_read_by_thread = 0;

}  // namespace

extern "C" ssize_t process_vm_readv(pid_t pid, const iovec* to, unsigned long to_count, const iovec* from,
                                    unsigned long from_count, unsigned long flags) noexcept {
    const ssize_t count = syscall(SYS_process_vm_readv, pid, to, to_count, from, from_count, flags);
    bytes_read_by_thread += std::max<ssize_t>(count, 0);
    return count;
}

namespace weir::test {
namespace {

// With so few connections there are no lanes.
class SingleCopy : public testing::TestWithParam<std::string> {
protected:
    static Settings settings(Settings more = {}) {
        more.push_back(GetParam() == "Cold" ? "MAX_CONNECTIONS=0" : "MAX_CONNECTIONS=4");
        return alone(more);
    }
    static uint64_t bytes_read(const Worker& worker) { return worker.counter("shmem.single_copy_bytes"); }
    static void pass(Job& job, size_t length) {
        const Operation send = job[0].send(job[1], 1, pattern(length));
        EXPECT_TRUE(job[1].receive(job[0], 1, length).succeed().bytes == pattern(length));
        send.succeed();
    }
};

INSTANTIATE_TEST_SUITE_P(On, SingleCopy, testing::Values("Cold", "Connected"),
                         [](const auto& link) { return link.param; });

TEST_P(SingleCopy, MovesALargeMessageUnlessItIsTurnedOff) {
    for (const bool is_on : {true, false}) {
        Job job(2, settings({is_on ? "SINGLE_COPY=yes" : "SINGLE_COPY=no"}));
        pass(job, MiB + 1);
        EXPECT_EQ(bytes_read(job[1]), is_on ? MiB + 1 : 0);
        EXPECT_EQ(job[0].counter("shmem.bytes_sent"), MiB + 1);
    }
}

// Its close could not tell a send that is being read from one that has no receive.
TEST_P(SingleCopy, IsNotOfferedByAWorkerThatWithdraws) {
    Context context(settings());
    Worker sender(context, WEIR_WORKER_WITHDRAWS), receiver(context);
    const Operation send = sender.send(receiver, 1, pattern(MiB));
    EXPECT_TRUE(receiver.receive(sender, 1, MiB).succeed().bytes == pattern(MiB));
    send.succeed();
    EXPECT_EQ(bytes_read(receiver), 0U);
}

TEST_P(SingleCopy, OfAHugeMessageIsSpreadOverPolls) {
    constexpr size_t length = 64 * MiB;
    Job job(2, settings());
    const Operation send = job[0].send(job[1], 1, Bytes(length));
    const Operation receive = job[1].receive(job[0], 1, length);
    size_t most = 0;
    while (!receive.done()) {
        bytes_read_by_thread = 0;
        job.progress();
        most = std::max(most, bytes_read_by_thread);
    }
    EXPECT_GE(most, 4 * MiB);
    EXPECT_LT(most, 9 * MiB);
    succeed({send, receive});
    EXPECT_EQ(bytes_read(job[1]), length);
}

TEST_P(SingleCopy, MayBeRefusedInTheMiddleOfAMessage) {
    isolated([] {
        constexpr size_t length = 96 * MiB;
        Job job(2, settings());
        pass(job, MiB);
        const Bytes sent = pattern(length);
        Bytes received(length);
        const Operation send = job[0].post([&](void* user) {
            return weir_send(job[0], job[0].peer(job[1]), 1, sent.data(), length, user, nullptr);
        });
        job[1].await_message(job[0], 1);
        const Operation receive = job[1].post([&](void* user) {
            return weir_receive(job[1], job[1].peer(job[0]), 1, received.data(), length, user, nullptr);
        });
        refuse({"process_vm_readv"}, EPERM);
        succeed({send, receive});
        EXPECT_TRUE(received == sent);
        const uint64_t before = bytes_read(job[1]);
        pass(job, MiB);
        EXPECT_EQ(bytes_read(job[1]), before);
        EXPECT_EQ(job.total("sessions.resumed"), 0U);
    });
}

// The receiver has the request, and has yet to hear that the buffer is no longer the send's.
TEST_P(SingleCopy, NeverDeliversABufferThatWasTakenBack) {
    constexpr size_t length = 40'000;
    for (const std::string way : {"cancel", "copy", "close"}) {
        Job job(2, settings({"LOG=error"}));
        Bytes buffer = pattern(length);
        const auto options = sized<weir_options>({.flags = way == "copy" ? WEIR_NO_CANCEL : 0});
        const Operation send = job[0].post([&](void* user) {
            return weir_send(job[0], job[0].peer(job[1]), 1, buffer.data(), length, user, &options);
        });
        const uint64_t claim = job[1].await_message(job[0], 1, {.flags = WEIR_CLAIM}).claim;
        job[1].away = true;
        if (way == "cancel") send.cancel();
        way == "close" ? void(job[0].close(0)) : void(send.wait());
        std::ranges::fill(buffer, 0);

        Bytes received(length);
        const iovec place{received.data(), length};
        job[1].away = false;
        const Completion end = job[1]
                                   .post([&](void* user) {
                                       return weir_receive_claimed(job[1], claim, &place, 1, user, nullptr);
                                   })
                                   .wait();
        EXPECT_EQ(end.status == WEIR_OK, way == "copy") << way;
        EXPECT_TRUE(end.status != WEIR_OK || received == pattern(length)) << way;
    }
}

}  // namespace
}  // namespace weir::test
