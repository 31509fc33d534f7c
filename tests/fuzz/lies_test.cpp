// A peer that lies is dropped alone, with a sentence that names the lie. A stranger gets and holds nothing.
#include <gmock/gmock.h>

#include "tests/fuzz/victim.hpp"

namespace weir::test {
namespace {

using testing::HasSubstr;

struct Scene : Victim {
    Wire liar = connect(1), honest = connect(2);
    weir_peer peer = worker.add(script::address_for(1));
    Region region{worker, Bytes(64)};

    // Each starts an operation with a buffer of 100 bytes, and gives its name on the wire.
    uint64_t receiving() {
        worker.receive(peer, 1, 100);
        liar.send(encode(wire::RequestToSend{.tag = 1, .length = 100, .send = 1}));
        return hear<wire::ClearToSend>(liar).receive;
    }
    uint64_t sending() {
        worker.send(peer, 1, Bytes(100), {.flags = WEIR_MATCHED});
        return hear<wire::RequestToSend>(liar).send;
    }
    uint64_t getting() {
        worker.get(peer, 1, 0, 100);
        return hear<wire::Get>(liar).operation;
    }

    // The connection breaks, the worker dials again, and this Open answers its own.
    void resume(const wire::Open& open) { liar = reconnect(liar, open); }

