#include "lib/session/paths.hpp"

#include <algorithm>

#include "lib/base/best_effort.hpp"
#include "support/selection.hpp"

namespace weir {
namespace {

constexpr size_t most_ports = 4 * WEIR_MAX_RAILS;

bool are_same(const weir_part& one, const weir_part& other) {
    return std::ranges::equal(std::span(one.bytes, one.length), std::span(other.bytes, other.length));
}

}  // namespace

std::vector<wire::Port> Paths::list_own() {
    std::vector<wire::Port> ports;
    for (const auto& rail : rails_) {
        if (!rail->carries_data()) continue;
        rail->refresh_ports();
        const uint8_t id = rail->transport.id;
        for (size_t at = 0; at < rail->ports().size(); ++at) {
            const weir_rail& port = rail->ports()[at];
            const bool has_moved = rail->has_own_domain() && !are_same(port.part, rail->info().part);
            if (rail->ports().size() == 1 && rail->driver.siblings() == 1 && !has_moved &&
                std::ranges::count(own_, id, &wire::Port::transport) == 0)
                continue;
            ports.push_back({.megabits = port.megabits,
                             .place = std::to_array(port.place),
                             .part = port.part,
                             .transport = id,
                             .position = rail->position_of(at)});
        }
    }
    return ports;
}

[[gnu::noinline]] void Paths::refresh() noexcept {
    is_stale_ = false;
    std::vector<wire::Port> ports;
    if (!best_effort([&] { ports = list_own(); }) ||
        std::ranges::equal(std::as_bytes(std::span(ports)), std::as_bytes(std::span(own_))))
        return;
    own_ = std::move(ports);
    rails_.for_each([&](Rail& rail) {
        for (Link& link : rail.links()) {
            static_cast<Connection&>(link).ports_told_ = 0;
            if (link.is_up()) links_.wake(link);
        }
    });
}

Flow Paths::tell(Connection& link) {
    for (const auto count = static_cast<uint8_t>(own_.size()); link.ports_told_ < count; ++link.ports_told_) {
        if (link.tell(own_[link.ports_told_]) == Flow::blocked) return Flow::blocked;
    }
    return Flow::moved;
}

void Paths::hear(Session& session, const wire::Port& port) {
    wire::require(port.position < WEIR_MAX_RAILS && port.part.length <= WEIR_MAX_PART, "an impossible port");
    // The session does without what there is no memory for.
    if (!session.ports_ && !best_effort([&] { session.ports_ = std::make_unique<PeerPorts>(); })) return;
    std::vector<wire::Port>& known = session.ports_->known;
    std::erase_if(known, [&](const wire::Port& each) {
        return each.transport == port.transport && each.position == port.position;
    });
    wire::require(known.size() < most_ports, "more ports than a worker can have");
    best_effort([&] { known.push_back(port); });
}

std::optional<Address> Paths::other_address() {
    refresh();
    for (size_t left = own_.size(); left > 0; --left) {
        const wire::Port& port = own_[others_named_++ % own_.size()];
        if (!are_same(port.part, rails_.address().part(port.transport).value_or(port.part)))
            return rails_.address_at(port.transport, port.position, port.part);
    }
    return std::nullopt;
}

// The advertised port keeps its turns after the first, for it may be back before another is reached.
bool Paths::hear(Session& session, const Address& other) {
    const Address& advertised = peers_.address(session.handle());
    const auto rail = std::ranges::find_if(rails_, [](const auto& each) { return each->has_own_domain(); });
    if (rail == rails_.end() || other.identity() != advertised.identity()) return false;
    const uint8_t id = (*rail)->transport.id;
    const auto port_in = [&](const Address& address) {
        return wire::Port{.part = address.part(id).value_or(weir_part{}),
                          .transport = id,
                          .position = Rails::advertised_position(address)};
    };
    if (!session.ports_) hear(session, port_in(advertised));
    const wire::Port port = port_in(other);
    const auto is_it = [&](const wire::Port& each) {
        return each.transport == id && are_same(each.part, port.part);
    };
    if (!session.ports_ || std::ranges::any_of(session.ports_->known, is_it)) return false;
    hear(session, port);
    session.ports_->doubted = Rails::advertised_position(advertised);
    return true;
}

// Like hosts are cabled alike, so before first contact it is the one in the position that the peer
// advertises.
Rail& Paths::likeliest(const Session& session, Rail& rail) {
    if (rail.driver.siblings() == 1) return rail;
    if (session.has_connected() && rails_[session.last_rail()].is_sibling_of(rail))
        return rails_[session.last_rail()];
    const uint8_t position = Rails::advertised_position(peers_.address(session.handle()));
    for (const auto& each : rails_) {
        if (each->is_sibling_of(rail) && each->driver.position() == position) return *each;
    }
    return rail;
}

// An endpoint with many ports has its own way to choose among those in the address. A silence may be the
// doing of either port, so the next rail begins with another of the peer's.
weir_part Paths::part_for(const Session& session, const Rail& rail) {
    const Rail& own = rail.warm();
    if (session.ports_ && own.has_own_domain()) {
        PeerPorts::Pairing& pairing = session.ports_->pairings[own.driver.position()];
        const uint8_t avoided = pairing.failures == 0 ? session.ports_->doubted : pairing.dialled;
        const wire::Port* port = pairing.failures < 2 ? choose(session, own, 0, 0, 1U << avoided) : nullptr;
        if (!port) port = choose(session, own, 0, pairing.failures, 0);
        if (port) {
            pairing.dialled = port->position;
            return port->part;
        }
    }
    return peers_.address(session.handle()).part(own.transport.id).value_or(weir_part{});
}

void Paths::note_failure(Session& session, const Rail& rail) {
    if (!session.ports_ || !rail.warm().has_own_domain()) return;
    PeerPorts::Pairing& pairing = session.ports_->pairings[rail.driver.position()];
    ++pairing.failures;
    session.ports_->doubted = pairing.dialled;
}

void Paths::note_answer(Session& session, const Rail& rail) {
    if (!session.ports_ || !rail.warm().has_own_domain()) return;
    const uint8_t near = rail.driver.position();
    note_answer(session, rail, near, session.ports_->pairings[near].dialled);
}

void Paths::note_answer(Session& session, const Rail& rail, uint8_t near, uint8_t far) {
    if (!session.ports_ || far >= WEIR_MAX_RAILS) return;
    PeerPorts::Pairing& pairing = session.ports_->pairings[near];
    pairing.failures = pairing.stripe_failures = 0;
    if (session.ports_->doubted == far) session.ports_->doubted = WEIR_MAX_RAILS;
    if (std::exchange(pairing.transport, rail.warm().transport.id) != rail.warm().transport.id)
        pairing.answered = 0;
    pairing.answered |= 1U << far;
    pairing.proven = far;
}

uint32_t Paths::paired_with_others(const Session& session, const Rail& rail, size_t port) {
    const auto& pairings = session.ports_->pairings;
    const auto bit_of = [&](const PeerPorts::Pairing& each) {
        return each.transport == rail.transport.id ? 1U << each.proven : 0;
    };
    uint32_t all = 0;
    for (const PeerPorts::Pairing& each : pairings) all |= bit_of(each);
    return all & ~bit_of(pairings[rail.position_of(port)]);
}

// The likeliest has every other turn, since its failure is most often an outage that will pass. A detour that
// has worked does not displace it, or one cable's failure would break two pairs.
const wire::Port* Paths::choose(const Session& session, const Rail& rail, size_t port, size_t turn,
                                uint32_t taken) {
    if (!session.ports_ || port >= rail.ports().size()) return nullptr;
    std::array<const wire::Port*, WEIR_MAX_RAILS> candidates{};
    size_t count = 0;
    for (const wire::Port& each : session.ports_->known) {
        if (each.transport == rail.transport.id && !(taken >> each.position & 1)) candidates[count++] = &each;
    }
    if (count == 0) return nullptr;
    const IpAddress place = std::to_array(rail.ports()[port].place);
    const PeerPorts::Pairing& pairing = session.ports_->pairings[rail.position_of(port)];
    const auto rank = [&](const wire::Port* each) {
        // Hosts differ in the last byte even within one network.
        return std::tuple(pairing.transport != each->transport || !(pairing.answered >> each->position & 1),
                          -std::min(common_bits(place, each->place), 120),
                          (each->position + WEIR_MAX_RAILS - rail.position_of(port)) % WEIR_MAX_RAILS);
    };
    std::ranges::stable_sort(std::span(candidates).first(count), {}, rank);
    return candidates[turn % 2 == 0 || count == 1 ? 0 : 1 + turn / 2 % (count - 1)];
}

}  // namespace weir
