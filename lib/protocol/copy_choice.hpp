// How a neighbour's large messages are copied. Which way is fastest differs up to threefold with the
// processor, the distance between the cores, the size, and what else the sender has to do. So the receiver
// times them.
#pragma once

#include <optional>

#include "support/policy.hpp"

namespace weir {

enum class Copying : uint8_t {
    fetched,  // the receiver reads the sender's buffer
    framed,   // it goes through the transport, as to any peer
    shared,   // the sender deposits the first half while the receiver fetches the second
};

// One for each connection.
class CopyChoice {
public:
    Copying way_for(uint64_t length) const { return sizes_[class_of(length)].policy.way(); }

    // Where messages go both ways, the cores' work for one slows the other, and two ends that each chose for
    // themselves could settle on a way that is bad for both. So one end follows the other, message for
    // message.
    void follow(uint64_t length, Copying way);
    // The way that is to be followed, if any. It is not timed.
    std::optional<Copying> way_to_follow(uint64_t length);

    // A message has come whole.
    void note(uint64_t length, Time matched, Time time);

private:
    static constexpr Copying ways[] = {Copying::fetched, Copying::framed, Copying::shared};
    static constexpr uint16_t longest_rest = 512;

    struct SizeClass {
        Policy<Copying> policy{ways, longest_rest};
        Time began = 0;  // this lap
        uint64_t bytes = 0;
        Time spent = 0;  // while a message was under way
        Copying peers_way{};
        uint8_t to_follow = 0;  // messages
    };

    static size_t class_of(uint64_t length) { return (length >= 128 << 10) + (length >= 2 << 20); }

    std::array<SizeClass, 3> sizes_;
    Time last_end_ = 0;
};

}  // namespace weir
