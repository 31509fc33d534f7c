// Reads a socket, and turns its bytes into the core's frames.
#pragma once

#include <weir/transport.h>

#include <array>
#include <span>
#include <vector>

#include "tcp/record.hpp"

namespace weir::tcp {

// One serves all of an endpoint's links. A link keeps only the record that a read has cut short.
using ReadBuffer = std::array<std::byte, 2 * record_size(frame_limit)>;

class Inbox {
public:
    enum class Outcome { nothing, some, plenty, ended };  // plenty: more may be waiting

    explicit Inbox(const weir_core& core) : core_(core) {}

    // Makes one read. With no owner, frames are dropped. Throws on a malformed record.
    // Where the socket `is_polled`, what was delivered may stay in it until the next read.
    Outcome read(int socket, ReadBuffer& buffer, weir_owner* owner, bool is_polled = false);
    // Those bytes would wake a sleeper, and turn a close into a reset. False if some are left, as errno says.
    bool drop_peeked(int socket, ReadBuffer& buffer);
    bool awaits_much() const { return payload_left_ >= large_payload; }
    int error() const { return error_; }  // after `ended`; 0 for an orderly end

    uint64_t bytes_read = 0;
    uint64_t receipts_owed = 0;
    uint64_t receipts_received = 0;

private:
    // A smaller payload costs less to copy out of the buffer than to fetch with a call of its own.
    static constexpr size_t large_payload = 16 * 1024;

    using Bytes = std::span<const std::byte>;

    std::span<std::byte> destination(weir_owner* owner) const;
    void landed(int socket, size_t length, weir_owner* owner);
    size_t copy_payload(int socket, Bytes bytes, weir_owner* owner);
    size_t take_record(Bytes bytes, weir_owner* owner);

    const weir_core& core_;
    std::vector<std::byte> partial_;
    size_t payload_left_ = 0;
    size_t peeked_ = 0;      // delivered, and still in the socket
    bool had_lull_ = false;  // the last read found nothing
    bool lent_ = false;
    bool vouched_ = false;    // the connection still stood after the last read
    bool streaming_ = false;  // the last record had a large payload, so the next one probably has
    int error_ = 0;
};

}  // namespace weir::tcp
