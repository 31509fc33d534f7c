#include "tcp/outbox.hpp"

#include <sys/socket.h>

#include <algorithm>

namespace weir::tcp {

void Outbox::add_bulk(const weir_bulk& bulk, bool lend) {
    std::copy_n(static_cast<const char*>(bulk.header), bulk.header_length, static_cast<char*>(next_frame()));
    add({lend ? Prefix::Kind::lent_bulk : Prefix::Kind::bulk, static_cast<uint16_t>(bulk.header_length),
         static_cast<uint32_t>(bulk.length)});
    payload(queued_++) = {end_, static_cast<const std::byte*>(bulk.payload), bulk.length, bulk.token, lend};
}

size_t Outbox::unsent() const {
    size_t bytes = end_ - begin_;
    for (uint64_t number = sent_; number < queued_; ++number)
        bytes += payloads_[number % payloads_.size()].length;
    return bytes;
}

Outbox::Outcome Outbox::write(int socket, Lender& lender) {
    // A receiver that keeps up must not hold this thread for a whole gigabyte.
    constexpr uint64_t turn = 4 << 20;
    for (const uint64_t stop = bytes_written_ + turn; has_unsent();) {
        if (bytes_written_ >= stop) return Outcome::blocked;
        const Payload& next = payload(sent_);
        const bool lending = sent_ < queued_ && next.lent && next.position == begin_ &&
                             lender.load(socket, next.data, next.length);
        size_t offered = 0;
        const ssize_t written = lending ? lender.send() : write_batch(socket, offered);
        if (written < 0) return errno == EAGAIN || errno == EINTR ? Outcome::blocked : Outcome::failed;
        advance(written);
        if (static_cast<size_t>(written) < offered) return Outcome::blocked;
    }
    begin_ = end_ = 0;
    return Outcome::sent;
}

// Writes up to the next payload that could be lent.
ssize_t Outbox::write_batch(int socket, size_t& offered) {
    if (sent_ == queued_) {
        offered = end_ - begin_;
        return send(socket, &bytes_[begin_], offered, MSG_NOSIGNAL);
    }
    std::array<iovec, 2 * batch + 1> pieces;
    msghdr message{.msg_iov = pieces.data()};
    const auto offer = [&](const std::byte* data, size_t length) {
        if (length > 0) pieces[message.msg_iovlen++] = {const_cast<std::byte*>(data), length};
        offered += length;
    };
    size_t position = begin_;
    uint64_t number = sent_;
    for (;; ++number) {
        const Payload& next = payload(number);
        const size_t until = number < queued_ ? next.position : end_;
        offer(&bytes_[position], until - position);
        position = until;
        if (number == queued_ || number == sent_ + batch || (next.lent && offered > 0)) break;
        offer(next.data, next.length);
    }
    // A lent payload follows at once, and its header need not be a segment of its own.
    const bool is_more_next = number < queued_ && payload(number).lent;
    return sendmsg(socket, &message, MSG_NOSIGNAL | (is_more_next ? MSG_MORE : 0));
}

void Outbox::advance(size_t length) {
    bytes_written_ += length;
    for (; sent_ < queued_; ++sent_) {
        Payload& next = payload(sent_);
        const size_t of_records = std::min(length, next.position - begin_);
        const size_t of_payload = std::min(length - of_records, next.length);
        begin_ += of_records;
        next.data += of_payload;
        next.length -= of_payload;
        length -= of_records + of_payload;
        if (next.length > 0) return;
    }
    begin_ += length;
}

bool Outbox::can_retire(uint64_t receipts) const {
    return retired_ < sent_ && (receipts > 0 || !payloads_[retired_ % payloads_.size()].lent);
}

std::optional<void*> Outbox::retire(uint64_t& receipts) {
    if (!can_retire(receipts)) return std::nullopt;
    const Payload& oldest = payload(retired_++);
    if (oldest.lent) --receipts;
    return oldest.token;
}

void Outbox::clear() { begin_ = end_ = retired_ = sent_ = queued_ = 0; }

}  // namespace weir::tcp
