// Several adapters in each host: striping, failover and the ceilings over all of them.
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <span>

#include "tests/verbs/fabric.hpp"

namespace weir::test {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr size_t large = 2 * MiB;
constexpr int anywhere = VERBS_MODEL_FABRIC;
const Settings hasty{"VERBS_TIMEOUT=50ms"};

// Silently: no port says that it is down.
void cut_cable(int port, bool cut) {
    model().drop_packets(port, anywhere, cut);
    model().drop_packets(anywhere, port, cut);
}

uint64_t striped(const Worker& worker, int rail) {
    return worker.counter("rails.model" + std::to_string(rail) + ":1.striped_bytes");
}

// Every kind of operation between two workers, all under way at once.
class Mix {
public:
    Mix(Worker& one, Worker& other, uint64_t seed)
        : seed_(seed),
          source_(other, pattern(large, seed)),
          sink_(other, Bytes(large)),
          sum_(other, Bytes(8)),
          streams_{{one, other, 20}, {other, one, 20}} {
        for (const auto& [from, to] : {std::pair(&one, &other), std::pair(&other, &one)}) {
            arrivals_.push_back(to->receive(*from, 7, large));
            others_.push_back(from->send(*to, 7, source_.bytes));
        }
        arrivals_.push_back(one.get(other, source_.key, 0, large));
        others_.push_back(one.put(other, sink_.key, 0, source_.bytes));
        for (uint64_t count = 0; count < additions; ++count) {
            others_.push_back(one.atomic(other, sum_.key, 0,
                                         {.op = WEIR_ATOMIC_ADD, .type = WEIR_UINT64, .operand = &seed_}));
        }
        others_.push_back(one.flush(other));
    }

    void verify() const {
        for (const Stream& stream : streams_) stream.verify();
        for (const Operation& arrival : arrivals_) EXPECT_TRUE(arrival.succeed().bytes == source_.bytes);
        succeed(others_);
        EXPECT_TRUE(sink_.bytes == source_.bytes);
        EXPECT_EQ(*reinterpret_cast<const uint64_t*>(sum_.bytes.data()), additions * seed_);
    }

private:
    static constexpr uint64_t additions = 5;

    const uint64_t seed_;
    const Region source_, sink_, sum_;
    const Stream streams_[2];
    std::vector<Operation> arrivals_, others_;
};

class Rails : public testing::TestWithParam<Settings> {
protected:
    Rails() { set("adapters", "2"); }

    // A launcher's rank within the node decides which of the equal adapters a worker advertises.
    Worker& add(int node, int local_rank, const Settings& settings = {}) {
        setenv("SLURM_LOCALID", std::to_string(local_rank).c_str(), 1);
        Worker& worker = fabric.add(node, GetParam() + settings);
        unsetenv("SLURM_LOCALID");
        return worker;
    }

    void add_pair(const Settings& settings = {}) {
        for (const int node : {0, 1}) add(node, 0, settings);
        trade(fabric[0], fabric[1]);
    }

    // Repeats `step` until one has striped over each of the first worker's rails.
    void until_striped(const std::function<void()>& step, int rails = 2) {
        eventually([&] {
            std::vector<uint64_t> before(rails);
            for (int rail = 0; rail < rails; ++rail) before[rail] = striped(fabric[0], rail);
            step();
            for (int rail = 0; rail < rails; ++rail) {
                if (striped(fabric[0], rail) == before[rail]) return idle(fabric.job(), 10ms), false;
            }
            return true;
        });
    }

    void until_striped() {
        until_striped([&] { trade(fabric[0], fabric[1], large); });
    }

    void TearDown() override { EXPECT_EQ(fabric.job().total("peers.lost"), 0U); }

