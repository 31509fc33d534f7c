// What all frames share. Each layer defines its own. Integers are little-endian, and no struct has hidden
// padding.
#pragma once

#include <atomic>
#include <bit>
#include <cstring>
#include <span>
#include <type_traits>

#include "support/error.hpp"

namespace weir {

using Bytes = std::span<const std::byte>;

template <typename Frame>
Bytes bytes_of(const Frame& frame) {
    return std::as_bytes(std::span(&frame, 1));
}

namespace wire {

static_assert(std::endian::native == std::endian::little);

inline constexpr uint8_t version = 2;

enum class Kind : uint8_t {
    // A session counts these, and sends them again if they are lost.
    message = 1,
    request_to_send,
    clear_to_send,
    data,
    written,
    withdraw,
    decline,
    put,
    get,
    atomic,
    fence,
    result,
    usage,

    // These concern one connection, and end with it.
    open,
    ack,
    bye,
    credit,
    ask_lease,
    lease,
    revoke,
    revoked,
    port,
    keys,
    // These are a stripe's.
    join,
    slice,
    landed
};

inline bool is_counted(Kind kind) { return kind < Kind::open; }

// A flag of any frame: its sender waits for an acknowledgement.
inline constexpr uint8_t wants_ack = 0x80;

template <Kind which>
struct Head {
    Kind kind = which;
    uint8_t flags = 0;
    uint16_t code = 0;
    uint32_t taken = 0;  // how many counted frames its sender has had in this session; wraps
};

using AnyHead = Head<Kind{}>;

// Takes a T from the front of `bytes`.
template <typename T>
T take(Bytes& bytes) {
    static_assert(std::has_unique_object_representations_v<T>);
    if (bytes.size() < sizeof(T)) [[unlikely]] {
        fail(WEIR_ERR_PROTOCOL, "it sent {} bytes where a header needs {}", bytes.size(), sizeof(T));
    }
    T value;
    std::memcpy(&value, bytes.data(), sizeof value);
    // The bytes may be in memory that the peer can still write: keep the compiler from reading them again.
    std::atomic_signal_fence(std::memory_order_seq_cst);
    bytes = bytes.subspan(sizeof value);
    return value;
}

template <typename T>
T peek(Bytes bytes) {
    return take<T>(bytes);
}

// Drops the peer, for the reason given, unless the rule holds.
inline void require(bool holds, const char* otherwise) {
    if (!holds) [[unlikely]]
        fail(WEIR_ERR_PROTOCOL, "it sent {}", otherwise);
}

}  // namespace wire
}  // namespace weir
