// A copy for payloads that are usually a word or two, where the call to memcpy would cost more than the copy.
#pragma once

#include <cstddef>
#include <cstring>

namespace weir {

inline void copy_bytes(std::byte* to, const void* source, size_t length) {
    const auto* from = static_cast<const std::byte*>(source);
    if (length >= 8 && length <= 16) [[likely]] {
        std::memcpy(to, from, 8);
        std::memcpy(to + length - 8, from + length - 8, 8);
    } else if (length > 0) {
        std::memcpy(to, from, length);
    }
}

}  // namespace weir
