// Addresses, handles, guests and events.
#include <cstring>

#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

weir_peer_info query(Worker& worker, weir_peer peer) {
    auto info = sized<weir_peer_info>();
    check(weir_peer_query(worker, peer, &info));
    return info;
}

Completion next_event(Job& job, Worker& worker) {
    job.until([&] { return !worker.events.empty(); });
    Completion event = worker.events.front();
    worker.events.pop_front();
    return event;
}

using Peers = Pair;

TEST_F(Peers, AddingOneDoesNoIoAndGivesOneHandle) {
    EXPECT_EQ(a.add(b.address()), a.peer(b));
    EXPECT_NE(a.peer(a), a.peer(b));
    job.progress();
    EXPECT_EQ(job.total(transport() + ".connections.peak"), 0U);

    const weir_peer_info info = query(a, a.peer(b));
    EXPECT_EQ(std::memcmp(&info.address, &b.address(), sizeof info.address), 0);
    EXPECT_STREQ(info.transport, "");
    EXPECT_EQ(info.incarnation, query(b, b.peer(b)).incarnation);
    EXPECT_NE(info.incarnation, query(a, a.peer(a)).incarnation);
}

TEST_F(Peers, AnAddressSurvivesItsTextForm) {
    char text[WEIR_ADDRESS_TEXT_SIZE];
    check(weir_address_to_text(&b.address(), text, sizeof text));
    EXPECT_EQ(std::strpbrk(text, " \t\n"), nullptr);
    weir_address address;
    check(weir_address_from_text(text, &address));
    EXPECT_EQ(std::memcmp(&address, &b.address(), sizeof address), 0);
}

TEST_F(Peers, BothSidesMayDialAtOnce) {
    const std::vector sends{a.send(b, 1, pattern(8, 1)), b.send(a, 1, pattern(8, 2))};
    EXPECT_EQ(b.receive(a, 1, 8).succeed().bytes, pattern(8, 1));
    EXPECT_EQ(a.receive(b, 1, 8).succeed().bytes, pattern(8, 2));
    succeed(sends);
    job.until([&] { return job.total(transport() + ".connections.used") <= 2; });
}

TEST_F(Peers, AHandleEndsWithItsLastRelease) {
    const weir_peer peer = a.add(b.address());
    check(weir_peer_release(a, peer));
    EXPECT_NO_THROW(query(a, peer));
    check(weir_peer_release(a, peer));
    a.poll();
    a.poll();
    EXPECT_EQ(weir_send(a, peer, 1, nullptr, 0, nullptr, nullptr), WEIR_ERR_PEER_LOST);
    EXPECT_NE(weir_peer_release(a, peer), WEIR_OK);

    a.send(a.add(b.address()), 1, pattern(8));
    EXPECT_EQ(b.receive(a, 1, 8).succeed().bytes, pattern(8));
}

TEST_F(Peers, OperationsGoOnAfterARelease) {
    const weir_peer peer = a.peer(b);
    const Operation send = a.send(peer, 1, pattern(large));
    const Operation receive = a.receive(peer, 2, large);
    check(weir_peer_release(a, peer));
    EXPECT_EQ(b.receive(a, 1, large).succeed().bytes, pattern(large));
    succeed({send, b.send(a, 2, pattern(large, 2))});
    EXPECT_EQ(receive.succeed().bytes, pattern(large, 2));
}

