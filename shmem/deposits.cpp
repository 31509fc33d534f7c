#include "shmem/deposits.hpp"

#include <linux/futex.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <filesystem>

#include "support/error.hpp"
#include "support/process.hpp"

namespace weir::shmem {
namespace {

bool has_hung_up(int socket) {
    pollfd state{socket, POLLRDHUP};
    return poll(&state, 1, 0) > 0;
}

void drop_page(void* address) {
    munlock(address, 1);
    madvise(address, 1, MADV_DONTNEED);
}

// In memory or in swap.
bool may_have_page(const void* address) {
    const Descriptor pages =
        Descriptor::attempt([] { return open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC); });
    uint64_t entry = 0;
    const uintptr_t page = reinterpret_cast<uintptr_t>(address) / getpagesize();
    return pread(pages.get(), &entry, sizeof entry, page * sizeof entry) != sizeof entry || entry >> 62 != 0;
}

// Another process can write only to pages that the kernel can pin, which a device's are not. The cheapest
// call that pins a page is the waking of a shared futex there, on which nobody waits.
bool can_be_pinned(const void* buffer) {
    const uintptr_t word = reinterpret_cast<uintptr_t>(buffer) / sizeof(uint32_t) * sizeof(uint32_t);
    return syscall(SYS_futex, word, FUTEX_WAKE, 1) >= 0;
}

}  // namespace

// A deposit that fails is the link's last.
bool Deposits::admit(const void* buffer) noexcept {
    weir_reason ignored;
    if (!std::exchange(was_asked_, true)) guarded(&ignored, [&] { open_hatch(); });
    return gate_ && can_be_pinned(buffer);
}

void Deposits::open_hatch() {
    // The /proc of another namespace has other pids.
    if (std::filesystem::read_symlink("/proc/self") != std::to_string(getpid()) ||
        !std::filesystem::exists(fmt::format("/proc/{}/task", writer_)) || !are_freezes_visible())
        return;
    flag_ = map_at_random<DepositFlag>();
    Mapping<uint8_t> gate = map_at_random<uint8_t>();
    drop_page(gate.get());
    if (may_have_page(gate.get())) return;
    gate_ = std::move(gate);
    hatch_.flag.store(reinterpret_cast<uintptr_t>(flag_.get()), std::memory_order_relaxed);
    hatch_.gate.store(reinterpret_cast<uintptr_t>(gate_.get()), std::memory_order_release);
}

void Deposits::end(Descriptor socket) noexcept {
    if (!gate_) return;
    hatch_.gate.store(0, std::memory_order_seq_cst);
    shutdown(socket.get(), SHUT_WR);
    lingering_ = std::move(socket);
    have_ended();
}

// A call that the gate turns back leaves the flag raised, as does one that has just passed. Only the second
// brings in a page for the gate, so the old one is dropped. A call that had passed before that has lost its
// evidence, and must show by its flag before the gate shuts.
bool Deposits::try_shut_gate() {
    drop_page(gate_.get());
    return !is_flag_raised() && mprotect(gate_.get(), 1, PROT_NONE) == 0;
}

// A payload may still fail beyond its first page, or at its source. The writer then lowers the flag itself.
bool Deposits::have_ended() noexcept {
    if (!lingering_) return true;
    is_gate_shut_ = is_gate_shut_ || try_shut_gate();
    weir_reason ignored;
    guarded(&ignored, [&] {
        const bool is_shut_out = is_gate_shut_ && (!is_flag_raised() || !may_have_page(gate_.get()));
        if (is_shut_out || has_hung_up(lingering_.get()) || (is_flag_raised() && has_writer_left_call()))
            lingering_ = {};
    });
    return !lingering_;
}

// Processes that see each other share a namespace of pids. A thread that stops or freezes as it leaves the
// kernel still shows the call that it has made.
bool Deposits::has_writer_left_call() const {
    const std::string thread = fmt::format("/proc/{}/task/{}", writer_, flag_->thread.load());
    return !std::filesystem::exists(thread) || has_state(thread, "TtZ") || is_frozen(thread) ||
           sleeps_outside(thread, SYS_process_vm_writev);
}

}  // namespace weir::shmem
