#include "tests/sessions/relay.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <list>

#include "support/descriptor.hpp"
#include "tests/service/hosts.hpp"

namespace weir::test {
namespace {

constexpr uint16_t relay_port = 7000;
constexpr int original_destination = 80;  // SO_ORIGINAL_DST, whose header clashes with netinet/in.h

template <typename T>
void set_option(const Descriptor& socket, int level, int name, const T& value) {
    if (setsockopt(socket.get(), level, name, &value, sizeof value) != 0)
        fail_errno("setting a socket option");
}

Descriptor open_tcp_socket() {
    return Descriptor::open("creating a socket", [] { return socket(AF_INET, SOCK_STREAM, 0); });
}

// A client's socket and the one to its server. Closing resets both, unless both ends had finished.
class Splice {
public:
    Splice(Descriptor client, size_t lifetime) : lifetime_(lifetime) {
        ends_[0].socket = std::move(client);
        ends_[1].socket = open_tcp_socket();
        for (const End& end : ends_) {
            set_option(end.socket, IPPROTO_TCP, TCP_NODELAY, 1);
            set_option(end.socket, SOL_SOCKET, SO_LINGER, linger{1, 0});
        }
        set_option(ends_[1].socket, SOL_SOCKET, SO_MARK, 1);
    }

    bool connect_onward() {
        sockaddr server{};
        socklen_t size = sizeof server;
        return getsockopt(ends_[0].socket.get(), IPPROTO_IP, original_destination, &server, &size) == 0 &&
               connect(ends_[1].socket.get(), &server, size) == 0;
    }

    void watch(std::vector<pollfd>& watches) const {
        for (const int side : {0, 1}) {
            const End &end = ends_[side], &other = ends_[1 - side];
            const short events =
                (end.held.empty() && !end.finished ? POLLIN : 0) | (other.held.empty() ? 0 : POLLOUT);
            if (events && end.socket) watches.push_back({end.socket.get(), events});
        }
    }

    // False once it should be closed.
    bool pump(Relay::State& state) {
        if (!ends_[0].socket) return swallow(ends_[1]);
        if (!carry(ends_[0], ends_[1], state.calm) || !carry(ends_[1], ends_[0], state.calm)) return false;
        if (ends_[0].finished && ends_[1].finished) {
            for (const End& end : ends_) set_option(end.socket, SOL_SOCKET, SO_LINGER, linger{});
            return false;
        }
        if (lifetime_ > 0 || state.calm) return true;
        ++state.resets;
        ends_[0] = {};
        ends_[1].held.clear();
        return state.reset == Relay::Reset::client_only;
    }

private:
    struct End {
        Descriptor socket;
        std::string held;  // read here, and not yet written to the other end
        bool finished = false;
    };

    static bool swallow(End& end) {
        const ssize_t got = recv(end.socket.get(), nullptr, MiB, MSG_DONTWAIT | MSG_TRUNC);
        return got > 0 || (got < 0 && errno == EAGAIN);
    }

    bool carry(End& from, End& to, bool calm) {
        if (from.held.empty() && !from.finished) {
            char bytes[64 * KiB];
            const ssize_t got = recv(from.socket.get(), bytes, sizeof bytes, MSG_DONTWAIT);
            if (got < 0) return errno == EAGAIN;
            from.held.assign(bytes, got);
            from.finished = got == 0;
            if (from.finished) shutdown(to.socket.get(), SHUT_WR);
        }
        if (from.held.empty()) return true;
        const size_t length = calm ? from.held.size() : std::min(from.held.size(), lifetime_);
        const ssize_t sent = send(to.socket.get(), from.held.data(), length, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0) return errno == EAGAIN;
        from.held.erase(0, sent);
        if (!calm) lifetime_ -= sent;
        return true;
    }

    End ends_[2];
    size_t lifetime_;
};

void run_relay(Relay::State& state, const std::function<size_t()>& next_lifetime, Channel& parent) {
    const Descriptor listener = open_tcp_socket();
    const sockaddr_in here{AF_INET, htons(relay_port), {htonl(INADDR_LOOPBACK)}};
    if (bind(listener.get(), reinterpret_cast<const sockaddr*>(&here), sizeof here) != 0 ||
        listen(listener.get(), SOMAXCONN) != 0) {
        fail_errno("listening as the relay");
    }
    parent.tell(true);

    std::list<Splice> splices;
    for (;;) {
        std::vector<pollfd> watches = {{listener.get(), POLLIN}};
        for (const Splice& splice : splices) splice.watch(watches);
        poll(watches.data(), watches.size(), -1);
        if (watches[0].revents) {
            Descriptor client =
                Descriptor::open("accepting", [&] { return accept(listener.get(), nullptr, nullptr); });
            if (!splices.emplace_back(std::move(client), next_lifetime()).connect_onward())
                splices.pop_back();
        }
        splices.remove_if([&](Splice& splice) { return !splice.pump(state); });
    }
}

}  // namespace

Relay::Relay(const std::function<size_t()>& next_lifetime, Reset reset)
    : process_([&](Channel& parent) {
          state_->reset = reset;
          run_relay(*state_, next_lifetime, parent);
      }) {
    process_.hear<bool>();
    // The relay marks its own sockets, which alone go straight.
    shell(
        fmt::format("nft 'table ip relay {{ chain out {{ type nat hook output priority -100; "
                    "meta mark 0 meta l4proto tcp redirect to :{}; }}; }}'",
                    relay_port));
}

}  // namespace weir::test