TEST_F(Peers, ADisconnectEndsWhatWasUnderWayAndNothingLater) {
    const std::vector theirs{b.send(a, 1, pattern(large)), b.receive(a, 2, 8)};
    b.send(a, 1, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    const std::vector ours{a.send(b, 3, pattern(large)), a.receive(b, 4, 8)};
    check(weir_peer_disconnect(a, a.peer(b)));
    for (const Operation& operation : ours) EXPECT_EQ(operation.wait().status, WEIR_ERR_CANCELED);
    for (const Operation& operation : theirs) EXPECT_EQ(operation.wait().status, WEIR_ERR_PEER_LOST);
    b.send(a, 1, pattern(9));
    EXPECT_EQ(a.receive(b, 1, large).succeed().bytes, pattern(9));
}

TEST(Guests, AreHeardAndAnswered) {
    Rig job({.workers = 1, .latecomers = 1});
    Worker& host = job[0];
    Worker& guest = job.join();
    for (const size_t size : typical_sizes) {
        guest.send(host, 1, pattern(size));
        const Completion request = host.receive(WEIR_ANY_PEER, 1, size).succeed();
        const weir_address address = query(host, request.peer).address;
        EXPECT_EQ(std::memcmp(&address, &guest.address(), sizeof address), 0);
        host.send(request.peer, 2, request.bytes);
        EXPECT_EQ(guest.receive(host, 2, size).succeed().bytes, pattern(size));
    }
    EXPECT_EQ(host.counter("guests.peak"), 1U);
}

TEST(Guests, KeepTheirHandleAndMessagesWhenAdded) {
    Rig job({.workers = 1, .latecomers = 1});
    Worker& host = job[0];
    Worker& guest = job.join();
    guest.send(host, 1, pattern(large));
    const weir_peer handle = host.await_message(WEIR_ANY_PEER, 1).peer;
    EXPECT_EQ(host.peer(guest), handle);
    EXPECT_EQ(host.counter("guests.used"), 0U);
    EXPECT_EQ(host.receive(guest, 1, large).succeed().bytes, pattern(large));
}

TEST(Guests, ARetainedHandleOutlivesItsGuest) {
    Rig job({.workers = 1, .latecomers = 1, .flags = WEIR_WORKER_EVENTS});
    Worker& host = job[0];
    Worker& guest = job.join();
    guest.send(host, 1, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    const weir_peer handle = next_event(job, host).peer;
    check(weir_peer_retain(host, handle));
    EXPECT_EQ(host.counter("guests.used"), 0U);
    EXPECT_EQ(guest.close(), WEIR_OK);
    EXPECT_EQ(next_event(job, host).kind, WEIR_EVENT_PEER_LOST);
    EXPECT_EQ(host.receive(handle, 1, 8).succeed().bytes, pattern(8));
    EXPECT_EQ(host.send(handle, 1, {}).wait().status, WEIR_ERR_PEER_CLOSED);
    check(weir_peer_release(host, handle));
    job.until([&] { return host.counter("guests.used") == 0; });
    EXPECT_EQ(weir_peer_retain(host, handle), WEIR_ERR_PEER_LOST);
}

TEST(Guests, PastTheirCapAreRefusedUntilOneLeaves) {
    Rig job({.latecomers = 3, .settings = {"MAX_GUESTS=2", "MAX_CONNECTIONS=8"}});
    Worker& host = job[0];
    const auto call = [&](Worker& guest) {
        return guest.send(host, 1, pattern(8), {.flags = WEIR_DELIVERED}).wait();
    };
    Worker& first = job.join();
    EXPECT_EQ(call(first).status, WEIR_OK);
    EXPECT_EQ(call(job.join()).status, WEIR_OK);

    Worker& third = job.join();
    const Completion refusal = call(third);
    EXPECT_EQ(refusal.status, WEIR_ERR_LIMIT);
    EXPECT_TRUE(mentions(refusal.why, "WEIR_MAX_GUESTS"));
    round_trip(host, job[1]);  // an added peer is no guest

    succeed({host.receive(WEIR_ANY_PEER, 1, 8), host.receive(WEIR_ANY_PEER, 1, 8)});
    EXPECT_EQ(first.close(), WEIR_OK);
    job.until([&] { return host.counter("guests.used") < 2; });
    job.until([&] { return call(third).status == WEIR_OK; });
}

TEST(Events, TellOfArrivalAndLossOnlyWhenAskedFor) {
    Rig job({.workers = 1, .latecomers = 1, .flags = WEIR_WORKER_EVENTS});
    Worker& host = job[0];
    Worker& guest = job.join();
    guest.send(host, 1, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
    const Completion arrival = next_event(job, host);
    EXPECT_EQ(std::tuple(arrival.kind, arrival.status, arrival.flags),
              std::tuple(WEIR_EVENT_PEER_ARRIVED, WEIR_OK, 0U));
    EXPECT_EQ(host.receive(WEIR_ANY_PEER, 1, 8).succeed().peer, arrival.peer);
    EXPECT_TRUE(guest.events.empty());

    EXPECT_EQ(guest.close(), WEIR_OK);
    const Completion loss = next_event(job, host);
    EXPECT_EQ(std::tuple(loss.kind, loss.status, loss.peer),
              std::tuple(WEIR_EVENT_PEER_LOST, WEIR_ERR_PEER_CLOSED, arrival.peer));
    EXPECT_NE(loss.why, "");
    job.until([&] { return host.counter("guests.used") == 0; });
    EXPECT_EQ(weir_send(host, loss.peer, 1, nullptr, 0, nullptr, nullptr), WEIR_ERR_PEER_LOST);
}

TEST(Events, AnEvictionIsNoLoss) {
    Rig job(
        {.workers = 5, .flags = WEIR_WORKER_EVENTS, .settings = {"MAX_CONNECTIONS=0", "MAX_COLD_PEERS=2"}});
    for (size_t visit = 0; visit < 8; ++visit) round_trip(job[0], job[1 + visit % 4]);
    EXPECT_GT(job[0].evictions(transport()), 0U);
    EXPECT_EQ(job[0].events.size(), 4U);
    for (const Completion& event : job[0].events) EXPECT_EQ(event.kind, WEIR_EVENT_PEER_ARRIVED);
}

TEST(Absence, AnOperationOnAClosedWorkerFails) {
    Rig job({.settings = {"CONNECT_TIMEOUT=300ms"}});
    EXPECT_EQ(job[1].close(), WEIR_OK);
    for (const uint32_t flags : {0U, WEIR_QUIET}) {
        const Completion end = job[0].send(job[1], 1, pattern(8), {.flags = flags}).wait();
        EXPECT_EQ(end.status, WEIR_ERR_UNREACHABLE);
        EXPECT_TRUE(mentions(end.why, transport()));
    }
    EXPECT_EQ(job[0].receive(job[1], 1, 8).wait().status, WEIR_ERR_UNREACHABLE);
}

}  // namespace
}  // namespace weir::test
