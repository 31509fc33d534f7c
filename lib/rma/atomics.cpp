#include "lib/rma/atomics.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <mutex>
#include <type_traits>

#include "support/per_process.hpp"

namespace weir {
namespace {

template <typename Value, typename Bits>
Bits combine(weir_atomic_op op, Bits present, Bits operand, Bits compare) {
    const auto value = [](Bits bits) { return std::bit_cast<Value>(bits); };
    const auto is_true = [&](Bits bits) { return value(bits) != 0; };
    const auto truth = [](bool holds) { return std::bit_cast<Bits>(static_cast<Value>(holds)); };
    switch (op) {
        case WEIR_ATOMIC_ADD:
            if constexpr (std::is_floating_point_v<Value>)
                return std::bit_cast<Bits>(value(present) + value(operand));
            return present + operand;  // unsigned, so that it wraps
        case WEIR_ATOMIC_MIN: return value(operand) < value(present) ? operand : present;
        case WEIR_ATOMIC_MAX: return value(operand) > value(present) ? operand : present;
        case WEIR_ATOMIC_AND: return present & operand;
        case WEIR_ATOMIC_OR: return present | operand;
        case WEIR_ATOMIC_XOR: return present ^ operand;
        case WEIR_ATOMIC_COMPARE_SWAP: return value(present) == value(compare) ? operand : present;
        case WEIR_ATOMIC_LOGICAL_AND: return truth(is_true(present) && is_true(operand));
        case WEIR_ATOMIC_LOGICAL_OR: return truth(is_true(present) || is_true(operand));
        case WEIR_ATOMIC_LOGICAL_XOR: return truth(is_true(present) != is_true(operand));
        default: return operand;
    }
}

template <typename Value>
uint64_t apply(weir_atomic_op op, void* target, uint64_t operand, uint64_t compare) {
    using Bits = std::conditional_t<sizeof(Value) == 4, uint32_t, uint64_t>;
    const std::atomic_ref<Bits> cell(*static_cast<Bits*>(target));
    Bits present = cell.load();
    // A load must not write: the region may be read-only.
    while (op != WEIR_ATOMIC_LOAD &&
           !cell.compare_exchange_weak(present, combine<Value, Bits>(op, present, operand, compare))) {
    }
    return present;
}

struct UnalignedValues {
    std::mutex mutex;
};

// A processor may have no instruction for these, or one that stalls all its cores.
[[gnu::noinline]] uint64_t apply_unaligned(weir_atomic_op op, weir_type type, void* target, uint64_t operand,
                                           uint64_t compare) {
    const std::lock_guard lock(per_process<UnalignedValues>().mutex);
    alignas(uint64_t) std::array<std::byte, sizeof(uint64_t)> copy{};
    std::memcpy(copy.data(), target, size_of(type));
    const uint64_t earlier = apply_atomic(op, type, copy.data(), operand, compare);
    if (op != WEIR_ATOMIC_LOAD) std::memcpy(target, copy.data(), size_of(type));
    return earlier;
}

}  // namespace

const char* atomic_fault(uint32_t op, uint32_t type) {
    if (op > WEIR_ATOMIC_LOGICAL_XOR) return "an atomic operation that does not exist";
    if (type > WEIR_DOUBLE) return "an atomic on a type that does not exist";
    const bool bitwise = op == WEIR_ATOMIC_AND || op == WEIR_ATOMIC_OR || op == WEIR_ATOMIC_XOR;
    return bitwise && type >= WEIR_FLOAT ? "a bitwise atomic on a floating-point type" : nullptr;
}

uint64_t apply_atomic(weir_atomic_op op, weir_type type, void* target, uint64_t operand, uint64_t compare) {
    constexpr decltype(&apply<float>) by_type[] = {apply<int32_t>,  apply<uint32_t>, apply<int64_t>,
                                                   apply<uint64_t>, apply<float>,    apply<double>};
    if (!is_aligned(target, type)) [[unlikely]]
        return apply_unaligned(op, type, target, operand, compare);
    return by_type[type](op, target, operand, compare);
}

}  // namespace weir
