#include "lib/protocol/transfers.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

// Below these, a copy costs less than the bookkeeping that avoids it.
constexpr size_t least_bulk = 4 << 10;
constexpr size_t least_pinned = 8 << 10;
// A piece holds up the link's other frames, and the end of a canceled operation.
constexpr size_t largest_bulk = 1 << 20;

}  // namespace

Flow send_copy(Link& link, Bytes header, Buffer& buffer, size_t offset, size_t length) {
    std::byte* room = link.reserve(header.size() + length);
    if (!room) return Flow::blocked;
    std::memcpy(room, header.data(), header.size());
    buffer.read(offset, room + header.size(), length);
    link.commit(header.size() + length);
    return Flow::moved;
}

size_t Transfers::send_piece(Link& link, Operation& operation, Bytes header, uint64_t most) {
    uint64_t& done = operation.transfer.done;
    const std::span<std::byte> piece = operation.buffer.piece(done);
    size_t length = std::min<uint64_t>({most, piece.size(), link.carrier->max_bulk, largest_bulk});
    if (length < least_bulk) {
        length = std::min<uint64_t>(most, link.carrier->max_frame - header.size());
        if (send_copy(link, header, operation.buffer, done, length) == Flow::blocked) return 0;
    } else {
        const weir_bulk bulk{.size = sizeof bulk,
                             .header = header.data(),
                             .header_length = header.size(),
                             .payload = piece.data(),
                             .length = length,
                             .flags = operation.flags & WEIR_NO_CANCEL ? WEIR_BULK_LEND_PAGES : 0,
                             .token = &operation};
        int copied = 0;
        if (link.rail->transport.send_bulk(link.carrier, &bulk, &copied) != WEIR_OK) return 0;
        if (!copied) lend(link, operation);
    }
    done += length;
    return length;
}

size_t Transfers::pin(Link& link, Operation& operation, uint64_t most, uint32_t access) {
    Transfer& transfer = operation.transfer;
    if (!link.max_rdma || most < least_pinned) return 0;
    const std::span<std::byte> piece = operation.buffer.piece(transfer.done);
    const size_t length =
        std::min<uint64_t>({most, piece.size(), link.max_rdma, worker_.context.pin_chunk()});
    if (length < least_pinned) return 0;
    // One from an attempt that found the link full is still good.
    if (!transfer.pin || transfer.pinned != std::pair(transfer.done, length)) {
        transfer.pin = link.rail->driver.registrar()->pin(piece.data(), length, access);
        transfer.pinned = {transfer.done, length};
    }
    return transfer.pin ? length : 0;
}

Flow Transfers::start_rdma(Link& link, Operation& operation, Direction direction, Remote remote,
                           size_t length) {
    Transfer& transfer = operation.transfer;
    const bool pinned = transfer.pin && transfer.pinned == std::pair(transfer.done, length);
    const weir_transfer piece{.size = sizeof piece,
                              .local = operation.buffer.piece(transfer.done).data(),
                              .length = length,
                              .registration = pinned ? transfer.pin.get() : nullptr,
                              .remote_address = remote.address,
                              .remote_key = remote.key,
                              .token = &operation};
    const weir_transport& transport = link.rail->transport;
    if ((direction == Direction::write ? transport.write : transport.read)(link.carrier, &piece) != WEIR_OK) {
        return Flow::blocked;
    }
    lend(link, operation);
    transfer.done += length;
    if (pinned) {
        link.rail->counters.rdma_bytes += length;
        transfer.pin_in_use = true;
        List<Operation>::remove(operation);
    }
    return Flow::moved;
}

Flow Transfers::read_back(Link& link, Operation& operation, const wire::Lease& lease) {
    const bool readable = lease.head.number & WEIR_ACCESS_READ;
    const weir_transfer piece{.size = sizeof piece,
                              .local = &operation.rank,
                              .length = readable ? 1U : 0U,
                              .remote_address = lease.address,
                              .remote_key = lease.remote_key,
                              .token = &operation};
    if (link.rail->transport.read(link.carrier, &piece) != WEIR_OK) return Flow::blocked;
    lend(link, operation);
    link.unflushed = false;
    return Flow::moved;
}

void Transfers::lend(Link& link, Operation& operation) {
    ++operation.transfer.out;
    ++link.transfers;
}

void Transfers::on_done(Link& link, Operation& operation) {
    ++link.advances;
    // A Bye, or the answer to a revocation, may have waited for this.
    if (--link.transfers == 0 && (link.revoked_due || link.state == Link::State::leaving))
        worker_.connector.wake(link);
    Transfer& transfer = operation.transfer;
    if (--transfer.out > 0) return;
    if (std::exchange(transfer.pin_in_use, false)) transfer.pin = {};
    if (operation.step == Step::ending) return end(operation);
    if (operation.step == Step::streaming || operation.step == Step::accessing) resume(operation);
}

void Transfers::resume(Operation& operation) {
    if (operation.transfer.pin_in_use) return;
    operation.peer->streams.include(operation);
    worker_.connector.wake(*operation.peer);
}

void Transfers::end(Operation& operation) {
    List<Operation>::remove(operation);
    operation.step = Step::ending;
    if (operation.transfer.out > 0) return;
    if (operation.kind == WEIR_SEND && (operation.flags & WEIR_DELIVERED) &&
        operation.transfer.verdict == WEIR_OK) {
        operation.flags &= ~WEIR_DELIVERED;
        return worker_.operations.enqueue(operation, Step::unproven);
    }
    worker_.operations.finish(operation, operation.transfer.verdict);
}

}  // namespace weir
