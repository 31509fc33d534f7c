#include "tools/perf/payload.hpp"

#include <sys/mman.h>

#include <cstring>

#include "support/error.hpp"
#include "tools/text.hpp"

namespace weir::tool {
namespace {

constexpr size_t word_size = sizeof(uint64_t);

// SplitMix64's output function.
uint64_t pattern_word(uint64_t seed, uint64_t offset) {
    uint64_t word = (seed + 1) * 0x9e3779b97f4a7c15 + offset;
    word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
    word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
    return word ^ (word >> 31);
}

}  // namespace

Buffer::Buffer(size_t length) {
    void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) fail_errno("allocating a buffer of " + show_bytes(length));
    bytes_ = {static_cast<uint8_t*>(memory), length};
    std::memset(memory, 0, length);
}

Buffer::~Buffer() { munmap(data(), size()); }

void fill_pattern(Bytes bytes, uint64_t seed) {
    size_t offset = 0;
    for (; offset + word_size <= bytes.size(); offset += word_size) {
        const uint64_t word = pattern_word(seed, offset);
        std::memcpy(&bytes[offset], &word, word_size);
    }
    const uint64_t last = pattern_word(seed, offset);
    std::memcpy(bytes.data() + offset, &last, bytes.size() - offset);
}

void Damage::check_pattern(Bytes received, uint64_t seed, uint64_t number) {
    for (size_t start = 0; start < received.size(); start += word_size) {
        const uint64_t word = pattern_word(seed, start);
        const size_t length = std::min(word_size, received.size() - start);
        if (length == word_size && std::memcmp(&received[start], &word, word_size) == 0) continue;
        check_word(received.subspan(start, length), word, number, start);
    }
}

void Damage::check_word(Bytes received, uint64_t word, uint64_t number, uint64_t start) {
    const auto* right = reinterpret_cast<const uint8_t*>(&word);
    for (size_t index = 0; index < received.size(); ++index) {
        if (received[index] == right[index]) continue;
        if (bytes == 0) *this = {0, number, start + index, right[index], received[index]};
        ++bytes;
    }
}

}  // namespace weir::tool
