// A dial's hello, and its reply.
#pragma once

#include <weir/transport.h>

#include <array>

#include "lib/base/wire.hpp"

namespace weir::wire {

inline constexpr uint32_t magic = 0x72696577;  // "weir"

using Nonce = std::array<uint8_t, 24>;
using Signature = std::array<uint8_t, 32>;
using HostName = std::array<char, 32>;

// All but the first and the last are always refused, so they take no connection at the other end.
enum class Purpose : uint8_t { link, meet, keep_alive, goodbye, stripe };

enum class Verdict : uint8_t {
    welcome,
    met,  // the answer to Purpose::meet, with the address
    busy,
    wrong_worker,
    wrong_key,
    wrong_version,  // has this number in every version
    too_many_guests,
    unable,  // this transport cannot make the link
    closed,
    alive,        // the answer to Purpose::keep_alive
    forgotten,    // it lives, and has ended the session
    no_data,      // it uses this transport only for meetings and keep-alives
    stay_cold,    // it has no connection to spare, and would take a cold link
    wanted,       // as `alive`, to one that calls in: it has something to send, so dial for a link
    turned_away,  // by its application
    full          // of connections that it could not bring back
};

// How the greetings of every version begin.
struct Preamble {
    uint32_t magic;
    uint8_t version;
    uint8_t unused[3];
};

struct Hello {
    uint32_t magic = wire::magic;
    uint8_t version = wire::version;
    Purpose purpose{};
    uint8_t earned = 0;  // link: the session's traffic has earned it a connection
    uint8_t port = 0;    // link, stripe: the position of the dialler's
    uint32_t pid = 0;
    uint32_t session = 0;  // the one that the dialler has with the worker dialled, or 0
    uint64_t sought = 0;   // that worker's identity
    uint32_t taken = 0;    // goodbye: the frames of the session that the dialler has had
    uint32_t reserved = 0;
    Nonce nonce{};
    weir_address address{};
    HostName host{};
    Signature signature{};  // with a key: of the above
};

struct Reply {
    uint32_t magic = wire::magic;
    uint8_t version = wire::version;
    Verdict verdict{};
    uint8_t crowding = 0;  // alive: how many times to double the pause between keep-alives
    // closed, forgotten: `taken` is the last count of the hello's session. alive, no_data: `address` names
    // a port that the worker does not advertise.
    uint8_t has_detail = 0;
    uint32_t pid = 0;
    uint32_t taken = 0;
    Nonce answered{};  // the hello's
    Nonce challenge{};
    weir_address address{};  // with a key: encrypted
    HostName host{};
    Signature signature{};
};

static_assert(sizeof(Hello) <= WEIR_MAX_GREETING && sizeof(Reply) <= WEIR_MAX_GREETING);

}  // namespace weir::wire
