// Which senders are held back for want of room for their envelopes, and when each may go on.
#pragma once

#include <unordered_map>

#include "lib/protocol/mark.hpp"
#include "lib/protocol/operations.hpp"

namespace weir {

class Holds {
public:
    Holds(const Settings& settings, Sessions& sessions, Peers& peers, Names& names,
          const Operations& operations, const Gauge& payload, Log& log);

    bool is_client(const Peer& peer) const { return peers_.is_client(peer); }

    // ---- For the credits ----

    // How many messages the peer may be lent.
    int64_t room_for(const Peer& peer) const;
    // It has just been lent all that it can be, and has none.
    void set_holding(Peer& peer, bool holding);
    // It holds our messages back.
    void set_held(Peer& peer, bool held);
    void on_end(Peer& peer) noexcept;

    // ---- For the receiver ----

    bool is_holding() const { return !holding_.empty(); }
    // A receive waits for this peer, or for any.
    void need(Peer* peer) {
        if (is_holding()) [[unlikely]]
            reconsider(peer);
    }
    // As need(), but throws if what the caller waits for may be held behind MAX_ENVELOPES.
    void on_failed_probe(Peer* peer);
    void on_envelope_taken(Peer& sender) {
        if (is_holding()) [[unlikely]]
            follow_consumer(sender);
    }

    // The application is polling, or asleep on the worker. Gives the senders that it would wait for without
    // end.
    std::vector<Peer*> attend(Time time);
    std::string describe_jam(const Peer& peer);
    void on_time(Time time);
    Time due() const;

    int64_t unbooked() const { return static_cast<int64_t>(envelopes.limit - envelopes.used) - booked; }

    Gauge envelopes;
    int64_t booked = 0;     // envelopes that connections have been lent
    uint64_t enclosed = 0;  // bytes of payload within envelopes

private:
    bool is_needed(const Peer& peer) const;
    bool is_jammed_client(const Peer& client, Time span);
    bool may_well_go_on(const Peer& peer) const;
    void reconsider(Peer* only);
    void follow_consumer(Peer& sender);
    void excuse(Peer& peer);
    template <typename Choose>
    void excuse_if(Choose&& choose);

    std::vector<weir_peer> holding_;  // may also name peers that are no longer held
    Sessions& sessions_;
    Peers& peers_;
    Names& names_;
    const Operations& operations_;
    const Gauge& payload_;
    Log& log_;
    // Of held clients, since one of their messages was taken.
    std::unordered_map<weir_peer, Time> standstills_;
    Mark mark_{envelopes};
    uint64_t holders_ = 0;  // peers that hold our messages back
    Time attended_ = 0;
    Time reviewed_ = 0;
    Time reminder_due_ = never;
    unsigned reminders_ = 0;
    bool is_consuming_ = false;
};

}  // namespace weir