    Fabric fabric;
};
INSTANTIATE_TEST_SUITE_P(Kinds, Rails, testing::Values(Settings{}, with_xrc),
                         [](const auto& test) { return test.param.empty() ? "Rc" : "Xrc"; });

TEST_P(Rails, MessagesPutsAndGetsUseBoth) {
    add_pair();
    Worker &one = fabric[0], &other = fabric[1];
    until_striped();
    Region region(other, Bytes(large));
    uint64_t seed = 0;
    until_striped([&] {
        one.put(other, region.key, 0, pattern(large, ++seed), {.flags = WEIR_DELIVERED}).succeed();
        EXPECT_TRUE(region.bytes == pattern(large, seed));
    });
    until_striped([&] { EXPECT_TRUE(one.get(other, region.key, 0, large).succeed().bytes == region.bytes); });
    for (const int rail : {0, 1}) {
        EXPECT_GT(model().counts(adapter(0, rail)).bytes_written, 0U);
        EXPECT_GT(model().counts(adapter(0, rail)).bytes_read, 0U);
    }
}

TEST_P(Rails, ABondIsAsManyAsItHasActiveMembers) {
    const auto sysfs = std::filesystem::temp_directory_path() / ("weir-sysfs-" + std::to_string(getpid()));
    const auto bond = sysfs / "class/net/lo/bonding";
    std::filesystem::create_directories(bond);
    std::ofstream(bond / "slaves") << "eth0 eth1\n";
    setenv("SYSFS_PATH", sysfs.c_str(), 1);
    set("adapters", "1");
    for (const int node : {0, 1, 2}) {
        set(node, "link", "roce");
        set(node, "gids", "v2/10.0.0." + std::to_string(node + 1) + "@1");
        std::ofstream(bond / "mode") << (node < 2 ? "802.3ad 4\n" : "active-backup 1\n");
        add(node, 0);
    }
    unsetenv("SYSFS_PATH");
    std::filesystem::remove_all(sysfs);
    const char* const second = "rails.model0:1+1.striped_bytes";
    eventually([&] {
        return trade(fabric[0], fabric[1], large), striped(fabric[0], 0) > 0 && fabric[0].counter(second) > 0;
    });
    EXPECT_ANY_THROW(fabric[2].counter(second));
}

// With no right to read, a frame and not a read shows that a write has landed.
TEST_P(Rails, ARegionThatCanOnlyBeWrittenIsStripedToo) {
    add_pair();
    until_striped();
    Region region(fabric[1], Bytes(large), WEIR_ACCESS_WRITE);
    uint64_t seed = 0;
    until_striped([&] {
        fabric[0].put(fabric[1], region.key, 0, pattern(large, ++seed)).succeed();
        EXPECT_TRUE(region.bytes == pattern(large, seed));
    });
    EXPECT_EQ(fabric.job().total("sessions.resumed"), 0U);
}

TEST_P(Rails, NoSliceStartsOnceItsLeaseIsRevoked) {
    constexpr size_t count = 64;
    add_pair();
    Worker &one = fabric[0], &other = fabric[1];
    until_striped();
    Region region(other, Bytes(large));
    until_striped([&] { one.put(other, region.key, 0, pattern(large)).succeed(); });
    const Bytes bytes = pattern(large, 1);
    const uint64_t before = striped(one, 0) + striped(one, 1);
    // The stripes' windows fill, and the rest of the puts wait behind them.
    set("delay_us", "20000");
    std::vector<Operation> puts;
    for (size_t index = 0; index < count; ++index) {
        puts.push_back(one.post([&](void* user) {
            return weir_put(one, one.peer(other), region.key, 0, bytes.data(), large, user, nullptr);
        }));
    }
    region.post_close(other).succeed();
    set("delay_us", "0");
    for (const Operation& put : puts) {
        const weir_status status = put.wait().status;
        EXPECT_TRUE(status == WEIR_OK || status == WEIR_ERR_ACCESS || status == WEIR_ERR_PARTIAL)
            << put.wait().why;
    }
    EXPECT_NE(puts.back().wait().status, WEIR_OK);
    EXPECT_LT(striped(one, 0) + striped(one, 1) - before, count * large / 2);
}

TEST_P(Rails, EachIsCutAndRestoredUnderEveryKindOfOperation) {
    add_pair(hasty);
    until_striped();
    uint64_t seed = 0;
    for (const int port : {adapter(1, 0), adapter(0, 1), adapter(0, 0)}) {
        const uint64_t dropped = model().counts(anywhere).packets_dropped;
        const Mix interrupted(fabric[0], fabric[1], ++seed);
        for (uint64_t polls = 0; polls <= seed % 4; ++polls) fabric.job().progress();
        cut_cable(port, true);
        interrupted.verify();
        eventually([&] {
            Mix(fabric[0], fabric[1], ++seed).verify();
            return model().counts(anywhere).packets_dropped > dropped;
        });
        cut_cable(port, false);
        until_striped();
    }
}

// The time is that of the default settings. It is recorded, and not judged.
TEST_P(Rails, TrafficLeavesTheAdvertisedOneWhenItIsCut) {
    add_pair();
    until_striped();
    cut_cable(adapter(1, 0), true);
    const auto start = Clock::now();
    trade(fabric[0], fabric[1], large);
    const auto pause = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start).count();
    std::printf("traffic moved %ld ms after the cut\n", static_cast<long>(pause));
    RecordProperty("failover_ms", static_cast<int>(pause));
    EXPECT_EQ(fabric[0].transport_to(fabric[1]), "verbs");
}

