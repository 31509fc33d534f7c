// Where the links' events enter this layer. Each goes to the part that it concerns, and an exception on the
// way costs only that link's session.
#pragma once

#include "lib/session/admission.hpp"
#include "lib/session/promotions.hpp"
#include "lib/session/stripes.hpp"

namespace weir {

class Connections final : public LinkEvents {
public:
    Connections(Sessions& sessions, Exchange& exchange, Dialer& dialer, Probes& probes,
                KeepAlives& keep_alives, Admission& admission, Promotions& promotions, Stripes& stripes,
                Links& links, Store<Connection>& store, SessionEvents& events)
        : sessions_(sessions),
          exchange_(exchange),
          dialer_(dialer),
          probes_(probes),
          keep_alives_(keep_alives),
          admission_(admission),
          promotions_(promotions),
          stripes_(stripes),
          links_(links),
          store_(store),
          events_(events) {}

    // The upcalls that bring data. A shorter way may be put before `received`.
    static const Inlets inlets;
    static void received(weir_owner* owner, const void* data, size_t length, size_t bulk) noexcept;

private:
    void dial(Rail& rail, Caller& caller) override;
    bool screen(Rail& rail, const Request& request) override { return admission_.screen(rail, request); }
    bool admit(Rail& rail, const Request& request) override { return admission_.admit(rail, request); }
    void on_reply(Link& link, bool accepted, Bytes reply) noexcept override;
    Pumped pump(Link& link) noexcept override;
    void evict(Link& link) override;
    void on_broken(Link& link, weir_status status, std::string_view cause) noexcept override;
    void on_displaced(Link& link) noexcept override;
    void on_closed(Link& link) noexcept override;

    static Connections& of(const Link& link) { return static_cast<Connections&>(link.rail().events()); }
    static void* landing(weir_owner* owner, size_t* room) noexcept;
    static void landed(weir_owner* owner, size_t length) noexcept;
    static void done(weir_owner* owner, void* token) noexcept;
    void break_on_exception(Connection& link) noexcept;
    void on_open(Connection& link, Bytes frame);
    void on_sessionless(Connection& link, Bytes frame, size_t bulk);

    template <typename Body>
    void on_link(Connection& link, Body&& body) noexcept;
    template <typename Body>
    void on_session(Session& session, Body&& body) noexcept;

    Sessions& sessions_;
    Exchange& exchange_;
    Dialer& dialer_;
    Probes& probes_;
    KeepAlives& keep_alives_;
    Admission& admission_;
    Promotions& promotions_;
    Stripes& stripes_;
    Links& links_;
    Store<Connection>& store_;
    SessionEvents& events_;
};

}  // namespace weir
