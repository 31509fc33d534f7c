// Peers' arrivals and losses, and the watch that finds out whether they live.
#pragma once

#include <unordered_map>

#include "lib/link/link.hpp"
#include "support/error.hpp"

namespace weir {

class Sessions {
public:
    Sessions(Worker& worker, uint64_t flags)
        : worker_(worker), events_(flags & WEIR_WORKER_EVENTS), loss_events_(flags & WEIR_WORKER_LOSSES) {}

    void begin(Peer& peer, uint32_t session);
    void announce(Peer& peer);
    void on_drained(const Link& link);
    // It has answered a knock.
    void on_seen(Peer& peer);
    // The peer is there but remembers nothing: what was under way fails, and what had not begun goes on.
    void interrupt(Peer& peer, std::string_view cause);
    // Fails all its operations. No transport holds their buffers.
    void lose(Peer& peer, weir_status status, std::string_view cause);
    // As lose(), once the link has been broken.
    void disconnect(Peer& peer, weir_status status, std::string_view cause);

    // Fails an operation that has just been opened, for what was lost before it.
    void report_loss(Operation& operation);
    void throw_unreported_loss() const;

    Time due() const;
    void patrol(Time time, bool by_owner);
    // Forgets one idle guest. False if there is none.
    bool recycle_guest();

    uint64_t losses() const { return losses_; }

private:
    void end(Peer& peer, weir_status status, std::string_view cause, bool everything);
    void check_links(Time time);
    bool is_idle_guest(Peer& peer);
    void forget(Peer& peer);

    Worker& worker_;
    const bool events_;
    const bool loss_events_;
    std::unordered_map<const Peer*, Error> unreported_;  // under null, one of a peer that was forgotten
    Time patrolled_ = now();
    bool departures_ = false;  // some guest may be ready to be forgotten
    uint32_t waiting_cursor_ = 0;
    uint32_t guest_cursor_ = 0;
    uint64_t losses_ = 0;
};

}  // namespace weir
