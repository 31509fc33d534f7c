#include "tests/sessions/mix.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <csignal>
#include <map>

#include "support/text.hpp"
#include "tests/service/model.hpp"
#include "tests/service/rig.hpp"
#include "tests/sessions/accesses.hpp"
#include "tests/sessions/cancels.hpp"
#include "tests/sessions/faults.hpp"
#include "tests/sessions/messages.hpp"

namespace weir::test {
namespace {

constexpr size_t most_under_way = 64;
constexpr size_t least_operations = 3000;
constexpr size_t most_extra_operations = 500'000;  // for what the plan must count
constexpr const char* reported_counters[] = {"sessions.resumed",
                                             "sessions.replayed",
                                             "retained.peak",
                                             "peers.lost",
                                             "shmem.evictions",
                                             "tcp.evictions",
                                             "verbs.evictions",
                                             "shmem.cold.evictions",
                                             "verbs.cold.evictions",
                                             "shmem.promotions",
                                             "verbs.promotions",
                                             "verbs.xrc.rebuilds",
                                             "tcp.messages_sent",
                                             "verbs.messages_sent",
                                             "striped_bytes",
                                             "breaks",
                                             "canceled"};

// One process's part, from the first operation to the close.
class Player {
public:
    Player(const Mix::Plan& plan, Ledger& ledger, size_t rank, uint64_t seed)
        : plan_(plan), ledger_(ledger), member_(ledger, rank, plan.members, seed, plan.settings) {}

    void play(Channel& parent) {
        model::set_break_rate(plan_.queue_pair_break_rate);
        serve_until([&] { return post_some(), has_posted_enough(); });
        accesses_.flush_all();
        meet(ledger_.finished_posting);
        serve_until(
            [&] { return messages_.all_taken() && member_.under_way() == messages_.receives_posted(); });
        model::set_break_rate(0);
        meet(ledger_.settled);

        member_.cancel_all();
        eventually([&] { return member_.collect(1), member_.under_way() == 0; });
        messages_.check_order();
        accesses_.check_windows();
        if (plan_.checks_traffic) accesses_.check_traffic();
        Counters counters{};
        std::ranges::transform(reported_counters, counters.begin(),
                               [&](const char* name) { return count(name); });
        // A receive from a peer that has closed would fail.
        ++ledger_.checked;
        eventually([&] { return member_.collect(1), ledger_.checked == plan_.members; });
        parent.hear<bool>();
        check(member_.worker.close());
        parent.tell(counters);
    }

    using Counters = std::array<uint64_t, std::size(reported_counters)>;

private:
    // Patience runs out only while the whole job completes nothing.
    void serve_until(const std::function<bool()>& condition) {
        for (bool met = false; !met;) {
            const uint64_t before = ledger_.completed;
            eventually([&] {
                const uint64_t posted = own_posts_;
                met = condition();
                if (member_.collect(0) == 0 && posted == own_posts_) {
                    messages_.keep_receiving();
                    member_.collect(met ? 0 : 1);
                }
                return met || ledger_.completed != before;
            });
        }
    }

    bool has_posted_enough() {
        if (ledger_.posted < plan_.operations || ledger_.goes_on) return false;
        for (size_t index = 0; index < plan_.must_count.size(); ++index) {
            for (const std::string& name : split(plan_.must_count[index], "|")) {
                if (count(name) > 0) ledger_.counted |= uint64_t{1} << index;
            }
        }
        return std::cmp_equal(std::popcount(ledger_.counted.load()), plan_.must_count.size()) ||
               ledger_.posted >= plan_.operations + most_extra_operations;
    }

    void meet(Ledger::Count& stage) {
        ++stage;
        serve_until([&] { return stage == plan_.members; });
    }

    void post_some() {
        Random& random = member_.random;
        cancels_.cancel_some();
        for (size_t burst = 1 + random.below(12); burst > 0; --burst) {
            if (random.one_in(10)) peer_ = random.below(plan_.members);
            messages_.receive();
            if (member_.under_way() >= most_under_way || !post_one()) continue;
            ++own_posts_;
            ++ledger_.posted;
            if (plan_.cancels && random.one_in(5)) cancels_.post(peer_);
            if (plan_.operations_per_socket_break && random.one_in(plan_.operations_per_socket_break)) {
                sockets_broken_ += breaker_.break_socket(random.next());
            }
        }
    }

