#include "shmem/deposits.hpp"

#include <dirent.h>
#include <poll.h>
#include <sys/socket.h>

#include <filesystem>
#include <memory>

#include "support/error.hpp"
#include "support/process.hpp"

namespace weir::shmem {
namespace {

// No pid passes to another process so soon after a death.
constexpr Time trusted_span = 100 * microsecond;

bool has_hung_up(int socket) {
    pollfd state{socket, POLLRDHUP};
    return poll(&state, 1, 0) > 0;
}

}  // namespace

weir_status Deposits::write(int socket, uint64_t address, const void* from, size_t length) {
    if (pid_ == 0 || is_refused_) return WEIR_ERR_UNSUPPORTED;
    if (const Time time = now(); time - seen_alive_ > trusted_span) {
        if (has_hung_up(socket)) return WEIR_ERR_PEER_LOST;
        seen_alive_ = time;
    }
    out_.payload.address.store(address, std::memory_order_relaxed);
    out_.payload.length.store(length, std::memory_order_relaxed);
    // The call itself clears the flag, since signals and freezes take effect just as it returns.
    uint8_t zero = 0;
    const iovec sources[] = {{const_cast<void*>(from), length}, {&zero, 1}};
    const auto* targets = reinterpret_cast<const iovec*>(&out_.payload);
    // Pairs with shut(): the peer sees this write, or we see that it has shut the hatch.
    out_.is_in_use.store(1, std::memory_order_seq_cst);
    const ssize_t written =
        out_.is_open.load(std::memory_order_seq_cst) ? process_vm_writev(pid_, sources, 2, targets, 2, 0) : 0;
    if (static_cast<size_t>(written) == length + 1) return WEIR_OK;
    out_.is_in_use.store(0, std::memory_order_release);
    is_refused_ = written < 0 && errno != EFAULT;
    return WEIR_ERR_UNSUPPORTED;
}

bool Deposits::admit() noexcept {
    if (admission_ != Admission::unasked) return admission_ == Admission::given;
    admission_ = Admission::impossible;
    weir_reason ignored;
    guarded(&ignored, [&] {
        // The /proc of another namespace has other pids.
        if (std::filesystem::read_symlink("/proc/self") != std::to_string(getpid()) ||
            !std::filesystem::exists(fmt::format("/proc/{}/task", pid_)))
            return;
        admission_ = Admission::given;
        in_.flag.address.store(reinterpret_cast<uintptr_t>(&in_.is_in_use), std::memory_order_relaxed);
        in_.flag.length.store(1, std::memory_order_relaxed);
        in_.is_open.store(1, std::memory_order_release);
    });
    return admission_ == Admission::given;
}

void Deposits::shut(Descriptor socket) noexcept {
    if (admission_ != Admission::given) return;
    in_.is_open.store(0, std::memory_order_seq_cst);
    if (!in_.is_in_use.load(std::memory_order_seq_cst)) return;
    in_.flag.length.store(0, std::memory_order_seq_cst);
    in_.payload.length.store(0, std::memory_order_seq_cst);
    shutdown(socket.get(), SHUT_WR);
    lingering_ = std::move(socket);
}

bool Deposits::have_ended() noexcept {
    if (!lingering_) return true;
    bool has_ended = !in_.is_in_use.load(std::memory_order_acquire) || has_hung_up(lingering_.get());
    weir_reason ignored;
    if (!has_ended) guarded(&ignored, [&] { has_ended = is_peer_stopped(); });
    if (has_ended) lingering_ = {};
    return has_ended;
}

// Or gone. Each thread stops only as it leaves the kernel.
bool Deposits::is_peer_stopped() const {
    const std::string path = fmt::format("/proc/{}/task/", pid_);
    const std::unique_ptr<DIR, int (*)(DIR*)> threads(opendir(path.c_str()), closedir);
    if (!threads) return errno == ENOENT;
    while (const dirent* thread = readdir(threads.get())) {
        if (thread->d_name[0] != '.' && !has_state(path + thread->d_name, "TtZ")) return false;
    }
    return true;
}

}  // namespace weir::shmem
