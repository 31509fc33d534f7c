#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "support/error.hpp"
#include "tests/harness/harness.hpp"

namespace weir::test {

void await_sleep_of_other_threads() {
    std::error_code ignored;
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
        if (thread.path().filename() == std::to_string(gettid())) continue;
        for (int looks = 0; looks < 500; ++looks, usleep(1000)) {
            std::string status;
            std::getline(std::ifstream(thread.path() / "stat"), status);
            if (status.find(") R ") == std::string::npos && status.find(") D ") == std::string::npos) break;
        }
    }
}

Channel::~Channel() { ::close(socket_); }

bool Channel::has_news() const {
    pollfd watch{.fd = socket_, .events = POLLIN};
    return ::poll(&watch, 1, 0) > 0;
}

void Channel::write(const void* data, size_t length) {
    if (::send(socket_, data, length, MSG_NOSIGNAL) < 0) fail_errno("telling the other process");
}

void Channel::read(void* data, size_t length) {
    pollfd watch{.fd = socket_, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(::poll(&watch, 1, patience_ms())) != 1 ||
        ::recv(socket_, data, length, 0) != static_cast<ssize_t>(length)) {
        fail(WEIR_ERR_PEER_LOST, "the other process has ended, or has nothing to say");
    }
}

Child::Child(const std::function<void(Channel&)>& body) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) fail_errno("making a socket pair");
    std::fflush(nullptr);
#ifdef __SANITIZE_ADDRESS__
    // It does not hold its allocator's locks across a fork, so a child would wait for ever on one that
    // another thread held. Threads allocate as they start, and those here then sleep.
    await_sleep_of_other_threads();
#endif
    pid_ = fork();
    if (pid_ < 0) fail_errno("forking");
    socket_ = ends[pid_ == 0];
    ::close(ends[pid_ != 0]);
    if (pid_ != 0) return;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
        body(*this);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "child %d: %s\n", getpid(), error.what());
        _exit(1);
    }
    _exit(0);
}

int Child::wait() {
    if (pid_ == 0) return result_;
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    pid_ = 0;
    return result_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void Child::kill() {
    if (pid_ != 0) ::kill(pid_, SIGKILL);
    wait();
}

void Child::stop() {
    if (pid_ == 0) fail(WEIR_ERR_NOT_FOUND, "the child has ended");
    ::kill(pid_, SIGSTOP);
    siginfo_t info{};
    TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &info, WSTOPPED | WEXITED | WNOWAIT));
}

void Child::resume() {
    if (pid_ != 0) ::kill(pid_, SIGCONT);
}

}  // namespace weir::test
