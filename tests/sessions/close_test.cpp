// What a close delivers, whom it waits for, and what it tells its own caller.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "tests/sessions/faults.hpp"
#include "tests/sessions/rig.hpp"

namespace weir::test {
namespace {

// Only a put by RDMA completes before its target has answered.
TEST(Close, ReportsLostPutsExactlyWhenAFlushWould) {
    const Settings settings = alone(brief_timeouts + Settings{"LOG=error"});
    Context context(settings);
    for (const bool flushed : {false, true}) {
        Worker worker(context);
        Exchange doomed(worker, settings, on_node(1));
        check(await(worker, worker.put(doomed.peer, doomed.process.key, Exchange::half, pattern(8))).status);
        const weir_status loss = transport() == "verbs" ? WEIR_ERR_PEER_LOST : WEIR_OK;
        const Operation receive = worker.receive(doomed.peer, Responder::unheard, 8);
        doomed.process.kill();
        EXPECT_TRUE(ended_with(await(worker, receive), WEIR_ERR_PEER_LOST));
        if (flushed) {
            EXPECT_TRUE(ended_with(await(worker, worker.flush(WEIR_ANY_PEER)), loss));
        }
        EXPECT_EQ(worker.close(), flushed ? WEIR_OK : loss);
    }
}

// Nothing but a close ends a send that no receive matches.
void await_closing(Worker& worker, weir_peer peer) {
    const Operation unmatched = worker.send(peer, 9, pattern(MiB), {.flags = WEIR_MATCHED});
    EXPECT_TRUE(ended_with(await(worker, unmatched), WEIR_ERR_PEER_CLOSED));
}

TEST(Close, FailsADeliveredSendThatCrossesIt) {
    Context context(alone());
    Worker worker(context);
    // Its close lasts until its own message has been received.
    Partner partner(worker, alone(), [](Worker& own, weir_peer caller, Channel& parent) {
        check(await(own, own.send(caller, 0, pattern(8), {.flags = WEIR_DELIVERED})).status);
        own.send(caller, 1, pattern(MiB), {.flags = WEIR_MATCHED});
        parent.tell(true);
        EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
    });
    partner.hear<bool>();
    await_closing(worker, partner.peer);
    std::vector<Operation> sends;
    for (const size_t length : {size_t{0}, size_t{8}, 4 * KiB, MiB}) {
        sends.push_back(worker.send(partner.peer, 0, pattern(length), {.flags = WEIR_DELIVERED}));
    }
    idle(worker, 50 * millisecond);
    const Completion last = await(worker, worker.receive(WEIR_ANY_PEER, 1, MiB));
    EXPECT_TRUE(ended_with(last, WEIR_OK));
    EXPECT_TRUE(last.bytes == pattern(MiB));
    for (const Operation& send : sends) EXPECT_TRUE(ended_with(await(worker, send), WEIR_ERR_PEER_CLOSED));
    EXPECT_EQ(partner.wait(), 0);
}

TEST(Close, FailsADeliveredSendFromAPeerThatHasNotYetHeardOfIt) {
    const Settings settings = alone({"LOG=error"});
    Context context(settings);
    for (const int timeout_ms : {0, 0, 20, 20}) {
        Worker worker(context);
        Partner sender(worker, settings, [](Worker& own, weir_peer caller, Channel& parent) {
            const auto send = [&] { return own.send(caller, 0, pattern(8), {.flags = WEIR_DELIVERED}); };
            check(await(own, send()).status);
            parent.tell(true);
            raise(SIGSTOP);
            EXPECT_NE(await(own, send()).status, WEIR_OK);
        });
        sender.hear<bool>();
        waitpid(sender.pid(), nullptr, WUNTRACED);
        worker.close(timeout_ms);
        sender.resume();
        EXPECT_EQ(sender.wait(), 0);
    }
}

void send_to_a_closing_peer(bool with_receive) {
    Context context(alone());
    Worker holder(context), worker(context);
    // Its close lasts until the holder receives.
    Partner partner(holder, alone(), [&](Worker& own, weir_peer caller, Channel& parent) {
        check(
            await(own, own.send(own.add(worker.address()), 0, pattern(8), {.flags = WEIR_DELIVERED})).status);
        own.send(caller, 1, pattern(8), {.flags = WEIR_MATCHED});
        parent.tell(own.address());
        EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
    });
    const weir_peer peer = worker.add(partner.hear<weir_address>());
    await_closing(holder, partner.peer);
    idle(worker, 50 * millisecond);
    const bool reported = await(worker, worker.send(peer, 0, pattern(8))).status != WEIR_OK;
    const auto let_partner_go = [&] {
        EXPECT_TRUE(ended_with(await(holder, holder.receive(WEIR_ANY_PEER, 1, 8)), WEIR_OK));
    };
    // A receive that the close fails does not tell of the message.
    if (with_receive) {
        const Operation receive = worker.receive(peer, 7, 8);
        let_partner_go();
        EXPECT_TRUE(ended_with(await(worker, receive), WEIR_ERR_PEER_CLOSED));
    }
    EXPECT_EQ(worker.close(), reported ? WEIR_OK : WEIR_ERR_PEER_CLOSED);
    if (!with_receive) let_partner_go();
    EXPECT_EQ(partner.wait(), 0);
}

TEST(Close, ReportsAMessageThatAClosingPeerDropped) {
    for (const bool with_receive : {false, true}) send_to_a_closing_peer(with_receive);
}

TEST(Close, WaitsForNoStoppedPeerThatHasConfirmedEverything) {
    const Settings settings = alone(few_connections());
    for (const bool evicting : {false, true}) {
        Context context(settings);
        Worker worker(context);
        Crowd crowd(worker, settings);
        Responder sleeper({.settings = settings, .prepare = on_node(1)});
        check(await(worker, worker.send(worker.add(sleeper.address), Responder::unheard, pattern(8),
                                        {.flags = WEIR_DELIVERED}))
                  .status);
        sleeper.stop();
        if (evicting) crowd.visit();
        EXPECT_EQ(worker.close(5000), WEIR_OK) << weir_last_error();
    }
}

// A peer that posts something and stops. Once it goes on, `check_end` sees how that ended.
class StoppedAsker : public Partner {
public:
    using Ask = std::function<Operation(Worker& own, weir_peer caller)>;

