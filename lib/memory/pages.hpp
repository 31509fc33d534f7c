// A run of whole pages: the unit in which memory is pinned, charged and watched.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

namespace weir {

inline size_t page_size() {
    static const size_t size = sysconf(_SC_PAGESIZE);
    return size;
}

struct Pages {
    uintptr_t begin = 0;
    uintptr_t end = 0;

    static Pages all() { return {0, UINTPTR_MAX}; }

    // Empty for no bytes, and for bytes that run off the end of the address space.
    static Pages holding(const void* memory, size_t length) {
        const auto first = reinterpret_cast<uintptr_t>(memory);
        const uintptr_t mask = page_size() - 1;
        const uintptr_t end = (first + length + mask) & ~mask;
        if (length == 0 || first + length < first || end <= first) return {};
        return {first & ~mask, end};
    }

    void* address() const { return reinterpret_cast<void*>(begin); }
    size_t size() const { return end - begin; }
    bool empty() const { return begin == end; }
    bool contains(Pages other) const { return begin <= other.begin && other.end <= end; }
    bool overlaps(Pages other) const { return begin < other.end && other.begin < end; }
};

}  // namespace weir
