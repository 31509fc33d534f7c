// A core that writes down what a transport's parser delivers, and aborts if that breaks transport.h's rules.
#pragma once

#include <weir/transport.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

inline void require(bool holds) {
    if (!holds) std::abort();
}

struct weir_owner {
    size_t max_frame;
    size_t step;  // the most that one landing takes
    std::string transcript;
    size_t payload_left = 0;
    std::vector<char> place;
};

inline constexpr weir_core transcribing_core{
    .size = sizeof(weir_core),
    .received =
        [](weir_owner* owner, const void* data, size_t length, size_t bulk) {
            require(owner->payload_left == 0);
            require(bulk > 0 ? length <= WEIR_MAX_HEADER : length > 0 && length <= owner->max_frame);
            owner->transcript.append(static_cast<const char*>(data), length) += '|';
            owner->payload_left = bulk;
        },
    // A new block each time, of the exact size, so that the sanitizer sees any overrun.
    .landing = [](weir_owner* owner, size_t* room) -> void* {
        require(owner->payload_left > 0);
        *room = std::min(owner->payload_left, owner->step);
        owner->place = std::vector<char>(*room);
        return owner->place.data();
    },
    .landed =
        [](weir_owner* owner, size_t length) {
            require(length > 0 && length <= owner->place.size());
            owner->transcript.append(owner->place.data(), length);
            owner->payload_left -= length;
        },
};
