// Messages, their completions, and waiting for them.
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <thread>

#include "fixture.hpp"
#include "plugin-api/ofi/abi.hpp"

namespace weir::ofi::test {
namespace {

constexpr size_t sizes[] = {0, 8, 129, 5000, 300'000};

Entry peek(const Node& node, uint64_t tag, uint64_t flags, fi_context* context = nullptr) {
    const fi_msg_tagged message = {.addr = FI_ADDR_UNSPEC, .tag = tag, .context = context};
    must(fi_trecvmsg(node.ep(), &message, FI_PEEK | flags));
    return next(node.received);
}

void await_message(const Node& node, uint64_t tag) {
    while (peek(node, tag, 0).err == FI_ENOMSG) std::this_thread::yield();
}

TEST(Messages, ACompletionDescribesItsMessage) {
    const Pair pair({.caps = FI_TAGGED | FI_SOURCE});
    const auto& [a, b] = pair;
    for (const size_t size : sizes) {
        std::string out = pattern(size), in(size, 0);
        must(fi_trecv(b.ep(), in.data(), size, nullptr, FI_ADDR_UNSPEC, 0x1200, 0xff, &in));
        must(fi_tsenddata(a.ep(), out.data(), size, nullptr, ~size, 0, 0x1234, &out));
        const Entry got = next(b.received), done = next(a.sent);
        EXPECT_EQ(got.op_context, &in);
        EXPECT_EQ(got.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
        EXPECT_EQ(std::tuple(got.err, got.len, got.data, got.tag, got.source),
                  std::tuple(0, size, ~size, 0x1234, 0));
        EXPECT_EQ(in, out);
        EXPECT_EQ(done.op_context, &out);
        EXPECT_EQ(done.flags, FI_TAGGED | FI_SEND);
    }
    EXPECT_EQ(fi_cntr_read(a.counter.get()), std::size(sizes));
}

TEST(Messages, ASourceIsKnownOnlyWhileItIsInTheTable) {
    const Node a, b({.caps = FI_MSG | FI_SOURCE});
    a.insert(b.address());
    const auto source = [&] {
        must(fi_recv(b.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr));
        must(fi_inject(a.ep(), nullptr, 0, 0));
        return next(b.received).source;
    };
    EXPECT_EQ(source(), FI_ADDR_NOTAVAIL);
    b.insert(b.address());
    fi_addr_t index = b.insert(a.address());
    EXPECT_EQ(source(), index);
    must(fi_av_remove(b.addresses.get(), &index, 1, 0));
    EXPECT_EQ(source(), FI_ADDR_NOTAVAIL);
}

TEST(Messages, TaggedAndUntaggedNeverMatchAndADirectedReceiveKeepsToItsPeer) {
    const Pair pair;
    const auto& [a, b] = pair;
    char from_self = 0, tagged = 0, untagged = 0;
    must(fi_inject(a.ep(), "u", 1, 0));
    must(fi_tinject(a.ep(), "t", 1, 0, 0));
    await_message(b, 0);  // so the sender is a guest when it is first addressed
    must(fi_trecv(b.ep(), &from_self, 1, nullptr, b.insert(b.address()), 0, ~0ULL, nullptr));
    must(fi_trecv(b.ep(), &tagged, 1, nullptr, 0, 0, ~0ULL, nullptr));
    must(fi_recv(b.ep(), &untagged, 1, nullptr, 0, nullptr));
    EXPECT_EQ(next(b.received).flags, FI_TAGGED | FI_RECV);
    EXPECT_EQ(next(b.received).flags, FI_MSG | FI_RECV);
    EXPECT_EQ(std::tuple(from_self, tagged, untagged), std::tuple(0, 't', 'u'));
}

TEST(Messages, TaggedReceivesAloneMayBeDirected) {
    const Pair pair({.caps = FI_MSG | FI_TAGGED | tagged_directed_receive});
    const auto& [a, b] = pair;
    const fi_addr_t self = b.insert(b.address());
    int from_self = 0, from_a = 0, from_anyone = 0;
    must(fi_trecv(b.ep(), nullptr, 0, nullptr, self, 1, 0, &from_self));
    must(fi_trecv(b.ep(), nullptr, 0, nullptr, 0, 1, 0, &from_a));
    must(fi_recv(b.ep(), nullptr, 0, nullptr, self, &from_anyone));
    must(fi_tinject(a.ep(), nullptr, 0, 0, 1));
    must(fi_inject(a.ep(), nullptr, 0, 0));
    EXPECT_EQ(next(b.received).op_context, &from_a);
    EXPECT_EQ(next(b.received).op_context, &from_anyone);
}

TEST(Messages, AtTheCeilingOfOperationsACallIsToBeTriedAgain) {
    setenv("WEIR_MAX_OPERATIONS", "1024", 1);
    const Pair pair({.caps = FI_TAGGED});
    unsetenv("WEIR_MAX_OPERATIONS");
    const auto& [a, b] = pair;
    const auto receive = [ep = b.ep()] { return fi_trecv(ep, nullptr, 0, nullptr, 0, 1, 0, nullptr); };
    for (size_t i = 0; i < b.info->rx_attr->size; ++i) must(receive());
    EXPECT_EQ(receive(), -FI_EAGAIN);
    EXPECT_EQ(fi_tsend(b.ep(), nullptr, 0, nullptr, 0, 1, nullptr), -FI_EAGAIN);
    must(fi_tinject(a.ep(), nullptr, 0, 0, 1));
    EXPECT_EQ(next(b.received).err, 0);
    EXPECT_EQ(receive(), 0);
}

TEST(Messages, VectorsAreGatheredAndScattered) {
    const Pair pair;
    const auto& [a, b] = pair;
    std::string out = pattern(100'000), in(out.size(), 0);
    const iovec from[] = {{&out[0], 7}, {&out[7], 0}, {&out[7], out.size() - 7}};
    const iovec to[] = {{&in[0], 60'000}, {&in[60'000], 40'000}};
    must(fi_sendv(a.ep(), from, nullptr, 3, 0, nullptr));
    must(fi_recvv(b.ep(), to, nullptr, 2, 0, nullptr));
    EXPECT_EQ(next(b.received).len, out.size());
    EXPECT_EQ(next(a.sent).err, 0);
    EXPECT_EQ(in, out);
}

TEST(Messages, AFailureKeepsItsPlaceAndSaysWhatWasCut) {
    const Pair pair;
    const auto& [a, b] = pair;
    char in[3][4];
    for (auto& buffer : in) must(fi_trecv(b.ep(), buffer, 4, nullptr, 0, 5, 0, buffer));
    for (const size_t size : {4, 10, 2}) must(fi_tinjectdata(a.ep(), "0123456789", size, 77, 0, 5));
    EXPECT_EQ(next(b.received).op_context, in[0]);
    const Entry cut = next(b.received);
    EXPECT_EQ(cut.op_context, in[1]);
    EXPECT_EQ(std::tuple(cut.err, cut.len, cut.olen, cut.data, cut.tag), std::tuple(FI_ETRUNC, 4, 6, 77, 5));
    EXPECT_STRNE(fi_cq_strerror(b.received.get(), cut.prov_errno, cut.err_data, nullptr, 0), "");
    EXPECT_EQ(next(b.received).op_context, in[2]);
    EXPECT_EQ(fi_tinject(a.ep(), pattern(129).data(), 129, 0, 5), -FI_EINVAL);
}

TEST(Messages, EachFormatFillsItsOwnEntriesAlone) {
    for (const auto& [format, words] : {std::pair{FI_CQ_FORMAT_CONTEXT, 1},
                                        {FI_CQ_FORMAT_MSG, 3},
                                        {FI_CQ_FORMAT_DATA, 5},
                                        {FI_CQ_FORMAT_TAGGED, 6}}) {
        const Node node({.format = format});
        const fi_addr_t self = node.insert(node.address());
        char contexts[3];
        for (char& context : contexts) must(fi_send(node.ep(), nullptr, 0, nullptr, self, &context));
        std::array<void*, 13> entries;
        entries.fill(&entries);
        ASSERT_EQ(fi_cq_sread(node.sent.get(), entries.data(), 2, nullptr, patience_ms), 2);
        EXPECT_EQ(std::tuple(entries[0], entries[words]), std::tuple(&contexts[0], &contexts[1]));
        EXPECT_EQ(entries[2 * words], &entries);
        EXPECT_EQ(next(node.sent).op_context, &contexts[2]);
    }
}

TEST(Messages, PeekClaimAndDiscard) {
    const Pair pair;
    const auto& [a, b] = pair;
    for (const size_t size : sizes) {
        std::string out = pattern(size), in(size, 0);
        EXPECT_EQ(peek(b, 1, 0).err, FI_ENOMSG);
        for (const uint64_t tag : {1, 2, 3})
            must(fi_tsenddata(a.ep(), out.data(), size, nullptr, 9, 0, tag, nullptr));
        await_message(b, 3);
        fi_context kept, dropped;
        const Entry found = peek(b, 1, FI_CLAIM, &kept);
        EXPECT_EQ(std::tuple(found.err, found.len, found.data, found.tag), std::tuple(0, size, 9, 1));
        EXPECT_EQ(peek(b, 2, FI_CLAIM, &dropped).err, 0);
        EXPECT_EQ(peek(b, 3, FI_DISCARD).err, 0);
        for (const uint64_t tag : {1, 2, 3}) EXPECT_EQ(peek(b, tag, 0).err, FI_ENOMSG);

        const iovec segment = {in.data(), size};
        fi_msg_tagged message = {.msg_iov = &segment, .iov_count = 1, .context = &dropped};
        must(fi_trecvmsg(b.ep(), &message, FI_CLAIM | FI_DISCARD));
        EXPECT_EQ(next(b.received).err, 0);
        EXPECT_EQ(in, std::string(size, 0));
        message.context = &kept;
        must(fi_trecvmsg(b.ep(), &message, FI_CLAIM));
        EXPECT_EQ(next(b.received).len, size);
        EXPECT_EQ(in, out);
        for (int i = 0; i < 3; ++i) EXPECT_EQ(next(a.sent).err, 0);
    }
}

TEST(Messages, AMultiReceiveBufferIsPackedAndThenReleased) {
    for (const uint64_t reported : {uint64_t{FI_COMPLETION}, uint64_t{0}}) {
        const Pair pair({.binding = FI_SELECTIVE_COMPLETION});
        const auto& [a, b] = pair;
        const size_t least = 8;
        must(fi_setopt(&b.ep()->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least));
        char buffer[30];
        const iovec segment = {buffer, sizeof buffer};
        const fi_msg message = {
            .msg_iov = &segment, .iov_count = 1, .addr = FI_ADDR_UNSPEC, .context = buffer};
        must(fi_recvmsg(b.ep(), &message, FI_MULTI_RECV | reported));
        for (const char* text : {"1st text", "2nd text", "3rd text"}) must(fi_inject(a.ep(), text, 8, 0));
        for (int i = 0; reported && i < 2; ++i) {
            const Entry entry = next(b.received);
            EXPECT_EQ(std::tuple(entry.flags, entry.buf), std::tuple(FI_MSG | FI_RECV, buffer + 8 * i));
        }
        Entry last = next(b.received);
        if (!(last.flags & FI_MULTI_RECV)) last = next(b.received);
        EXPECT_TRUE(last.flags & FI_MULTI_RECV);
        EXPECT_EQ(std::string(buffer, 24), "1st text2nd text3rd text");
    }
}

TEST(Messages, SelectiveCompletionStillCounts) {
    const Pair pair({.binding = FI_SELECTIVE_COMPLETION});
    const Node& a = pair.a;
    int marked = 0;
    const fi_msg message = {.context = &marked};
    must(fi_send(a.ep(), "x", 1, nullptr, 0, nullptr));
    must(fi_inject(a.ep(), "x", 1, 0));
    must(fi_sendmsg(a.ep(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE));
    EXPECT_EQ(next(a.sent).op_context, &marked);
    EXPECT_EQ(fi_cntr_wait(a.counter.get(), 3, patience_ms), 0);
    EXPECT_EQ(fi_cntr_wait(a.counter.get(), 4, 0), -FI_ETIMEDOUT);
    EXPECT_TRUE(is_empty(a.sent));
}

TEST(Messages, MatchCompleteWaitsForTheReceive) {
    const Pair pair({.transmit_flags = FI_MATCH_COMPLETE});
    const auto& [a, b] = pair;
    must(fi_tsend(a.ep(), nullptr, 0, nullptr, 0, 4, nullptr));
    await_message(b, 4);
    EXPECT_TRUE(is_empty(a.sent));
    must(fi_trecv(b.ep(), nullptr, 0, nullptr, 0, 4, 0, nullptr));
    EXPECT_EQ(next(a.sent).err, 0);
}

TEST(Messages, ACancelNeverLosesAMatchedMessage) {
    const Pair pair;
    const auto& [a, b] = pair;
    std::string out = pattern(1 << 22), in(out.size(), 0);
    must(fi_trecv(b.ep(), in.data(), in.size(), nullptr, 0, 1, 0, &in));
    must(fi_cancel(&b.ep()->fid, &in));
    EXPECT_EQ(next(b.received).err, FI_ECANCELED);

    must(fi_tsend(a.ep(), out.data(), out.size(), nullptr, 0, 1, nullptr));
    await_message(b, 1);
    must(fi_trecv(b.ep(), in.data(), in.size(), nullptr, 0, 1, 0, &in));
    must(fi_cancel(&b.ep()->fid, &in));
    EXPECT_EQ(next(b.received).err, 0);
    EXPECT_EQ(next(a.sent).err, 0);
    EXPECT_TRUE(in == out);
}

TEST(Peers, OneThatClosesDeliversItsInjectsAndFailsNoReceive) {
    Pair pair;
    auto& [a, b] = pair;
    int never_sent = 0;
    must(fi_trecv(b.ep(), nullptr, 0, nullptr, 0, 1, 0, &never_sent));
    must(fi_tinject(a.ep(), nullptr, 0, 0, 2));
    a.endpoint.reset();
    must(fi_trecv(b.ep(), nullptr, 0, nullptr, 0, 2, 0, nullptr));
    EXPECT_EQ(next(b.received).tag, 2);

    // Once a send has failed, the closing is certainly known.
    const fi_msg message = {};
    must(fi_sendmsg(b.ep(), &message, FI_DELIVERY_COMPLETE));
    EXPECT_NE(next(b.sent).err, 0);
    EXPECT_EQ(peek(b, 1, 0).err, FI_ENOMSG);
    must(fi_cancel(&b.ep()->fid, &never_sent));
    EXPECT_EQ(next(b.received).err, FI_ECANCELED);
}

TEST(Peers, OneThatClosesDiscardsItsUnmatchedSends) {
    Pair pair({.transmit_flags = FI_MATCH_COMPLETE});
    auto& [a, b] = pair;
    const std::string out = pattern(1 << 22);
    must(fi_tsend(a.ep(), out.data(), out.size(), nullptr, 0, 1, nullptr));
    must(fi_tinject(a.ep(), nullptr, 0, 0, 2));
    await_message(b, 1);
    const auto start = std::chrono::steady_clock::now();
    a.endpoint.reset();
    EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(15));
    EXPECT_EQ(peek(b, 1, 0).err, FI_ENOMSG);
    EXPECT_EQ(peek(b, 2, 0).err, 0);
}

TEST(Peers, OneThatClosesRightAfterItsReceiveFailsNoSend) {
    for (const size_t size : sizes) {
        Pair pair({.transmit_flags = FI_DELIVERY_COMPLETE});
        auto& [a, b] = pair;
        std::string out = pattern(size), in(size, 0);
        must(fi_recv(b.ep(), in.data(), size, nullptr, 0, nullptr));
        must(fi_send(a.ep(), out.data(), size, nullptr, 0, nullptr));
        EXPECT_EQ(next(b.received).err, 0);
        b.endpoint.reset();
        EXPECT_EQ(next(a.sent).err, 0);
    }
}

// A node in a process of its own.
struct Remote {
    explicit Remote(const std::function<void(const Node&)>& prepare = [](const Node&) {}) {
        int channel[2];
        must(pipe(channel));
        pid = fork();
        if (pid == 0) {
            const Node node;
            prepare(node);
            if (write(channel[1], node.address().data(), sizeof(Address)) > 0) pause();
            _exit(1);
        }
        EXPECT_EQ(read(channel[0], address.data(), address.size()), address.size());
        for (const int descriptor : channel) close(descriptor);
    }
    void send(int signal) const {
        kill(pid, signal);
        waitpid(pid, nullptr, WUNTRACED);
    }

    pid_t pid;
    Address address;
};

TEST(Peers, AClientThatIsStoppedInALargeMessageLeavesAServiceItsReceive) {
    const std::string upload = pattern(1 << 20);
    const Node service({.node = "127.0.0.1"});
    const Remote client([&](const Node& node) {
        node.insert(service.address());
        must(fi_send(node.ep(), upload.data(), upload.size(), nullptr, 0, nullptr));
        must(fi_tinject(node.ep(), nullptr, 0, 0, 1));
    });
    must(fi_trecv(service.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
    EXPECT_EQ(next(service.received).err, 0);
    must(fi_tinject(service.ep(), nullptr, 0, service.insert(client.address), 2));
    client.send(SIGSTOP);

    std::string buffer(upload.size(), 0);
    const auto serve = [&] {
        must(fi_recv(service.ep(), buffer.data(), buffer.size(), nullptr, FI_ADDR_UNSPEC, nullptr));
        const size_t length = next(service.received).len;
        return buffer.substr(0, length);
    };
    const Node other;
    must(fi_inject(other.ep(), "request", 7, other.insert(service.address())));
    EXPECT_EQ(serve(), "request");
    kill(client.pid, SIGCONT);
    EXPECT_TRUE(serve() == upload);
    client.send(SIGKILL);
}

TEST(Peers, OneThatAServiceInsertedFirstMaySendMoreThanAClientsShare) {
    constexpr size_t past_share = 40'000;
    const Node service({.node = "127.0.0.1"}), member;
    service.insert(member.address());
    member.insert(service.address());
    must(fi_trecv(service.ep(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, 1, 0, nullptr));
    for (size_t sent = 0; sent <= past_share; ++sent)
        must(fi_tsend(member.ep(), nullptr, 0, nullptr, 0, sent == past_share, nullptr));
    EXPECT_EQ(next(service.received).err, 0);
}

TEST(Peers, OneThatIsKilledFailsItsReceives) {
    const Remote remote;
    const Node node({.transmit_flags = FI_DELIVERY_COMPLETE});
    node.insert(remote.address);
    must(fi_send(node.ep(), nullptr, 0, nullptr, 0, nullptr));
    EXPECT_EQ(next(node.sent).err, 0);
    must(fi_recv(node.ep(), nullptr, 0, nullptr, 0, nullptr));
    remote.send(SIGKILL);
    const Entry failure = next(node.received);
    EXPECT_EQ(failure.err, FI_ECONNRESET);
    const std::string sentence =
        fi_cq_strerror(node.received.get(), failure.prov_errno, failure.err_data, nullptr, 0);
    EXPECT_NE(sentence.find(std::to_string(remote.pid)), std::string::npos) << sentence;
}

TEST(Peers, OneThatDiesWithAMessageUnreadFailsOneReadOfEachQueue) {
    const Remote remote;
    const Node node({.transmit_flags = FI_DELIVERY_COMPLETE});
    node.insert(remote.address);
    must(fi_send(node.ep(), nullptr, 0, nullptr, 0, nullptr));
    EXPECT_EQ(next(node.sent).err, 0);
    remote.send(SIGSTOP);
    must(fi_inject(node.ep(), nullptr, 0, 0));
    remote.send(SIGKILL);
    for (const auto* queue : {&node.sent, &node.received}) {
        fi_cq_tagged_entry entry;
        EXPECT_EQ(fi_cq_sread(queue->get(), &entry, 1, nullptr, patience_ms), -FI_ECONNABORTED);
        EXPECT_TRUE(is_empty(*queue));
    }
}

TEST(Peers, OneThatIsNeverReachedFailsItsReceives) {
    const Remote remote;
    remote.send(SIGKILL);
    const Node node;
    node.insert(remote.address);
    must(fi_recv(node.ep(), nullptr, 0, nullptr, 0, nullptr));
    EXPECT_EQ(next(node.received).err, FI_EHOSTUNREACH);
}

TEST(Waiting, ATimeoutOrASignalEndsAnEmptyWait) {
    const Node node;
    fi_cq_tagged_entry entry;
    EXPECT_EQ(fi_cq_sread(node.received.get(), &entry, 1, nullptr, 5), -FI_EAGAIN);
    std::thread sleeper(
        [&] { EXPECT_EQ(fi_cq_sread(node.received.get(), &entry, 1, nullptr, -1), -FI_EAGAIN); });
    EXPECT_EQ(fi_cq_signal(node.received.get()), 0);
    sleeper.join();
}

TEST(Waiting, AFailureThatWasClearedEndsNoWait) {
    const Node node;
    fid_cntr* counter = node.counter.get();
    must(fi_cntr_adderr(counter, 1));
    EXPECT_EQ(fi_cntr_wait(counter, 1, 0), -FI_EAVAIL);
    must(fi_cntr_seterr(counter, 0));
    EXPECT_EQ(fi_cntr_wait(counter, 1, 0), -FI_ETIMEDOUT);
    must(fi_cntr_adderr(counter, 1));
    EXPECT_EQ(fi_cntr_wait(counter, 1, 0), -FI_EAVAIL);
}

TEST(Waiting, TheDescriptorStirsEvenIfAnotherQueueIsReadFirst) {
    const Pair pair;
    const auto& [a, b] = pair;
    pollfd wait = {.events = POLLIN};
    fid_t queue = &b.received->fid;
    must(fi_control(queue, FI_GETWAIT, &wait.fd));
    for (int round = 0; round < 200; ++round) {
        must(fi_recv(b.ep(), nullptr, 0, nullptr, 0, nullptr));
        while (fi_trywait(b.fabric.get(), &queue, 1) != 0) ASSERT_TRUE(is_empty(b.received));
        must(fi_send(a.ep(), nullptr, 0, nullptr, 0, nullptr));
        EXPECT_EQ(next(a.sent).err, 0);
        ASSERT_TRUE(round % 2 == 0 || is_empty(b.sent));
        ASSERT_EQ(poll(&wait, 1, patience_ms), 1);
        EXPECT_EQ(next(b.received).err, 0);
    }
}

TEST(Waiting, ThreadsShareAnEndpointAndNoneSleepsThroughItsEvent) {
    constexpr int lanes = 3, rounds = 500;
    const Pair pair;
    std::vector<std::thread> threads;
    for (int lane = 0; lane < lanes; ++lane) {
        for (const Node* node : {&pair.a, &pair.b}) {
            threads.emplace_back([node] {
                for (uint64_t round = 1; round <= rounds; ++round) {
                    must(fi_recv(node->ep(), nullptr, 0, nullptr, 0, nullptr));
                    must(fi_send(node->ep(), nullptr, 0, nullptr, 0, nullptr));
                    EXPECT_EQ(fi_cntr_wait(node->counter.get(), round, patience_ms), 0);
                    EXPECT_EQ(next(node->received).flags, FI_MSG | FI_RECV);
                    EXPECT_EQ(next(node->sent).flags, FI_MSG | FI_SEND);
                }
            });
        }
    }
    for (std::thread& thread : threads) thread.join();
    EXPECT_EQ(fi_cntr_read(pair.a.counter.get()), lanes * rounds);
}

}  // namespace
}  // namespace weir::ofi::test
