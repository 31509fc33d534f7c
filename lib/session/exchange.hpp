// What passes on a connection once its dial is answered: the Open frames, the counts, and the Byes.
#pragma once

#include "lib/link/handshake.hpp"
#include "lib/session/paths.hpp"
#include "lib/session/sessions.hpp"

namespace weir {

class Exchange {
public:
    // A sender may have thousands of cold peers, so it is not left to keep a copy of a long message for each.
    static bool is_costly_to_keep(const Connection& link, size_t frame_length) {
        return frame_length >= 8 * 1024 && link.rail().is_cold();
    }

    Exchange(Sessions& sessions, Links& links, Rails& rails, Paths& paths, const Handshake& handshake,
             const Pace& pace, SessionEvents& events)
        : sessions_(sessions),
          links_(links),
          rails_(rails),
          paths_(paths),
          handshake_(handshake),
          pace_(pace),
          events_(events) {}

    Pumped pump(Connection& link);
    // Each side sends a little more, and then its Bye.
    void drain(Connection& link);
    // Sends an Ack with these flags before anything else.
    void signal(Connection& link, uint8_t flags);
    // Has the peer keep in touch by itself.
    void ask_in(Connection& link);

    void on_open(Connection& link, const wire::Open& open);
    // Gives the flags of an Ack, for whoever sent the ping.
    uint8_t on_frame(Connection& link, Bytes frame, size_t bulk);
    void on_payload(Connection& link, size_t length);
    void on_done(Connection& link, void* token);

    // Grows as frames and transfers go, come and are confirmed, other than by the short path.
    uint64_t headway() const { return headway_; }

    // Acknowledges what no frame has, a while after it came.
    Time due() const;
    void on_time(Time time);

private:
    Flow send_open(Connection& link);
    Flow send_ack(Connection& link);
    Flow send_rounds(Connection& link, bool& moved);
    Flow send_bye(Connection& link);
    void on_ack(Connection& link, const wire::Ack& ack);
    void on_bye(Connection& link, const wire::Bye& bye);
    void take_count(Connection& link, uint32_t count);
    void owe_ack(Connection& link);
    void finish_drain(Connection& link);
    uint64_t arrivals() const;

    Sessions& sessions_;
    Links& links_;
    Rails& rails_;
    Paths& paths_;
    const Handshake& handshake_;
    const Pace& pace_;
    SessionEvents& events_;
    uint64_t counted_frames_ = 0;  // that did not take the short path
    uint64_t headway_ = 0;
    uint64_t arrivals_acked_ = 0;
    Time next_acks_ = 0;
    bool has_put_off_ = false;
};

}  // namespace weir
