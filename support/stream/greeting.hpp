// The first message each way on a new socket, and the passing of descriptors.
#pragma once

#include <sys/types.h>
#include <weir/transport.h>

#include <array>
#include <span>

#include "support/descriptor.hpp"

namespace weir::stream {

// Every greeting has the same size, so reading one never takes bytes from what follows.
struct Greeting {
    enum class Kind : uint8_t { hello = 1, accepted, refused };
    static constexpr std::array<char, 5> weir_magic{'w', 'e', 'i', 'r', 1};  // ends in the wire version

    static Greeting make(Kind kind, const void* body, size_t length);
    // Whether the first `received` bytes could begin a greeting.
    bool plausible(size_t received) const;

    std::array<char, 5> magic;
    Kind kind;
    uint8_t length;
    uint8_t is_cold;  // hello: the socket is only to set up a cold link
    std::array<uint8_t, WEIR_MAX_GREETING> body;
};

// The descriptors that came with a message.
struct Enclosures {
    static constexpr size_t most = 2;

    std::array<Descriptor, most> descriptors;
    bool truncated = false;  // some were lost, as when this process is out of descriptors
};

// Both behave like send() and recv(). Neither blocks nor raises a signal.
ssize_t send_enclosing(int socket, const void* bytes, size_t length, std::span<const int> descriptors);
ssize_t receive_enclosed(int socket, void* bytes, size_t length, Enclosures& enclosures);

}  // namespace weir::stream
