// The memory that a measurement moves, and the contents by which --verify knows each byte.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace weir::tool {

using Bytes = std::span<uint8_t>;

// Page-aligned and already touched. No page is the shared page of zeros, which would read too fast.
class Buffer {
public:
    explicit Buffer(size_t length);
    Buffer(const Buffer&) = delete;
    ~Buffer();

    uint8_t* data() const { return bytes_.data(); }
    size_t size() const { return bytes_.size(); }

private:
    Bytes bytes_;
};

// Every byte depends on the seed and on its offset, so stale and misplaced data show too.
void fill_pattern(Bytes bytes, uint64_t seed);

// The wrong bytes that one end has seen, and the first of them. This travels.
struct Damage {
    uint64_t bytes = 0;
    uint64_t message = 0;
    uint64_t offset = 0;
    uint32_t expected = 0;
    uint32_t found = 0;

    explicit operator bool() const { return bytes > 0; }

    void check_pattern(Bytes received, uint64_t seed, uint64_t number);
    void check_word(Bytes received, uint64_t word, uint64_t number, uint64_t start = 0);
};

}  // namespace weir::tool
