#include "lib/protocol/sender.hpp"

#include "lib/worker.hpp"

namespace weir {

weir_status Sender::send(Peer& peer, uint64_t tag, Buffer buffer, void* user, const weir_options& options) {
    Operations& operations = worker_.operations;
    if (!operations.admit(&peer, options.flags)) return WEIR_AGAIN;
    Operation& operation = operations.open(WEIR_SEND, &peer, user, options);
    operation.tag = tag;
    operation.data = options.data;
    operation.buffer = std::move(buffer);
    if (options.flags & WEIR_INJECT) operations.inject(operation);
    operations.enqueue(operation, Step::unsent);
    return WEIR_OK;
}

Flow Sender::send_next(Link& link) {
    Operation* const operation = link.peer->messages.first();
    if (!operation || link.allowed.messages <= 0) return Flow::idle;
    const size_t length = operation->buffer.size();
    const uint8_t flags = wire::flags_for(operation->flags);

    if (!link.fits_whole(length) || (operation->flags & WEIR_MATCHED)) {
        const wire::Offer offer{{.flags = flags}, operation->tag, operation->data, length, operation->id()};
        if (link.send(offer) == Flow::blocked) return Flow::blocked;
        link.spend(0, worker_.pace.polls());
        worker_.operations.dequeue(*operation);
        operation->step = Step::offered;
        return Flow::moved;
    }
    const wire::Message message{{.flags = flags}, operation->tag, operation->data};
    if (send_copy(link, bytes_of(message), operation->buffer, 0, length) == Flow::blocked)
        return Flow::blocked;
    link.spend(length, worker_.pace.polls());
    worker_.operations.dequeue(*operation);
    worker_.transfers.end(*operation);
    return Flow::moved;
}

void Sender::on_grant(Link& link, const wire::Grant& grant) {
    Operation* const operation = worker_.operations.find(grant.send, link.peer);
    if (!operation || operation->transfer.verdict != WEIR_OK) {
        const Gauge& operations = worker_.operations.gauge;
        wire::require(operations.used < 2 * operations.limit, "more grants than there can have been offers");
        return worker_.operations.note(
            *link.peer, wire::Withdraw{{.flags = wire::Withdraw::granted}, grant.send, grant.receive});
    }
    Transfer& transfer = operation->transfer;
    wire::require(operation->step == Step::offered, "a grant for something that is not on offer");
    wire::require(grant.length <= operation->buffer.size() - transfer.done,
                  "a grant for more than was offered");
    transfer.matched = true;
    transfer.remote = grant.receive;
    transfer.granted = transfer.done + grant.length;
    transfer.last_grant = grant.head.flags & wire::Grant::last;
    transfer.remote_address = grant.head.flags & wire::Grant::rdma ? grant.address : 0;
    transfer.remote_key = grant.key;
    if (grant.length == 0) return worker_.transfers.end(*operation);
    operation->step = Step::streaming;
    worker_.transfers.resume(*operation);
}

void Sender::on_decline(Link& link, const wire::Decline& decline) {
    Operation* const operation = worker_.operations.find(decline.send, link.peer);
    if (!operation || operation->kind != WEIR_SEND) return;
    if (operation->step != Step::offered && operation->step != Step::streaming) return;
    // With no grant out, the receiver has forgotten it already, and needs no Withdraw.
    if (!operation->transfer.matched) operation->step = Step::ending;
    worker_.endings.stop(
        *operation, decline.head.flags & wire::Decline::closing ? WEIR_ERR_PEER_CLOSED : WEIR_ERR_CANCELED);
}

Flow Sender::stream(Link& link, Operation& operation) {
    Transfers& transfers = worker_.transfers;
    Transfer& transfer = operation.transfer;
    const uint64_t remaining = transfer.granted - transfer.done;
    size_t moved = transfer.remote_address ? transfers.pin(link, operation, remaining, 0) : 0;
    if (moved > 0) {
        const Remote remote{transfer.remote_address, transfer.remote_key};
        if (transfers.start_rdma(link, operation, Direction::write, remote, moved) == Flow::blocked)
            return Flow::blocked;
        worker_.operations.note(*link.peer, wire::Written{.receive = transfer.remote, .length = moved});
    } else {
        moved = transfers.send_piece(link, operation, bytes_of(wire::Data{.operation = transfer.remote}),
                                     remaining);
        if (moved == 0) return Flow::blocked;
    }
    if (transfer.remote_address) transfer.remote_address += moved;
    if (operation.kind == WEIR_SEND) link.rail->counters.bytes_sent += moved;
    if (transfer.done < transfer.granted) return Flow::moved;

    List<Operation>::remove(operation);
    if (transfer.last_grant) {
        transfers.end(operation);
    } else {
        operation.step = Step::offered;
    }
    return Flow::moved;
}

}  // namespace weir
