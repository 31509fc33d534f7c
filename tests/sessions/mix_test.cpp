// The mix, under each kind of harm. Nothing may fail, and each test makes sure that the harm was done.
#include "tests/sessions/mix.hpp"

#include "tests/service/hosts.hpp"
#include "tests/sessions/faults.hpp"
#include "tests/sessions/relay.hpp"
#include "tests/sessions/rig.hpp"

namespace weir::test {
namespace {

Mix::Plan with_breaks(Settings settings, size_t operations) {
    return {.settings = std::move(settings),
            .operations = operations,
            .operations_per_socket_break = 100,
            .queue_pair_break_rate = 0.003,
            .must_count = {"breaks", "sessions.resumed"}};
}

TEST(Ledger, HoldsWhileConnectionsBreak) {
    Mix::Plan plan = with_breaks(alone(), 30'000);
    plan.checks_traffic = true;
    // A ring is read to its end, so shmem may have nothing to send again.
    if (transport() != "shmem") plan.must_count.emplace_back("sessions.replayed");
    Mix(plan).run();
}

TEST(Ledger, HoldsWhileConnectionsAreEvicted) {
    const std::string evictions =
        fmt::format("{0}.evictions|{0}.cold.evictions|verbs.xrc.rebuilds", transport());
    Mix({.settings = alone(few_connections()), .operations = 5'000, .members = 8, .must_count = {evictions}})
        .run();
}

TEST(Ledger, HoldsWhileConnectionsBreakAndAreEvicted) {
    Mix(with_breaks(alone(few_connections()), 5'000)).run();
}

TEST(Ledger, HoldsWithNoConnectionToSpare) {
    const std::string changes = transport() + (transport() == "tcp" ? ".evictions" : ".promotions");
    Mix({.settings = alone({"MAX_CONNECTIONS=1"}),
         .operations = 20'000,
         .cancels = true,
         .must_count = {changes}})
        .run();
}

TEST(Ledger, HoldsWithNoRoomToRetain) { Mix(with_breaks(alone({"MAX_RETAINED=0"}), 5'000)).run(); }

TEST(Ledger, HoldsWithTheLeastBudgets) {
    const Settings least = {"MAX_UNEXPECTED=0", "MAX_ENVELOPES=1024", "MAX_RETAINED=8K", "MAX_CQ_ENTRIES=64",
                            "MAX_PINNED=256K"};
    Mix(with_breaks(alone(least), 5'000)).run();
}

TEST(Ledger, HoldsWhileOtherOperationsAreCanceled) {
    Mix::Plan plan = with_breaks(alone({"MAX_CONNECTIONS=4"}), 10'000);
    plan.cancels = true;
    plan.must_count.emplace_back("canceled");
    Mix(plan).run();
}

TEST(RelayedLedger, HoldsWhileConnectionsAreReset) {
    isolated([] {
        enter_sandbox();
        Dice dice;
        // Some end within the handshake.
        Relay relay([&] { return 1 + dice.below(dice.one_in(5) ? 400 : MiB); });
        Mix mix({.settings = alone(), .operations = 10'000, .must_count = {"sessions.replayed"}});
        mix.run([] {}, [&] { relay.stop_resetting(); });
        figure("{} resets", relay.resets());
        EXPECT_GT(relay.resets(), 0u);
    });
}

// Each rail in turn is out for longer than it takes to notice, and then back for long enough to be used.
void run_while_rails_come_and_go(Mix::Plan plan, const std::function<void(size_t rail, bool cut)>& cut_rail) {
    const char* const cuts = std::getenv("WEIRTEST_CUTS");
    const size_t changes = 2 * (cuts ? std::stoul(cuts) : 2);
    plan.favours_long = plan.cancels = true;
    plan.must_count = {"striped_bytes", "sessions.resumed"};
    Mix mix(plan);
    mix.go_on(true);
    size_t made = 0;
    Time changed = now();
    mix.run([&] {
        const bool is_cut = made % 2 == 1;
        if (made > changes || now() < changed + (is_cut ? 2 * second : second) ||
            now() > mix.crossed_at() + 50 * millisecond)
            return;
        made < changes ? cut_rail(made / 2 % 2, !is_cut) : mix.go_on(false);
        ++made, changed = now();
    });
    figure("{} cuts; messages between two members stopped for at most {:.0f} ms", changes / 2,
           in_ms(mix.longest_pause()));
}

TEST(RailsLedger, HoldsWhileRailsComeAndGo) {
    isolated([] {
        enter_sandbox();
        const Network network(3);
        network.add_second_rail();
        run_while_rails_come_and_go({.settings = {"TRANSPORTS=tcp", "LOG=error"},
                                     .members = 3,
                                     .prepare = [&](size_t member) { network.enter(member); }},
                                    [&](size_t rail, bool cut) { network.cut_rail(rail, cut); });
    });
}

TEST(AdaptersLedger, HoldsWhileRailsComeAndGo) {
    isolated([] {
        const auto prepare = [](size_t member) { model::use_node(member), model::use_adapters(2); };
        run_while_rails_come_and_go({.settings = alone({"LOG=error"}), .members = 3, .prepare = prepare},
                                    [](size_t rail, bool cut) {
                                        for (size_t node = 0; node < 3; ++node)
                                            model::isolate(model::adapter(node, rail), cut);
                                    });
    });
}

// Once with operations that are canceled, and once with none, so that the regions' counts are known.
void run_while_stripes_break(Mix::Plan plan) {
    plan.members = 3;
    plan.favours_long = true;
    plan.must_count.emplace_back("striped_bytes");
    for (const bool cancels : {true, false}) {
        plan.cancels = cancels;
        plan.checks_traffic = !cancels;
        Mix(plan).run();
    }
}

TEST(AdaptersLedger, HoldsWhileStripesBreak) {
    Mix::Plan plan = with_breaks(alone({"LOG=error"}), 4'000);
    plan.prepare = [](size_t) { model::use_adapters(3); };
    run_while_stripes_break(plan);
}

TEST(SoftRoceLedger, HoldsWhileRailsComeAndGo) {
    const auto rxe_rails = [](const std::string& words) {
        shell(fmt::format("{} {}", std::getenv("WEIRTEST_RXE_RAILS"), words));
    };
    rxe_rails("add");
    isolated([&] {
        const auto prepare = [](size_t member) {
            setenv("WEIR_VERBS_DEVICE", fmt::format("host{}_*", member).c_str(), 1);
        };
        run_while_rails_come_and_go(
            {.settings = alone({"LOG=error", "MAX_PINNED=256M"}), .members = 2, .prepare = prepare},
            [&](size_t rail, bool cut) { rxe_rails(fmt::format("{} {}", rail, cut ? "down" : "up")); });
    });
    rxe_rails("remove");
}

TEST(RailsLedger, HoldsWhileStripesBreak) {
    isolated([] {
        enter_sandbox();
        const Network network(3);
        network.add_second_rail();
        Mix::Plan plan = with_breaks({"TRANSPORTS=tcp", "LOG=error"}, 4'000);
        plan.operations_per_socket_break = 200;
        plan.prepare = [&](size_t member) { network.enter(member); };
        run_while_stripes_break(plan);
    });
}

TEST(FailoverLedger, HoldsWhileVerbsComesAndGoes) {
    isolated([] {
        Mix::Plan plan =
            with_breaks(with_tcp({"VERBS_TIMEOUT=10ms", "CONNECT_TIMEOUT=1s", "LOG=error"}), 15'000);
        plan.must_count.insert(plan.must_count.end(), {"verbs.messages_sent", "tcp.messages_sent"});
        Mix mix(plan);
        Dice dice;
        std::optional<size_t> cut_node;
        Time next_change = 0;
        const auto mend = [&] {
            if (cut_node) model::isolate(*std::exchange(cut_node, {}), false);
        };
        const auto meddle = [&] {
            if (mix.posted() < mix.operations() / 10 || now() < next_change) return;
            // The first outage outlasts any wait for verbs to return.
            const Time length = next_change == 0 ? 1500 * millisecond : dice.below(1500) * millisecond;
            next_change = now() + length;
            cut_node ? mend() : model::isolate(cut_node.emplace(dice.below(mix.size() / 2)), true);
        };
        mix.run(meddle, mend);
    });
}

TEST(StoppedLedger, HoldsWhileProcessesStopAtRandom) {
    Mix::Plan plan = with_breaks(alone(brief_timeouts + few_connections() + Settings{"LOG=error"}), 4'000);
    plan.cancels = true;
    Mix mix(plan);
    Dice dice;
    size_t stops = 0;
    const uint64_t first_long_stop = mix.operations() / 10;
    uint64_t next_stop = 0, next_long_stop = first_long_stop;
    mix.run([&] {
        if (mix.posted() < next_stop) return;
        const bool is_long = mix.posted() >= next_long_stop;
        mix.stop(dice.below(mix.size()), is_long ? long_stop : dice.below(100) * millisecond);
        ++stops;
        next_stop = mix.posted() + 200;
        if (is_long) next_long_stop = mix.posted() + 50'000;
    });
    figure("{} stops", stops);
    EXPECT_GT(next_long_stop, first_long_stop);
}

TEST(StoppedLedger, HoldsWhenTheWholeJobIsSuspended) {
    Mix mix({.settings = alone(brief_timeouts + few_connections()), .operations = 4'000});
    bool suspended = false;
    mix.run([&] {
        if (mix.posted() < mix.operations() / 5 || std::exchange(suspended, true)) return;
        for (size_t member = 0; member < mix.size(); ++member) mix.stop(member, long_stop);
    });
    EXPECT_TRUE(suspended);
}

}  // namespace
}  // namespace weir::test
