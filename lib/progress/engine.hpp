// The loop that drives a worker's parts: transports, then what waits to be sent, and now and then the clock.
#pragma once

#include <functional>

#include "lib/progress/progress_thread.hpp"
#include "lib/protocol/buffering.hpp"
#include "lib/protocol/endings.hpp"
#include "lib/rma/closings.hpp"
#include "lib/rma/initiator.hpp"
#include "lib/session/keep_alives.hpp"
#include "lib/session/promotions.hpp"

namespace weir {

class Engine {
public:
    struct Parts {
        Pace& pace;
        PinBudget& pins;
        Watches& watches;
        Rails& rails;
        Links& links;
        Store<Connection>& link_store;
        Store<Session>& session_store;
        Sessions& sessions;
        Exchange& exchange;
        Dialer& dialer;
        KeepAlives& keep_alives;
        Paths& paths;
        Stripes& stripes;
        Promotions& promotions;
        RetentionBudget& retained;
        Completions& completions;
        Operations& operations;
        Holds& holds;
        Buffering& buffering;
        Receiver& receiver;
        Endings& endings;
        Initiator& initiator;
        Closings& closings;
    };

    // With `has_events`, the application is told of guests that go.
    Engine(const Parts& parts, ProgressThread& progress_thread, bool has_events)
        : to_(parts), progress_thread_(progress_thread), has_events_(has_events) {}

    // Each of these returns whether anything moved.
    bool progress() {
        const bool moved = to_.rails.poll();
        return push() || moved;
    }
    bool push() noexcept { return to_.links.has_work() && advance(); }

    // One call of the application's. Gives the number of completions.
    size_t poll(weir_completion* to, size_t capacity);
    // For a caller that polls only once, and so cannot leave out the links that a receive's hint would.
    void catch_up() {
        to_.rails.expect_any();
        poll(nullptr, 0);
    }
    // Descriptors, if asked, and everything that has fallen due.
    void keep_house(Time time, bool descriptors, bool by_owner);
    // The application is polling, or asleep on the worker, so it may be waiting for a sender that is held
    // back.
    void attend(Time time) noexcept;
    Time due() const;
    // After this, a watched descriptor becomes ready when there is work. False if there is some now.
    bool arm();
    // Drives the worker without leaving its gate, and asks `done` at least as often as it needs to. False if
    // the deadline came first.
    bool run_until(const std::function<bool()>& done, Time deadline, Time period = never);

private:
    bool advance() noexcept;
    Time sweep_due() const;
    void sweep(Time time, bool by_owner);

    const Parts to_;
    ProgressThread& progress_thread_;
    const bool has_events_;
    Time next_shrink_ = 0;
};

}  // namespace weir
