#include "lib/protocol/placements.hpp"

namespace weir {
namespace {

// A link has many rounds in one poll.
constexpr size_t largest_fetch = 256 << 10;

}  // namespace

void Placements::draw(Operation& receive, uint64_t send, const wire::Offer& offer) {
    // A read waits for the sender's page faults, and one client's must not hold up the others.
    const bool fetches =
        offer.pledge && single_copy_ && !receive.buffer.is_vector() && !peers_.is_client(*receive.peer);
    receive.transfer.remote = send;
    receive.transfer.remote_address = offer.address;
    receive.transfer.remote_key = offer.pledge;
    receive.step = fetches ? Step::fetching : Step::clearing;
    (fetches ? receive.peer->fetches : receive.peer->control).push_back(receive);
    sessions_.wake(*receive.peer);
}

// The pledge is read last, so if it stands, the bytes were the send's.
bool Placements::fetch_piece(Channel& link, Operation& receive, size_t length) {
    const Transfer& transfer = receive.transfer;
    uint64_t pledge = 0;
    const iovec to[] = {{receive.buffer.data() + transfer.done, length}, {&pledge, sizeof pledge}};
    const iovec from[] = {{reinterpret_cast<void*>(transfer.remote_address + transfer.done), length},
                          {reinterpret_cast<void*>(transfer.remote_key), sizeof pledge}};
    if (!link.fetch(to, from)) return false;
    if (pledge == wire::pledge_for(link.peer().id(), transfer.remote)) return true;
    std::memset(to[0].iov_base, 0, length);  // the sender may have used its buffer for something else by then
    return false;
}

// If a read fails at any point, the sender is asked for the whole payload.
Flow Placements::fetch(Channel& link, Operation& receive) {
    Transfer& transfer = receive.transfer;
    const uint64_t whole = std::min(receive.length, receive.buffer.size());
    if (const size_t length = std::min<uint64_t>(whole - transfer.done, largest_fetch);
        length > 0 || whole == 0) {
        if (!fetch_piece(link, receive, length)) {
            List<Operation>::remove(receive);
            transfer.done = 0;
            draw(receive, transfer.remote);
            return Flow::moved;
        }
        link.pipeline.advance();
        if ((transfer.done += length) < whole) return Flow::moved;
    }
    if (link.post(wire::ClearToSend{
            {.flags = wire::ClearToSend::fetched}, transfer.remote, receive.id(), whole}) == Flow::blocked)
        return Flow::blocked;
    link.bytes_received += whole;
    link.rail().counters.fetched_bytes += whole;
    transfers_.end(receive);
    return Flow::moved;
}

// Bytes that are copied land straight in the buffer, so all are cleared at once. RDMA goes a pin at a time.
Flow Placements::send_clearance(Channel& link, Operation& receive) {
    Transfer& transfer = receive.transfer;
    const uint64_t remaining = std::min(receive.length, receive.buffer.size()) - transfer.done;
    wire::ClearToSend clearance{.send = transfer.remote, .receive = receive.id(), .length = remaining};
    constexpr uint32_t access = WEIR_REGISTER_LOCAL_WRITE | WEIR_REGISTER_REMOTE_WRITE;
    const uint64_t share = remaining >= Striping::least_load ? striping_.share_to_pin(link) : 0;
    if (const size_t pinned =
            transfers_.pin(link, receive, share ? std::min(remaining, share) : remaining, access)) {
        std::byte* const place = receive.buffer.piece(transfer.done).data();
        clearance.head.flags = wire::ClearToSend::rdma;
        clearance.length = pinned;
        clearance.address = reinterpret_cast<uintptr_t>(place);
        clearance.key = transfer.pin.on(*link.rail().driver.registrar())->remote_key;
        if (share && pinned >= Striping::least_load) {
            const auto pin = [&](Registrar& registrar) { return registrar.pin(place, pinned, access); };
            if (link.tell(Striping::pin_for_peer(link, transfer.pin, pin)) == Flow::blocked)
                return Flow::blocked;
            clearance.head.flags |= wire::ClearToSend::striped;
        }
    } else if (link.max_rdma()) {
        clearance.length = std::min<uint64_t>(remaining, transfers_.pin_chunk());  // the next may find room
    }
    if (clearance.length == remaining && (remaining == 0 || !transfer.is_tentative))
        clearance.head.flags |= wire::ClearToSend::last;
    if (link.post(clearance) == Flow::blocked) return Flow::blocked;

    List<Operation>::remove(receive);
    receive.step = Step::receiving;
    transfer.rdma_link = clearance.head.flags & wire::ClearToSend::rdma ? link.serial() : 0;
    transfer.cleared = transfer.done + clearance.length;
    transfer.last_clearance = clearance.length == remaining;
    if (remaining == 0) operations_.finish(receive);
    return Flow::moved;
}

// Null for an operation that has ended early; its bytes are dropped.
Operation* Placements::expecting(Channel& link, uint64_t id, uint64_t length) {
    Operation* operation = operations_.find(id, &link.peer());
    if (!operation || operation->step == Step::ending) return nullptr;
    wire::require(operation->step == Step::receiving, "data that nobody had asked for");
    wire::require(length <= operation->transfer.cleared - operation->transfer.done,
                  "more data than was asked for");
    return operation;
}

void Placements::on_data(Channel& link, const wire::Data& data, uint64_t length) {
    wire::require(length > 0, "a Data frame with no data");
    expecting(link, data.operation, length);
    link.arriving_for = data.operation;
}

std::byte* Placements::place(Channel& link, size_t& room) {
    Operation* operation = expecting(link, link.arriving_for, room);
    if (!operation || operation->kind == Operation::internal) return nullptr;
    const std::span<std::byte> piece = operation->buffer.piece(operation->transfer.done);
    room = std::min(room, piece.size());
    return piece.data();
}

void Placements::on_placed(Channel& link, size_t length) {
    if (Operation* operation = expecting(link, link.arriving_for, length)) advance(link, *operation, length);
}

std::byte* Placements::place(Channel& link, const wire::Slice& slice, size_t& room) {
    Operation* operation = expecting(link, slice.target, 0);
    if (!operation) return nullptr;
    const Transfer& transfer = operation->transfer;
    wire::require(
        slice.at >= transfer.done && slice.at <= transfer.cleared && room <= transfer.cleared - slice.at,
        "a slice that was not asked for");
    if (operation->kind == Operation::internal) return nullptr;
    const std::span<std::byte> piece = operation->buffer.piece(slice.at);
    room = std::min(room, piece.size());
    return piece.data();
}

void Placements::on_placed(Channel& link, const wire::Slice& slice, size_t length) {
    Operation* operation = expecting(link, slice.target, 0);
    if (!operation) return;
    std::unique_ptr<Coverage>& sliced = operation->transfer.sliced;
    if (!sliced) sliced = std::make_unique<Coverage>();
    sliced->add(slice.at, slice.at + length);
}

void Placements::on_written(Channel& link, const wire::Written& written) {
    Operation* receive = expecting(link, written.receive, written.length);
    if (!receive) return;
    Transfer& transfer = receive->transfer;
    if (!transfer.sliced || !transfer.sliced->take(transfer.done, transfer.done + written.length)) {
        wire::require(static_cast<bool>(transfer.pin),
                      "word of a write that it had not been cleared to make");
        link.rail().counters.rdma_bytes += written.length;
    }
    advance(link, *receive, written.length);
}

void Placements::advance(Channel& link, Operation& operation, uint64_t length) {
    Transfer& transfer = operation.transfer;
    if (operation.kind == WEIR_RECEIVE) link.bytes_received += length;
    link.pipeline.advance();
    transfer.done += length;
    if (transfer.done < transfer.cleared) return;
    if (transfer.last_clearance && transfer.is_tentative && transfer.verdict == WEIR_OK) {
        operations_.note(
            link.peer(),
            wire::ClearToSend{{.flags = wire::ClearToSend::last}, transfer.remote, operation.id()});
        link.peer().stalls -= link.peer().stalls > 0;
    }
    if (transfer.last_clearance || transfer.verdict != WEIR_OK) return transfers_.end(operation);
    transfer.pin = {};
    draw(operation, transfer.remote);
}

void Placements::on_withdrawn(Channel& link, const wire::Withdraw& withdraw) {
    Operation* receive = operations_.find(withdraw.receive, &link.peer());
    if (!receive || receive->kind != WEIR_RECEIVE) return;
    if (receive->step != Step::clearing && receive->step != Step::receiving) return;
    if (receive->transfer.verdict != WEIR_OK) return operations_.finish(*receive, receive->transfer.verdict);
    operations_.finish(*receive, WEIR_ERR_CANCELED, "the sender canceled the message");
}

}  // namespace weir
