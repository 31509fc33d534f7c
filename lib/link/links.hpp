// The pool of connections: who gets a slot, who gives one up, and a link's way from its dial to its end.
#pragma once

#include "lib/base/log.hpp"
#include "lib/base/pace.hpp"
#include "lib/link/link.hpp"
#include "lib/link/rails.hpp"

namespace weir {

struct Pumped {
    bool moved = false;
    bool again = false;  // more waits, for room or for its turn
};

// What the pool asks of the layer above, and tells it.
class LinkEvents {
public:
    // There is a slot: call Links::connect(), or leave it. The caller has left its queue.
    virtual void dial(Rail& rail, Caller& caller) = 0;
    // False if the request has been answered.
    virtual bool screen(Rail& rail, const Request& request) = 0;
    // There is a slot: call Links::accept() or refuse(). False if the request must wait all the same.
    virtual bool admit(Rail& rail, const Request& request) = 0;

    virtual void on_reply(Link& link, bool accepted, Bytes reply) noexcept = 0;
    virtual Pumped pump(Link& link) noexcept = 0;
    // Its slot is wanted: drain it.
    virtual void evict(Link& link) = 0;
    // After either of these the link is closed at once. The second is for a slot that cannot wait.
    virtual void on_broken(Link& link, weir_status status, std::string_view cause) noexcept = 0;
    virtual void on_displaced(Link& link) noexcept = 0;
    // The transport has let go of everything, and so has the pool.
    virtual void on_closed(Link& link) noexcept = 0;

protected:
    ~LinkEvents() = default;
};

class Links {
public:
    struct Outcome {
        weir_status status;
        weir_reason reason;
        bool starved;  // the transport lacks something that an eviction will free, and it may wait for that
    };

    Links(Rails& rails, Pace& pace, Log& log, LinkEvents& events)
        : rails_(rails), pace_(pace), log_(log), events_(events) {}

    // The caller is to dial on this rail or its cold one, as soon as there is a slot.
    void enqueue(Rail& rail, Caller& caller);
    // On success the link is the pool's until on_closed(). A caller that is starved keeps its turn.
    Outcome connect(Rail& rail, Caller& caller, Link& link, const weir_dial& dial);
    Outcome accept(Rail& rail, const Request& request, Link& link, const wire::Reply& reply);
    // A stripe takes only a slot that is spare, and waits for nothing.
    bool connect_stripe(Rail& rail, Link& main, Link& stripe, const weir_dial& dial) noexcept;
    bool accept_stripe(Rail& rail, const Request& request, Link& main, Link& stripe,
                       const wire::Reply& reply) noexcept;
    static void refuse(Rail& rail, const Request& request, const wire::Reply& reply);

    // The moves of a link.
    void greet(Link& link);
    void open(Link& link);
    void drain(Link& link);
    void close(Link& link, bool graceful = false);
    void evict(Link& link);

    // It has something to send.
    // One that is closing has nothing more to do, and may be about to be freed.
    void wake(Link& link) {
        if (link.state_ != Link::State::closing) ready_.include(link);
    }
    // Slots, requests or callers have changed.
    void stir() { stirred_ = true; }

    bool has_work() const { return stirred_ || !ready_.empty(); }
    // Sends what waits and gives out slots. All calls into transports start here, never in an upcall.
    bool advance();
    Time due() const { return due_; }
    void on_time(Time time);
    // Gives up links whose descriptors the rest of the process needs, and drains that nobody else would
    // hurry.
    void sweep();

    // Links that are being made or ended.
    size_t in_flux() const { return in_flux_; }
    // Some have just changed, so descriptors need prompt attention.
    bool is_unsettled(Time time) const { return in_flux_ > 0 && time < unsettled_until_; }

    // For the rails.
    LinkEvents& events() const { return events_; }
    void on_reply(Link& link, bool accepted, Bytes reply) noexcept;
    void on_broken(Link& link, weir_status status, std::string_view cause) noexcept;
    void on_closed(Link& link) noexcept;

private:
    void enter(Rail& rail, Link& link, Link::State state);
    bool enter_stripe(Rail& rail, Link& main, Link& stripe, Link::State state) noexcept;
    void leave(Link& link);
    void change(Link& link, Link::State state);
    static void give_back_descriptor(Link& link);
    bool starve(Rail& rail, const char* reason);

    // In slots.cpp.
    void serve(Rail& rail);
    void screen_arrivals(Rail& rail);
    void fill_slots(Rail& rail);
    static Caller* next_caller(Rail& rail);
    void displace_dials(Rail& rail, size_t for_fresh, size_t for_silent);
    void make_room(Rail& rail, size_t wanted);
    void break_off_slow_drains(Rail& rail);
    void displace(Link& link);

    Rails& rails_;
    Pace& pace_;
    Log& log_;
    LinkEvents& events_;
    List<Link, Ready> ready_;
    bool stirred_ = false;
    Time due_ = never;
    Time lateness_ = 0;  // of this worker's own timers; where it gets no CPU, nor may its peers
    size_t in_flux_ = 0;
    Time unsettled_until_ = 0;
    uint64_t serials_ = 0;
};

}  // namespace weir
