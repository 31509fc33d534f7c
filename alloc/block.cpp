#include "alloc/block.hpp"

#include <numaif.h>
#include <sys/mman.h>

#include <array>
#include <climits>

#include "support/error.hpp"

namespace weir {
namespace {

struct NodeMask {
    static constexpr size_t bits = 1024;  // the most nodes that Linux can be built for
    static constexpr size_t word_bits = sizeof(unsigned long) * CHAR_BIT;
    std::array<unsigned long, bits / word_bits> words{};

    void add(size_t node) { words.at(node / word_bits) |= 1UL << node % word_bits; }
    bool has(size_t node) const {
        return node < bits && (words[node / word_bits] >> node % word_bits & 1) != 0;
    }
};

}  // namespace

void check_node(uint64_t node) {
    NodeMask allowed;
    if (get_mempolicy(nullptr, allowed.words.data(), NodeMask::bits + 1, nullptr, MPOL_F_MEMS_ALLOWED) != 0) {
        fail(WEIR_ERR_UNSUPPORTED, "NUMA policies are refused here ({}); leave out WEIR_ALLOCATOR_ON_NODE",
             describe_errno(errno));
    }
    if (!allowed.has(node)) {
        fail(WEIR_ERR_INVALID, "this process can use no memory on NUMA node {}; see `numactl --show`", node);
    }
}

Block::Block(weir_context* context, unsigned node, size_t length, size_t alignment)
    : mapping_(map(length + alignment)), start_(mapping_.get()) {
    size_t space = length + alignment;
    std::align(alignment, length, start_, space);

    // Before pinning, which brings the pages in. Where policies are refused, the first touch places them.
    NodeMask preferred;
    preferred.add(node);
    mbind(start_, length, MPOL_PREFERRED, preferred.words.data(), NodeMask::bits + 1, 0);

    weir_pin* pin = nullptr;
    if (const weir_status status = weir_pin_open(context, start_, length, nullptr, &pin))
        throw Error(status, weir_last_error());
    pin_.reset(pin);
}

Block::Mapping Block::map(size_t length) {
    void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        const int error = errno;
        fail_errno(fmt::format("mapping {} bytes", length), error);
    }
    return Mapping(memory, Unmap{length});
}

void Block::Unmap::operator()(void* memory) const { munmap(memory, length); }

}  // namespace weir
