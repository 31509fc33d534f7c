#include "lib/protocol/placements.hpp"

#include "lib/worker.hpp"

namespace weir {

void Placements::draw(Operation& receive, uint64_t send) {
    receive.transfer.remote = send;
    receive.step = Step::granting;
    receive.peer->control.push_back(receive);
    worker_.connector.wake(*receive.peer);
}

// Bytes that are copied land straight in the buffer, so all are granted at once. RDMA goes a pin at a time.
Flow Placements::send_grant(Link& link, Operation& receive) {
    Transfer& transfer = receive.transfer;
    const uint64_t remaining = std::min(receive.length, receive.buffer.size()) - transfer.done;
    wire::Grant grant{.send = transfer.remote, .receive = receive.id(), .length = remaining};
    constexpr uint32_t access = WEIR_REGISTER_LOCAL_WRITE | WEIR_REGISTER_REMOTE_WRITE;
    if (const size_t pinned = worker_.transfers.pin(link, receive, remaining, access)) {
        grant.head.flags = wire::Grant::rdma;
        grant.length = pinned;
        grant.address = reinterpret_cast<uintptr_t>(receive.buffer.piece(transfer.done).data());
        grant.key = transfer.pin.get()->remote_key;
    } else if (link.max_rdma) {
        grant.length = std::min<uint64_t>(remaining, worker_.context.pin_chunk());  // the next may find room
    }
    if (grant.length == remaining) grant.head.flags |= wire::Grant::last;
    if (link.send(grant) == Flow::blocked) return Flow::blocked;

    List<Operation>::remove(receive);
    receive.step = Step::landing;
    transfer.granted = transfer.done + grant.length;
    transfer.last_grant = grant.length == remaining;
    if (remaining == 0) worker_.operations.finish(receive);
    return Flow::moved;
}

// Null for an operation that has ended early; its bytes are dropped.
Operation* Placements::expecting(Link& link, uint64_t id, uint64_t length) {
    Operation* operation = worker_.operations.find(id, link.peer);
    if (!operation || operation->step == Step::ending) return nullptr;
    wire::require(operation->step == Step::landing, "data that nobody had asked for");
    wire::require(length <= operation->transfer.granted - operation->transfer.done,
                  "more data than was asked for");
    return operation;
}

void Placements::on_data(Link& link, const wire::Data& data, uint64_t length) {
    wire::require(length > 0, "a Data frame with no data");
    expecting(link, data.operation, length);
    link.arrival = {.remaining = length, .operation = data.operation};
}

std::byte* Placements::place(Link& link, size_t& room) {
    Operation* operation = expecting(link, link.arrival.operation, room);
    if (!operation || operation->kind == Operation::internal) return nullptr;
    const std::span<std::byte> piece = operation->buffer.piece(operation->transfer.done);
    room = std::min(room, piece.size());
    return piece.data();
}

void Placements::on_placed(Link& link, size_t length) {
    if (Operation* operation = expecting(link, link.arrival.operation, length))
        advance(link, *operation, length);
}

void Placements::on_written(Link& link, const wire::Written& written) {
    Operation* receive = expecting(link, written.receive, written.length);
    if (!receive) return;
    wire::require(static_cast<bool>(receive->transfer.pin), "word of a write that it had not been granted");
    link.rail->counters.rdma_bytes += written.length;
    advance(link, *receive, written.length);
}

void Placements::advance(Link& link, Operation& operation, uint64_t length) {
    Transfer& transfer = operation.transfer;
    if (operation.kind == WEIR_RECEIVE) link.rail->counters.bytes_received += length;
    ++link.advances;
    transfer.done += length;
    if (transfer.done < transfer.granted) return;
    if (transfer.last_grant || transfer.verdict != WEIR_OK) return worker_.transfers.end(operation);
    transfer.pin = {};
    draw(operation, transfer.remote);
}

void Placements::on_withdrawn(Link& link, const wire::Withdraw& withdraw) {
    Operation* receive = worker_.operations.find(withdraw.receive, link.peer);
    if (!receive || receive->kind != WEIR_RECEIVE) return;
    if (receive->step != Step::granting && receive->step != Step::landing) return;
    if (receive->transfer.verdict != WEIR_OK)
        return worker_.operations.finish(*receive, receive->transfer.verdict);
    worker_.operations.finish(*receive, WEIR_ERR_CANCELED, "the sender canceled the message");
}

}  // namespace weir
