// The stream after the greetings: records, each a prefix, a frame padded to 8 bytes, and any bulk payload.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace weir::tcp {

inline constexpr size_t frame_limit = 32 * 1024 + 64;  // room for the core's header beside 32 KiB
inline constexpr size_t bulk_limit = size_t{1} << 30;

struct Prefix {
    enum class Kind : uint16_t {
        frame = 1,
        bulk,
        lent_bulk,  // the sender's own pages, which it wants a receipt for
        receipt,
    };

    Kind kind;
    uint16_t length;
    uint32_t bulk;
};

static_assert(sizeof(Prefix) == 8 && frame_limit <= UINT16_MAX && std::endian::native == std::endian::little);

constexpr size_t record_size(size_t length) { return sizeof(Prefix) + (length + 7) / 8 * 8; }

}  // namespace weir::tcp
