// A link that shares an XRC pair, in each direction, with the links to its peer's neighbours.
//
// Before a link sends through a pair it binds to it, so that the peer knows which target to stop if it must
// cut the link off. That would break the neighbours' links too, so a link that ends first asks its peer to
// finish what it has in flight, and stops the target only if the peer is silent.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "verbs/connection.hpp"
#include "verbs/lag.hpp"
#include "verbs/receive_queue.hpp"
#include "verbs/xrc_route.hpp"

namespace weir::verbs {

// The far end of a remote worker's pair.
struct XrcTarget {
    XrcTarget(Slots& slots, uint64_t frames) : slot(slots, Use::target), frames_before(frames) {}
    Slot slot;
    QpHandle qp;
    std::optional<Connecting> connecting;
    uint64_t frames_before;
    Time made = now();
    Time notice_given = never;
};

// An endpoint's shared XRC state.
class Xrc final : Task {
public:
    explicit Xrc(Endpoint& endpoint);

    // Keeps it for as long as a helper thread is connecting it.
    void discard(std::unique_ptr<XrcTarget> target) noexcept;

    ReceiveQueue receives;
    uint32_t number = 0;  // of the receive queue
    Pool probe_page;
    Lag lag;
    std::map<XrcRoute::Node, std::weak_ptr<XrcRoute>> routes;
    List<XrcLink, Xrc> diallers;   // dials that hold room for their links, oldest first
    List<XrcLink, Xrc> hosts;      // links that own a target, oldest first
    List<XrcLink, Xrc> claimants;  // links that wait for one of those to be evicted
    uint32_t unhoused = 0;         // links whose peers have no target to send through
    uint32_t dials = 0;
    uint64_t rebuilds = 0;
    uint64_t replays = 0;  // links that broke with their pair, whose sessions repeat what was lost

private:
    void advance(Time now) noexcept override;

    Agenda& agenda_;
    std::vector<std::unique_ptr<XrcTarget>> discarded_;
};

class XrcLink final : public Connection, public Hook<XrcRoute>, public Hook<Xrc> {
public:
    XrcLink(Endpoint& endpoint, const Path& path, uint64_t epoch, uint32_t index);
    ~XrcLink() override;

    // For the route.
    bool joined() const { return peer_.carrier == Carrier::xrc; }
    void post_probe();
    void unbind();
    void release_host(const Binding& pair);
    void lose(Work& work, const char* cause);
    void break_with_pair(const char* cause);

private:
    struct Header {
        uint64_t epoch;  // the receiver's: queue numbers and links' indices are reused
        uint64_t sequence;
    };
    enum class Outbound { unbound, binding, bound, finishing, finished };

    void acquire(bool dialling) override;
    void state_terms(Terms& terms) const override;
    void join() override;
    void end_dial() override;
    void leave_route();
    void hear(const Datagram& datagram) override;
    bool ask(Time now) override;
    void begin_asking(Time longest_pause);
    void note_answer();
    bool peer_is_silent(Time now);

    // Sending.
    void label(Work& work) override;
    bool ready() override;
    void send_probe() override;
    void tend(Time now) override;
    void hear_bound(const Binding& answer);

    // Receiving.
    void receive_shared(const std::byte* frame, uint32_t length) override;
    void hear_bind(const Binding& request);
    void seek_target(bool insist);
    void keep_connecting_target(Time now);
    void evict_target(Time now);
    void pass_target_on();
    void drop_target();
    void set_unhoused(bool unhoused);

    // The end.
    void halt() override;
    bool halted(Time now) override;
    void cut_off();

    std::shared_ptr<XrcRoute> route_;
    Outbound outbound_ = Outbound::unbound;
    uint64_t sent_ = 0;
    unsigned unanswered_ = 0;  // questions in a row
    Time waiting_since_ = 0;   // for the first of them to be answered, or before that to be sent

    Binding inbound_pair_{};  // its target is 0 once nothing can come through it for this link
    uint64_t received_ = 0;
    bool unhoused_ = false;
    std::unique_ptr<XrcTarget> target_;  // unless a neighbour owns it
};

}  // namespace weir::verbs