    StoppedAsker(Worker& caller, size_t node, const Ask& ask,
                 const std::function<void(const Completion&)>& check_end)
        : Partner(
              caller, alone({"LOG=error"}),
              [&](Worker& own, weir_peer peer, Channel& parent) {
                  check(await(own, own.send(peer, 0, pattern(8), {.flags = WEIR_DELIVERED})).status);
                  parent.tell(true);
                  const Operation asked = ask(own, peer);
                  raise(SIGSTOP);
                  check_end(await(own, asked));
              },
              on_node(node)) {
        hear<bool>();
        waitpid(pid(), nullptr, WUNTRACED);
    }
};

constexpr size_t more_than_a_link_holds = 32 * MiB;

TEST(Close, WaitsForNoStoppedPeerThatIsOwedOnlyAnswers) {
    const Breaker breaker;
    Context context(alone({"LOG=error"}));
    Bytes bytes = pattern(more_than_a_link_holds);
    Worker worker(context);
    const uint64_t key = open_until_close(worker, bytes);
    const auto send = [](Worker& own, weir_peer caller) { return own.send(caller, 1, pattern(MiB)); };
    const auto get = [&](Worker& own, weir_peer caller) { return own.get(caller, key, 0, bytes.size()); };
    const auto fails = [](const Completion& end) { EXPECT_NE(end.status, WEIR_OK); };

    StoppedAsker unlinked(worker, 1, send, fails);
    worker.await_message(unlinked.peer, 1);
    EXPECT_GT(breaker.break_all(), 0u);
    StoppedAsker unmatched(worker, 2, send, fails), getter(worker, 3, get, fails);
    StoppedAsker matched(worker, 4, send, [](const Completion&) {});  // it may be fetched
    worker.await_message(unmatched.peer, 1);
    worker.await_message(matched.peer, 1);
    worker.receive(matched.peer, 1, MiB);
    idle(worker, 20 * millisecond);

    const Time start = now();
    EXPECT_EQ(worker.close(), WEIR_OK) << weir_last_error();
    EXPECT_LT(in_ms(now() - start), patience_ms() / 2);
    for (StoppedAsker* asker : {&unlinked, &unmatched, &getter, &matched}) asker->resume();
    for (StoppedAsker* asker : {&unlinked, &unmatched, &getter, &matched}) EXPECT_EQ(asker->wait(), 0);
}

// Together its stops are longer than the wait for a peer that stands still.
TEST(Close, FinishesTheAnswersToAPeerThatMovesBetweenStops) {
    constexpr size_t stops = 3;
    Context context(alone({"MAX_PINNED=32M", "LOG=error"}));  // so that no adapter answers for the region
    Bytes bytes = pattern(more_than_a_link_holds);
    Worker worker(context);
    const uint64_t key = open_until_close(worker, bytes);
    Partner getter(
        worker, alone(),
        [&](Worker& own, weir_peer caller, Channel& parent) {
            check(await(own, own.get(caller, key, 0, 64 * KiB)).status);  // which learns that
            std::vector<Operation> gets;
            const auto get = [&](void* user) {
                return weir_get(own, caller, key, 0, bytes.data(), bytes.size(), user, nullptr);
            };
            while (gets.size() < stops) gets.push_back(own.post(get));
            own.poll();  // so that none waits for company
            parent.tell(true);
            for (const Operation& each : gets) {
                raise(SIGSTOP);
                EXPECT_TRUE(ended_with(await(own, each), WEIR_OK));
            }
        },
        on_node(1));
    getter.hear<bool>();
    await(worker, [&] { return worker.counter("operations.used") > 0; });
    const std::jthread waker([&] {
        for (size_t stop = 0; stop < stops; ++stop) {
            waitpid(getter.pid(), nullptr, WUNTRACED);
            usleep(900'000);
            getter.resume();
        }
    });
    EXPECT_EQ(worker.close(), WEIR_OK) << weir_last_error();
    EXPECT_EQ(getter.wait(), 0);
}

// It always has several under way.
TEST(Close, EndsThoughAPeerKeepsGetting) {
    constexpr size_t length = 4 * MiB;
    Context context(alone({"MAX_PINNED=32M", "LOG=error"}));
    Bytes bytes = pattern(more_than_a_link_holds);
    Worker worker(context);
    const uint64_t key = open_until_close(worker, bytes);
    Partner getter(
        worker, alone({"LOG=error"}),
        [&](Worker& own, weir_peer caller, Channel& parent) {
            std::deque<Operation> gets;
            for (bool is_first = true;; is_first = false) {
                while (gets.size() < 8) gets.push_back(own.get(caller, key, 0, length));
                const Completion end = await(own, gets.front());
                gets.pop_front();
                if (is_first) parent.tell(true);
                if (end.status != WEIR_OK) {
                    EXPECT_TRUE(ended_with(end, WEIR_ERR_PEER_CLOSED));
                    return;
                }
                ASSERT_TRUE(std::equal(end.bytes.begin(), end.bytes.end(), bytes.begin()));
            }
        },
        on_node(1));
    getter.hear<bool>();
    const Time start = now();
    EXPECT_EQ(worker.close(), WEIR_OK) << weir_last_error();
    EXPECT_LT(in_ms(now() - start), patience_ms() / 2);
    EXPECT_EQ(getter.wait(), 0);
}

TEST(Close, WithNoTimeReportsPutsThatWereNotSeenToLand) {
    const Settings settings = alone({"LOG=error"});
    Context context(settings);
    Worker worker(context);
    Exchange target(worker, settings, on_node(1));
    check(await(worker, worker.put(target.peer, target.process.key, Exchange::half, pattern(8))).status);
    target.process.stop();
    EXPECT_EQ(worker.close(0), transport() == "verbs" ? WEIR_ERR_TIMEOUT : WEIR_OK);
}

TEST(Close, WaitsToItsDeadlineForAStoppedPeerThatIsOwedAMessageAndNamesIt) {
    const Settings settings = alone({"LOG=error"});
    Context context(settings);
    Worker worker(context);
    Exchange stopped(worker, settings, on_node(1));
    stopped.round_trip();
    stopped.process.stop();
    check(await(worker, worker.send(stopped.peer, Responder::unheard, pattern(8))).status);
    const Time start = now();
    EXPECT_EQ(worker.close(long_stop / millisecond), WEIR_ERR_TIMEOUT);
    EXPECT_TRUE(mentions(weir_last_error(), fmt::format("pid {}", stopped.process.pid())));
    EXPECT_GE(now() - start, long_stop);
}

TEST(Close, ThatTimesOutOnOnePeerStillSaysGoodbyeToTheOthers) {
    const Settings settings = alone(few_connections() + Settings{"LOG=error"});
    for (const bool evicted : {false, true}) {
        Context context(settings);
        Worker worker(context);
        Partner healthy(
            worker, settings,
            [](Worker& own, weir_peer caller, Channel& parent) {
                const Operation receive = own.receive(caller, 1, 8);
                check(await(own, own.send(caller, 0, pattern(8), {.flags = WEIR_DELIVERED})).status);
                parent.tell(true);
                EXPECT_TRUE(ended_with(await(own, receive), WEIR_ERR_PEER_CLOSED));
            },
            on_node(1));
        healthy.hear<bool>();
        std::optional<Crowd> crowd;
        if (evicted) crowd.emplace(worker, settings).visit();
        Exchange stopped(worker, settings, on_node(2));
        stopped.round_trip();
        stopped.process.stop();
        worker.send(stopped.peer, Responder::unheard, pattern(8), {.flags = WEIR_MATCHED});
        EXPECT_EQ(worker.close(800), WEIR_ERR_TIMEOUT);  // which leaves goodbyes their longest
        EXPECT_EQ(healthy.wait(), 0);
    }
}

TEST(Close, ReportsAFailureUnlessItWasPolled) {
    const Settings settings = alone(brief_timeouts + Settings{"LOG=error"});
    const weir_address dead = address_of_the_dead(settings);
    const Responder live({.settings = settings});
    const Bytes bytes = pattern(8);
    Context context(settings);
    for (const weir_status failure : {WEIR_ERR_UNREACHABLE, WEIR_ERR_ACCESS}) {
        for (const uint32_t flags : {0u, WEIR_QUIET}) {
            for (const bool polled : {false, true}) {
                SCOPED_TRACE(
                    fmt::format("{}, flags {}, polled {}", weir_status_name(failure), flags, polled));
                Worker worker(context);
                const auto options = sized<weir_options>({.flags = flags});
                check(failure == WEIR_ERR_ACCESS
                          ? weir_put(worker, worker.add(live.address), live.key + 1, 0, bytes.data(), 8,
                                     nullptr, &options)
                          : weir_send(worker, worker.add(dead), 0, bytes.data(), 8, nullptr, &options));
                if (polled) {
                    EXPECT_EQ(next_completion(worker).status, failure);
                } else {
                    eventually([&] { return usleep(20'000), worker.counter("operations.used") == 0; });
                }
                EXPECT_EQ(worker.close(), polled ? WEIR_OK : failure);
            }
        }
    }
}

TEST(Close, ReportsNoReceiveFromAPeerThatWasNeverReached) {
    const Settings settings = alone(brief_timeouts + Settings{"LOG=error"});
    const weir_address dead = address_of_the_dead(settings);
    Context context(settings);
    Worker worker(context);
    check(weir_receive(worker, worker.add(dead), 0, nullptr, 0, nullptr, nullptr));
    eventually([&] { return usleep(20'000), worker.counter("operations.used") == 0; });
    EXPECT_EQ(worker.close(), WEIR_OK) << weir_last_error();
}

TEST(Close, DeliversWhatABrokenConnectionHadTaken) {
    constexpr size_t messages = 100;
    Context context(alone());
    Worker worker(context);
    std::optional<Breaker> breaker;
    Partner partner(
        worker, alone(),
        [&](Worker& own, weir_peer caller, Channel&) {
            check(await(own, own.send(caller, 1, pattern(8), {.flags = WEIR_DELIVERED})).status);
            for (size_t index = 0; index < messages; ++index) {
                own.send(caller, 0, pattern(50 * index, index));
                if (index == messages / 2) {
                    EXPECT_GT(breaker->break_all(), 0u);
                }
            }
            breaker->break_all();
            EXPECT_EQ(own.close(), WEIR_OK) << weir_last_error();
        },
        [&] { breaker.emplace(); });
    for (size_t index = 0; index < messages; ++index) {
        const Completion end = await(worker, worker.receive(partner.peer, 0, 50 * messages));
        ASSERT_TRUE(ended_with(end, WEIR_OK));
        ASSERT_EQ(end.bytes, pattern(50 * index, index));
    }
    EXPECT_EQ(partner.wait(), 0);
}

}  // namespace
}  // namespace weir::test
