// The two ways in which an mlx5 adapter is told of work: a record in host memory, and a register of its own.
#pragma once

#include <infiniband/mlx5dv.h>

#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <span>

namespace weir::verbs::mlx5 {

inline constexpr uint32_t low_24_bits = 0xffffff;

#ifdef __x86_64__
inline constexpr bool has_fences = true;
// Registers are mapped for write combining, which keeps no order with other stores.
inline void flush_stores() { asm volatile("sfence" : : : "memory"); }
#else
inline constexpr bool has_fences = false;  // a device needs more than the language has
inline void flush_stores() {}
#endif

// What a send ring is made of.
struct alignas(MLX5_SEND_WQE_BB) Block {
    using Lane [[gnu::vector_size(16), gnu::may_alias]] = uint64_t;
    Lane lanes[MLX5_SEND_WQE_BB / sizeof(Lane)];
};

// Release: the adapter may act on the record at once.
inline void set_record(__be32& record, uint32_t value) {
    std::atomic_ref(record).store(htobe32(value), std::memory_order_release);
}

inline void write_register(void* place, uint64_t bits) {
    flush_stores();
    *static_cast<volatile uint64_t*>(place) = bits;
    flush_stores();
}

// The register of a worker's send queues. Given the first 8 bytes of a request, the adapter fetches the rest.
// Given it whole (BlueFlame), it need not, but then no other thread may be writing there.
class Doorbell {
public:
    explicit Doorbell(bool is_private) {
        const char* shut_up = std::getenv("MLX5_SHUT_UP_BF");  // libmlx5's own switch
        has_blue_flame_ = is_private && (!shut_up || std::strcmp(shut_up, "0") == 0);
    }

    void learn(const mlx5dv_qp& qp) { half_ = has_blue_flame_ ? qp.bf.size : 0; }

    [[gnu::always_inline]] void ring(void* place, std::span<const Block> request) {
        void* half = static_cast<std::byte*>(place) + offset_;
        offset_ ^= half_;  // the adapter may still be reading the other
        if (request.size_bytes() > half_) [[unlikely]]
            return write_register(half, request.front().lanes[0][0]);
        flush_stores();
        auto* lane = static_cast<volatile Block::Lane*>(half);
        for (const Block& block : request) {
#pragma GCC unroll 4
            for (const Block::Lane& bits : block.lanes) *lane++ = bits;
        }
        flush_stores();
    }

private:
    bool has_blue_flame_;
    uint32_t half_ = 0;  // bytes, or 0 without BlueFlame
    uint32_t offset_ = 0;
};

}  // namespace weir::verbs::mlx5
