// What a peer says of a session is believed only as far as it could be true, and silence costs a bounded sum.
#include <gmock/gmock.h>

#include "tests/fuzz/relay.hpp"

namespace weir::test {
namespace {

using namespace wire;
using testing::HasSubstr;

// A session with one peer, which has been sent a message and has not acknowledged it.
struct Unconfirmed : Victim {
    static constexpr uint64_t identity = UINT64_MAX;  // so its dial goes on when two cross

    Unconfirmed() { hear<Message>(link); }

    Hello hello(Purpose purpose, uint32_t session, uint32_t taken = 0) {
        Hello hello = script::hello_from(identity, worker.address());
        hello.purpose = purpose, hello.session = session, hello.taken = taken;
        return hello;
    }

    void expect_session_intact() {
        expect_service(link);
        EXPECT_FALSE(send.done());
        link.send(encode(Ack{{.taken = 1}}));
        send.succeed();
        EXPECT_EQ(worker.counter("peers.lost"), 0u);
    }

    Wire link = connect(identity);
    weir_peer peer = worker.add(script::address_for(identity));
    Operation send = worker.send(peer, 1, Bytes(8), {.flags = WEIR_DELIVERED});
};

TEST(AFalseCount, OnTheShortPathIsFoundOut) {
    Victim victim;
    const Wire link = victim.connect(1);
    const weir_peer peer = victim.worker.add(script::address_for(1));
    const Operation first = victim.worker.receive(peer, 1, 8), second = victim.worker.receive(peer, 2, 8);
    link.send(encode(Message{.head = {.taken = 1}, .tag = 1}, 8));
    EXPECT_EQ(second.wait().status, WEIR_ERR_PROTOCOL);
    EXPECT_THAT(second.wait().why, HasSubstr("count of frames"));
    EXPECT_TRUE(first.done());
}

TEST(AFalseCount, InAFirstOpenLeavesNothingBehind) {
    Victim victim;
    const Wire link = victim.dial(1);
    link.send(encode(Open{.head = {.taken = 1}, .session = script::session}));
    link.send(encode(Message{}));
    victim.await_close(link);
    EXPECT_FALSE(link.receive());
    eventually([&] { return victim.worker.poll(), victim.worker.counter("guests.used") == 0; });
    victim.expect_service(victim.connect(1));
}

TEST(AFalseCut, OfAFrameThatWasAcknowledgedBringsNothingAgain) {
    Unconfirmed scene;
    scene.link.send(encode(Ack{{.taken = 1}}));
    scene.send.succeed();
    scene.expect_service(scene.reconnect(scene.link, script::resuming(1, 8)));
    EXPECT_EQ(scene.worker.counter("sessions.replayed"), 0u);
}

TEST(AFalseKept, ConfirmsNothing) {
    for (const uint32_t kept : {2U, 1U << 31, UINT32_MAX}) {
        Unconfirmed by_ack, by_open;
        by_ack.link.send(encode(Ack{{.flags = Ack::closing, .taken = 1}, kept}));
        EXPECT_EQ(by_ack.send.wait().status, WEIR_ERR_PEER_CLOSED) << kept;

        Open open = script::resuming(1);
        open.head.flags |= Open::closing;
        open.kept = kept;
        by_open.reconnect(by_open.link, open);
        EXPECT_EQ(by_open.send.wait().status, WEIR_ERR_PEER_CLOSED) << kept;
    }
}

TEST(AFalseKept, BeyondTheCountOfItsOwnOpenConfirmsNothing) {
    Unconfirmed scene;
    Open open = script::resuming(0);
    open.head.flags |= Open::closing;
    open.kept = 1;
    const Wire link = scene.reconnect(scene.link, open);
    scene.hear<Message>(link);
    link.send(encode(Ack{{.taken = 1}}));
    EXPECT_EQ(scene.send.wait().status, WEIR_ERR_PEER_CLOSED);
}

TEST(AnotherSession, InAHelloIsRefusedAndHarmsNone) {
    Unconfirmed scene;
    for (const Purpose purpose : {Purpose::link, Purpose::keep_alive})
        EXPECT_EQ(scene.refusal(scene.dial(scene.hello(purpose, script::session + 1))), Verdict::forgotten);
    scene.expect_session_intact();
}

TEST(AnotherSession, CannotBeResumedWhereItNeverBegan) {
    Victim victim;
    const Wire link = victim.dial(1);
    link.send(encode(script::resuming(0)));
    victim.await_close(link);
    EXPECT_FALSE(link.receive());
    EXPECT_TRUE(victim.worker.events.empty());
}

TEST(AnotherSession, EndsTheFirstLoudlyAndInheritsNothing) {
    Unconfirmed scene;
    scene.link.hang_up();
    scene.pick_up();
    Open afresh = script::opening;
    ++afresh.session;
    const Wire link = scene.connect(scene.identity, afresh);
    EXPECT_EQ(scene.send.wait().status, WEIR_ERR_PEER_LOST);
    EXPECT_THAT(scene.send.wait().why, HasSubstr("connected afresh"));
    scene.expect_service(link);
    EXPECT_EQ(scene.worker.counter("sessions.replayed"), 0u);
}

TEST(AGoodbye, ForTheWrongSessionEndsNothing) {
    Unconfirmed scene;
    for (const uint32_t session : {0U, script::session + 1})
        EXPECT_EQ(scene.refusal(scene.dial(scene.hello(Purpose::goodbye, session, 1))), Verdict::closed);
    Hello of_another = scene.hello(Purpose::goodbye, script::session, 1);
    of_another.address = script::address_for(2);
    EXPECT_EQ(scene.refusal(scene.dial(of_another)), Verdict::closed);
    scene.expect_session_intact();
}

TEST(AGoodbye, ConfirmsOnlyACountThatCouldBeTrue) {
    for (const uint32_t taken : {0U, 1U, 2U, UINT32_MAX}) {
        Unconfirmed scene;
        scene.dial(scene.hello(Purpose::goodbye, script::session, taken));
        EXPECT_EQ(scene.send.wait().status, taken == 1 ? WEIR_OK : WEIR_ERR_PEER_CLOSED) << taken;
    }
}

TEST(AGoodbye, WithoutTheKeyEndsNothing) {
    const Context context(scripted({"KEY=our secret"}));
    Relay relay(context, {});
    Worker &victim = relay[0], &peer = relay[1];
    relay.finish({peer.send(victim, 1, {}), victim.receive(peer, 1, 0)});

    const Operation waiting = victim.receive(peer, 2, 0);
    const Hello goodbye{.purpose = Purpose::goodbye,
                        .session = relay.session(),
                        .sought = script::identity_in(victim.address()),
                        .address = peer.address()};
    const Wire forgery = Wire::dial(script::incarnation_of(victim), encode(goodbye));
    relay.until([&] { return !forgery.open(); });
    EXPECT_EQ(forgery.greeting(), encode(Reply{.verdict = Verdict::wrong_key}));
    relay.finish({peer.send(victim, 2, {}), waiting});
    EXPECT_EQ(victim.counter("peers.lost"), 0u);
}

TEST(ARefusal, WithoutTheKeyConfirmsNothing) {
    Victim server({"KEY=our secret"}), client({"KEY=our secret"});
    const weir_peer peer = client.worker.add(server.worker.address());
    const Operation send = client.worker.send(peer, 5, pattern(8), {.flags = WEIR_DELIVERED});
    const Wire near = client.pick_up(), far = Wire::dial(server.incarnation, near.greeting());
    eventually([&] { return server.worker.poll(), !far.greeting().empty(); });
    near.answer(far.greeting());
    far.send(client.hear_any(near));
    near.send(server.hear_any(far));
    client.hear<Message>(near);
    near.hang_up();
    client.pick_up().answer(encode(Reply{.verdict = Verdict::closed, .has_detail = 1, .taken = 1}), false);
    EXPECT_NE(send.wait().status, WEIR_OK);
}

// It gives all the credit that is wanted, and reads every frame.
class APeerThatNeverAcknowledges : public testing::Test, public Victim {
protected:
    static constexpr size_t budget = 256 * KiB;

