#include "tcp/lender.hpp"

#include <fcntl.h>
#include <sys/uio.h>

#include <csignal>

namespace weir::tcp {
namespace {

// A user's pipes share 64 MiB before the kernel makes new ones tiny, and a node has many workers.
constexpr int pipe_size = 256 * 1024;

// splice() has no MSG_NOSIGNAL, so this holds SIGPIPE back and takes away any that it raised.
ssize_t splice_quietly(int pipe, int socket, size_t length) {
    sigset_t broken_pipe;
    sigset_t mask;
    sigset_t pending;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &mask);
    const bool was_pending =
        sigismember(&mask, SIGPIPE) && sigpending(&pending) == 0 && sigismember(&pending, SIGPIPE);

    const ssize_t sent = splice(pipe, nullptr, socket, nullptr, length, SPLICE_F_NONBLOCK);
    const int error = errno;
    const bool may_have_raised = sent < 0 ? error == EPIPE : static_cast<size_t>(sent) < length;
    const timespec no_wait{};
    if (may_have_raised && !was_pending) sigtimedwait(&broken_pipe, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    errno = error;
    return sent;
}

}  // namespace

bool Lender::open_pipe() {
    int ends[2];
    outlet_ = Descriptor::attempt([&] { return pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 ? ends[0] : -1; });
    if (!outlet_) return false;
    inlet_ = Descriptor::attempt([&] { return ends[1]; });
    // Through a small pipe, lending is slower than copying. A filter may also forbid splice().
    refused_ = fcntl(inlet_.get(), F_SETPIPE_SZ, pipe_size) < 0 ||
               splice(outlet_.get(), nullptr, inlet_.get(), nullptr, 0, SPLICE_F_NONBLOCK) < 0;
    return !refused_;
}

bool Lender::load(int socket, const std::byte* payload, size_t length) {
    if (loaded_ > 0) return socket == socket_;
    if (refused_ || (!outlet_ && !open_pipe())) return false;
    const iovec pages{const_cast<std::byte*>(payload), length};
    const ssize_t loaded = vmsplice(inlet_.get(), &pages, 1, SPLICE_F_NONBLOCK);
    if (loaded <= 0) {
        refused_ = errno == EPERM || errno == ENOSYS;
        return false;
    }
    socket_ = socket;
    loaded_ = loaded;
    return true;
}

ssize_t Lender::send() {
    const ssize_t sent = splice_quietly(outlet_.get(), socket_, loaded_);
    if (sent > 0) {
        loaded_ -= sent;
        bytes_lent_ += sent;
    }
    return sent;
}

void Lender::forget(int socket) {
    if (loaded_ == 0 || socket != socket_) return;
    outlet_ = {};
    inlet_ = {};
    loaded_ = 0;
}

}  // namespace weir::tcp
