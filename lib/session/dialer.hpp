// Finds a session a connection: tries the rails from best to worst, round after round, with rests between.
#pragma once

#include <queue>

#include "lib/link/handshake.hpp"
#include "lib/session/paths.hpp"
#include "lib/session/sessions.hpp"

namespace weir {

class Dialer {
public:
    Dialer(Sessions& sessions, Peers& peers, Names& names, Liveness& liveness, Links& links, Rails& rails,
           Paths& paths, Store<Connection>& store, const Handshake& handshake, Log& log)
        : sessions_(sessions),
          peers_(peers),
          names_(names),
          liveness_(liveness),
          links_(links),
          rails_(rails),
          paths_(paths),
          store_(store),
          handshake_(handshake),
          log_(log) {}

    // Queues each session that wants a connection on its next rail.
    void route_wanted();
    void dial(Rail& rail, Session& session);

    void on_reply(Connection& link, bool accepted, const wire::Reply& reply);
    void on_failure(Connection& link, weir_status status, std::string_view cause);
    void on_displaced(Connection& link);
    void on_open(Connection& link);
    // A connection of this session has failed, and gone.
    void on_break(Session& session, const Connection& link);

    Time due() const { return rests_.empty() ? never : rests_.top().first; }
    void on_time(Time time);

private:
    using Rest = std::pair<Time, weir_peer>;

    void route(Session& session);
    Rail* next_rail(const Session& session);
    Time timeout_for(const Rail& rail, const Session& session);
    Links::Outcome connect(Rail& rail, Session& session);
    void hear_port(Session& session, const wire::Reply& refusal);
    void on_refusal(Session& session, const Setback& dial, const wire::Reply& reply);
    void set_back(Session& session, const Setback& setback);
    void end_round(Session& session);
    void give_up(Session& session, const Death& death, std::optional<uint32_t> count = {});
    void rest(Session& session, bool busy = false);
    void start_over(Session& session);
    void on_met(Session& session, const Rail& rail, Address address, bool is_elsewhere);
    void report_move(const Connection& link, const Outage& outage);

    Sessions& sessions_;
    Peers& peers_;
    Names& names_;
    Liveness& liveness_;
    Links& links_;
    Rails& rails_;
    Paths& paths_;
    Store<Connection>& store_;
    const Handshake& handshake_;
    Log& log_;
    std::priority_queue<Rest, std::vector<Rest>, std::greater<>> rests_;
};

// A dial for the transport. It borrows the hello.
weir_dial dial_for(const Address& address, const weir_part& part, const wire::Hello& hello, Time timeout);

inline constexpr std::string_view another_worker_answers =
    "another worker answers there: it has restarted, or its address leads elsewhere from this host";

}  // namespace weir
