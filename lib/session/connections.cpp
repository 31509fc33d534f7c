#include "lib/session/connections.hpp"

#include "lib/base/best_effort.hpp"

namespace weir {

const Inlets Connections::inlets{received, landing, landed, done};

// A link on its way out hears nothing. What it has not counted is sent again.
template <typename Body>
void Connections::on_link(Connection& link, Body&& body) noexcept {
    if (link.is_ending()) [[unlikely]]
        return;
    try {
        body();
    } catch (const std::exception&) {
        break_on_exception(link);
    }
}

[[gnu::cold, gnu::noinline]] void Connections::break_on_exception(Connection& link) noexcept {
    weir_reason reason;
    const weir_status status = explain_exception(reason);
    links_.on_broken(link, status, reason.text);
}

template <typename Body>
void Connections::on_session(Session& session, Body&& body) noexcept {
    weir_reason reason;
    if (const weir_status status = guarded(&reason, body); status != WEIR_OK)
        sessions_.end(session, status, reason.text);
}

// ---- Beginnings ----

void Connections::dial(Rail& rail, Caller& caller) {
    if (caller.is_probe) {
        auto& probe = static_cast<Probe&>(caller);
        const weir_peer handle = probe.handle;
        if (!best_effort([&] { probes_.dial(rail, probe); })) probes_.cancel(handle);
        return;
    }
    auto& session = static_cast<Session&>(caller);
    probes_.make_way(session, rail);
    on_session(session, [&] { dialer_.dial(rail, session); });
}

void Connections::on_reply(Link& base, bool accepted, Bytes bytes) noexcept {
    auto& link = static_cast<Connection&>(base);
    on_link(link, [&] {
        const wire::Reply reply = Handshake::read_reply(bytes);
        if (link.main()) return stripes_.on_reply(link, accepted, reply);
        link.probe_ ? probes_.on_reply(*link.probe_, reply) : dialer_.on_reply(link, accepted, reply);
    });
}

[[gnu::noinline]] void Connections::on_open(Connection& link, Bytes frame) {
    exchange_.on_open(link, wire::take<wire::Open>(frame));
    if (keep_alives_.seems_out_of_reach(link)) exchange_.ask_in(link);
    best_effort([&] {
        dialer_.on_open(link);
        keep_alives_.on_open(link);
    });
}

// ---- Data ----

Pumped Connections::pump(Link& base) noexcept {
    auto& link = static_cast<Connection&>(base);
    Pumped pumped;
    on_link(link, [&] { pumped = link.main() ? stripes_.pump(link) : exchange_.pump(link); });
    return pumped;
}

[[gnu::noinline, gnu::flatten]] void Connections::received(weir_owner* owner, const void* data, size_t length,
                                                           size_t bulk) noexcept {
    Connection& link = Connection::of(owner);
    Connections& self = of(link);
    link.to_drop_ = bulk;
    self.on_link(link, [&] {
        const Bytes frame(static_cast<const std::byte*>(data), length);
        if (!link.session_) [[unlikely]]
            return self.on_sessionless(link, frame, bulk);
        if (wire::peek<wire::Kind>(frame) == wire::Kind::open && bulk == 0) [[unlikely]]
            return self.on_open(link, frame);
        const uint8_t signals = self.exchange_.on_frame(link, frame, bulk);
        if (signals & wire::Ack::pong) self.probes_.on_pong(link);
        if (signals & wire::Ack::promote) self.promotions_.on_bid(link);
    });
}

[[gnu::noinline]] void Connections::on_sessionless(Connection& link, Bytes frame, size_t bulk) {
    wire::require(link.main(), "a frame in answer to a keep-alive");
    stripes_.on_frame(link, frame, bulk);
}

void* Connections::landing(weir_owner* owner, size_t* room) noexcept {
    Connection& link = Connection::of(owner);
    Connections& self = of(link);
    void* place = nullptr;
    *room = std::max<uint64_t>(link.to_drop_, 1);
    self.on_link(link, [&] { place = self.events_.destination(link, *room); });
    return place;
}

void Connections::landed(weir_owner* owner, size_t length) noexcept {
    Connection& link = Connection::of(owner);
    Connections& self = of(link);
    length = std::min<uint64_t>(length, link.to_drop_);
    link.to_drop_ -= length;
    if (length == 0) return;
    self.on_link(link, [&] {
        self.events_.placed(link, length);
        if (!link.main()) self.exchange_.on_payload(link, length);
    });
}

void Connections::done(weir_owner* owner, void* token) noexcept {
    Connection& link = Connection::of(owner);
    Connections& self = of(link);
    self.on_link(link, [&] { self.exchange_.on_done(link, token); });
}

// ---- Ends ----

void Connections::evict(Link& base) {
    auto& link = static_cast<Connection&>(base);
    if (keep_alives_.may_be_out_of_reach(link)) exchange_.ask_in(link);
    exchange_.drain(link);
}

void Connections::on_broken(Link& base, weir_status status, std::string_view cause) noexcept {
    auto& link = static_cast<Connection&>(base);
    if (link.main()) {
        stripes_.on_failure(link, status, cause);
    } else if (link.probe_) {
        best_effort([&] { probes_.on_failure(*link.probe_, status, cause); });
    } else if (link.is_up()) {
        // A lie, or a frame that could be handled only in part, cannot be mended by sending it again.
        const bool is_path = status == WEIR_ERR_PEER_LOST || status == WEIR_ERR_TIMEOUT ||
                             status == WEIR_ERR_UNREACHABLE || status == WEIR_AGAIN || status == WEIR_OK;
        if (is_path) {
            return sessions_.doom(link, Connection::Fate::failed,
                                  status == WEIR_ERR_TIMEOUT ? status : WEIR_ERR_PEER_LOST, cause);
        }
        std::string sentence;
        best_effort([&] { sentence = Setback{link.rail(), status, cause}.describe(); });
        sessions_.doom(link, Connection::Fate::fatal, status, sentence);
    } else if (link.was_dialled()) {
        on_session(*link.session_, [&] { dialer_.on_failure(link, status, cause); });
    } else {
        sessions_.abandon(link);
    }
}

void Connections::on_displaced(Link& base) noexcept {
    auto& link = static_cast<Connection&>(base);
    if (link.main()) {
        stripes_.on_failure(link, WEIR_AGAIN, "its turn to dial was needed");
    } else if (link.probe_) {
        best_effort([&] { probes_.on_displaced(*link.probe_); });
    } else if (link.is_up()) {
        sessions_.drop(link);
    } else if (link.state() == Link::State::dialing) {
        dialer_.on_displaced(link);
    } else {
        sessions_.abandon(link);
    }
}

void Connections::on_closed(Link& base) noexcept {
    auto& link = static_cast<Connection&>(base);
    Session* const session = link.session_;
    if (session && sessions_.on_closed(link) && link.fate_ == Connection::Fate::failed) {
        on_session(*session, [&] {
            dialer_.on_break(*session, link);
            keep_alives_.on_break(*session);
        });
    }
    store_.give(link);
}

}  // namespace weir
