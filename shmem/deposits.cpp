#include "shmem/deposits.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

namespace weir::shmem {
namespace {

bool has_hung_up(int socket) {
    pollfd state{socket, POLLRDHUP};
    return poll(&state, 1, 0) > 0;
}

// The kernel has given this address no page, in memory or in swap.
bool is_untouched(const void* address) {
    const Descriptor pages =
        Descriptor::attempt([] { return open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC); });
    uint64_t entry = 0;
    const uintptr_t page = reinterpret_cast<uintptr_t>(address) / getpagesize();
    return pread(pages.get(), &entry, sizeof entry, page * sizeof entry) == sizeof entry && entry >> 62 == 0;
}

}  // namespace

bool Deposits::admit() noexcept {
    if (std::exchange(was_asked_, true)) return gate_ != nullptr;
    flag_ = map_at_random<std::atomic<uint8_t>>();
    if (flag_) gate_ = map_at_random<uint8_t>();
    hatch_.flag.store(reinterpret_cast<uintptr_t>(flag_.get()), std::memory_order_relaxed);
    hatch_.gate.store(reinterpret_cast<uintptr_t>(gate_.get()), std::memory_order_release);
    return gate_ != nullptr;
}

void Deposits::end(Descriptor socket) noexcept {
    if (!gate_) return;
    hatch_.gate.store(0, std::memory_order_seq_cst);
    shutdown(socket.get(), SHUT_WR);
    lingering_ = std::move(socket);
    have_ended();
}

// A call that the gate turns back leaves the flag raised, as does one that has just passed. So the gate's
// page is dropped first, and the kernel's bringing in a new one tells the two apart.
bool Deposits::shut_gate() {
    madvise(gate_.get(), 1, MADV_DONTNEED);
    return !is_flag_raised() && mprotect(gate_.get(), 1, PROT_NONE) == 0;
}

bool Deposits::have_ended() noexcept {
    if (!lingering_) return true;
    is_gate_shut_ = is_gate_shut_ || shut_gate();
    if ((is_gate_shut_ && (!is_flag_raised() || is_untouched(gate_.get()))) || has_hung_up(lingering_.get()))
        lingering_ = {};
    return !lingering_;
}

}  // namespace weir::shmem
