// Sending and receiving: what arrives, what completions say, and each option.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <span>

#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

// Cuts `bytes` into `count` uneven segments, some of them empty.
std::vector<iovec> cut(Bytes& bytes, size_t count) {
    std::vector<iovec> segments;
    size_t start = 0;
    for (size_t i = 1; i <= count; ++i) {
        const size_t end = i % 5 == 2 && i < count ? start : bytes.size() * i * i / (count * count);
        segments.push_back({bytes.data() + start, end - start});
        start = end;
    }
    return segments;
}

using Messages = Pair;

TEST_F(Messages, TheChosenTransportCarriesEveryByte) {
    uint64_t total = 0;
    for (const size_t size : typical_sizes) {
        succeed({b.receive(a, 1, size), a.send(b, 1, pattern(size))});
        total += size;
    }
    EXPECT_EQ(a.transport_to(b), transport());
    EXPECT_EQ(b.transport_to(a), transport());
    EXPECT_EQ(a.counter(transport() + ".messages_sent"), typical_sizes.size());
    EXPECT_EQ(b.counter(transport() + ".messages_received"), typical_sizes.size());
    EXPECT_EQ(a.counter(transport() + ".bytes_sent"), total);
    EXPECT_EQ(b.counter(transport() + ".bytes_received"), total);
    if (transport() != "verbs") return;
    EXPECT_EQ(a.counter("verbs.xrc.initiators") > 0, std::getenv("WEIR_XRC_DOMAIN") != nullptr);
}

TEST_F(Messages, EverySizeArrivesExpectedOrNot) {
    const std::vector<size_t> sizes = threshold_sizes();
    const size_t stride = std::max<size_t>(1, sizes.size() / scaled(sizes.size()));
    for (size_t i = 0; i < sizes.size(); i += stride) {
        const Bytes bytes = pattern(sizes[i], i);
        const Operation expected = b.receive(a, 1, bytes.size());
        const std::vector sends{a.send(b, 1, bytes), a.send(b, 2, bytes)};
        ASSERT_EQ(expected.succeed().bytes, bytes) << bytes.size() << " bytes, expected";
        ASSERT_EQ(b.await_message(a, 2).length, bytes.size());
        ASSERT_EQ(b.receive(a, 2, bytes.size()).succeed().bytes, bytes) << bytes.size() << " bytes";
        succeed(sends);
    }
}

TEST_F(Messages, CompletionsDescribeTheirOperation) {
    const uint64_t tag = 0xfedc'ba98'7654'3210;
    for (const size_t size : typical_sizes) {
        SCOPED_TRACE(size);
        Bytes buffer(size + 64, 0xee);
        const auto options = sized<weir_options>({.label = 7});
        const Operation receive = b.post([&](void* user) {
            return weir_receive(b, WEIR_ANY_PEER, tag, buffer.data(), buffer.size(), user, &options);
        });
        const Completion sent = a.send(b, tag, pattern(size), {.label = UINT32_MAX}).succeed();
        EXPECT_EQ(std::tuple(sent.kind, sent.label, sent.peer, sent.tag, sent.length),
                  std::tuple(WEIR_SEND, UINT32_MAX, a.peer(b), tag, size));

        const Completion& got = receive.succeed();
        EXPECT_EQ(std::tuple(got.kind, got.label, got.flags, got.peer, got.tag, got.length, got.full_length),
                  std::tuple(WEIR_RECEIVE, 7U, 0U, b.peer(a), tag, size, size));
        EXPECT_EQ(got.buffer, buffer.data());
        EXPECT_EQ(got.error, nullptr);
        Bytes expected = pattern(size);
        expected.resize(buffer.size(), 0xee);
        EXPECT_EQ(buffer, expected);
    }
}

