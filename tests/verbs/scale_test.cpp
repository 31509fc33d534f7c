// Ceilings at the sizes of large jobs, with resources counted by the model and the allocator.
#include <malloc.h>
#include <sys/epoll.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "lib/base/address.hpp"
#include "support/descriptor.hpp"
#include "tests/verbs/fabric.hpp"
#include "verbs/address.hpp"

namespace weir::test {
namespace {

// Zero under a sanitizer, which has its own allocator.
int64_t heap() {
    const struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

auto footprint(int node) {
    const verbs_model_counts counts = model().counts(node);
    return std::tuple(counts.qps.peak, counts.cq_entries.peak, counts.pinned_bytes.peak, counts.ahs.peak);
}

// Workers in other processes, `per_node` to a node from node 1 on. Each echoes every message.
class Crowd {
public:
    static constexpr size_t length = 600;

    Crowd(size_t workers, size_t per_node, const Settings& settings) {
        constexpr size_t per_process = 1024;  // each worker takes a few descriptors
        for (size_t first = 0; first < workers; first += per_process) {
            const size_t last = std::min(first + per_process, workers);
            Child& child = children_.emplace_back(
                [&](Channel& parent) { run(parent, first, last, per_node, settings); });
            for (size_t rank = first; rank < last; ++rank) addresses.push_back(child.hear<weir_address>());
        }
    }

    // Worker n sends pattern(length, n) with tag n.
    void all_send_to(const Worker& hub) {
        for (Child& child : children_) child.tell(hub.address());
    }

    std::vector<weir_address> addresses;

private:
    static void run(Channel& parent, size_t first, size_t last, size_t per_node, const Settings& settings);

    std::deque<Child> children_;
};

void Crowd::run(Channel& parent, size_t first, size_t last, size_t per_node, const Settings& settings) {
    Fabric fabric;
    std::vector<Operation> receives;
    for (size_t rank = first; rank < last; ++rank) {
        Worker& worker =
            fabric.add(1 + rank / per_node, settings + Settings{"VERBS_BUFFERS=4", "MAX_CQ_ENTRIES=64"});
        receives.push_back(worker.receive(WEIR_ANY_PEER, 1, length));
        parent.tell(worker.address());
    }

    const Descriptor waits = open_epoll();
    const auto serve = [&](size_t index) {
        Worker& worker = fabric[index];
        do {
            worker.poll();
            if (!receives[index].done()) continue;
            const Completion got = receives[index].succeed();
            worker.send(got.peer, 2, got.bytes);
            receives[index] = worker.receive(WEIR_ANY_PEER, 1, length);
        } while (weir_arm(worker) == WEIR_AGAIN);
    };
    for (size_t index = 0; index < receives.size(); ++index) {
        int descriptor = -1;
        check(weir_worker_descriptor(fabric[index], &descriptor));
        epoll_event event{EPOLLIN, {.u64 = index}};
        if (epoll_ctl(waits.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) fail_errno("watching a worker");
        serve(index);
    }
    for (;;) {
        epoll_event events[64];
        const int count = epoll_wait(waits.get(), events, std::size(events), 100);
        for (int at = 0; at < count; ++at) serve(events[at].data.u64);
        if (!parent.has_news()) continue;
        const auto hub = parent.hear<weir_address>();
        for (size_t rank = first; rank < last; ++rank) {
            fabric[rank - first].send(fabric[rank - first].add(hub), rank, pattern(length, rank));
            serve(rank - first);
        }
    }
}

// Trades a message with each of these, a few at a time.
void trade_with(Worker& hub, const Crowd& crowd, size_t first, size_t last) {
    constexpr size_t window = 32;
    std::deque<Operation> echoes;
    for (size_t rank = first; rank < last + window; ++rank) {
        if (rank < last) {
            const weir_peer peer = hub.add(crowd.addresses[rank]);
            echoes.push_back(hub.receive(peer, 2, Crowd::length));
            hub.send(peer, 1, pattern(Crowd::length, rank));
        }
        if (rank < first + window) continue;
        ASSERT_TRUE(echoes.front().succeed().bytes == pattern(Crowd::length, rank - window));
        echoes.pop_front();
    }
}

// `workers` is how many the node has; the plan is for one of them.
void expect_planned(const Settings& settings, size_t ranks, size_t per_node, int node, size_t workers) {
    const Settings all = on_verbs(settings);
    const auto strings = c_strings(all);
    const auto options = sized<weir_context_options>({.settings = strings.data()});
    const auto job = sized<weir_job>({.ranks = ranks, .ranks_per_node = per_node, .transport = "verbs"});
    char* text = nullptr;
    check(weir_report_plan(&options, &job, &text));
    const auto plan = nlohmann::json::parse(text)["transports"]["verbs"];
    std::free(text);

    const verbs_model_counts counts = model().counts(node);
    for (const auto& [name, gauge] :
         {std::pair("queue_pairs", counts.qps), std::pair("cq_entries", counts.cq_entries),
          std::pair("pinned_bytes", counts.pinned_bytes)}) {
        const double measured = static_cast<double>(gauge.peak) / workers;
        EXPECT_NEAR(plan[name].get<double>(), measured, measured / 10) << name << " at " << ranks << " ranks";
        testing::Test::RecordProperty(name + std::to_string(ranks),
                                      plan[name].dump() + " " + std::to_string(measured));
    }
}

TEST(Scale, AMillionKnownPeersCostTheDeviceNothing) {
    Fabric fabric;
    fabric.add_nodes(10, 1, {});
    for (const auto& [node, known] : {std::pair(0, 16), std::pair(1, 1'000'000)}) {
        const weir_part part = *Address::from_bytes(fabric[2].address()).part(2);
        const int64_t before = heap();
        for (int count = 8; count < known; ++count) {
            Address address = Address::generate();
            ASSERT_TRUE(address.set_part(2, part));
            fabric[node].add(address.bytes());
        }
        if (node == 1) {
            EXPECT_LE(heap() - before, int64_t{96} * known);
            RecordProperty("bytes_a_known_peer", (heap() - before) / known);
        }
        for (int peer = 2; peer < 10; ++peer) trade(fabric[node], fabric[peer]);
    }
    EXPECT_EQ(footprint(1), footprint(0));
    EXPECT_EQ(model().counts(1).qps.peak, 8 + 1U);
}

class Dead : public testing::TestWithParam<Settings> {};
INSTANTIATE_TEST_SUITE_P(Kinds, Dead, testing::Values(Settings{}, with_xrc),
                         [](const auto& test) { return test.param.empty() ? "Rc" : "Xrc"; });

// Time is told in datagrams, since the worker goes on dialling the dead at a steady rate.
TEST_P(Dead, HundredsOfSilentAddressesDoNotHoldUpALiveOne) {
    constexpr size_t dead = 300, live = 8;
    Fabric fabric;
    fabric.add_nodes(1 + live, 1, GetParam());
    Worker& worker = fabric[0];
    const weir_part part = *Address::from_bytes(fabric[1].address()).part(2);
    for (uint16_t lid = 1000; lid < 1000 + dead; ++lid) {
        weir_part nowhere = part;
        std::memcpy(nowhere.bytes + offsetof(verbs::Address, lid), &lid, sizeof lid);
        Address address = Address::generate();
        ASSERT_TRUE(address.set_part(2, nowhere));
        worker.send(worker.add(address.bytes()), 1, pattern(8));
    }
    const auto dials_while_reaching = [&](Worker& peer) {
        const uint64_t before = worker.counter("verbs.datagrams");
        trade(worker, peer);
        return worker.counter("verbs.datagrams") - before;
    };

    // At first nobody knows which are dead. But none is dialled to its timeout before the live one.
    EXPECT_LE(dials_while_reaching(fabric[1]), 4 * dead);
    for (size_t peer = 2; peer <= live; ++peer) {
        idle(fabric.job(), std::chrono::milliseconds(100));
        EXPECT_LE(dials_while_reaching(fabric[peer]), dead);
    }
    EXPECT_EQ(worker.counter("peers.lost"), 0U);
    EXPECT_LE(model().counts(0).qps_created, 20U);
}

class Hub : public testing::TestWithParam<Settings> {};
INSTANTIATE_TEST_SUITE_P(Kinds, Hub, testing::Values(Settings{}, with_xrc),
                         [](const auto& test) { return test.param.empty() ? "Rc" : "Xrc"; });

TEST_P(Hub, OneWorkerTradesWithThousandsAndAllSendToItAtOnce) {
    const size_t peers = std::max<size_t>(scaled(GetParam().empty() ? 8191 : 1023), 1023);
    Fabric fabric;
    Crowd crowd(peers, GetParam().empty() ? 1024 : 64, GetParam());
    Worker& hub = fabric.add(0, GetParam());

    // By 512 peers every capped pool is full, so what stays of the rest is the cost of an idle peer.
    const auto held_once_idle = [&](size_t met) {
        eventually([&] {
            idle(fabric.job(), std::chrono::milliseconds(50));
            return hub.counter("peers.dormant") + hub.links("verbs") == met &&
                   hub.counter("verbs.cold.used") <= 256;
        });
        return heap();
    };
    trade_with(hub, crowd, 0, 511);
    const int64_t before = held_once_idle(511);
    trade_with(hub, crowd, 511, peers);
    const int64_t each = (held_once_idle(peers) - before) / static_cast<int64_t>(peers - 511);
    fmt::print("[ MEASURED ] {} bytes for each of {} idle peers\n", each, peers);
    if (peers == 8191) {
        EXPECT_LE(each, 128);
    }

    crowd.all_send_to(hub);
    std::vector<bool> heard(peers);
    for (size_t count = 0; count < peers; ++count) {
        const Completion got = hub.receive(WEIR_ANY_PEER, 0, Crowd::length, {.ignore = UINT64_MAX}).succeed();
        ASSERT_FALSE(heard.at(got.tag));
        heard[got.tag] = true;
        ASSERT_EQ(got.peer, hub.add(crowd.addresses[got.tag]));
        ASSERT_TRUE(got.bytes == pattern(Crowd::length, got.tag));
    }
    const verbs_model_counts counts = model().counts(0);
    EXPECT_LE(counts.qps.peak, 128 + 1U);
    EXPECT_LE(counts.ahs.peak, 128U);
    EXPECT_LE(counts.cq_entries.peak, 4096U);
    EXPECT_LE(counts.pinned_bytes.peak, 4 * MiB);
    EXPECT_LE(hub.counter("unexpected.peak"), hub.counter("unexpected.limit"));
    EXPECT_EQ(hub.counter("peers.lost"), 0U);
}

TEST(Scale, XrcNeedsASeventhOfTheQueuePairsOnNodesOfSixteen) {
    const auto count_queue_pairs = [](const Settings& kind) {
        const Settings settings = kind + slim + Settings{"MAX_CONNECTIONS=512"};
        Fabric fabric;
        fabric.add_nodes(8, 16, settings);
        do all_pairs(fabric.job(), 2);
        while (fabric.job().total("verbs.connections.used") < 128 * 127 && !testing::Test::HasFailure());
        EXPECT_EQ(fabric.job().total("verbs.evictions"), 0U);
        expect_planned(settings, 128, 16, VERBS_MODEL_FABRIC, 128);
        return model().counts(VERBS_MODEL_FABRIC).qps.peak;
    };
    const uint64_t rc = count_queue_pairs({}), xrc = count_queue_pairs(with_xrc);
    RecordProperty("rc", rc);
    RecordProperty("xrc", xrc);
    EXPECT_GE(rc, 7 * xrc);
}

}  // namespace
}  // namespace weir::test