// Stripes close with their link, which says nothing against their own pairs of ports.
TEST_P(Rails, APortThatHasAnsweredIsDialledBeforeOneThatIsCut) {
    for (const int node : {0, 2, 4}) {
        set(adapter(node, 0), "lid", std::to_string(40000 + node));
        const Settings settings = hasty + Settings{"LOG=debug"};
        Worker &one = add(node, 0, settings), &other = add(node + 1, 0, settings);
        trade(one, other), trade(one, other, large);  // which dials stripes, and does not wait to use them
        fabric.job().until([&] { return other.counter("rails.model1:1.links") == 2; });
        idle(fabric.job(), 20ms);
        set(adapter(node, 0), "port", "down");
        trade(one, other), connect(one, other);
        EXPECT_EQ(fabric.lines_logged(node + 1, "to LID " + std::to_string(40000 + node) + " from model1"),
                  0U);
    }
}

TEST_P(Rails, TwoPlanesNeedNoPathBetweenThem) {
    for (const int rail : {0, 1}) {
        model().drop_packets(adapter(0, rail), adapter(1, 1 - rail), true);
        model().drop_packets(adapter(1, rail), adapter(0, 1 - rail), true);
    }
    add(0, 0, hasty);
    add(1, 1, hasty);
    Mix(fabric[0], fabric[1], 1).verify();
    until_striped();
    cut_cable(adapter(1, 1), true);
    Mix(fabric[0], fabric[1], 2).verify();
}

// No link can tell of the other port, and tcp is there for keep-alives alone.
TEST_P(Rails, FirstContactFindsAnotherPortThanTheAdvertisedOne) {
    const Settings keyed = hasty + Settings{"KEY=the ports are a secret too"};
    for (const int node : {0, 1}) add(node, 0, keyed), cut_cable(adapter(node, 0), true);
    trade(fabric[0], fabric[1]);
    EXPECT_EQ(fabric[0].transport_to(fabric[1]), "verbs");
    for (const int node : {0, 1}) cut_cable(adapter(node, 0), false);
    until_striped();
}

// The dialler's only rail has failed before it hears of the other port.
TEST_P(Rails, AWorkerWithOnePortFindsTheOtherOfItsPeers) {
    for (const int node : {0, 1}) {
        for (const int rail : {0, 1}) {
            set(adapter(node, rail), "link", "roce");
            set(adapter(node, rail), "gids",
                "v2/2001:db8::" + std::to_string(node + 1) + std::to_string(rail));
        }
    }
    Worker &one = add(0, 0, {"MAX_RAILS=1", "CONNECT_TIMEOUT=1s"}), &other = add(1, 0);
    cut_cable(adapter(1, 0), true);
    one.send(other, 1, pattern(8), {.flags = WEIR_DELIVERED}).succeed();
}