TEST_F(Messages, ImmediateDataTravelsOnlyWhenAskedFor) {
    for (const size_t size : typical_sizes) {
        a.send(b, 1, pattern(size), {.flags = WEIR_WITH_DATA, .data = ~size});
        a.send(b, 1, pattern(size), {.data = 5});
        const weir_message probed = b.await_message(a, 1);
        EXPECT_EQ(std::tuple(probed.flags, probed.data), std::tuple(WEIR_HAS_DATA, ~size));
        const Completion with = b.receive(a, 1, size).succeed();
        EXPECT_EQ(std::tuple(with.flags, with.data), std::tuple(WEIR_HAS_DATA, ~size));
        EXPECT_EQ(b.receive(a, 1, size).succeed().flags, 0U);
    }
}

TEST_F(Messages, ALongMessageIsTruncatedAndHarmsNothingElse) {
    for (const size_t size : typical_sizes) {
        if (size == 0) continue;
        for (const size_t room : {size_t{0}, size / 2, size - 1}) {
            for (const bool unexpected : {false, true}) {
                SCOPED_TRACE(testing::Message() << room << " of " << size << ", unexpected " << unexpected);
                Bytes buffer(size, 0xee);
                const Operation send = a.send(b, 1, pattern(size));
                if (unexpected) b.await_message(a, 1);
                const Operation receive = b.post([&](void* user) {
                    return weir_receive(b, b.peer(a), 1, buffer.data(), room, user, nullptr);
                });
                const Completion& got = receive.wait();
                EXPECT_EQ(std::tuple(got.status, got.length, got.full_length),
                          std::tuple(WEIR_ERR_TRUNCATED, room, size));
                EXPECT_NE(got.why, "");
                Bytes expected = pattern(room);
                expected.resize(size, 0xee);
                EXPECT_EQ(buffer, expected);
                send.succeed();
            }
        }
    }
}

TEST_F(Messages, VectorsNeedNotAgreeOnTheirCuts) {
    const std::pair<size_t, size_t> counts[]{
        {1, 3}, {3, 1}, {7, 12}, {WEIR_MAX_SEGMENTS, WEIR_MAX_SEGMENTS - 1}};
    for (const size_t size : typical_sizes) {
        for (const auto& [gathered, scattered] : counts) {
            Bytes source = pattern(size, gathered);
            Bytes target(size);
            // The segment lists are copied, so they die before the operations end.
            const Operation send = a.post([&, count = gathered](void* user) {
                return weir_sendv(a, a.peer(b), 1, cut(source, count).data(), count, user, nullptr);
            });
            const Operation receive = b.post([&, count = scattered](void* user) {
                return weir_receivev(b, b.peer(a), 1, cut(target, count).data(), count, user, nullptr);
            });
            EXPECT_EQ(receive.succeed().length, size);
            send.succeed();
            ASSERT_EQ(target, source) << size << " bytes from " << gathered << " to " << scattered;
        }
    }
}

TEST_F(Messages, VectorsSkipTheGapsBetweenSegments) {
    for (const size_t half : {size_t{10}, size_t{3000}, large / 2}) {
        Bytes source = pattern(2 * half + 9);
        Bytes target(source.size());
        const iovec from[]{{&source[half + 9], half}, {source.data(), half}};
        const iovec to[]{{&target[half + 9], half}, {target.data(), half}};
        succeed({b.post([&](void* user) { return weir_receivev(b, b.peer(a), 1, to, 2, user, nullptr); }),
                 a.post([&](void* user) { return weir_sendv(a, a.peer(b), 1, from, 2, user, nullptr); })});
        std::fill_n(&source[half], 9, 0);
        EXPECT_EQ(target, source);
    }
}

