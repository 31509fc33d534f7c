#include "lib/session/stripes.hpp"

#include <algorithm>

#include "lib/base/best_effort.hpp"
#include "lib/session/dialer.hpp"

namespace weir {
namespace {

constexpr Time dial_timeout = 500 * millisecond;
constexpr Time first_pause = 125 * millisecond;
constexpr uint8_t most_stripe_doublings = 4;
// A path that answers and then carries nothing costs the session a replay each time.
constexpr uint8_t most_doublings_when_fruitless = 9;
constexpr Time idle_span = 5 * second;
// A port that is so many times slower than another would add little.
constexpr uint32_t too_slow = 8;
constexpr int slices_per_pump = 64;

}  // namespace

// ---- Dialling ----

std::vector<Stripes::Start> Stripes::starts_for(const Connection& link) const {
    std::vector<Start> starts;
    const auto port_of = [](const Start& start) -> const weir_rail& {
        return start.rail->ports()[start.port];
    };
    uint64_t fastest = 0;
    for (const auto& rail : rails_) {
        for (size_t port = 0; port < rail->ports().size() && rail->is_sibling_of(link.rail()); ++port) {
            starts.push_back({rail.get(), static_cast<uint8_t>(port)});
            fastest = std::max<uint64_t>(fastest, port_of(starts.back()).megabits);
        }
    }
    size_t far_ports = 0;
    for (const wire::Port& far : link.session_->ports_->known) {
        if (far.transport != link.rail().transport.id) continue;
        ++far_ports;
        // Between two sockets of one host, no interface is used.
        const auto is_here = [&](const Start& start) {
            return std::ranges::equal(port_of(start).place, far.place);
        };
        if (!link.max_rdma() && std::ranges::any_of(starts, is_here)) return {};
    }
    std::erase_if(starts, [&](const Start& start) {
        return port_of(start).megabits > 0 && uint64_t{port_of(start).megabits} * too_slow < fastest;
    });
    if (std::min(starts.size(), far_ports) < 2) starts.clear();
    return starts;
}

[[gnu::noinline]] void Stripes::dial_missing(Connection& link) {
    Session& session = *link.session_;
    const Time time = now();
    link.wanted_stripes_at_ = time;
    if (time < link.next_stripe_dials_ || link.state() != Link::State::open || session.is_elsewhere_ ||
        (!link.max_rdma() && !link.max_bulk()))
        return;
    link.next_stripe_dials_ = time + first_pause;
    uint32_t near = 0, far = 0;
    for (Link* each : link.stripes()) {
        const auto& stripe = static_cast<const Connection&>(*each);
        if (stripe.was_dialled()) near |= 1U << stripe.near_port_, far |= 1U << stripe.far_port_;
    }
    std::vector<Start> starts = starts_for(link);
    const auto pairing_of = [&](const Start& start) -> PeerPorts::Pairing& {
        return session.ports_->pairings[start.rail->position_of(start.port)];
    };
    // Those that have not been failing choose first.
    std::ranges::stable_sort(starts, {}, [&](const Start& start) { return pairing_of(start).doublings; });
    for (const Start& start : starts) {
        if ((near >> start.rail->position_of(start.port) & 1) || time < pairing_of(start).next_stripe ||
            !start.rail->has_slot_for_stripe())
            continue;
        const uint32_t taken = far | Paths::paired_with_others(session, *start.rail, start.port);
        if (const wire::Port* port =
                Paths::choose(session, *start.rail, start.port, pairing_of(start).stripe_failures, taken)) {
            far |= 1U << port->position;
            dial(link, start, *port);
        }
    }
}

void Stripes::dial(Connection& link, const Start& start, const wire::Port& far) {
    Session& session = *link.session_;
    Rail& rail = *start.rail;
    const uint8_t position = rail.position_of(start.port);
    const Address& address = sessions_.address(session);
    const wire::Hello hello = handshake_.complete({.purpose = wire::Purpose::stripe,
                                                   .port = position,
                                                   .session = session.id_,
                                                   .sought = address.identity()});
    Connection& stripe = store_.take();
    stripe.nonce_ = hello.nonce;
    stripe.near_port_ = position;
    stripe.far_port_ = far.position;
    const weir_dial dial = dial_for(address, far.part, hello, std::max(dial_timeout, rail.long_wait()));
    if (links_.connect_stripe(rail, link, stripe, dial)) return;
    store_.give(stripe);
    put_off(session, position, false);
}

void Stripes::put_off(Session& session, uint8_t position, bool had_opened) {
    PeerPorts::Pairing& pairing = session.ports_->pairings[position];
    ++pairing.stripe_failures;
    pairing.doublings = had_opened ? std::min<uint8_t>(pairing.doublings + 2, most_doublings_when_fruitless)
                                   : pairing.doublings + (pairing.doublings < most_stripe_doublings);
    pairing.next_stripe = now() + (first_pause << pairing.doublings);
}

void Stripes::on_reply(Connection& stripe, bool accepted, const wire::Reply& reply) {
    if (!accepted || reply.verdict != wire::Verdict::welcome || !handshake_.is_genuine(reply, stripe.nonce_))
        return links_.on_broken(stripe, WEIR_ERR_UNREACHABLE, "it would not take another connection");
    Paths::note_answer(*stripe.main_connection().session_, stripe.rail(), stripe.near_port_,
                       stripe.far_port_);
    stripe.nonce_ = reply.challenge;
    links_.greet(stripe);
}

// ---- Accepting ----

bool Stripes::accept(Rail& rail, const Request& request, Session* session) {
    Connection* link = session && session->id_ == request.hello.session ? session->link_ : nullptr;
    // Each way a stripe for each port, and as many again that are on their way in or out.
    if (!link || link->state() != Link::State::open || link->rail().is_cold() || rail.is_cold() ||
        !rail.is_sibling_of(link->rail()) || !rail.has_slot_for_stripe() ||
        link->stripes().size() >= size_t{3} * WEIR_MAX_RAILS)
        return false;
    const wire::Reply reply = handshake_.reply(request.hello, wire::Verdict::welcome);
    Connection& stripe = store_.take();
    stripe.nonce_ = reply.challenge;
    stripe.far_port_ = request.hello.port;
    if (links_.accept_stripe(rail, request, *link, stripe, reply)) return true;
    store_.give(stripe);
    return false;
}

void Stripes::on_frame(Connection& stripe, Bytes frame, size_t bulk) {
    if (stripe.is_up()) {
        stripe.main()->note_use(pace_.polls());
        return events_.received(stripe, wire::peek<wire::Kind>(frame), frame, bulk);
    }
    const auto join = wire::peek<wire::Join>(frame);
    wire::require(stripe.state() == Link::State::accepted && join.head.kind == wire::Kind::join &&
                      bulk == 0 && Handshake::same(join.response, handshake_.response(stripe.nonce_)),
                  "a stripe that does not begin as it should");
    // The peer has let go of any earlier one from that port, though no word of it may have come.
    for (Link* each : stripe.main()->stripes()) {
        auto& other = static_cast<Connection&>(*each);
        if (other.is_up() && !other.was_dialled() && other.far_port_ == stripe.far_port_) links_.close(other);
    }
    links_.open(stripe);
}

// ---- Carrying ----

Pumped Stripes::pump(Connection& stripe) {
    if (stripe.state() == Link::State::greeting) {
        if (stripe.tell(wire::Join{.response = handshake_.response(stripe.nonce_)}) == Flow::blocked)
            return {.again = true};
        links_.open(stripe);
        stripe.stripes_opened_ = ++stripe.main_connection().stripes_opened_;
    }
    Pumped pumped;
    for (int round = 0; round < slices_per_pump && stripe.is_up(); ++round) {
        const Flow flow = events_.send_round(stripe, true);
        pumped.moved |= flow == Flow::moved;
        pumped.again = flow != Flow::idle;
        if (flow != Flow::moved) break;
    }
    return pumped;
}

void Stripes::sweep(Time time) {
    for (const auto& rail : rails_) {
        for (Link& each : rail->stripes()) {
            auto& stripe = static_cast<Connection&>(each);
            if (stripe.is_ending()) continue;
            const Connection& link = stripe.main_connection();
            const bool is_spent = stripe.was_dialled()
                                      ? link.tokens() == 0 && time > link.wanted_stripes_at_ + idle_span
                                      : !stripe.is_up() && time > stripe.since() + idle_span;
            is_spent ? links_.close(stripe) : stripe.probe();
        }
    }
}

void Stripes::on_failure(Connection& stripe, weir_status status, std::string_view cause) noexcept {
    Connection& link = stripe.main_connection();
    Session& session = *link.session_;
    if (status == WEIR_ERR_PROTOCOL && stripe.is_up())
        return sessions_.doom(link, Connection::Fate::fatal, status, cause);
    if (!stripe.was_dialled()) return;
    best_effort([&] {
        log_(stripe.is_up() ? WEIR_LOG_INFO : WEIR_LOG_DEBUG, "not striping to {} over {}: {}",
             names_.describe(session), stripe.rail().port_name(stripe.near_port_), cause);
    });
    const bool has_work = stripe.is_up() && link.tokens() > 0;
    if (stripe.fruitful_) {
        session.ports_->pairings[stripe.near_port_].doublings = 0;
    } else {
        put_off(session, stripe.near_port_, has_work);
    }
    if (has_work) sessions_.drop(link);
}

}  // namespace weir
