#include "lib/protocol/transfers.hpp"

namespace weir {
namespace {

// Below these, a copy costs less than the bookkeeping that avoids it.
constexpr size_t least_bulk = 4 << 10;
constexpr size_t least_pinned = 8 << 10;
// A piece holds up the connection's other frames, and the end of a canceled operation.
constexpr size_t largest_bulk = 1 << 20;
// While sends follow one another, one acknowledgement serves so many bytes of them.
constexpr uint64_t bytes_per_receipt = 1 << 20;

size_t bulk_length(const Channel& link, Operation& operation, uint64_t most) {
    if (most < least_bulk) return 0;
    const size_t contiguous = operation.buffer.piece(operation.transfer.done).size();
    const size_t length = std::min<uint64_t>({most, contiguous, link.max_bulk(), largest_bulk});
    return length < least_bulk ? 0 : length;
}

}  // namespace

// ---- Frames ----

bool send_copy(Link& link, Bytes header, Buffer& buffer, size_t offset, size_t length) {
    std::byte* room = link.reserve(header.size() + length);
    if (!room) return false;
    std::memcpy(room, header.data(), header.size());
    buffer.read(offset, room + header.size(), length);
    link.commit(header.size() + length);
    return true;
}

size_t Transfers::longest_piece(const Channel& link) {
    return std::max(link.max_frame(), std::min(link.max_bulk(), largest_bulk));
}

bool Transfers::fits_frame(const Channel& link, const Operation& operation, size_t header) {
    return operation.buffer.size() < least_bulk && header + operation.buffer.size() <= link.max_frame();
}

size_t Transfers::next_length(Channel& link, Operation& operation, uint64_t most, size_t header) {
    const size_t bulk = bulk_length(link, operation, most);
    return bulk ? bulk : std::min<uint64_t>(most, link.max_frame() - header);
}

bool Transfers::send_payload(Channel& link, Operation& operation, Bytes header, size_t length) {
    uint64_t& done = operation.transfer.done;
    if (length == 0 || bulk_length(link, operation, length) != length) {
        if (!send_copy(link, header, operation.buffer, done, length)) return false;
    } else {
        const weir_bulk bulk{.size = sizeof bulk,
                             .header = header.data(),
                             .header_length = header.size(),
                             .payload = operation.buffer.piece(done).data(),
                             .length = length,
                             .flags = operation.flags & WEIR_NO_CANCEL ? WEIR_BULK_LEND_PAGES : 0,
                             .token = &next_piece(operation, false)};
        int copied = 0;
        if (!link.send_bulk(bulk, copied)) return false;
        if (!copied) lend(link);
    }
    done += length;
    return true;
}

// Nobody waits for the answer to a get to end, so that never asks.
Receipt Transfers::receipt_for(Channel& link, Operation& operation, uint64_t length, bool last) {
    const Pipeline& pipeline = link.pipeline;
    const bool is_due = pipeline.receipt_due_ || (last && operation.kind == WEIR_SEND);
    const Operation* latest = link.peer().streams.last();
    const bool more_follows = !last || (latest != &operation && latest && latest->step == Step::streaming);
    return {.watched = last,
            .at_once = is_due && (!more_follows || pipeline.unasked_ + length >= bytes_per_receipt)};
}

void Transfers::note_receipt(Channel& link, const Operation& operation, uint64_t length,
                             const Receipt& receipt) {
    Pipeline& pipeline = link.pipeline;
    pipeline.receipt_due_ =
        !receipt.at_once && (pipeline.receipt_due_ || (receipt.watched && operation.kind == WEIR_SEND));
    pipeline.unasked_ = pipeline.receipt_due_ ? pipeline.unasked_ + length : 0;
}

// ---- RDMA ----

size_t Transfers::pin(Channel& link, Operation& operation, uint64_t most, uint32_t access) {
    Transfer& transfer = operation.transfer;
    if (!link.max_rdma() || most < least_pinned) return 0;
    const std::span<std::byte> piece = operation.buffer.piece(transfer.done);
    const size_t length = std::min<uint64_t>({most, piece.size(), link.max_rdma(), pin_chunk()});
    if (length < least_pinned) return 0;
    // One from an attempt that found the connection full is still good.
    Registrar& registrar = *link.rail().driver.registrar();
    if (!transfer.pin.on(registrar) || transfer.pinned != std::pair(transfer.done, length)) {
        transfer.pin = registrar.pin(piece.data(), length, access);
        transfer.pinned = {transfer.done, length};
    }
    return transfer.pin ? length : 0;
}

Flow Transfers::start_rdma(Channel& link, Operation& operation, Direction direction, Remote remote,
                           size_t length) {
    Transfer& transfer = operation.transfer;
    const weir_registration* pinned = transfer.pinned == std::pair(transfer.done, length)
                                          ? transfer.pin.on(*link.rail().driver.registrar())
                                          : nullptr;
    const weir_transfer piece{.size = sizeof piece,
                              .local = operation.buffer.piece(transfer.done).data(),
                              .length = length,
                              .registration = pinned,
                              .remote_address = remote.address,
                              .remote_key = remote.key,
                              .token = &next_piece(operation, true)};
    if (!link.start_rdma(direction, piece)) return Flow::blocked;
    lend(link);
    transfer.done += length;
    transfer.pin_in_use |= pinned != nullptr;
    if (pinned) link.rail().counters.rdma_bytes += length;
    return Flow::moved;
}

Flow Transfers::read_back(Channel& link, Operation& operation, Remote remote, size_t length) {
    const weir_transfer piece{.size = sizeof piece,
                              .local = &operation.rank,
                              .length = length,
                              .remote_address = remote.address,
                              .remote_key = remote.key,
                              .token = &next_piece(operation, true)};
    if (!link.start_rdma(Direction::read, piece)) return Flow::blocked;
    lend(link);
    return Flow::moved;
}

// ---- Tokens ----

// The token for the next transfer. It serves again unless lend() follows.
Piece& Transfers::next_piece(Operation& operation, bool by_rdma) {
    if (!next_) next_ = &pieces_.take();
    next_->operation = &operation;
    next_->offset = operation.transfer.done;
    next_->by_rdma = by_rdma;
    return *next_;
}

void Transfers::lend(Channel& link) {
    ++next_->operation->transfer.out;
    link.pipeline.pieces_.push_back(*std::exchange(next_, nullptr));
}

Piece& Transfers::lend_to_stripes(Channel& link, Operation& operation, size_t length) {
    Piece& piece = next_piece(operation, true);
    lend(link);
    link.lend_token();
    operation.transfer.done += length;
    operation.transfer.pin_in_use = true;  // so that it waits, even with no pin
    List<Operation>::remove(operation);
    return piece;
}

Operation& Transfers::take_back(Piece& piece) noexcept {
    List<Piece>::remove(piece);
    pieces_.give(piece);
    Transfer& transfer = piece.operation->transfer;
    if (--transfer.out == 0 && std::exchange(transfer.pin_in_use, false)) transfer.pin = {};
    return *piece.operation;
}

void Transfers::on_done(Channel& link, Piece& piece) {
    link.pipeline.advance();
    Operation& operation = take_back(piece);
    if (operation.transfer.out > 0) return;
    if (operation.step == Step::ending) return end(operation);
    if (operation.step == Step::streaming || operation.step == Step::accessing) resume(operation);
}

// Newest first, so that each goes back to the front of its queue in order. A send's RDMA write is settled by
// the fate of its Written frame, if that has gone.
void Transfers::on_broken(Channel& link) noexcept {
    while (Piece* piece = link.pipeline.pieces_.last()) {
        Operation& operation = take_back(*piece);
        Transfer& transfer = operation.transfer;
        const bool is_send = operation.kind == WEIR_SEND || transfer.readers;
        if (piece->by_rdma && transfer.verdict == WEIR_OK && (!is_send || transfer.unreported > 0)) {
            transfer.done = std::min(transfer.done, piece->offset);
            transfer.unreported = 0;
            if (!is_send) operation.step = Step::accessing;
        }
        if (transfer.out > 0) continue;
        if (operation.step == Step::ending) {
            end(operation);
        } else if (operation.step == Step::streaming || operation.step == Step::accessing) {
            if (!List<Operation>::contains(operation)) operation.peer->streams.push_front(operation);
        }
    }
}

void Transfers::resume(Operation& operation) {
    if (operation.transfer.pin_in_use) return;
    operation.peer->streams.include(operation);
    sessions_.wake(*operation.peer);
}

void Transfers::end(Operation& operation) noexcept {
    List<Operation>::remove(operation);
    operation.step = Step::ending;
    if (operation.transfer.out == 0) operations_.finish(operation, operation.transfer.verdict);
}

}  // namespace weir
