// Dials that are always refused, and so take no connection at the other end. A session has at most one,
// beside its own connection or dial.
#pragma once

#include "lib/session/dialer.hpp"
#include "lib/session/exchange.hpp"
#include "lib/session/paths.hpp"

namespace weir {

struct Probe : Caller {
    enum class Errand : uint8_t {
        keep_alive,  // does a peer with no connection still live?
        verify,      // does its tcp address lead to it?
        go_back,     // does a better rail work again?
        goodbye
    };

    Errand errand{};
    weir_peer handle = 0;
    uint32_t session = 0;
    Rail* rail = nullptr;
    Connection* link = nullptr;
};

class Probes {
public:
    Probes(Sessions& sessions, Peers& peers, Liveness& liveness, Exchange& exchange, Links& links,
           Rails& rails, Paths& paths, Store<Connection>& store, const Handshake& handshake)
        : sessions_(sessions),
          peers_(peers),
          liveness_(liveness),
          exchange_(exchange),
          links_(links),
          rails_(rails),
          paths_(paths),
          store_(store),
          handshake_(handshake) {}

    // Where a kernel answers for the peer, if there is such a rail; otherwise that of its last connection.
    Rail& rail_for(const Session& session);

    bool has(const Session& session) const { return probes_.contains(session.handle_); }
    bool has_goodbyes() const;
    void send(Session& session, Probe::Errand errand, Rail& rail);
    void cancel(weir_peer handle);
    // A real dial is about to ask the same there.
    void make_way(const Session& session, const Rail& rail);
    // Those whose sessions have ended, and goodbyes that have had their time.
    void cancel_stale();

    void dial(Rail& rail, Probe& probe);
    void on_reply(Probe& probe, const wire::Reply& reply);
    void on_failure(Probe& probe, weir_status status, std::string_view cause);
    void on_displaced(Probe& probe);
    // The peer lives, though its tcp address had failed.
    void on_pong(Connection& link);

private:
    Session* session_of(const Probe& probe);
    void remove(Probe& probe);
    void on_alive(Session& session, Probe::Errand errand, Rail& rail, const wire::Reply& reply);

    Sessions& sessions_;
    Peers& peers_;
    Liveness& liveness_;
    Exchange& exchange_;
    Links& links_;
    Rails& rails_;
    Paths& paths_;
    Store<Connection>& store_;
    const Handshake& handshake_;
    std::unordered_map<weir_peer, Probe> probes_;
};

}  // namespace weir
