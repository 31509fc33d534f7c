// Answers other workers' dials.
#pragma once

#include "lib/session/keep_alives.hpp"

namespace weir {

class Admission {
public:
    Admission(Sessions& sessions, Peers& peers, Names& names, Liveness& liveness, Exchange& exchange,
              KeepAlives& keep_alives, Links& links, Rails& rails, Store<Connection>& store,
              const Handshake& handshake, Log& log)
        : sessions_(sessions),
          peers_(peers),
          names_(names),
          liveness_(liveness),
          exchange_(exchange),
          keep_alives_(keep_alives),
          links_(links),
          rails_(rails),
          store_(store),
          handshake_(handshake),
          log_(log) {}

    // As LinkEvents has them.
    bool screen(Rail& rail, const Request& request);
    bool admit(Rail& rail, const Request& request);

private:
    wire::Verdict judge(Rail& rail, const Request& request);
    wire::Verdict judge_sender(const wire::Hello& hello);
    wire::Verdict judge_newcomer();
    wire::Verdict judge_rival(Connection& link, const Address& address);
    void on_goodbye(const wire::Hello& hello);
    void warn_of_version(const Rail& rail, const wire::Hello& hello);
    void refuse(Rail& rail, const Request& request, wire::Verdict verdict);
    bool is_shunned(const Rail& rail, const wire::Hello& hello);
    Session* session_of(const wire::Hello& hello);

    Sessions& sessions_;
    Peers& peers_;
    Names& names_;
    Liveness& liveness_;
    Exchange& exchange_;
    KeepAlives& keep_alives_;
    Links& links_;
    Rails& rails_;
    Store<Connection>& store_;
    const Handshake& handshake_;
    Log& log_;
};

}  // namespace weir
