#include "shmem/mapping.hpp"

#include <fcntl.h>
#include <numa.h>
#include <numaif.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <bit>

namespace weir::shmem {
namespace {

constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

}  // namespace

Descriptor create_memory(const char* label, size_t size) {
    Descriptor memory =
        Descriptor::attempt([&] { return memfd_create(label, MFD_CLOEXEC | MFD_ALLOW_SEALING); });
    if (!memory && (errno == EPERM || errno == EACCES || errno == ENOSYS)) {
        fail(WEIR_ERR_SYSTEM, "memfd_create was refused ({}); allow it in the system call filter",
             describe_errno(errno));
    }
    if (!memory || ftruncate(memory.get(), size) != 0 || fcntl(memory.get(), F_ADD_SEALS, seals) != 0) {
        fail_errno("creating shared memory");
    }
    return memory;
}

void* map_memory(const Descriptor& memory, size_t size) {
    const int found = fcntl(memory.get(), F_GET_SEALS);
    struct stat status {};
    if (found < 0 || (found & seals) != seals || fstat(memory.get(), &status) != 0 ||
        static_cast<size_t>(status.st_size) < size) {
        fail(WEIR_ERR_PROTOCOL, "the peer's shared memory is not a sealed memfd of {} bytes", size);
    }
    void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
    if (address == MAP_FAILED) fail_errno("mapping shared memory");
    madvise(address, size, MADV_DONTFORK);
    return address;
}

// The first stack is at the top of the address space. Whichever way the kernel lays mappings out, it begins
// below a sixth of that or above a quarter, and moves away from the sixteenth that is chosen here.
void* map_memory_at_random(size_t size) {
    uintptr_t bits = 0;
    if (getentropy(&bits, sizeof bits) != 0) fail_errno("drawing a random address");
    const uintptr_t sixteenth = std::bit_floor(getauxval(AT_EXECFN)) / 8;
    void* const wanted =
        reinterpret_cast<void*>(3 * sixteenth + bits % sixteenth / getpagesize() * getpagesize());
    void* const address = mmap(wanted, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (address == wanted && madvise(address, size, MADV_DONTFORK) == 0) return address;
    if (address != MAP_FAILED) munmap(address, size);
    fail(WEIR_ERR_NO_MEMORY, "mapping memory at a random address");
}

void unmap_memory(void* address, size_t size) { munmap(address, size); }

// The policy belongs to the memory, so it also governs the pages that the peer touches first.
void place_here(void* address, size_t size) {
    unsigned node = 0;
    if (numa_max_node() == 0 || getcpu(nullptr, &node) != 0) return;
    const std::unique_ptr<bitmask, decltype(&numa_bitmask_free)> nodes(numa_allocate_nodemask(),
                                                                       numa_bitmask_free);
    numa_bitmask_setbit(nodes.get(), node);
    mbind(address, size, MPOL_PREFERRED, nodes->maskp, nodes->size + 1, 0);
}

}  // namespace weir::shmem