TEST_F(Messages, AnInjectedBufferIsFreeOnReturn) {
    const auto inject = sized<weir_options>({.flags = WEIR_INJECT});
    for (size_t round = 0; round < 200; ++round) {  // the first ones wait for the connection
        Bytes buffer = pattern(WEIR_INJECT_SIZE, round);
        a.post([&](void* user) {
            return weir_send(a, a.peer(b), 1, buffer.data(), buffer.size(), user, &inject);
        });
        std::fill(buffer.begin(), buffer.end(), 0);
    }
    for (size_t round = 0; round < 200; ++round) {
        ASSERT_EQ(b.receive(a, 1, WEIR_INJECT_SIZE).succeed().bytes, pattern(WEIR_INJECT_SIZE, round));
    }
}

TEST_F(Messages, ASendThatMayNotQueueGoesWholeAtOnceOrNotAtAll) {
    const auto options = sized<weir_options>({.flags = WEIR_NO_QUEUE});
    const auto send = [&](Bytes bytes, const weir_options& given) {
        const weir_status status = weir_send(a, a.peer(b), 1, bytes.data(), bytes.size(), nullptr, &given);
        std::fill(bytes.begin(), bytes.end(), 0);
        return status;
    };
    EXPECT_EQ(send(pattern(8), options), WEIR_AGAIN);  // they have not met
    for (const size_t size : {0, 8, 129, 200}) {
        if (a.counter("retained.limit") == 0) break;  // no copy can be kept
        // One that queues earns the connection and the credit.
        job.until([&] {
            succeed({b.receive(a, 2, size), a.send(b, 2, pattern(size))});
            return send(pattern(size), options) == WEIR_OK;
        });
        EXPECT_EQ(a.poll(), 0u);
        EXPECT_EQ(b.receive(a, 1, size).succeed().bytes, pattern(size));
    }
    EXPECT_EQ(send(pattern(2 * MiB), options), WEIR_AGAIN);
    EXPECT_EQ(send(pattern(8), sized<weir_options>({.flags = WEIR_NO_QUEUE | WEIR_MATCHED})),
              WEIR_ERR_INVALID);
    succeed({b.receive(a, 2, 1), a.send(b, 2, pattern(1))});
    EXPECT_EQ(b.counter("envelopes.used"), 0u);
}

TEST_F(Messages, ArrivalsThatOverflowAPollKeepTheirOrderAndTheirCauses) {
    succeed({b.receive(a, 1, 8), a.send(b, 1, pattern(8))});
    constexpr size_t messages = 40;
    for (const size_t capacity : {1, 3, 16, 64}) {
        std::array<uint64_t, messages> places{};
        for (size_t i = 0; i < messages; ++i)
            check(weir_receive(b, b.peer(a), i, &places[i], 8, nullptr, nullptr));
        for (size_t i = 0; i < messages; ++i)
            a.send(b, i, pattern(i % 7 == 5 ? 9 : 8), {.flags = WEIR_QUIET});
        size_t next = 0;
        eventually([&] {
            a.poll();
            std::vector<weir_completion> batch(capacity + 1);
            std::memset(batch.data(), 0xee, batch.size() * sizeof batch[0]);
            size_t count = 0;
            check(weir_poll(b, batch.data(), capacity, &count));
            EXPECT_EQ(batch.back().label, 0xeeeeeeee);
            for (const weir_completion& each : std::span(batch).first(count)) {
                EXPECT_EQ(each.status, next % 7 == 5 ? WEIR_ERR_TRUNCATED : WEIR_OK);
                EXPECT_EQ(each.error != nullptr, next % 7 == 5);
                EXPECT_EQ(each.peer_user, nullptr);
                EXPECT_EQ(each.reserved[0], 0u);
                EXPECT_EQ(each.tag, next++);
            }
            return next == messages;
        });
    }
}

TEST_F(Messages, AQuietSendThatSucceedsSaysNothing) {
    std::vector<Operation> sends;
    for (const size_t size : typical_sizes) {
        sends.push_back(a.send(b, 1, pattern(size), {.flags = WEIR_QUIET}));
        EXPECT_EQ(b.receive(a, 1, size).succeed().bytes, pattern(size));
    }
    job.until([&] { return a.counter("operations.used") == 0; });
    round_trip(a, b);
    for (const Operation& send : sends) EXPECT_FALSE(send.done());
}

