#include "verbs/pinned.hpp"

#include <numaif.h>
#include <sys/mman.h>

#include <vector>

namespace weir::verbs {
namespace {

// Only a preference, so a refusal (as in most containers) costs nothing but speed.
void prefer_node(void* pages, size_t bytes, int node) {
    constexpr int word_bits = 8 * sizeof(unsigned long);
    if (node < 0) return;
    std::vector<unsigned long> mask(node / word_bits + 1);
    mask.back() = 1UL << node % word_bits;
    mbind(pages, bytes, MPOL_PREFERRED, mask.data(), mask.size() * word_bits + 1, 0);
}

}  // namespace

void Charge::resize(size_t bytes) {
    weir_reason reason{};
    shrink(bytes);
    if (bytes > bytes_ && host_.charge_pinned(&host_, bytes - bytes_, &reason) != WEIR_OK) {
        throw Error(WEIR_ERR_LIMIT, reason.text);
    }
    bytes_ = bytes;
}

void Charge::shrink(size_t bytes) noexcept {
    if (bytes >= bytes_) return;
    host_.release_pinned(&host_, bytes_ - bytes);
    bytes_ = bytes;
}

Pool::Pool(const Device& device, size_t bytes, unsigned access) : pages_(nullptr, Unmapper{bytes}) {
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) fail_errno("mapping a pool of buffers");
    next_ = static_cast<std::byte*>(pages);
    pages_.reset(next_);
    madvise(pages, bytes, MADV_DONTFORK);
    prefer_node(pages, bytes, device.numa_node());
    region_.reset(created(device.register_memory(pages, bytes, access), "a pool of registered buffers"));
}

void Pool::Unmapper::operator()(std::byte* pages) const { munmap(pages, bytes); }

}  // namespace weir::verbs