    template <typename Frame>
    void say(const Frame& frame, size_t payload = 0, size_t bulk = 0) {
        liar.send(encode(frame, payload), Bytes(bulk, 'B'));
    }
    // With a frame unacknowledged, so that the connection stays.
    void say_bye() {
        sending();
        say(wire::Bye{});
    }
    template <typename Frame>
    void flood(const Frame& frame, size_t payload = 0) {
        liar.clog();  // so that at most one more credit is lent
        for (int count = 0; count < 10000; ++count) say(frame, payload);
    }
};

struct Lie {
    const char* name;
    const char* cause;
    void (*tell)(Scene&);
};

using namespace wire;

const Lie lies[] = {
    {"UnknownKind", "unknown kind 200", [](Scene& s) { s.say(AnyHead{Kind{200}}); }},
    {"ShortHeader", "3 bytes where a header needs",
     [](Scene& s) {
         s.liar.send({1, 0, 0});
     }},
    {"SecondOpen", "Open frame out of turn", [](Scene& s) { s.say(script::opening); }},
    {"PayloadBehindAMessage", "takes none", [](Scene& s) { s.say(Message{}, 0, 4096); }},
    {"ImpossibleLength", "impossible length", [](Scene& s) { s.say(RequestToSend{.length = UINT64_MAX}); }},
    {"TooMuchForAReceive", "more data than", [](Scene& s) { s.say(Data{.operation = s.receiving()}, 101); }},
    {"TooMuchInBulk", "more data than", [](Scene& s) { s.say(Data{.operation = s.receiving()}, 50, 51); }},
    {"TooMuchForAGet", "more data than", [](Scene& s) { s.say(Data{.operation = s.getting()}, 101); }},
    {"DataForASend", "nobody had asked for", [](Scene& s) { s.say(Data{.operation = s.sending()}, 1); }},
    {"WriteNeverCleared", "not been cleared",
     [](Scene& s) {
         s.say(Written{{}, s.receiving(), 100});
     }},
    {"GreedyClearance", "more than was announced",
     [](Scene& s) { s.say(ClearToSend{.send = s.sending(), .length = 101}); }},
    {"ClearanceForAReceive", "not announced",
     [](Scene& s) { s.say(ClearToSend{.send = s.receiving(), .length = 1}); }},
    {"GetDoneWithoutData", "nobody had asked for", [](Scene& s) { s.say(Result{.operation = s.getting()}); }},
    {"PieceLongerThanItsPut", "outside its put",
     [](Scene& s) { s.say(Put{.key = s.region.key, .length = 64}, 65); }},
    {"PieceThatWraps", "outside its put",
     [](Scene& s) { s.say(Put{.key = s.region.key, .length = 64, .sent = UINT64_MAX}, 2); }},
    {"UnknownAtomic", "atomic", [](Scene& s) { s.say(Atomic{.op = 99, .key = s.region.key}); }},
    {"UnaskedLease", "lease that nobody", [](Scene& s) { s.say(Lease{}); }},
    {"AbsurdCredit", "absurd credit", [](Scene& s) { s.say(Credit{.bytes = UINT64_MAX}); }},
    {"FloodOfMessages", "more than its credit", [](Scene& s) { s.flood(Message{}); }},
    {"FloodOfBytes", "more than its credit", [](Scene& s) { s.flood(Message{}, 1000); }},
    {"FloodOfFences", "more requests than", [](Scene& s) { s.flood(Fence{}); }},
    {"CountInAnAck", "count of frames", [](Scene& s) { s.say(Ack{{.taken = 1}}); }},
    {"CountInAMessage", "count of frames", [](Scene& s) { s.say(Message{{.taken = 1}}); }},
    {"CountInARequest", "count of frames", [](Scene& s) { s.say(Fence{{.taken = 1U << 31}}); }},
    {"CountInABye", "count of frames", [](Scene& s) { s.say(Bye{{.taken = UINT32_MAX}}); }},
    {"CountThatGoesBack", "count of frames",
     [](Scene& s) {
         s.sending();
         s.say(Ack{{.taken = 1}});
         s.say(Ack{{.taken = 0}});
     }},
    {"CountInAnOpen", "count of frames",
     [](Scene& s) {
         s.sending();
         s.resume(script::resuming(2));
     }},
    {"CountInAnOpenThatGoesBack", "count of frames",
     [](Scene& s) {
         s.sending();
         s.say(Ack{{.taken = 1}});
         s.resume(script::resuming(0));
     }},
    {"MoreKeptThanTaken", "count of frames",
     [](Scene& s) {
         s.sending();
         s.say(Ack{.head = {.flags = Ack::closing}, .kept = 1});
     }},
    {"CutOfAFrameWithNoPayload", "no payload was cut",
     [](Scene& s) {
         s.sending();
         s.resume(script::resuming(1, 1));
     }},
    {"CutOfAMessage", "no payload was cut",
     [](Scene& s) {
         s.worker.send(s.peer, 1, Bytes(100)).succeed();
         s.resume(script::resuming(1, 1));
     }},
    {"CutLongerThanItsFrame", "more was missing",
     [](Scene& s) {
         s.say(ClearToSend{.head = {.flags = ClearToSend::last}, .send = s.sending(), .length = 100});
         s.hear<Data>(s.liar);
         s.resume(script::resuming(2, 101));
     }},
    {"OpenForAnotherSession", "another session",
     [](Scene& s) { s.resume({.session = script::session + 1}); }},
    {"OpenForNoSession", "no session", [](Scene& s) { s.resume({}); }},
    {"MessageAfterABye", "after its Bye",
     [](Scene& s) {
         s.say_bye();
         s.say(Message{.tag = 77});
     }},
    {"RequestAfterABye", "after its Bye",
     [](Scene& s) {
         s.say_bye();
         s.say(Put{.key = s.region.key, .length = 8}, 8);
     }},
    {"SecondBye", "after its Bye",
     [](Scene& s) {
         s.say_bye();
         s.say(Bye{});
     }},
    {"OpenAfterABye", "out of turn",
     [](Scene& s) {
         s.say_bye();
         s.say(script::opening);
     }},
    {"PayloadBehindAnAck", "takes none", [](Scene& s) { s.say(Ack{}, 0, 4096); }},
    {"FloodOfGets", "more requests than", [](Scene& s) { s.flood(Get{.key = s.region.key, .length = 64}); }},
};

class Liar : public testing::TestWithParam<Lie> {};

TEST_P(Liar, IsDroppedAloneWithTheCause) {
    Scene scene;
    const Operation waiting = scene.worker.receive(scene.peer, 77, 8);
    GetParam().tell(scene);

    const Completion& end = waiting.wait();
    EXPECT_EQ(end.status, WEIR_ERR_PROTOCOL);
    EXPECT_THAT(end.why, HasSubstr(GetParam().cause));
    EXPECT_THAT(end.why, HasSubstr("pid 4242 on liar"));
    EXPECT_FALSE(scene.liar.open());
    EXPECT_EQ(scene.worker.counter("operations.used"), 0u);
    EXPECT_EQ(scene.region.bytes, Bytes(64));
    scene.expect_service(scene.honest);
    EXPECT_EQ(scene.worker.counter("peers.lost"), 1u);
}

INSTANTIATE_TEST_SUITE_P(A, Liar, testing::ValuesIn(lies), [](const auto& lie) { return lie.param.name; });

TEST(Liars, CannotFillAnotherPeersReceive) {
    Scene scene;
    const uint64_t receive = scene.receiving();
    scene.honest.send(encode(Data{.operation = receive}, 100));
    scene.expect_service(scene.honest);
    EXPECT_EQ(scene.worker.counter("operations.used"), 1u);
}

TEST(Liars, CannotPutALineOfTheirOwnInTheLog) {
    Victim victim;
    Hello hello = script::hello_from(1, victim.worker.address());
    hello.host = {"x\nweir: \x1b[2J{}%s"};
    const Wire link = victim.dial(hello);
    link.send(encode(script::opening));
    link.send({0});
    eventually([&] { return victim.worker.poll(), !victim.context.log().empty(); });
    EXPECT_THAT(victim.context.log()[0], HasSubstr("{}%s"));
    EXPECT_EQ(victim.context.log()[0].find_first_of("\n\x1b"), std::string::npos);
}

TEST(Strangers, LearnNothingFromARefusal) {
    Victim victim;
    const Hello good = script::hello_from(1, victim.worker.address());
    Hello guess = good, future = good, damaged = good;
    ++guess.sought;
    ++future.version;
    ++damaged.address.bytes[3];
    EXPECT_EQ(victim.refusal(victim.dial(guess)), Verdict::wrong_worker);
    EXPECT_EQ(victim.refusal(victim.dial(future)), Verdict::wrong_version);
    EXPECT_EQ(victim.refusal(victim.dial(damaged)), Verdict::wrong_version);
    EXPECT_EQ(victim.refusal(Wire::dial(victim.incarnation, Bytes(9, 'G'))), Verdict::wrong_version);
    EXPECT_EQ(victim.worker.counter("guests.peak"), 0u);

    Victim locked({"KEY=our secret"});
    EXPECT_EQ(locked.refusal(locked.dial(Hello{.purpose = Purpose::meet})), Verdict::wrong_key);
    EXPECT_EQ(locked.refusal(locked.dial(1)), Verdict::wrong_key);
}

TEST(Strangers, WhoStopHalfWayHoldOnlySoManySlotsForSoLong) {
    Victim victim({"MAX_CONNECTIONS=8"});
    const Wire regular = victim.connect(1);
    std::vector<Wire> loiterers;
    for (uint64_t identity = 100; identity < 600; ++identity) {
        loiterers.push_back(victim.dial(identity));
        victim.worker.poll();
    }
    victim.expect_service(regular);

    for (const Wire& link : loiterers) {
        victim.await_close(link);
        EXPECT_FALSE(link.receive());
    }
    eventually([&] { return victim.worker.poll(), victim.worker.counter("guests.used") == 1; });
    EXPECT_EQ(victim.worker.counter("script.connections.peak"), 8u);
    EXPECT_EQ(victim.worker.events.size(), 1u);
    victim.expect_service(victim.connect(2));
}

// Dials as a new session, is told to wait, and is admitted. Gives its handle.
weir_peer ask_to_enter(Victim& victim, uint64_t identity) {
    victim.worker.events.clear();
    EXPECT_EQ(victim.refusal(victim.dial(identity)), Verdict::busy);
    const Completion asks = victim.worker.events.at(0);
    EXPECT_EQ(asks.kind, WEIR_EVENT_PEER_ASKS);
    check(weir_peer_admit(victim.worker, asks.peer, true));
    return asks.peer;
}

TEST(Screening, AKnownClientAsksAgainForAFreshSession) {
    Victim victim({}, WEIR_WORKER_SCREENS);
    const weir_peer peer = ask_to_enter(victim, 1);
    const Wire link = victim.connect(1);
    link.send(encode(Bye{}));
    victim.await_close(link);
    ASSERT_EQ(victim.worker.events.back().kind, WEIR_EVENT_PEER_ARRIVED);
    EXPECT_EQ(ask_to_enter(victim, 1), peer);
}

TEST(Screening, ADisconnectUndoesTheAdmissionOfOneThatWaitsForASlot) {
    Victim victim({"MAX_CONNECTIONS=2"}, WEIR_WORKER_SCREENS);
    // These keep the slots, since they never finish their handshakes.
    for (const uint64_t identity : {1, 2}) victim.worker.add(script::address_for(identity));
    const weir_peer peer = ask_to_enter(victim, 3);
    check(weir_peer_retain(victim.worker, peer));
    const Wire loiterers[] = {victim.dial(1), victim.dial(2)}, waiting = victim.dial(3);
    eventually([&] { return victim.worker.poll(), !loiterers[1].greeting().empty(); });

    check(weir_peer_disconnect(victim.worker, peer));
    for (const Wire& link : loiterers) link.hang_up();
    eventually([&] { return victim.worker.poll(), !waiting.greeting().empty(); });
    EXPECT_EQ(decode<Reply>(waiting.greeting()).verdict, Verdict::busy);
    EXPECT_EQ(victim.worker.events.size(), 2u);
    EXPECT_EQ(victim.worker.events.back().kind, WEIR_EVENT_PEER_ASKS);
}

TEST(Reports, OfTrafficByRdmaCannotWrapACountRound) {
    Victim victim;
    const Region region(victim.worker, Bytes(64));
    const Wire link = Wire::dial(victim.incarnation, encode(script::hello_from(1, victim.worker.address())),
                                 {.rdma = true});
    link.send(encode(script::opening));
    victim.hear<Open>(link);
    link.send(encode(AskLease{.key = region.key}));
    ASSERT_EQ(victim.hear<Lease>(link).length, 64u);
    for (const uint64_t count : {uint64_t{1000}, uint64_t{0} - 1000})
        link.send(encode(Usage{{}, region.key, count, count, count, count}));
    victim.expect_service(link);

    const weir_peer_info peer = victim.worker.query(victim.worker.events.at(0).peer);
    const weir_region_info traffic = region.traffic();
    for (const uint64_t count : {peer.bytes_sent, peer.bytes_received, traffic.puts, traffic.gets,
                                 traffic.bytes_read, traffic.bytes_written})
        EXPECT_GE(count, 1000u);
}

// It answers the meeting and the dial, and has gone before it answers the Open.
TEST(SharedPort, AClientWhoseWorkerGoesInTheHandshakeMeetsAnother) {
    Victim client;
    weir_peer peer = 0;
    check(weir_peer_add_by_name(client.worker, "server:1", &peer));
    client.worker.send(peer, 5, pattern(8));
    const auto meet = [&](uint64_t identity) {
        Wire meeting = client.pick_up();
        for (int tries = 0; decode<Hello>(meeting.greeting()).purpose != Purpose::meet; ++tries) {
            ASSERT_LT(tries, 4);
            meeting.answer(encode(Reply{.verdict = Verdict::wrong_worker}), false);
            meeting = client.pick_up();
        }
        meeting.answer(encode(Reply{.verdict = Verdict::met, .address = script::address_for(identity)}),
                       false);
    };
    const auto accept = [&] {
        Wire link = client.pick_up();
        link.answer(encode(Reply{}));
        return std::pair(link, client.hear<Open>(link).session);
    };
    meet(1);
    accept().first.hang_up();

    meet(2);
    const auto [link, session] = accept();
    link.send(encode(Open{.session = session, .terms = script::opening.terms}));
    EXPECT_EQ(client.hear<Message>(link).tag, 5u);
}

TEST(Strangers, CannotReplayAKeyedHandshake) {
    Victim server({"KEY=our secret"}), client({"KEY=our secret"});
    const Operation send = client.worker.send(client.worker.add(server.worker.address()), 5, pattern(8));

    // The test carries one honest conversation, and records the client's half.
    const Wire near = client.pick_up();
    const Bytes hello = near.greeting();
    const Wire far = Wire::dial(server.incarnation, hello);
    eventually([&] { return server.worker.poll(), !far.greeting().empty(); });
    const Bytes reply = far.greeting();
    near.answer(reply);
    const Bytes open = client.hear_any(near);
    far.send(open);
    near.send(server.hear_any(far));
    const Bytes message = client.hear_any(near);
    far.send(message);
    EXPECT_EQ(server.worker.receive(WEIR_ANY_PEER, 5, 8).succeed().bytes, pattern(8));
    far.send(encode(Bye{}));
    near.hang_up();
    server.await_close(far);

    const Operation again = server.worker.receive(WEIR_ANY_PEER, 5, 8);
    const Wire replay = Wire::dial(server.incarnation, hello);
    replay.send(open);
    replay.send(message);
    server.await_close(replay);
    EXPECT_EQ(decode<Reply>(replay.greeting()).verdict, Verdict::welcome)
        << "the replay never got its chance";
    EXPECT_FALSE(replay.receive());
    EXPECT_FALSE(again.done());

    // Nor does the server's old reply satisfy the client as it resumes, or a new client.
    const Wire resumption = client.pick_up();
    resumption.answer(reply);
    client.await_close(resumption);
    EXPECT_FALSE(resumption.receive());

    Victim newcomer({"KEY=our secret"});
    const Operation next = newcomer.worker.send(newcomer.worker.add(server.worker.address()), 5, pattern(8));
    const Wire first = newcomer.pick_up();
    first.answer(reply);
    EXPECT_EQ(next.wait().status, WEIR_ERR_ACCESS);
    EXPECT_FALSE(first.receive());
}

}  // namespace
}  // namespace weir::test