TEST_F(Messages, ADeliveredMessageOutlivesItsSender) {
    a.send(b, 1, pattern(100), {.flags = WEIR_DELIVERED}).succeed();
    EXPECT_EQ(b.counter("envelopes.used"), 1U);
    a.close(0);
    EXPECT_EQ(b.receive(WEIR_ANY_PEER, 1, 100).succeed().bytes, pattern(100));
}

TEST_F(Messages, AMatchedSendWaitsForItsReceive) {
    for (const size_t size : typical_sizes) {
        const Operation send = a.send(b, 1, pattern(size), {.flags = WEIR_MATCHED});
        b.await_message(a, 1);
        round_trip(a, b);
        EXPECT_FALSE(send.done()) << size;
        EXPECT_EQ(b.receive(a, 1, size).succeed().bytes, pattern(size));
        send.succeed();
    }
}

TEST_F(Messages, ABufferMayBeReusedAsSoonAsItsSendCompletes) {
    for (const uint32_t flags : {0U, WEIR_NO_CANCEL, WEIR_DELIVERED, WEIR_MATCHED}) {
        for (const size_t size : typical_sizes) {
            Bytes buffer = pattern(size);
            const auto options = sized<weir_options>({.flags = flags});
            const Operation receive = b.receive(a, 1, size);
            const auto send = [&](void* user) {
                return weir_send(a, a.peer(b), 1, buffer.data(), size, user, &options);
            };
            a.post(send).succeed();
            std::fill(buffer.begin(), buffer.end(), 0);
            ASSERT_EQ(receive.succeed().bytes, pattern(size)) << size << " bytes, flags " << flags;
        }
    }
}

TEST_F(Messages, TaggedAndUntaggedNeverMatch) {
    const Operation tagged = b.receive(WEIR_ANY_PEER, 0, large, {.ignore = UINT64_MAX});
    for (const size_t size : typical_sizes) {
        a.send(b, 0, pattern(size), {.flags = WEIR_UNTAGGED});
        EXPECT_EQ(b.await_message(a, 0, {.flags = WEIR_UNTAGGED}).length, size);
        auto message = sized<weir_message>();
        EXPECT_EQ(weir_probe(b, WEIR_ANY_PEER, 0, &message, nullptr), WEIR_ERR_NOT_FOUND);
        EXPECT_EQ(b.receive(a, 0, size, {.flags = WEIR_UNTAGGED}).succeed().bytes, pattern(size));
    }
    const Operation untagged = b.receive(a, 0, 8, {.flags = WEIR_UNTAGGED});
    succeed({a.send(b, 0, pattern(5)), a.send(b, 0, pattern(6)), b.receive(a, 0, 6)});
    EXPECT_EQ(tagged.succeed().bytes, pattern(5));
    EXPECT_FALSE(untagged.done());
}

TEST_F(Messages, AWorkerSendsToItself) {
    uint64_t total = 0;
    for (const size_t size : typical_sizes) {
        const Operation early = a.receive(a, 1, size);
        const std::vector sends{a.send(a, 1, pattern(size, 1)), a.send(a, 1, pattern(size, 2))};
        EXPECT_EQ(early.succeed().bytes, pattern(size, 1));
        const Completion late = a.receive(WEIR_ANY_PEER, 1, size).succeed();
        EXPECT_EQ(late.bytes, pattern(size, 2));
        EXPECT_EQ(late.peer, a.peer(a));
        succeed(sends);
        total += 2 * size;
    }
    EXPECT_EQ(a.transport_to(a), "self");
    EXPECT_EQ(a.counter("self.bytes_sent"), total);
    EXPECT_EQ(a.counter(transport() + ".connections.peak"), 0U);
}

