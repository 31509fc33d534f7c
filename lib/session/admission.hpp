// Answers other workers' dials.
#pragma once

#include "lib/session/keep_alives.hpp"
#include "lib/session/stripes.hpp"

namespace weir {

class Admission {
public:
    struct Parts {
        Sessions& sessions;
        Peers& peers;
        Names& names;
        Liveness& liveness;
        Exchange& exchange;
        KeepAlives& keep_alives;
        Stripes& stripes;
        Links& links;
        Rails& rails;
        Paths& paths;
        Store<Connection>& store;
        const Handshake& handshake;
        Log& log;
        SessionEvents& events;
    };

    // With `screens`, the application judges each new client.
    Admission(const Parts& parts, const Settings& settings, bool screens);

    // The application's answer.
    static void decide(Session& client, bool admitted);

    // As LinkEvents has them.
    bool screen(Rail& rail, const Request& request);
    bool admit(Rail& rail, const Request& request);

private:
    wire::Verdict judge(Rail& rail, const Request& request);
    wire::Verdict judge_sender(const wire::Hello& hello);
    wire::Verdict judge_newcomer();
    bool is_full(Rail& rail);
    wire::Verdict ask_application(Rail& rail, const Request& request);
    Session& enrol(Rail& rail, const Request& request);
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
    Stripes& stripes_;
    Links& links_;
    Rails& rails_;
    Paths& paths_;
    Store<Connection>& store_;
    const Handshake& handshake_;
    Log& log_;
    SessionEvents& events_;
    const size_t chosen_ceiling_;  // MAX_CONNECTIONS, if that was set
    const bool screens_;
};

}  // namespace weir
