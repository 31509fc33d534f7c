// Which peers have connections, on a transport that can do without.
//
// A session's *heat* is its recent traffic. It fades with the worker's traffic and not with time, so the pace
// of a program changes nothing. A connection is earned by heat, and displaces only a clearly colder one:
// traffic that is spread evenly over more peers than there are connections therefore evicts nothing.
//
// A worker that has a connection for a cold link says so in a *bid*. A peer that has one too drains the link,
// and the next dial is for a connection.
#pragma once

#include <array>

#include "lib/session/exchange.hpp"

namespace weir {

class Promotions {
public:
    Promotions(const Settings& settings, Sessions& sessions, Exchange& exchange, Links& links, Rails& rails,
               SessionEvents& events)
        : sessions_(sessions),
          exchange_(exchange),
          links_(links),
          rails_(rails),
          events_(events),
          max_connections_(settings.number("MAX_CONNECTIONS")) {}

    // A worker's first few peers need not earn theirs.
    static bool has_connection_for(const Rail& rail, bool earned);
    static bool may_dial_connection(const Rail& rail, const Session& session);
    static void on_refused(Session& session);

    void on_bid(Connection& link);
    Time due() const;
    void on_time(Time time);

    // A few cold links may stand idle for good, and the rest give their memory back. False if none has to.
    bool close_idle_links(Time time);

private:
    // What the last review of a rail found.
    struct Standing {
        uint64_t traffic = 0;  // as the rail's counters had it
        uint32_t traffic_swept = 0;
        Time quiet_since = 0;
        uint64_t allowance = 0;  // the traffic that has not yet paid for a change
        uint64_t cold_mean = 0;
        size_t promised = 0;     // free slots that bids have been made or taken for
        bool contested = false;  // a link that stands out is still cold
        bool unfinished = false;

        bool stands_out(uint64_t heat) const;
        bool pay(uint64_t price);
    };
    class Ranking;

    static uint64_t traffic(const Rail& rail);
    bool is_due_a_review(const Rail& rail) const;
    void review(Rail& rail, Time time);
    static void take_heat(Rail& rail, Standing& standing);
    bool deserves_free_slot(const Rail& rail, Standing& standing, uint64_t heat) const;
    void bid(Connection& link, Time time);
    bool make_way(Connection& holder, Standing& standing, uint64_t heat);

    static constexpr size_t most_rails = 32;

    Sessions& sessions_;
    Exchange& exchange_;
    Links& links_;
    Rails& rails_;
    SessionEvents& events_;
    const uint64_t max_connections_;
    std::array<Standing, most_rails> standings_{};  // by index
    Time next_review_ = 0;
};

}  // namespace weir
