// Moves the payload of a large operation piece by piece, and keeps count of what the transport holds.
#pragma once

#include "lib/memory/pin_budget.hpp"
#include "lib/protocol/memo.hpp"
#include "lib/protocol/operations.hpp"

namespace weir {

// Each piece starts at the operation's `done`, and advances it.
class Transfers {
public:
    Transfers(Operations& operations, Sessions& sessions, const PinBudget& budget)
        : operations_(operations), sessions_(sessions), budget_(budget) {}

    // Of those that go as frames.
    static size_t longest_piece(const Channel& link);
    // Whether all of its buffer would go inside one frame.
    static bool fits_frame(const Channel& link, const Operation& operation, size_t header);
    // Up to `most` bytes behind the header. `confirmed`: they are the last of an operation that then waits
    // for the peer's count. Gives false if the connection is full.
    template <typename Frame>
    bool send_piece(Channel& link, Operation& operation, const Frame& header, uint64_t most, bool confirmed) {
        const size_t length = next_length(link, operation, most, sizeof header);
        const auto send = [&](Bytes stamped) { return send_payload(link, operation, stamped, length); };
        return post(link, operation, header, operation.transfer.done, length, confirmed && length == most,
                    send);
    }
    // A frame that stands for these bytes of the buffer, which are sent again if it is lost.
    template <typename Frame, typename Send>
    bool post(Channel& link, Operation& operation, const Frame& header, uint64_t offset, uint64_t length,
              bool last, Send&& send) {
        const Memo memo{
            {header.head.kind, 0, last ? Memo::last_piece : Memo::piece}, operation.id(), offset, length};
        const Receipt receipt = receipt_for(link, operation, length, last);
        if (link.post(header, memo, send, receipt) == Flow::blocked) return false;
        note_receipt(link, operation, length, receipt);
        return true;
    }

    // The most that one transfer pins, so that several fit the budget.
    size_t pin_chunk() const { return std::min<size_t>(budget_.limit() / 4, 64 << 20); }
    // Pins the next piece, of up to `most` bytes, and gives its length; 0 means that it is to be copied.
    size_t pin(Channel& link, Operation& operation, uint64_t most, uint32_t access);
    // From the pin if there is one; then no more may start until the piece is done.
    Flow start_rdma(Channel& link, Operation& operation, Direction direction, Remote remote, size_t length);
    // A read of at most a byte, which is dropped: it ends only when earlier writes are visible.
    Flow read_back(Channel& link, Operation& operation, Remote remote, size_t length);

    // The next bytes are with the link's stripes, which give the token back.
    Piece& lend_to_stripes(Channel& link, Operation& operation, size_t length);
    void on_done(Channel& link, Piece& piece);
    // The transport has let go of what it had not finished. RDMA that may not have happened is to be redone.
    void on_broken(Channel& link) noexcept;

    // It has more to move.
    void resume(Operation& operation);
    // It has no more to move, and completes when the transport has let go.
    void end(Operation& operation) noexcept;

private:
    static size_t next_length(Channel& link, Operation& operation, uint64_t most, size_t header);
    bool send_payload(Channel& link, Operation& operation, Bytes header, size_t length);
    static Receipt receipt_for(Channel& link, Operation& operation, uint64_t length, bool last);
    static void note_receipt(Channel& link, const Operation& operation, uint64_t length,
                             const Receipt& receipt);
    Piece& next_piece(Operation& operation, bool by_rdma);
    void lend(Channel& link);
    Operation& take_back(Piece& piece) noexcept;

    Operations& operations_;
    Sessions& sessions_;
    const PinBudget& budget_;
    Pool<Piece> pieces_;
    Piece* next_ = nullptr;
};

// One frame: the header, then bytes of the buffer. False if the connection is full.
bool send_copy(Link& link, Bytes header, Buffer& buffer, size_t offset, size_t length);

}  // namespace weir
