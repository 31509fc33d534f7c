// One worker with peers on every transport at once.
#include <algorithm>
#include <future>

#include "tests/conformance/rig.hpp"

namespace weir::test {
namespace {

TEST(MixedJob, CountsExactlyOnOneSharedCounter) {
    const std::string transports[]{"shmem", "verbs", "tcp"};
    const size_t each = scaled(2000);
    Job job(1, {"TRANSPORTS=shmem,verbs,tcp"});
    Worker& hub = job[0];
    Region region(hub, Bytes(sizeof(uint64_t)));
    auto* counter = reinterpret_cast<uint64_t*>(region.bytes.data());

    const auto draw_tickets = [&](const std::string& name) {
        Job own(1, {"TRANSPORTS=" + name});
        const uint64_t one = 1;
        std::vector<uint64_t> tickets(each);
        std::vector<Operation> draws;
        for (uint64_t& ticket : tickets) {
            draws.push_back(
                own[0].atomic(hub, region.key, 0, {0, WEIR_ATOMIC_ADD, WEIR_UINT64, &one, nullptr, &ticket}));
            if (draws.size() % 16 == 0) draws.back().succeed();
        }
        succeed(draws);
        EXPECT_EQ(own[0].counter(name + ".rma_operations"), each);
        own[0].send(hub, 1, pattern(1), {.flags = WEIR_DELIVERED}).succeed();
        return tickets;
    };
    std::vector<std::future<std::vector<uint64_t>>> peers;
    for (const std::string& name : transports)
        peers.push_back(std::async(std::launch::async, draw_tickets, name));

    std::vector<uint64_t> tickets;
    for (size_t i = 0; i < peers.size(); ++i) {
        const Operation farewell = hub.receive(WEIR_ANY_PEER, 1, 1);
        job.until([&] {
            tickets.push_back(__atomic_fetch_add(counter, 1, __ATOMIC_RELAXED));
            return farewell.done();
        });
    }
    for (auto& peer : peers) {
        const std::vector<uint64_t> drawn = peer.get();
        tickets.insert(tickets.end(), drawn.begin(), drawn.end());
    }

    // Every ticket was drawn exactly once.
    std::sort(tickets.begin(), tickets.end());
    for (uint64_t i = 0; i < tickets.size(); ++i) ASSERT_EQ(tickets[i], i);
    EXPECT_EQ(__atomic_load_n(counter, __ATOMIC_RELAXED), tickets.size());
    for (const std::string& name : transports)
        EXPECT_EQ(hub.counter(name + ".messages_received"), 1U) << name;
}

}  // namespace
}  // namespace weir::test
