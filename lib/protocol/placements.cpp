#include "lib/protocol/placements.hpp"

namespace weir {
namespace {

constexpr uint64_t least_shared = 16 << 10;

uint64_t wanted_by(const Operation& receive) { return std::min(receive.length, receive.buffer.size()); }

// It knows where the sender's pledge is, and no read has failed.
bool is_fetcher(const Operation& receive) { return receive.transfer.remote_key != 0; }

uint64_t unfetched(const Operation& receive) {
    return wanted_by(receive) - receive.transfer.cleared - receive.transfer.fetched;
}

}  // namespace

void Placements::draw(Operation& receive, uint64_t send, const wire::Offer& offer) {
    Transfer& transfer = receive.transfer;
    transfer.remote = send;
    // A read waits for the sender's page faults, and one client's must not hold up the others.
    const bool may_fetch =
        offer.pledge && single_copy_ && !receive.buffer.is_vector() && !peers_.is_client(*receive.peer);
    const Copying way = may_fetch ? choose_copying(receive) : Copying::framed;
    transfer.remote_address = offer.address;
    transfer.remote_key = way == Copying::framed ? 0 : offer.pledge;
    // A deposit cannot be recalled, so a receive that may be ended early fetches all.
    const bool shares = way == Copying::shared && (receive.flags & WEIR_NO_CANCEL) &&
                        transfer.deadline == never && wanted_by(receive) >= least_shared;
    enqueue(receive, is_fetcher(receive) && !shares ? Step::fetching : Step::clearing);
}

// A cold link carries too little to measure, and its receiver fetches.
Copying Placements::choose_copying(Operation& receive) {
    Channel* link = receive.peer->channel();
    if (!link || link->rail().is_cold()) return Copying::fetched;
    if (!link->copy_choice) link->copy_choice.reset(new (std::nothrow) CopyChoice);
    if (!link->copy_choice) return Copying::fetched;
    if (const std::optional<Copying> way = link->copy_choice->way_to_follow(wanted_by(receive))) return *way;
    receive.transfer.matched_at = now();
    return link->copy_choice->way_for(wanted_by(receive));
}

void Placements::enqueue(Operation& receive, Step step) {
    List<Operation>::remove(receive);
    (step == Step::fetching ? receive.peer->fetches : receive.peer->control).push_back(receive);
    receive.step = step;
    sessions_.wake(*receive.peer);
}

// The pledge is read last, so if it stands, the bytes were the send's.
bool Placements::fetch_piece(Channel& link, Operation& receive, size_t length) {
    const Transfer& transfer = receive.transfer;
    uint64_t pledge = 0;
    const uint64_t offset = transfer.cleared + transfer.fetched;
    const iovec to[] = {{receive.buffer.data() + offset, length}, {&pledge, sizeof pledge}};
    const iovec from[] = {{reinterpret_cast<void*>(transfer.remote_address + offset), length},
                          {reinterpret_cast<void*>(transfer.remote_key), sizeof pledge}};
    if (!link.fetch(to, from)) return false;
    if (pledge == wire::pledge_for(link.peer().id(), transfer.remote)) return true;
    std::memset(to[0].iov_base, 0, length);  // the sender may have used its buffer for something else by then
    return false;
}

// It reads all that it has not cleared.
Flow Placements::fetch(Channel& link, Operation& receive) {
    Transfer& transfer = receive.transfer;
    const size_t length = std::min<uint64_t>(unfetched(receive), Link::largest_single_copy);
    if (transfer.verdict == WEIR_OK && fetch_piece(link, receive, length)) {
        link.pipeline.advance();
        transfer.fetched += length;
        if (unfetched(receive) > 0) return Flow::moved;
    } else {
        transfer.remote_key = 0;
    }
    receive.step == Step::receiving ? List<Operation>::remove(receive) : go_on(receive);
    return Flow::moved;
}

// All that it has cleared has come. If a read has failed at any point, the sender is asked for all the rest.
void Placements::go_on(Operation& receive) {
    if (is_fetcher(receive) && unfetched(receive) > 0) {
        receive.step = Step::fetching;
    } else {
        enqueue(receive, Step::clearing);
    }
}

Flow Placements::confirm_fetch(Channel& link, Operation& receive) {
    const Transfer& transfer = receive.transfer;
    const wire::ClearToSend word{
        {.flags = wire::ClearToSend::fetched}, transfer.remote, receive.id(), transfer.fetched};
    if (link.post(word) == Flow::blocked) return Flow::blocked;
    link.bytes_received += transfer.fetched;
    link.rail().counters.fetched_bytes += transfer.fetched;
    end(link, receive);
    return Flow::moved;
}

// The halves meet between two lines of the buffer.
Flow Placements::clear_half(Channel& link, Operation& receive) {
    if (!link.admit_deposits(receive.buffer.data())) return enqueue(receive, Step::fetching), Flow::moved;
    Transfer& transfer = receive.transfer;
    const auto address = reinterpret_cast<uintptr_t>(receive.buffer.data());
    const uint64_t half = (address + wanted_by(receive) / 2) / 64 * 64 - address;
    const wire::ClearToSend clearance{
        {.flags = wire::ClearToSend::rdma}, transfer.remote, receive.id(), half, address};
    if (link.post(clearance) == Flow::blocked) return Flow::blocked;
    transfer.rdma_link = link.serial();
    transfer.cleared = half;
    enqueue(receive, Step::fetching);
    receive.step = Step::receiving;
    return Flow::moved;
}

// Bytes that are copied land straight in the buffer, so all are cleared at once. RDMA goes a pin at a time.
Flow Placements::send_clearance(Channel& link, Operation& receive) {
    Transfer& transfer = receive.transfer;
    if (is_fetcher(receive))
        return unfetched(receive) > 0 ? clear_half(link, receive) : confirm_fetch(link, receive);
    const uint64_t remaining = wanted_by(receive) - transfer.done;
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
        wire::require(transfer.rdma_link != 0, "word of a write that it had not been cleared to make");
        Rail::Counters& counters = link.rail().counters;
        (transfer.pin ? counters.rdma_bytes : counters.deposited_bytes) += written.length;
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
    if (transfer.last_clearance || transfer.verdict != WEIR_OK) return end(link, operation);
    transfer.pin = {};
    go_on(operation);
}

void Placements::end(Channel& link, Operation& operation) {
    const Transfer& transfer = operation.transfer;
    if (transfer.matched_at != 0 && link.copy_choice && transfer.verdict == WEIR_OK)
        link.copy_choice->note(wanted_by(operation), transfer.matched_at, now());
    transfers_.end(operation);
}

void Placements::on_withdrawn(Channel& link, const wire::Withdraw& withdraw) {
    Operation* receive = operations_.find(withdraw.receive, &link.peer());
    if (!receive || receive->kind != WEIR_RECEIVE) return;
    if (receive->step != Step::clearing && receive->step != Step::receiving) return;
    if (receive->transfer.verdict != WEIR_OK) return operations_.finish(*receive, receive->transfer.verdict);
    operations_.finish(*receive, WEIR_ERR_CANCELED, "the sender canceled the message");
}

}  // namespace weir
