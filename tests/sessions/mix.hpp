// Processes that do every kind of operation to each other at random, and check each against a ledger.
// WEIRTEST_SEED chooses the operations, and WEIRTEST_OPERATIONS how many there are, not counting receives.
#pragma once

#include "support/clock.hpp"
#include "tests/sessions/ledger.hpp"
#include "tests/sessions/shared.hpp"

namespace weir::test {

class Mix {
public:
    struct Plan {
        Settings settings;
        size_t operations;                       // unless the environment says
        size_t members = 6;                      // two to a node of the verbs model
        size_t operations_per_socket_break = 0;  // 0: none
        double queue_pair_break_rate = 0;
        bool cancels = false;         // further operations are posted, to be canceled
        bool checks_traffic = false;  // which waits for RDMA to be reported, and rules out `cancels`
        bool favours_long = false;    // payloads that are worth striping
        // The mix goes on until each of these has been counted, and fails if that takes very long. Each is a
        // counter of weir's, "breaks" or "canceled"; "a|b" takes either.
        std::vector<std::string> must_count;
        std::function<void(size_t member)> prepare = [](size_t) {};
    };

    explicit Mix(const Plan& plan);

    // Calls `meddle` every few milliseconds while operations are under way, then `calm` before the closes.
    // Throws unless every member found all in order.
    void run(
        const std::function<void()>& meddle = [] {}, const std::function<void()>& calm = [] {});

    size_t size() const { return processes_.size(); }
    uint64_t operations() const { return plan_.operations; }
    uint64_t posted() const { return ledger_->posted; }
    // The members take these times, since a test that meddles may be held up itself.
    Time crossed_at() const { return ledger_->crossed_at; }
    Time longest_pause() const { return ledger_->longest_pause; }
    // While this is set, operations are posted past the planned number.
    void go_on(bool goes_on) { ledger_->goes_on = goes_on; }
    void stop(size_t member, Time duration);

private:
    void watch_until(const Ledger::Count& stage, const std::function<void()>& meddle);

    Plan plan_;
    Shared<Ledger> ledger_;
    std::deque<Child> processes_;
    std::vector<Time> stopped_until_;
};

}  // namespace weir::test
