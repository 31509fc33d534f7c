// The periodic look at every connection and session, which gathers the evidence that Liveness judges.
#pragma once

#include "lib/session/probes.hpp"

namespace weir {

class KeepAlives {
public:
    // With `watches_guests`, the application wants to hear soon of a guest that has gone.
    KeepAlives(Sessions& sessions, Peers& peers, Liveness& liveness, Probes& probes, Links& links,
               Rails& rails, SessionEvents& events, bool watches_guests)
        : sessions_(sessions),
          peers_(peers),
          liveness_(liveness),
          probes_(probes),
          links_(links),
          rails_(rails),
          events_(events),
          watches_guests_(watches_guests) {}

    // `awaited`: some operation waits on a peer.
    Time due(bool awaited, uint32_t slowdown) const;
    void sweep(Time time);

    void on_open(Connection& link);
    void on_break(Session& session);

    // It is a client's, and nothing has shown that a dial would bring it back.
    bool may_be_out_of_reach(const Connection& link) {
        return link.rail().reaches_kernels() && link.session_->trust_ != Session::Trust::verified &&
               peers_.is_client(*link.session_);
    }
    // And something has shown that it may not.
    bool seems_out_of_reach(const Connection& link) {
        return may_be_out_of_reach(link) &&
               (link.session_->is_elsewhere_ || link.session_->trust_ == Session::Trust::misleading);
    }
    // The peer has sent a keep-alive of its own. Gives whether it is to dial for a link.
    bool on_call(Session& session, const Rail& rail);

    // Ends the session of one idle guest, and forgets it. False if there is none.
    bool recycle_guest();
    // Asks those who send keep-alives to pause twice as long for each doubling of their number.
    uint8_t crowding();

private:
    void check(Connection& link, Time time);
    void verify(Connection& link);
    void try_to_return(Connection& link, Time time);
    bool visit(Session& session, Time time, uint32_t first_pause);
    uint64_t spare_slots() const;
    size_t surplus_guests() const { return excess(peers_.guests.used, peers_.guests.limit); }
    void shed_guests();

    static constexpr int verifications_per_sweep = 32;

    Sessions& sessions_;
    Peers& peers_;
    Liveness& liveness_;
    Probes& probes_;
    Links& links_;
    Rails& rails_;
    SessionEvents& events_;
    const bool watches_guests_;
    bool calls_in_ = false;  // some session did at the last sweep
    Time swept_ = now();
    int verifications_left_ = verifications_per_sweep;
    uint32_t waiting_cursor_ = 0;
    uint32_t guest_cursor_ = 0;
};

}  // namespace weir
