// Hosts with two networks, over which tcp stripes and between which it fails over.
#include "tests/service/hosts.hpp"
#include "tests/sessions/rig.hpp"

namespace weir::test {
namespace {

const std::array<std::string, 2> interfaces = {"eth0", "eth1"};

uint64_t striped(Worker& worker, size_t rail) {
    return worker.counter("rails." + interfaces[rail] + ".striped_bytes");
}

// Both workers are in this process, so each can be left alone or looked into.
class TwoRails {
public:
    explicit TwoRails(const Settings& more = {}) {
        network.add_second_rail();
        const Settings settings = Settings{"TRANSPORTS=tcp"} + more;
        // A context's progress thread stays in the namespace where it began, and may be the one that dials.
        network.enter(0);
        job_.emplace(0, settings);
        network.enter(1);
        far_context_.emplace(settings);
        job_->join(0, nullptr, *far_context_);
        network.enter(0);
        job_->join();
    }

    Worker& near() { return (*job_)[1]; }
    Worker& far() { return (*job_)[0]; }

    void send(size_t length) {
        const Bytes bytes = pattern(length, ++patterns_);
        const Operation receive = far().receive(near(), 1, length);
        near().send(far(), 1, bytes).succeed();
        ASSERT_TRUE(receive.succeed().bytes == bytes);
    }

    // Repeats the step until both rails have carried some of it.
    void until_striped(const std::function<void()>& step) {
        const uint64_t first = striped(near(), 0), second = striped(near(), 1);
        eventually([&] { return step(), striped(near(), 0) > first && striped(near(), 1) > second; });
    }
    void until_striped() {
        until_striped([&] { send(4 * MiB); });
    }