// One dial meets silence. In half of the pairs it is from the greater identity, whose dial would be
// preferred.
TEST_P(Rails, OfTwoFirstDialsThatCrossTheOneThatArrivesGoesOn) {
    const Settings or_tcp{"TRANSPORTS=verbs,tcp"};
    cut_cable(adapter(0, 0), true);
    int on_tcp = 0;
    for (int pair = 0; pair < 12; ++pair) {
        Worker &one = add(0, 0, or_tcp), &other = add(1, 1, or_tcp);
        const Stream there(one, other, 2), back(other, one, 2);
        there.verify(), back.verify();
        on_tcp += other.counter("tcp.connects") > 0;
    }
    EXPECT_LE(on_tcp, 1);  // which is right if this process was held up for a second
}

// A region's key stays good throughout, and so may a cached one of a receive. With XRC, the writes first come
// in by a target that belongs to a neighbour.
TEST_P(Rails, AWriteThatArrivesLateNeverLands) {
    add_pair(hasty);
    until_striped();
    Worker &one = fabric[0], &other = add(1, 0, hasty);
    Region region(other, Bytes(large));
    const auto put = [&] { return one.put(other, region.key, 0, pattern(large), {.flags = WEIR_DELIVERED}); };
    const auto message = [&] {
        one.send(other, 1, pattern(large));
        return other.post([&](void* user) {
            return weir_receive(other, other.peer(one), 1, region.bytes.data(), large, user, nullptr);
        });
    };
    for (const auto& [rail, is_put] : {std::pair(1, true), std::pair(0, false)}) {
        const auto start = [&, is_put = is_put] { return is_put ? put() : message(); };
        const int port = adapter(0, rail);
        until_striped([&] { start().succeed(); });
        set(port, "hold_writes", "1");
        std::optional<Operation> operation;
        while (model().counts(port).writes_held == 0) {
            std::ranges::fill(region.bytes, 0);
            operation = start();
            fabric.job().until([&] { return operation->done() || model().counts(port).writes_held > 0; });
        }
        cut_cable(port, true);
        set(port, "hold_writes", "0");
        operation->succeed();
        EXPECT_TRUE(region.bytes == pattern(large));

        std::ranges::fill(region.bytes, 0);
        EXPECT_EQ(model().deliver_held_writes(), 0U);
        EXPECT_TRUE(region.bytes == Bytes(large));
        cut_cable(port, false);
    }
}

TEST_P(Rails, WithAllCutTheJobGoesOnOverTcpAndReturns) {
    add_pair(hasty + Settings{"TRANSPORTS=verbs,tcp"});
    until_striped();
    const Mix interrupted(fabric[0], fabric[1], 1);
    for (const int rail : {0, 1}) cut_cable(adapter(1, rail), true);
    interrupted.verify();
    Mix(fabric[0], fabric[1], 2).verify();
    EXPECT_EQ(fabric[0].transport_to(fabric[1]), "tcp");

    for (const int rail : {0, 1}) cut_cable(adapter(1, rail), false);
    until_striped();
    EXPECT_EQ(fabric[0].transport_to(fabric[1]), "verbs");
    const size_t warnings[] = {fabric.lines_logged(0, "over tcp, which is slower"),
                               fabric.lines_logged(1, "over tcp, which is slower")};
    EXPECT_EQ(std::ranges::max(warnings), 1U);
}

// What follows a port's events is the same with XRC.
class PortEvents : public Rails {};
INSTANTIATE_TEST_SUITE_P(Rc, PortEvents, testing::Values(Settings{}));

TEST_P(PortEvents, APortThatGoesDownIsLeftAndReturnedTo) {
    add_pair(hasty);
    until_striped();
    set(adapter(0, 0), "port", "down");
    Mix(fabric[0], fabric[1], 1).verify();
    set(adapter(0, 0), "port", "up");
    until_striped();
    EXPECT_EQ(fabric.lines_logged(0, "port error"), 1U);
}

