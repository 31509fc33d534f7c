// What a session retains in place of a frame whose payload stays in an operation's buffer.
#pragma once

#include "lib/base/wire.hpp"

namespace weir {

struct Memo {
    // In head.code, which is zero in a message that is retained whole.
    static constexpr uint16_t piece = 1;
    static constexpr uint16_t last_piece = 2;  // the operation waits for it to be confirmed

    wire::AnyHead head;
    uint64_t operation;
    uint64_t offset;
    uint64_t length;
};

}  // namespace weir