    Network network{2};

private:
    std::optional<Context> far_context_;
    std::optional<Job> job_;
    uint64_t patterns_ = 0;
};

void on_two_rails(const std::function<void(TwoRails&)>& body, const Settings& settings = {}) {
    isolated([&] {
        enter_sandbox();
        TwoRails rails(settings);
        body(rails);
    });
}

TEST(Rails, MessagesPutsAndGetsUseBoth) {
    on_two_rails([](TwoRails& rails) {
        rails.until_striped();
        Region region(rails.far(), Bytes(4 * MiB + 10));
        uint64_t puts = 0;
        rails.until_striped([&] {
            const Bytes bytes = pattern(4 * MiB, ++puts);
            rails.near().put(rails.far(), region.key, 7, bytes, {.flags = WEIR_DELIVERED}).succeed();
            ASSERT_TRUE(std::equal(bytes.begin(), bytes.end(), region.bytes.begin() + 7));
        });
        eventually([&] { return rails.near().progress(), region.traffic().puts >= puts; });
        EXPECT_EQ(region.traffic().puts, puts);
        EXPECT_EQ(region.traffic().bytes_written, puts * 4 * MiB);
        rails.until_striped([&] {
            ASSERT_TRUE(rails.near().get(rails.far(), region.key, 7, 4 * MiB).succeed().bytes ==
                        pattern(4 * MiB, puts));
        });
        EXPECT_EQ(rails.near().counter("sessions.resumed"), 0U);
    });
}

TEST(Rails, SmallMessagesMakeNoStripes) {
    on_two_rails([](TwoRails& rails) {
        for (int message = 0; message < 20; ++message) rails.send(128 * KiB);
        EXPECT_EQ(striped(rails.near(), 0) + striped(rails.near(), 1), 0U);
        EXPECT_EQ(rails.near().counter("rails.eth0.connects") + rails.near().counter("rails.eth1.connects"),
                  1U);
    });
}

TEST(Rails, StripesKeepWithinTheBudgets) {
    for (const char* setting : {"MAX_CONNECTIONS=2", "MAX_RAILS=1"}) {
        const auto body = [](TwoRails& rails) {
            for (int message = 0; message < 10; ++message) rails.send(4 * MiB);
            EXPECT_EQ(striped(rails.near(), 0), 0U);
            EXPECT_LE(rails.near().counter("tcp.connections.peak"), 2U);
        };
        on_two_rails(body, {setting});
    }
}

TEST(Rails, AStripedPutThatIsRefusedWritesNothingAndFailsAlone) {
    on_two_rails([](TwoRails& rails) {
        rails.until_striped();
        Region region(rails.far(), Bytes(4 * MiB)), read_only(rails.far(), Bytes(4 * MiB), WEIR_ACCESS_READ);
        const Bytes bytes = pattern(4 * MiB);
        for (const auto& [key, offset] : {std::pair(region.key, 1), {read_only.key, 0}, {region.key + 1, 0}})
            EXPECT_TRUE(
                ended_with(rails.near().put(rails.far(), key, offset, bytes).wait(), WEIR_ERR_ACCESS));
        EXPECT_TRUE(region.bytes == Bytes(4 * MiB) && read_only.bytes == Bytes(4 * MiB));
        EXPECT_EQ(region.traffic().refusals, 1U);
        rails.until_striped();
        EXPECT_EQ(rails.near().counter("sessions.resumed"), 0U);
    });
}

TEST(Rails, AStripedPutIsNotSplitBetweenTwoRegionsOfOneKey) {
    on_two_rails([](TwoRails& rails) {
        rails.until_striped();
        for (const size_t host : {0, 1}) rails.network.shape(host, "400mbit");
        const weir_region_options one_key{.flags = WEIR_REGION_OWN_KEY, .key = 77};
        const Bytes bytes = pattern(16 * MiB);
        Region first(rails.far(), Bytes(bytes.size()), read_write, one_key);
        Bytes room(bytes.size());
        const uint64_t before = rails.near().counter("striped_bytes");
        const Operation put = rails.near().put(rails.far(), 77, 0, bytes, {.flags = WEIR_DELIVERED});
        eventually([&] { return rails.near().progress(), rails.near().counter("striped_bytes") > before; });
        first.close();
        const Region second(rails.far(), std::move(room), read_write, one_key);
        if (put.wait().status == WEIR_OK) {
            EXPECT_TRUE(second.bytes == bytes || first.bytes == bytes);
        } else {
            EXPECT_TRUE(ended_with(put.wait(), WEIR_ERR_PARTIAL));
        }
    });
}

// One piece takes longer than a close waits for a peer that stands still.
TEST(Rails, ACloseFinishesAGetOverASlowOne) {
    const auto body = [](TwoRails& rails) {
        rails.network.run(1,
                          "echo 4096 65536 65536 > /proc/sys/net/ipv4/tcp_wmem");  // too little for a piece
        rails.network.shape(1, "2mbit");
        Bytes bytes = pattern(MiB);
        const Operation get = rails.near().get(rails.far(), open_until_close(rails.far(), bytes), 0, MiB);
        await(rails.near(), [&] { return rails.far().counter("operations.used") > 0; });
        EXPECT_EQ(rails.far().close(), WEIR_OK) << weir_last_error();
        EXPECT_TRUE(get.succeed().bytes == bytes);
    };
    on_two_rails(body, {"MAX_RAILS=1"});
}

// The get never stands still, and would take over a minute.
TEST(Rails, ACloseAnswersForAtMostTenPeerTimeouts) {
    const auto body = [](TwoRails& rails) {
        rails.network.shape(1, "2mbit");
        Bytes bytes = pattern(20 * MiB);
        const uint64_t key = open_until_close(rails.far(), bytes);
        rails.near().get(rails.far(), key, 0, bytes.size());
        await(rails.near(), [&] { return rails.far().counter("operations.used") > 0; });
        const Time start = now();
        EXPECT_EQ(rails.far().close(), WEIR_OK) << weir_last_error();
        EXPECT_GE(now() - start, 10 * second);
        EXPECT_LT(in_ms(now() - start), patience_ms() / 2);
    };
    on_two_rails(body, {"MAX_RAILS=1", "PEER_TIMEOUT=1s"});
}

TEST(Rails, EachIsLeftWhenItIsCutAndUsedWhenItReturns) {
    on_two_rails([](TwoRails& rails) {
        for (const bool is_silent : {true, false}) {
            for (const size_t rail : {0, 1}) {
                rails.until_striped();
                is_silent ? rails.network.cut_rail(rail, true) : rails.network.unplug(0, rail, true);
                const Time cut = now();
                rails.send(4 * MiB);
                rails.send(4 * MiB);
                figure("traffic moved {:.0f} ms after rail {} was {}", in_ms(now() - cut), rail,
                       is_silent ? "silenced" : "unplugged");
                is_silent ? rails.network.cut_rail(rail, false) : rails.network.unplug(0, rail, false);
            }
        }
        rails.until_striped();
        EXPECT_EQ(rails.near().counter("peers.lost") + rails.far().counter("peers.lost"), 0U);
    });
}

}  // namespace
}  // namespace weir::test
