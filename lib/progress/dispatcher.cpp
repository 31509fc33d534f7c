#include "lib/progress/dispatcher.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

using wire::take;

// The part of a payload that came inside the frame.
void land(Worker& worker, Link& link, Bytes bytes) {
    while (!bytes.empty()) {
        size_t room = link.arrival.remaining;
        std::byte* place = landing(worker, link, room);
        room = std::min(room, bytes.size());
        if (place) std::memcpy(place, bytes.data(), room);
        bytes = bytes.subspan(room);
        link.arrival.remaining -= room;
        landed(worker, link, room);
    }
}

[[gnu::noinline]] void dispatch_other(Worker& worker, Link& link, wire::Kind kind, Bytes frame, size_t bulk) {
    using enum wire::Kind;
    const bool has_payload = kind == data || kind == put;
    wire::require(bulk == 0 || (has_payload && bulk <= longest_message),
                  "a payload behind a frame that takes none");
    if (kind == open) return worker.connector.on_open(link, take<wire::Open>(frame));
    wire::require(link.is_up() && !link.bye_received, "a frame before its Open or after its Bye");
    switch (kind) {
        case offer: return worker.receiver.on_offer(link, take<wire::Offer>(frame));
        case grant: return worker.sender.on_grant(link, take<wire::Grant>(frame));
        case data: {
            const auto header = take<wire::Data>(frame);
            worker.placements.on_data(link, header, frame.size() + bulk);
            return land(worker, link, frame);
        }
        case written: return worker.placements.on_written(link, take<wire::Written>(frame));
        case withdraw: return worker.receiver.on_withdraw(link, take<wire::Withdraw>(frame));
        case decline: return worker.sender.on_decline(link, take<wire::Decline>(frame));
        case put: {
            const auto header = take<wire::Put>(frame);
            worker.regions.on_put(link, header, frame.size() + bulk);
            return land(worker, link, frame);
        }
        case get: return worker.regions.on_get(link, take<wire::Get>(frame));
        case atomic: return worker.regions.on_atomic(link, take<wire::Atomic>(frame));
        case ping:
            return worker.regions.answer(*link.peer, take<wire::Ping>(frame).operation,
                                         link.peer->dropped ? wire::Refusal::closing : wire::Refusal::none);
        case result: return worker.initiator.on_result(link, take<wire::Result>(frame));
        case credit: return worker.credits.on_credit(link, take<wire::Credit>(frame));
        case bye: return worker.connector.on_bye(link, take<wire::Bye>(frame));
        case ask_lease: return worker.regions.on_ask_lease(link, take<wire::AskLease>(frame));
        case lease: return worker.initiator.on_lease(link, take<wire::Lease>(frame));
        case revoke: return worker.initiator.on_revoke(link, take<wire::Revoke>(frame));
        case revoked: return Regions::on_revoked(link, take<wire::Revoked>(frame));
        default: fail(WEIR_ERR_PROTOCOL, "it sent a frame of unknown kind {}", static_cast<int>(kind));
    }
}

}  // namespace

void dispatch(Worker& worker, Link& link, Bytes frame, size_t bulk) {
    Bytes start = frame;
    const auto kind = take<wire::Kind>(start);
    link.last_use = worker.pace.polls();
    if (kind != wire::Kind::message || bulk != 0 || !link.is_up() || link.bye_received) [[unlikely]] {
        return dispatch_other(worker, link, kind, frame, bulk);
    }
    const auto message = take<wire::Message>(frame);
    worker.receiver.on_message(link, message, frame);
}

std::byte* landing(Worker& worker, Link& link, size_t& room) {
    return link.arrival.is_put ? worker.regions.place(link) : worker.placements.place(link, room);
}

void landed(Worker& worker, Link& link, size_t length) {
    link.arrival.is_put ? worker.regions.on_placed(link, length) : worker.placements.on_placed(link, length);
}

}  // namespace weir