    APeerThatNeverAcknowledges() : Victim({"MAX_RETAINED=256K", "MAX_OPERATIONS=4096"}) {}

    // Gives the number of counted frames.
    size_t read_all() {
        size_t count = 0;
        for (int quiet_polls = 0; quiet_polls < 3; ++quiet_polls) {
            worker.poll();
            for (; const auto frame = deaf_.receive(); quiet_polls = 0)
                count += is_counted(decode<Kind>(*frame));
        }
        return count;
    }

    template <typename Frame>
    void ask_until_dropped(const Frame& request, const char* cause) {
        const Operation waiting = worker.receive(peer_, 77, 8);
        for (size_t asked = 0; asked < 100'000 && deaf_.open(); asked += 100) {
            for (int each = 0; each < 100; ++each) deaf_.send(encode(request));
            read_all();
        }
        ASSERT_FALSE(deaf_.open());
        EXPECT_THAT(waiting.wait().why, HasSubstr(cause));
        EXPECT_LE(worker.counter("retained.peak"), budget / 2 + 8 * KiB);
        EXPECT_EQ(worker.counter("retained.used"), 0u);
        EXPECT_EQ(worker.counter("operations.used"), 0u);
        expect_service(honest_);
    }

    const Wire deaf_ = connect(1, {.session = script::session, .terms = script::terms(1 << 30, 1 << 30)});
    const Wire honest_ = connect(2);
    const weir_peer peer_ = worker.add(script::address_for(1));
};

TEST_F(APeerThatNeverAcknowledges, HoldsUpItsOwnMessagesAlone) {
    std::vector<Operation> sends(2000);
    for (Operation& send : sends) send = worker.send(peer_, 1, Bytes(1000));
    size_t read = read_all();
    EXPECT_LT(read, 500u);
    EXPECT_LE(worker.counter("retained.peak"), budget / 2 + 8 * KiB);
    EXPECT_LE(std::count_if(sends.begin(), sends.end(), std::mem_fn(&Operation::done)) * 1000u,
              worker.counter("retained.used"));

    // This completes with no acknowledgement, so there was room for its copy.
    worker.send(worker.add(script::address_for(2)), 1, Bytes(1000)).succeed();

    eventually([&] {
        deaf_.send(encode(Ack{{.taken = static_cast<uint32_t>(read)}}));
        return (read += read_all()) >= sends.size();
    });
    deaf_.send(encode(Ack{{.taken = static_cast<uint32_t>(read)}}));
    succeed(sends);
    EXPECT_EQ(read, sends.size());
}

TEST_F(APeerThatNeverAcknowledges, CannotAskForResultsWithoutEnd) {
    ask_until_dropped(Fence{}, "more requests than");
}

TEST_F(APeerThatNeverAcknowledges, CannotAskForDataWithoutEnd) {
    const Region region(worker, Bytes(64));
    ask_until_dropped(Get{.key = region.key, .length = 64}, "more requests than");
}

TEST_F(APeerThatNeverAcknowledges, CannotAskForWithdrawalsWithoutEnd) {
    ask_until_dropped(ClearToSend{.send = 12345}, "more clearances than");
}

TEST_F(APeerThatNeverAcknowledges, LeavesOthersTheirOperations) {
    for (int asked = 0; asked < 20'000 && deaf_.open(); asked += 500) {
        for (int each = 0; each < 500; ++each) deaf_.send(encode(ClearToSend{.send = 12345}));
        read_all();
        expect_service(honest_);
    }
}

}  // namespace
}  // namespace weir::test
