// How a worker that closes takes leave of its peers: by a Bye where there is a connection, and by a dial
// where there is none.
#pragma once

#include "lib/session/probes.hpp"

namespace weir {

class Departure {
public:
    Departure(Sessions& sessions, Peers& peers, Exchange& exchange, Probes& probes, Rails& rails)
        : sessions_(sessions), peers_(peers), exchange_(exchange), probes_(probes), rails_(rails) {}

    // From here on the worker drops the messages that come, and its peers are told so.
    void begin();
    // Takes leave of each peer whose operations have ended. Once it is true, every peer has confirmed
    // what it was sent.
    bool part();
    // Then this, until it is true or there is no time left.
    bool say_goodbyes();

    // A peer that has yet to confirm a message, or null.
    const Session* find_owed();
    // Whether a frame, a transfer or some of their bytes have got further since the last call.
    bool has_moved();

private:
    bool part(Connection& link);
    bool send_goodbyes();

    Sessions& sessions_;
    Peers& peers_;
    Exchange& exchange_;
    Probes& probes_;
    Rails& rails_;
    uint64_t headway_ = 0;
    uint64_t undelivered_ = 0;
};

}  // namespace weir