// The second change leaves nothing of what the first worker was once told.
TEST_P(PortEvents, PeersLearnANewLid) {
    add_pair(hasty);
    until_striped();
    for (const int rail : {0, 1}) {
        set(adapter(1, rail), "lid", std::to_string(40000 + rail));
        Mix(fabric[0], fabric[1], 1 + rail).verify();
        until_striped();
    }
    EXPECT_EQ(fabric.lines_logged(1, "it now has LID 4000"), 2U);
}

TEST_P(PortEvents, ALoneRailWithANewLidIsFoundAgainOverTcp) {
    set("adapters", "1");
    add_pair(hasty + Settings{"TRANSPORTS=verbs,tcp"});
    set(1, "lid", "40000");
    Mix(fabric[0], fabric[1], 1).verify();
    eventually([&] {
        trade(fabric[0], fabric[1]);
        idle(fabric.job(), 10ms);
        return fabric[0].transport_to(fabric[1]) == "verbs";
    });
}

// The advertised rail is the one with the large completion queue.
TEST_P(Rails, WorkersAreSpreadOverTheBestAdapters) {
    set("adapters", "4");
    set(adapter(0, 1), "speed", "40");
    for (int rank = 0; rank < 6; ++rank) add(0, rank);
    const auto entries = [](int rail) { return model().counts(adapter(0, rail)).cq_entries.now; };
    EXPECT_EQ(entries(0), entries(2));
    EXPECT_EQ(entries(0), entries(3));
    EXPECT_LT(entries(1), entries(0));
    all_pairs(fabric.job(), 2);
}

TEST_P(Rails, ColdLinksOnAllOfThemShareOneCeiling) {
    for (int node = 0; node < 9; ++node) add(node, node, {"MAX_CONNECTIONS=0", "MAX_COLD_PEERS=4"});
    for (size_t rank = 1; rank < 9; ++rank) trade(fabric[0], fabric[rank]);
    for (const int rail : {0, 1}) EXPECT_GT(model().counts(adapter(0, rail)).sends_posted, 0U);
    EXPECT_LE(fabric[0].counter("verbs.cold.peak"), 4U);
}

// The process is the first worker's alone, so the model's limit and counts are that worker's.
TEST_P(Rails, EightKeepTheCeilingsUnderTheUsualLimitOnLockedMemory) {
    constexpr int rails = 8, peers = 5;
    constexpr size_t limit = 8 * MiB;
    set("adapters", std::to_string(rails));
    const Settings settings = GetParam() + Settings{"MAX_CONNECTIONS=32", "MAX_PINNED=8M"};
    std::deque<Echo> echoes;
    for (int node = 1; node <= peers; ++node) echoes.emplace_back(node, settings, large);
    set("memlock", "8M");
    Worker& worker = add(0, 3, settings);
    EXPECT_LE(model().counts(VERBS_MODEL_PROCESS).pinned_bytes.now, limit / 3);

    std::vector<weir_peer> handles;
    handles.reserve(peers);
    for (const Echo& echo : echoes) handles.push_back(echo.meet(worker));
    const auto echo_from = [&](std::span<const weir_peer> some, size_t length) {
        const Bytes bytes = pattern(length);
        std::vector<Operation> returns;
        for (const weir_peer peer : some) {
            returns.push_back(worker.receive(peer, 2, length));
            worker.send(peer, 1, bytes);
        }
        for (const Operation& each : returns) EXPECT_TRUE(each.succeed().bytes == bytes);
    };
    eventually([&] {
        echo_from(std::span(handles).first(1), large);
        int used = 0;
        for (int rail = 0; rail < rails; ++rail) used += striped(worker, rail) > 0;
        return used == rails;
    });
    for (int round = 0; round < 3; ++round) echo_from(handles, 256 * KiB);

    const verbs_model_counts counts = model().counts(VERBS_MODEL_PROCESS);
    EXPECT_EQ(counts.cqs.now, rails);
    EXPECT_LE(counts.qps.peak, 32 + rails);  // each rail has one for datagrams
    EXPECT_LE(counts.cq_entries.peak, 4096U);
    EXPECT_LE(counts.pinned_bytes.peak, limit);
    EXPECT_LE(worker.counter("pinned.peak"), limit);
}

}  // namespace
}  // namespace weir::test
