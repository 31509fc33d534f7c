// A transport's send(): a frame of three words and a payload, in one call.
#pragma once

#include <weir/transport.h>

#include "support/copy.hpp"

namespace weir {

struct ShortFrame {
    static constexpr size_t header = 3 * sizeof(uint64_t);
    static constexpr size_t largest_tiny = header + 16;

    size_t size() const { return header + length; }

    // Word by word: a header put together on the stack would stall the load that copies it.
    [[gnu::always_inline]] void write(void* room) const {
        auto* to = static_cast<std::byte*>(room);
        std::memcpy(to, &first, 8);
        std::memcpy(to + 8, &second, 8);
        std::memcpy(to + 16, &third, 8);
        copy_bytes(to + header, payload, length);
    }

    uint64_t first, second, third;
    const void* payload;
    size_t length;
};

// A transport's send() in terms of its reserve() and commit(). Out of line, so that a quicker way before it
// saves no registers.
template <typename Link>
[[gnu::noinline, gnu::flatten]] weir_status send_in_steps(weir_link* carrier, uint64_t first, uint64_t second,
                                                          uint64_t third, const void* payload,
                                                          size_t length) {
    Link& link = Link::of(carrier);
    const ShortFrame frame{first, second, third, payload, length};
    void* room = link.reserve(frame.size());
    if (!room) return WEIR_AGAIN;
    frame.write(room);
    link.commit(frame.size());
    return WEIR_OK;
}

// The same, with `Link::send_tiny()` tried first.
template <typename Link>
weir_status send_frame(weir_link* carrier, uint64_t first, uint64_t second, uint64_t third,
                       const void* payload, size_t length) {
    Link& link = Link::of(carrier);
    if (!is_tiny(length) || !link.takes_tiny()) [[unlikely]]
        return send_in_steps<Link>(carrier, first, second, third, payload, length);
    link.send_tiny({first, second, third, payload, length});
    return WEIR_OK;
}

}  // namespace weir
