#include "lib/report/inquiry.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <csignal>

namespace weir {
namespace {

constexpr int most_contexts = 64;
constexpr size_t longest_answer = 256 << 20;

sockaddr_un socket_name(int pid, int number) {
    sockaddr_un name{.sun_family = AF_UNIX};
    fmt::format("weir-stat-{}-{}", pid, number).copy(name.sun_path + 1, sizeof name.sun_path - 1);
    return name;
}

ucred peer_of(const Descriptor& socket) {
    ucred peer{.pid = 0, .uid = static_cast<uid_t>(-1)};
    socklen_t length = sizeof peer;
    getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length);
    return peer;
}

void limit_waits(const Descriptor& socket, time_t seconds) {
    const timeval limit{.tv_sec = seconds};
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
        setsockopt(socket.get(), SOL_SOCKET, option, &limit, sizeof limit);
}

std::string read_answer(const Descriptor& socket, int pid) {
    std::string answer;
    for (char block[16384]; answer.size() < longest_answer;) {
        const ssize_t count = recv(socket.get(), block, sizeof block, 0);
        if (count == 0) break;
        if (count > 0) {
            answer.append(block, count);
        } else if (errno != EINTR) {
            fail(WEIR_ERR_TIMEOUT, "process {} does not answer; is it stopped, or in a debugger?", pid);
        }
    }
    return answer;
}

}  // namespace

Descriptor listen_for_inquiries() {
    Descriptor listener =
        Descriptor::attempt([] { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0); });
    for (int number = 0; listener && number < most_contexts; ++number) {
        const sockaddr_un name = socket_name(getpid(), number);
        if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) continue;
        return listen(listener.get(), 8) == 0 ? std::move(listener) : Descriptor{};
    }
    return {};
}

void answer_inquiries(const Descriptor& listener, const std::function<std::string()>& report) {
    // Each new inquirer brings another call, so a stream of them need not be waited out.
    for (int left = 16; left > 0; --left) {
        const Descriptor client =
            Descriptor::attempt([&] { return accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC); });
        if (!client) return;
        if (peer_of(client).uid != geteuid()) continue;
        limit_waits(client, 1);
        const std::string text = report();
        send(client.get(), text.data(), text.size(), MSG_NOSIGNAL);
    }
}

std::vector<std::string> inquire(int pid) {
    if (pid <= 0 || (kill(pid, 0) != 0 && errno == ESRCH))
        fail(WEIR_ERR_NOT_FOUND, "there is no process {}", pid);
    std::vector<std::string> answers;
    for (int number = 0; number < most_contexts; ++number) {
        const Descriptor client = Descriptor::open(
            "creating a socket", [] { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); });
        limit_waits(client, 10);
        const sockaddr_un name = socket_name(pid, number);
        if (connect(client.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0) continue;
        const ucred peer = peer_of(client);
        if (peer.pid != pid) continue;  // it has the same id in another namespace
        if (peer.uid != geteuid())
            fail(WEIR_ERR_ACCESS, "process {} answers only its own user, uid {}", pid, peer.uid);
        answers.push_back(read_answer(client, pid));
    }
    if (answers.empty()) {
        fail(WEIR_ERR_NOT_FOUND,
             "process {} has no weir context open, or is in another network or PID namespace "
             "(enter it with nsenter)",
             pid);
    }
    return answers;
}

}  // namespace weir
