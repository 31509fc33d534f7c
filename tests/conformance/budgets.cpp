// Load past each ceiling slows the job and loses nothing. The rig checks the peaks.
#include <fmt/format.h>

#include <cstring>
#include <map>

#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

weir_options numbered(uint64_t number) { return {.flags = WEIR_WITH_DATA, .data = number}; }

size_t mixed_size(size_t number) {
    constexpr size_t sizes[]{8, 40'000, 0, 129, 5000, 17, 150'000};
    return sizes[number % std::size(sizes)];
}

using Queues = Pair;

TEST_F(Queues, ManyPostedReceivesMatchInAnyOrder) {
    const size_t count = depth(b, 30'000);
    std::vector<Operation> receives;
    for (size_t tag = 0; tag < count; ++tag) receives.push_back(b.receive(a, tag, 8));
    for (size_t tag = count; tag-- > 0;) a.send(b, tag, pattern(8, tag));
    for (size_t tag = 0; tag < count; ++tag) ASSERT_EQ(receives[tag].succeed().bytes, pattern(8, tag));
}

TEST_F(Queues, TheLastOfManySendsIsReceivedFirst) {
    const size_t count = depth(b, 100'000);
    std::vector<Operation> sends;
    for (size_t tag = 0; tag < count; ++tag) sends.push_back(a.send(b, tag, pattern(8, tag)));
    for (size_t tag = count; tag-- > 0;) ASSERT_EQ(b.receive(a, tag, 8).succeed().bytes, pattern(8, tag));
    succeed(sends);
    EXPECT_GE(b.counter("envelopes.peak"), count - 1);
    EXPECT_EQ(b.counter("envelopes.used"), 0U);
}

TEST_F(Queues, AProbeAloneReachesTheLastOfManySends) {
    const size_t count = depth(b, 1000);
    for (size_t tag = 0; tag < count; ++tag) a.send(b, tag, {});
    EXPECT_EQ(b.await_message(WEIR_ANY_PEER, count - 1).tag, count - 1);
}

TEST(Budgets, PayloadsBeyondTheUnexpectedBudgetStayAtTheSender) {
    Rig job({.settings = unless_set("MAX_UNEXPECTED", "256K")});
    std::vector<Operation> sends;
    for (size_t i = 0; i < 200; ++i) sends.push_back(job[0].send(job[1], 1, pattern(4000, i)));
    round_trip(job[0], job[1]);
    EXPECT_EQ(job[1].counter("envelopes.used"), sends.size());
    for (size_t i = 0; i < sends.size(); ++i) {
        ASSERT_EQ(job[1].receive(job[0], 1, 4000).succeed().bytes, pattern(4000, i));
    }
    succeed(sends);
    EXPECT_EQ(job[1].counter("unexpected.used"), 0U);
}

TEST(Budgets, AHeldSenderGoesOnOnceThereIsRoomForMany) {
    constexpr size_t mark = 1024;
    Rig job({.settings = {fmt::format("MAX_ENVELOPES={}", 64 * mark), "MAX_OPERATIONS=4096"}});
    const auto waiting = [&] { return job[1].counter("envelopes.used"); };
    const auto take_down_to = [&](size_t level) {
        for (size_t left = waiting(); left > level; --left) job[1].receive(job[0], 1, 0).succeed();
    };
    for (size_t i = 0; i < 2 * mark; ++i) job[0].send(job[1], 1, {});
    job.until([&] { return waiting() >= mark; });
    take_down_to(mark - 8);
    for (int turn = 0; turn < 1000; ++turn) job[0].progress();
    EXPECT_EQ(waiting(), mark - 8);
    take_down_to(mark - mark / 8);
    job.until([&] { return waiting() >= mark; });
}

TEST(Budgets, AtTheEnvelopeCeilingAReceiveFailsNamingTheSenderAndNothingIsLost) {
    Rig job({.settings = {"MAX_ENVELOPES=1024", "MAX_OPERATIONS=4096"}});
    Worker& sender = job[0];
    Worker& receiver = job[1];
    const size_t count = 1500;
    std::vector<Operation> sends;
    for (size_t i = 0; i < count; ++i) sends.push_back(sender.send(receiver, 1, pattern(8, i)));
    sends.push_back(sender.send(receiver, 2, pattern(8)));

    auto info = sized<weir_peer_info>();
    check(weir_peer_query(receiver, receiver.peer(sender), &info));
    for (const Peer from : {Peer(sender), Peer(WEIR_ANY_PEER)}) {
        const Completion stuck = receiver.receive(from, 2, 8).wait();
        EXPECT_EQ(stuck.status, WEIR_ERR_LIMIT);
        EXPECT_TRUE(mentions(stuck.why, "WEIR_MAX_ENVELOPES"));
        EXPECT_TRUE(mentions(stuck.why, fmt::format("{:x}", info.incarnation)));
    }
    for (size_t i = 0; i < count; ++i)
        ASSERT_EQ(receiver.receive(sender, 1, 8).succeed().bytes, pattern(8, i));
    EXPECT_EQ(receiver.receive(sender, 2, 8).succeed().bytes, pattern(8));
    succeed(sends);
}

TEST(Budgets, AnOperationPastTheCeilingIsRefusedByName) {
    Rig job({.workers = 1, .settings = {"MAX_OPERATIONS=1024"}});
    Worker& worker = job[0];
    std::vector<Operation> receives;
    for (size_t tag = 0; tag < 1024; ++tag) receives.push_back(worker.receive(WEIR_ANY_PEER, tag, 0));
    EXPECT_EQ(weir_receive(worker, WEIR_ANY_PEER, 0, nullptr, 0, nullptr, nullptr), WEIR_ERR_LIMIT);
    EXPECT_TRUE(mentions(weir_last_error(), "WEIR_MAX_OPERATIONS"));
    receives[0].cancel();
    EXPECT_EQ(receives[0].wait().status, WEIR_ERR_CANCELED);
    EXPECT_NO_THROW(worker.receive(WEIR_ANY_PEER, 0, 0));
}

TEST(Budgets, ASmallSendPastTheCeilingIsRefusedToo) {
    Rig job({.settings = {"MAX_OPERATIONS=1024"}});
    round_trip(job[0], job[1]);
    for (size_t tag = 0; tag < 1024; ++tag) job[0].receive(WEIR_ANY_PEER, tag, 0);
    EXPECT_EQ(weir_send(job[0], job[0].peer(job[1]), 0, nullptr, 0, nullptr, nullptr), WEIR_ERR_LIMIT);
}

// Each message in a WEIR_MULTIPLE buffer takes an operation of its own.
struct NearlyFull : testing::Test {
    void leave_room_for(size_t operations) {
        for (size_t i = operations; i < 1024; ++i) b.receive(WEIR_ANY_PEER, 9, 0);
    }
    Operation receive_many() { return b.receive(a, 1, KiB, {.flags = WEIR_MULTIPLE}); }

    Rig job{{.settings = {"MAX_OPERATIONS=1024"}}};
    Worker& a = job[0];
    Worker& b = job[1];
};

TEST_F(NearlyFull, AMultipleReceiveIsGivenBackAndLeavesTheMessageThatArrives) {
    leave_room_for(1);
    const Operation many = receive_many();
    a.send(b, 1, pattern(8));
    job.until([&] { return many.done() || !many.parts().empty(); });
    ASSERT_TRUE(many.parts().empty());
    EXPECT_TRUE(many.succeed().flags & WEIR_NO_MESSAGE);
    EXPECT_EQ(b.receive(a, 1, 8).succeed().bytes, pattern(8));
}

TEST_F(NearlyFull, AMultipleReceiveTakesTheWaitingMessagesThatFitAndLeavesTheRest) {
    const size_t sent = 5;
    const size_t fitting = 3;
    for (size_t i = 0; i < sent; ++i) a.send(b, 1, pattern(8, i));
    round_trip(a, b);
    leave_room_for(1 + fitting);
    const Operation many = receive_many();
    job.until([&] { return many.done() || many.parts().size() > fitting; });
    ASSERT_TRUE(many.done());
    const Completion& last = many.succeed();
    ASSERT_EQ(many.parts().size() + !(last.flags & WEIR_NO_MESSAGE), fitting);
    for (size_t i = 0; i < fitting; ++i)
        EXPECT_EQ(std::memcmp(&last.bytes[8 * i], pattern(8, i).data(), 8), 0);
    for (size_t i = fitting; i < sent; ++i) EXPECT_EQ(b.receive(a, 1, 8).succeed().bytes, pattern(8, i));
}

TEST(Budgets, ASlowReceiverHoldsAFloodBack) {
    Rig job({.settings = unless_set("MAX_ENVELOPES", "16384")});
    const uint64_t ceiling = job[1].counter("envelopes.limit");
    const auto quiet = sized<weir_options>({.flags = WEIR_QUIET | WEIR_INJECT});
    uint64_t sent = 0;
    uint64_t received = 0;
    const auto take_one = [&] {
        const Bytes bytes = job[1].receive(job[0], 1, sizeof received).succeed().bytes;
        ASSERT_EQ(std::memcmp(bytes.data(), &received, sizeof received), 0) << "message " << received;
        ++received;
    };

    // The receiver takes one message each time that the sender is refused, so only refusals end the loop.
    while (received < scaled(40'000) && !HasFailure()) {
        const weir_status status =
            weir_send(job[0], job[0].peer(job[1]), 1, &sent, sizeof sent, nullptr, &quiet);
        if (status == WEIR_AGAIN) {
            take_one();
        } else {
            check(status);
            ASSERT_LT(++sent - received, ceiling + 20'000) << "nothing holds the sender back";
        }
    }
    while (received < sent && !HasFailure()) take_one();
    EXPECT_LT(job[1].counter("envelopes.peak"), ceiling / 2);
}

// More peers than connections.
struct Crowd : testing::Test {
    void TearDown() override {
        if (job[0].counter(transport() + ".connections.limit") >= job.size() - 1) return;
        EXPECT_GT(job.total(transport() + (has_cold_links(job[0]) ? ".cold.opened" : ".evictions")), 0U);
    }

    Rig job{{.workers = 8, .settings = unless_set("MAX_CONNECTIONS", "4")}};
};

TEST_F(Crowd, AllPairsKeepTheirOrder) {
    const size_t rounds = 2 + scaled(12);
    std::vector<Operation> sends;
    std::vector<std::pair<Operation, uint64_t>> receives;
    for (size_t round = 0; round < rounds; ++round) {
        for (size_t from = 0; from < job.size(); ++from) {
            for (size_t step = 1; step < job.size(); ++step) {
                const size_t to = (from + step) % job.size();
                const uint64_t number = sends.size() + round;
                sends.push_back(job[from].send(job[to], 1, pattern(mixed_size(number), number)));
                receives.emplace_back(job[to].receive(job[from], 1, mixed_size(number)), number);
            }
        }
        if (round % 3 == 0) succeed(sends);
    }
    for (const auto& [receive, number] : receives) {
        ASSERT_EQ(receive.succeed().bytes, pattern(mixed_size(number), number));
    }
    succeed(sends);
}

TEST_F(Crowd, AnIncastKeepsEachSendersOrder) {
    Worker& root = job[0];
    const size_t each = 7 + scaled(100);
    std::vector<Operation> sends;
    for (size_t number = 0; number < each; ++number) {
        for (size_t from = 1; from < job.size(); ++from) {
            sends.push_back(job[from].send(root, 1, pattern(mixed_size(number), number), numbered(number)));
        }
    }
    std::map<weir_peer, uint64_t> next;
    for (size_t i = 0; i < sends.size(); ++i) {
        const Completion got = root.receive(WEIR_ANY_PEER, 1, 150'000).succeed();
        ASSERT_EQ(got.data, next[got.peer]++);
        ASSERT_EQ(got.bytes, pattern(mixed_size(got.data), got.data));
    }
    succeed(sends);
}

TEST_F(Crowd, UnmatchedSendsHoldNoConnection) {
    Worker& root = job[0];
    std::vector<Operation> sends;
    for (size_t to = 1; to < job.size(); ++to) sends.push_back(root.send(job[to], 1, pattern(large, to)));
    for (size_t to = 1; to < job.size(); ++to) job[to].await_message(root, 1);
    for (size_t to = job.size() - 1; to > 0; --to) {
        EXPECT_EQ(job[to].receive(root, 1, large).succeed().bytes, pattern(large, to));
    }
    succeed(sends);
}

TEST_F(Crowd, OneSidedOperationsReachEveryPeer) {
    const size_t slot = 20'000;
    std::deque<Region> regions;
    for (Worker& worker : job) regions.emplace_back(worker, Bytes(slot * job.size()));
    std::vector<Operation> operations;
    for (size_t from = 0; from < job.size(); ++from) {
        for (size_t to = 0; to < job.size(); ++to) {
            operations.push_back(job[from].put(job[to], regions[to].key, from * slot, pattern(slot, from)));
        }
        operations.push_back(job[from].flush(WEIR_ANY_PEER));
    }
    succeed(operations);
    operations.clear();
    for (size_t from = 0; from < job.size(); ++from) {
        for (size_t to = 0; to < job.size(); ++to) {
            operations.push_back(job[from].get(job[to], regions[to].key, to * slot, slot));
        }
    }
    for (size_t i = 0; i < operations.size(); ++i) {
        ASSERT_EQ(operations[i].succeed().bytes, pattern(slot, i % job.size()));
    }
}

}  // namespace
}  // namespace weir::test
