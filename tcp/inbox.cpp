#include "tcp/inbox.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/error.hpp"

namespace weir::tcp {
namespace {

// Between large payloads, reading little keeps the next one out of the buffer.
constexpr size_t short_read = 256;

bool valid(const Prefix& prefix) {
    switch (prefix.kind) {
        case Prefix::Kind::frame:
            return prefix.length > 0 && prefix.length <= frame_limit && prefix.bulk == 0;
        case Prefix::Kind::bulk:
        case Prefix::Kind::lent_bulk:
            return prefix.length <= WEIR_MAX_HEADER && prefix.bulk > 0 && prefix.bulk <= bulk_limit;
        case Prefix::Kind::receipt: return prefix.length == 0 && prefix.bulk == 0;
    }
    return false;
}

bool was_reset(int socket) {
    pollfd state{socket};
    return poll(&state, 1, 0) > 0;
}

}  // namespace

Inbox::Outcome Inbox::read(int socket, ReadBuffer& buffer, weir_owner* owner, bool is_polled) {
    const std::span<std::byte> place =
        payload_left_ > 0 && streaming_ ? destination(owner) : std::span<std::byte>{};
    const size_t direct = place.data() ? place.size() : 0;
    const size_t kept = partial_.size();
    size_t ahead = buffer.size() - kept;
    if (streaming_ && kept == 0 && direct == payload_left_) ahead = short_read;
    if (direct > 0 && direct < payload_left_) ahead = 0;

    iovec pieces[] = {{place.data(), direct}, {buffer.data() + kept, ahead}};
    msghdr message{.msg_iov = pieces, .msg_iovlen = 2};
    // What comes after a lull is likely to be answered, and the kernel's freeing of it can wait until then.
    const bool peeks = is_polled && had_lull_ && !streaming_;
    ssize_t got = -1;
    if (drop_peeked(socket, buffer)) {
        got = direct > 0 ? recvmsg(socket, &message, 0)
                         : recv(socket, buffer.data() + kept, ahead, peeks ? MSG_PEEK : 0);
    }
    had_lull_ = got <= 0;
    if (got <= 0) {
        error_ = got < 0 ? errno : 0;
        return error_ == EAGAIN || error_ == EINTR ? Outcome::nothing : Outcome::ended;
    }

    if (peeks) peeked_ = got;
    bytes_read += got;
    vouched_ = false;
    const size_t placed = std::min<size_t>(got, direct);
    if (placed > 0) landed(socket, placed, owner);
    std::copy(partial_.begin(), partial_.end(), buffer.begin());
    Bytes rest(buffer.data(), kept + got - placed);
    while (!rest.empty()) {
        const size_t taken = payload_left_ > 0 ? copy_payload(socket, rest, owner) : take_record(rest, owner);
        if (taken == 0) break;
        rest = rest.subspan(taken);
    }
    partial_.assign(rest.begin(), rest.end());
    return static_cast<size_t>(got) == direct + ahead ? Outcome::plenty : Outcome::some;
}

bool Inbox::drop_peeked(int socket, ReadBuffer& buffer) {
    while (peeked_ > 0) {
        const ssize_t dropped = recv(socket, buffer.data(), peeked_, MSG_TRUNC);
        if (dropped == 0) errno = ECONNRESET;
        if (dropped <= 0) return false;
        peeked_ -= dropped;
    }
    return true;
}

// A null place of some size means "drop so many".
std::span<std::byte> Inbox::destination(weir_owner* owner) const {
    size_t room = payload_left_;
    void* place = owner ? core_.landing(owner, &room) : nullptr;
    return {static_cast<std::byte*>(place), std::min(room, payload_left_)};
}

void Inbox::landed(int socket, size_t length, weir_owner* owner) {
    payload_left_ -= length;
    if (lent_) {
        // On one host these bytes were read from the sender's own pages, which a reset has given back to it.
        if (!std::exchange(vouched_, true) && was_reset(socket))
            fail(WEIR_ERR_PEER_LOST, "the connection was reset during a transfer");
        receipts_owed += payload_left_ == 0;
    }
    if (owner) core_.landed(owner, length);
}

size_t Inbox::copy_payload(int socket, Bytes bytes, weir_owner* owner) {
    const std::span<std::byte> place = destination(owner);
    const size_t length = std::min(place.size(), bytes.size());
    if (place.data()) std::memcpy(place.data(), bytes.data(), length);
    landed(socket, length, owner);
    return length;
}

// Gives the record's size without its payload, or 0 if it is not all here.
size_t Inbox::take_record(Bytes bytes, weir_owner* owner) {
    Prefix prefix;
    if (bytes.size() < sizeof prefix) return 0;
    std::memcpy(&prefix, bytes.data(), sizeof prefix);
    if (!valid(prefix)) {
        fail(WEIR_ERR_PROTOCOL, "the peer sent a malformed tcp record (kind {}, length {}, payload {})",
             static_cast<int>(prefix.kind), prefix.length, prefix.bulk);
    }
    if (bytes.size() < record_size(prefix.length)) return 0;

    payload_left_ = prefix.bulk;
    streaming_ = prefix.bulk >= large_payload;
    lent_ = prefix.kind == Prefix::Kind::lent_bulk;
    if (prefix.kind == Prefix::Kind::receipt) {
        ++receipts_received;
    } else if (owner) {
        core_.received(owner, bytes.data() + sizeof prefix, prefix.length, prefix.bulk);
    }
    return record_size(prefix.length);
}

}  // namespace weir::tcp
