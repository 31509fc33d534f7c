// Stripes: further connections beside a session's link, one for each path, which carry only large payloads.
//
// The side that has payloads to move dials them, and alone starts anything on them. They keep no count. If
// one breaks with work unfinished, the link is dropped with all its stripes, and the session's replay does
// the rest. So nothing goes again while any of them could still write.
#pragma once

#include "lib/base/best_effort.hpp"
#include "lib/base/store.hpp"
#include "lib/link/handshake.hpp"
#include "lib/session/paths.hpp"
#include "lib/session/sessions.hpp"

namespace weir {

class Stripes {
public:
    Stripes(Sessions& sessions, Names& names, Links& links, Rails& rails, Store<Connection>& store,
            const Handshake& handshake, const Pace& pace, Log& log, SessionEvents& events)
        : sessions_(sessions),
          names_(names),
          links_(links),
          rails_(rails),
          store_(store),
          handshake_(handshake),
          pace_(pace),
          log_(log),
          events_(events) {}

    // The link has a large payload to move: dials those that it lacks.
    void want(Connection& link) {
        if (link.session()->ports_ && link.rail().is_routed() && !link.rail().is_cold())
            best_effort([&] { dial_missing(link); });
    }
    // False if the request is still to be refused.
    bool accept(Rail& rail, const Request& request, Session* session);
    void sweep(Time time);

    void on_reply(Connection& stripe, bool accepted, const wire::Reply& reply);
    Pumped pump(Connection& stripe);
    void on_frame(Connection& stripe, Bytes frame, size_t bulk);
    // It is about to be closed.
    void on_failure(Connection& stripe, weir_status status, std::string_view cause) noexcept;

private:
    struct Start {
        Rail* rail;
        uint8_t port;
    };

    std::vector<Start> starts_for(const Connection& link) const;
    void dial_missing(Connection& link);
    void dial(Connection& link, const Start& start, const wire::Port& far);
    static void put_off(Session& session, uint8_t position, bool had_opened);

    Sessions& sessions_;
    Names& names_;
    Links& links_;
    Rails& rails_;
    Store<Connection>& store_;
    const Handshake& handshake_;
    const Pace& pace_;
    Log& log_;
    SessionEvents& events_;
};

}  // namespace weir
