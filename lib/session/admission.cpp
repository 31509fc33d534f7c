#include "lib/session/admission.hpp"

#include "lib/worker.hpp"

namespace weir {

using enum wire::Verdict;

void Admission::screen(Rail& rail) {
    for (; !rail.arrivals.empty(); rail.arrivals.pop_front()) {
        const Rail::Request& request = rail.arrivals.front();
        const wire::Verdict verdict = judge(rail, request);
        if (verdict == welcome) {
            rail.lobby.push_back(request);
        } else {
            refuse(rail, request, verdict);
        }
    }
}

wire::Verdict Admission::judge(Rail& rail, const Rail::Request& request) {
    if (!request.whole) return wrong_version;
    if (const wire::Verdict verdict = worker_.handshake.judge(request.hello); verdict != welcome)
        return verdict;
    if (request.hello.purpose == wire::Purpose::meet) {
        return worker_.names.answers_on(rail) && worker_.stage == Worker::Stage::open ? met : wrong_worker;
    }
    if (!rail.driver.carries_data()) return wrong_worker;
    try {
        const Address address = Address::from_bytes(request.hello.address);
        if (request.hello.purpose == wire::Purpose::knock)
            return worker_.knocks.judge(address, request.hello.session);
        return judge_sender(address);
    } catch (const Error&) {
        return wrong_version;
    }
}

wire::Verdict Admission::judge_sender(const Address& address) {
    if (worker_.stage == Worker::Stage::parting) return closed;
    if (address.identity() == worker_.address.identity()) return wrong_worker;
    const weir_peer handle = worker_.peers.find(address.identity());
    if (!handle) {
        const Gauge& guests = worker_.peers.guests;
        if (guests.used < guests.limit || worker_.sessions.recycle_guest()) return welcome;
        if (!std::exchange(warned_of_guests_, true)) {
            worker_.context.log(WEIR_LOG_WARNING,
                                "refusing workers that were never added: {} of {} are here; "
                                "add them, or raise WEIR_MAX_GUESTS",
                                guests.used, guests.limit);
        }
        return too_many_guests;
    }
    const Peer* peer = worker_.peers.state_if_any(handle);
    Link* link = peer ? peer->link : nullptr;
    if (!link || link->state < Link::State::dialing || link->state == Link::State::accepted) return welcome;
    // Of two dials that cross, the one from the greater identity goes on.
    if (link->state == Link::State::dialing)
        return address.identity() > worker_.address.identity() ? welcome : busy;
    // Either its Bye is still on the way, or the link broke and only the peer has noticed.
    if (link->is_up() && link->rail->transport.probe) link->rail->transport.probe(link->carrier);
    return busy;
}

bool Admission::admit(Rail& rail, const Rail::Request& request) {
    const Address address = Address::from_bytes(request.hello.address);
    if (const wire::Verdict verdict = judge_sender(address); verdict != welcome) {
        refuse(rail, request, verdict);
        return true;
    }
    const weir_peer handle = worker_.peers.find(address.identity());
    Peer& peer = handle ? worker_.peers.state(handle) : worker_.peers.admit_guest(address);
    Connector& connector = worker_.connector;
    if (peer.link) connector.abandon(*peer.link);

    Link& link = connector.create(rail, peer, Link::State::accepted);
    const wire::Reply reply = worker_.handshake.reply(request.hello, welcome);
    link.carrier = request.carrier;
    link.nonce = reply.challenge;
    weir_reason reason{};
    const weir_status status =
        rail.transport.accept(request.carrier, link.owner(), &reply, sizeof reply, &reason);
    if (status == WEIR_OK) {
        worker_.peers.remember_process(peer, request.hello.pid, text_of(request.hello.host));
        return true;
    }
    connector.discard(link);
    connector.wake(peer);
    if (status == WEIR_ERR_LIMIT && connector.starve(rail, reason.text)) return false;
    if (status != WEIR_AGAIN) {
        worker_.context.log(
            status == WEIR_ERR_PEER_LOST || status == WEIR_ERR_UNREACHABLE ? WEIR_LOG_INFO : WEIR_LOG_WARNING,
            "cannot accept {} over {}: {}", worker_.describe(peer), rail.driver.name(), reason.text);
    }
    refuse(rail, request, status == WEIR_AGAIN ? busy : unable);
    return true;
}

void Admission::refuse(Rail& rail, const Rail::Request& request, wire::Verdict verdict) {
    wire::Reply reply = worker_.handshake.reply(request.hello, verdict);
    if (verdict == alive) reply.crowding = worker_.knocks.crowding();
    rail.transport.refuse(request.carrier, &reply, sizeof reply);
}

}  // namespace weir
