// Atomics as the target's processor performs them. Values travel in the low bytes of a 64-bit word.
#pragma once

#include <weir/weir.h>

namespace weir {

// Null if the operation exists for the type; otherwise why not.
const char* atomic_fault(uint32_t op, uint32_t type);

inline size_t size_of(weir_type type) {
    return type == WEIR_INT32 || type == WEIR_UINT32 || type == WEIR_FLOAT ? 4 : 8;
}

inline bool is_aligned(const void* value, weir_type type) {
    return (reinterpret_cast<uintptr_t>(value) & (size_of(type) - 1)) == 0;
}

// Gives the earlier value.
uint64_t apply_atomic(weir_atomic_op op, weir_type type, void* target, uint64_t operand, uint64_t compare);

}  // namespace weir