TEST_F(Messages, PollGivesTheOldestCompletionsThatFit) {
    int users[3];
    for (int& user : users) check(weir_receive(a, WEIR_ANY_PEER, 1, nullptr, 0, &user, nullptr));
    for (int& user : users) check(weir_cancel(a, &user));
    weir_completion taken[2]{};
    size_t count = 0;
    check(weir_poll(a, nullptr, 0, &count));
    EXPECT_EQ(count, 0U);
    check(weir_poll(a, taken, 2, &count));
    EXPECT_EQ(std::tuple(count, taken[0].user, taken[1].user), std::tuple(2U, &users[0], &users[1]));
    check(weir_poll(a, taken, 2, &count));
    EXPECT_EQ(std::tuple(count, taken[0].user), std::tuple(1U, &users[2]));
}

// One buffer for many messages.
struct Multiple : Pair {
    Operation offer(size_t capacity, size_t min_space) {
        buffer.assign(capacity, 0);
        const auto options = sized<weir_options>({.flags = WEIR_MULTIPLE, .min_space = min_space});
        return b.post([&](void* user) {
            return weir_receive(b, WEIR_ANY_PEER, 1, buffer.data(), capacity, user, &options);
        });
    }

    // The offset and length of each message that the receive has reported, in the buffer's order.
    std::vector<std::pair<size_t, size_t>> layout(const Operation& receive) {
        std::vector<Completion> all = receive.parts();
        if (receive.done()) all.push_back(receive.wait());
        std::vector<std::pair<size_t, size_t>> places;
        for (const Completion& part : all) {
            if (part.flags & WEIR_NO_MESSAGE) continue;
            places.emplace_back(static_cast<uint8_t*>(part.buffer) - buffer.data(), part.length);
        }
        std::sort(places.begin(), places.end());
        return places;
    }

    Bytes buffer;
};

TEST_F(Multiple, MessagesLieEndToEndUntilTooLittleIsLeft) {
    for (const bool unexpected : {false, true}) {
        Bytes expected;
        std::vector<std::pair<size_t, size_t>> places;
        for (const size_t size : {size_t{5}, large, size_t{100}, size_t{70'001}, size_t{3000}}) {
            const Bytes message = pattern(size, size);
            places.emplace_back(expected.size(), size);
            expected.insert(expected.end(), message.begin(), message.end());
            a.send(b, 1, message);
        }
        a.send(b, 1, pattern(3));
        if (unexpected) round_trip(a, b);

        expected.resize(expected.size() + 63);
        const Operation receive = offer(expected.size(), 64);
        receive.succeed();
        EXPECT_EQ(layout(receive), places);
        EXPECT_EQ(buffer, expected);
        EXPECT_EQ(b.receive(a, 1, 3).succeed().bytes, pattern(3));
    }
}

TEST_F(Multiple, CancellingSparesWhatHasMatchedIfItWasRenounced) {
    const Operation send = a.send(b, 1, pattern(large));
    b.await_message(a, 1);
    const Operation receive = b.receive(a, 1, 2 * large, {.flags = WEIR_MULTIPLE | WEIR_NO_CANCEL});
    receive.cancel();
    EXPECT_EQ(receive.wait().status, WEIR_ERR_CANCELED);
    ASSERT_EQ(receive.parts().size(), 1U);
    EXPECT_EQ(receive.parts()[0].status, WEIR_OK);
    EXPECT_EQ(receive.parts()[0].length, large);
    send.succeed();
}

TEST_F(Multiple, CancellingGivesTheBufferBack) {
    const Operation receive = offer(1000, 100);
    a.send(b, 1, pattern(10));
    job.until([&] { return !receive.parts().empty(); });
    receive.cancel();
    EXPECT_EQ(receive.wait().status, WEIR_ERR_CANCELED);
    EXPECT_EQ(layout(receive).size(), 1U);
}

}  // namespace
}  // namespace weir::test
