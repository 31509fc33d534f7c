// A link that shares an XRC pair, in each direction, with the links to its peer's neighbours.
//
// Before a link sends through a pair it binds to it: the peer learns which target to stop if it must cut the
// link off, refuses frames from earlier pairs, and says how many came through those. That count tells the
// sender exactly which unfinished requests to post again.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "verbs/link.hpp"
#include "verbs/receive_queue.hpp"
#include "verbs/xrc_route.hpp"

namespace weir::verbs {

// An endpoint's shared XRC state.
class Xrc {
public:
    explicit Xrc(Endpoint& endpoint);

    ReceiveQueue receives;
    uint32_t number = 0;  // of the receive queue
    Pool probe_page;
    std::map<XrcRoute::Node, std::weak_ptr<XrcRoute>> routes;
    List<XrcLink, Xrc> hosts;  // links that own a target, oldest first
    uint32_t unhoused = 0;     // links whose peers have no target to send through
    uint32_t dials = 0;
    uint64_t rebuilds = 0;
    uint64_t replays = 0;
};

class XrcLink final : public Link, public Hook<XrcRoute>, public Hook<Xrc> {
public:
    XrcLink(Endpoint& endpoint, const Path& path, uint64_t epoch, uint32_t index);
    ~XrcLink() override;

    // For the route.
    bool waiting() const { return wanted_ && carrying(); }
    bool can_host() const { return carrying(); }

    void unbind();
    void take_back(Work& work);
    void note_failure(bool unacknowledged);

private:
    struct Header {
        uint64_t
            epoch;  // the receiver's: queue numbers are reused, and other links' frames use the same pair
        uint32_t generation;
        uint32_t sequence;
    };
    struct Target {
        explicit Target(Slots& slots) : slot(slots, Use::target) {}
        Slot slot;
        QpHandle qp;
        Time made = now();
    };

    void acquire(bool dialling) override;
    void state_terms(Terms& terms) const override;
    void join() override;
    void end_dial() override;
    void hear(const Datagram& datagram) override;
    void halt() override;
    bool halted(Time now) override;

    // Sending.
    void label(Work& work) override;
    bool ready() override;
    void send_probe() override;
    void post_probe();
    void tend(Time now) override;
    bool ask(Time now) override;
    void want_pair();
    void hear_bound(const Binding& answer);
    void settle(uint32_t received);
    void replay(Time now);

    // Receiving.
    void receive_shared(const std::byte* frame, uint32_t length) override;
    void hear_bind(const Binding& request);
    void make_target(const Binding& request);
    void evict_a_target();
    void set_unhoused(bool unhoused);
    void drop_target();
    void stop_foreign_target();

    std::shared_ptr<XrcRoute> route_;
    uint32_t generation_ = 0;  // of the pair to which this link is bound, or 0
    uint32_t sent_ = 0;
    bool wanted_ = false;  // unbound, and has something to send
    bool failed_ = false;  // the last pair ended in an error
    unsigned fruitless_tries_ = 0;
    uint32_t received_by_last_try_ = 0;

    Time halt_deadline_ = 0;
    WorkList returned_;  // by the last pair; older than those below
    WorkList unsent_;    // to be posted again

    Binding inbound_pair_{};  // `received` is as it was at binding
    uint32_t received_ = 0;
    bool foreign_target_ = false;  // a neighbour owns it
    bool unhoused_ = false;
    std::optional<Target> target_;
};

}  // namespace weir::verbs