    bool post_one() {
        const uint64_t share = member_.random.below(100);
        if (share < 50) return messages_.send(peer_);
        if (share < 65) return accesses_.put(peer_);
        if (share < 75) return accesses_.get(peer_);
        if (share < 88) return accesses_.atomic(peer_);
        if (share < 93) return accesses_.draw_ticket(peer_);
        share < 99 ? accesses_.flush(peer_) : accesses_.flush_all();
        return true;
    }

    uint64_t count(const std::string& name) const {
        if (name == "breaks") return sockets_broken_ + model::faults_injected();
        if (name == "canceled") return member_.ended_early();
        uint64_t value = 0;
        // A transport that is not open has none.
        const weir_status status = weir_worker_counter(member_.worker, name.c_str(), &value);
        if (status != WEIR_ERR_NOT_FOUND) check(status);
        return value;
    }

    const Mix::Plan& plan_;
    Ledger& ledger_;
    const Breaker breaker_;
    Member member_;
    Messages messages_{member_};
    Accesses accesses_{member_};
    Cancels cancels_{member_};
    size_t peer_ = (member_.rank + 1) % plan_.members;
    uint64_t own_posts_ = 0, sockets_broken_ = 0;
};

}  // namespace

Mix::Mix(const Plan& plan) : plan_(plan), stopped_until_(plan.members) {
    const char* operations = std::getenv("WEIRTEST_OPERATIONS");
    plan_.operations =
        operations ? std::stoull(operations) : std::max(least_operations, scaled(plan.operations));
    const uint64_t seed = Dice().below(UINT64_MAX);
    for (size_t rank = 0; rank < plan_.members; ++rank) {
        processes_.emplace_back([&](Channel& parent) {
            if (model::loaded()) model::use_node(rank / 2);
            plan_.prepare(rank);
            Member::favours_long = plan_.favours_long;
            model::set_seed(Random{seed, rank}.below(INT32_MAX));
            Player(plan_, *ledger_, rank, seed).play(parent);
        });
    }
}

void Mix::stop(size_t member, Time duration) {
    kill(processes_[member].pid(), SIGSTOP);
    stopped_until_[member] = std::max(stopped_until_[member], now() + duration);
}

void Mix::watch_until(const Ledger::Count& stage, const std::function<void()>& meddle) {
    for (; stage < size(); usleep(2000)) {
        meddle();
        for (size_t member = 0; member < size(); ++member) {
            // Again and again, since the verbs model can swallow one SIGCONT.
            if (stopped_until_[member] && now() >= stopped_until_[member]) processes_[member].resume();
            if (!processes_[member].has_news()) continue;
            fail(WEIR_ERR_INVALID, "member {} ended with {} after {} operations", member,
                 processes_[member].wait(), posted());
        }
    }
}

void Mix::run(const std::function<void()>& meddle, const std::function<void()>& calm) {
    watch_until(ledger_->opened, [] {});
    const Time start = now();
    watch_until(ledger_->settled, meddle);
    calm();
    watch_until(ledger_->checked, [] {});
    for (size_t member = 0; member < size(); ++member) {
        while (now() < stopped_until_[member]) usleep(1000);
        processes_[member].resume();
        processes_[member].tell(true);
    }
    std::map<std::string, uint64_t> totals;
    for (Child& process : processes_) {
        const auto counters = process.hear<Player::Counters>();
        for (size_t index = 0; index < counters.size(); ++index)
            totals[reported_counters[index]] += counters[index];

        EXPECT_EQ(process.wait(), 0);
    }
    std::string summary;
    for (const auto& [name, value] : totals) summary += value ? fmt::format(", {} {}", name, value) : "";
    figure("{} operations in {:.0f} ms{}", posted(), in_ms(now() - start), summary);
    EXPECT_EQ(totals["peers.lost"], 0u);
    for (size_t index = 0; index < plan_.must_count.size(); ++index)
        EXPECT_TRUE(ledger_->counted >> index & 1) << "the mix never counted " << plan_.must_count[index];
}

}  // namespace weir::test
