// Everything that workers say to each other. Integers are little-endian, and no struct has hidden padding.
#pragma once

#include <weir/transport.h>

#include <array>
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

inline constexpr uint32_t magic = 0x72696577;  // "weir"
inline constexpr uint8_t version = 1;

using Nonce = std::array<uint8_t, 24>;
using Signature = std::array<uint8_t, 32>;
using HostName = std::array<char, 32>;

// ---- The handshake ----

enum class Purpose : uint8_t { link, meet, knock };

enum class Verdict : uint8_t {
    welcome,
    met,  // the answer to Purpose::meet, with the address
    busy,
    wrong_worker,
    wrong_key,
    wrong_version,
    too_many_guests,
    unable,  // this transport cannot make the link
    closed,
    alive,     // the answers to Purpose::knock
    forgotten  // it lives, and has given the session up
};

struct Hello {
    uint32_t magic = wire::magic;
    uint8_t version = wire::version;
    Purpose purpose{};
    uint16_t unused = 0;
    uint32_t pid = 0;
    uint32_t session = 0;  // of a knock
    uint64_t sought = 0;   // the identity of the worker dialled
    Nonce nonce{};
    weir_address address{};
    HostName host{};
    Signature signature{};  // with a key: of the above
};

struct Reply {
    uint32_t magic = wire::magic;
    uint8_t version = wire::version;
    Verdict verdict{};
    uint16_t crowding = 0;  // with `alive`: see Knocks::crowding
    uint32_t pid = 0;
    Nonce answered{};  // the hello's
    Nonce challenge{};
    weir_address address{};  // with a key: encrypted
    HostName host{};
    Signature signature{};
};

static_assert(sizeof(Hello) <= WEIR_MAX_GREETING && sizeof(Reply) <= WEIR_MAX_GREETING);

// ---- Frames ----

enum class Kind : uint8_t {
    message = 1,
    offer,
    grant,
    data,
    written,
    withdraw,
    decline,
    put,
    get,
    atomic,
    ping,
    result,
    open,
    credit,
    bye,
    ask_lease,
    lease,
    revoke,
    revoked
};

template <Kind which>
struct Head {
    Kind kind = which;
    uint8_t flags = 0;
    uint16_t code = 0;
    uint32_t number = 0;
};

// Flags of Message and Offer.
inline constexpr uint8_t has_data = 0x1;
inline constexpr uint8_t untagged = 0x2;

inline uint8_t flags_for(uint32_t options) {
    static_assert(WEIR_WITH_DATA >> 2 == has_data && WEIR_UNTAGGED >> 2 == untagged);
    return (options & (WEIR_WITH_DATA | WEIR_UNTAGGED)) >> 2;
}

// A whole message; its payload follows.
struct Message {
    Head<Kind::message> head;
    uint64_t tag;
    uint64_t data;
};

// A message whose payload stays at the sender until it is matched.
struct Offer {
    Head<Kind::offer> head;
    uint64_t tag;
    uint64_t data;
    uint64_t length;
    uint64_t send;
};

// The receiver asks for the next `length` bytes of an offer.
struct Grant {
    static constexpr uint8_t last = 0x1;
    static constexpr uint8_t rdma = 0x2;  // they may be written to `address`
    Head<Kind::grant> head;
    uint64_t send;
    uint64_t receive;
    uint64_t length;
    uint64_t address;
    uint64_t key;
};

// The next bytes for a receive or a get follow.
struct Data {
    Head<Kind::data> head;
    uint64_t operation;
};

// The next bytes for a receive were placed by RDMA.
struct Written {
    Head<Kind::written> head;
    uint64_t receive;
    uint64_t length;
};

// The sender gives up an offer, and will send no more of it. It also answers a Grant that crossed it.
struct Withdraw {
    static constexpr uint8_t granted = 0x1;  // `receive` is known
    Head<Kind::withdraw> head;
    uint64_t send;
    uint64_t receive;
};

// The receiver wants no more of an offer.
struct Decline {
    static constexpr uint8_t closing = 0x1;
    Head<Kind::decline> head;
    uint64_t send;
};

// One piece follows. Each names the whole range, so a put that is out of bounds writes nothing.
struct Put {
    Head<Kind::put> head;
    uint64_t operation;
    uint64_t key;
    uint64_t offset;
    uint64_t length;
    uint64_t sent;  // before this piece
};

struct Get {
    Head<Kind::get> head;
    uint64_t operation;
    uint64_t key;
    uint64_t offset;
    uint64_t length;
};

// head.code is a weir_atomic_op, and head.number a weir_type.
struct Atomic {
    static constexpr uint8_t fetch = 0x1;
    Head<Kind::atomic> head;
    uint64_t operation;
    uint64_t key;
    uint64_t offset;
    uint64_t operand;
    uint64_t compare;
};

// Asks for a Result, which shows that all before it has arrived.
struct Ping {
    Head<Kind::ping> head;
    uint64_t operation;
};

enum class Refusal : uint16_t { none, unknown_key, no_right, out_of_bounds, misaligned, closing };

// head.code is a Refusal.
struct Result {
    Head<Kind::result> head;
    uint64_t operation;
    uint64_t value;
};

// Leave to send head.number more messages, and so many more bytes of eager payload.
struct Credit {
    static constexpr uint8_t held = 0x1;  // no more until further notice, even on a new link
    Head<Kind::credit> head;
    uint64_t bytes;
};

// Each side's first frame, the dialler's first. The acceptor's `session` is the one agreed.
struct Open {
    Head<Kind::open> head;
    uint32_t session;
    uint32_t proposal;  // the dialler's, should the sessions differ
    Credit credit;
    Signature response;  // the dialler's, with a key: of the reply's challenge
};

// Each side's last frame.
struct Bye {
    static constexpr uint8_t closing = 0x1;  // the worker itself is going
    Head<Kind::bye> head;
};

struct AskLease {
    Head<Kind::ask_lease> head;
    uint64_t key;
};

// How to reach a region by RDMA, for as long as this link lasts. head.number is the access that RDMA has.
struct Lease {
    static constexpr uint8_t unknown_key = 0x1;
    Head<Kind::lease> head;
    uint64_t key;
    uint64_t base;
    uint64_t length;
    uint64_t address;
    uint64_t remote_key;
};

struct Revoke {
    Head<Kind::revoke> head;
    uint64_t key;
};

struct Revoked {
    Head<Kind::revoked> head;
    uint64_t key;  // of the latest Revoke
};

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

// Drops the peer, for the reason given, unless the rule holds.
inline void require(bool holds, const char* otherwise) {
    if (!holds) [[unlikely]]
        fail(WEIR_ERR_PROTOCOL, "it sent {}", otherwise);
}

}  // namespace wire
}  // namespace weir
