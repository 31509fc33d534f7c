// Reaches peers: tries the transports from best to worst, backs off, and gives up with the reasons.
#pragma once

#include <queue>
#include <unordered_map>

#include "lib/link/link.hpp"

namespace weir {

class Dialer {
public:
    explicit Dialer(Worker& worker);

    // The peer has no link. It is dialled if it has something to send.
    void want(Peer& peer);
    void route_waiting();
    void end_rests(Time time);
    // There is a slot. The peer leaves the rail's queue, unless the transport is short of something.
    void dial(Rail& rail, Peer& peer);

    void on_reply(Link& link, bool accepted, Bytes bytes);
    void on_broken(Link& link, weir_status status, std::string_view cause);
    void on_open(Link& link);

    // The next dial starts again from the best transport.
    void reset(Peer& peer);

    // The first from this index on that the peer's address names.
    Rail* next_rail(const Peer& peer, size_t from);
    // A knock gives way to anything that is to be sent.
    bool is_in_the_way(Peer& peer) const { return peer.knocking && !peer.doubted && has_traffic(peer); }
    Time timeout() const { return timeout_ms_ * millisecond; }

private:
    // What went wrong on the transports tried so far.
    struct Trail {
        std::string text;
        Rail* first_fault = nullptr;
        weir_status status = WEIR_ERR_UNREACHABLE;
    };
    using Rest = std::pair<Time, weir_peer>;

    static bool has_traffic(Peer& peer);
    bool has_work(Peer& peer) const;
    void route(Peer& peer);
    static void stand_down(Peer& peer);

    uint64_t patience_ms(Peer& peer, Link::State state);
    void back_off(Peer& peer, bool busy = false);
    void fall(Rail& rail, Peer& peer, weir_status status, std::string_view cause);
    void give_up(Peer& peer, weir_status status, const std::string& cause);

    void on_refusal(Rail& rail, Peer& peer, const wire::Reply& reply);

    Worker& worker_;
    const uint32_t timeout_ms_;
    List<Peer> unrouted_;
    std::priority_queue<Rest, std::vector<Rest>, std::greater<>> rests_;
    std::unordered_map<const Peer*, Trail> trails_;
};

}  // namespace weir
