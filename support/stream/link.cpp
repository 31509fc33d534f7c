#include "support/stream/link.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "support/stream/endpoint.hpp"

namespace weir::stream {
namespace {

// What a backlog probe is given when we were late to send it. The core allows a dial 250 ms past its timeout.
constexpr Time late_probe_time = 100 * millisecond;

int pending_error(int socket) {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
    return error != 0 ? error : ECONNRESET;
}

}  // namespace

Link::Link(Endpoint& endpoint, Descriptor socket)
    : weir_link{}, endpoint_(endpoint), socket_(std::move(socket)), watch_(endpoint.core(), *this) {}

void Link::ready(uint32_t) {
    if (stage_ == Stage::stranger) {
        endpoint_.hear_stranger(*this);
        return;
    }
    attempt([&] {
        if (stage_ == Stage::connecting || stage_ == Stage::probing) return follow_connect();
        if (stage_ == Stage::dialling) return hear_reply();
        hear();
    });
}

// An ICMP error can leave the socket connecting, and shows only as POLLERR.
void Link::follow_connect() {
    pollfd state{socket(), POLLOUT};
    if (poll(&state, 1, 0) <= 0) return watch_.set(socket(), EPOLLOUT);
    if (state.revents != POLLOUT) return fail_connect(pending_error(socket()));
    if (stage_ == Stage::connecting) return send_hello();
    break_off(WEIR_ERR_LIMIT, describe_peer() + " listens, but its backlog is full; it is stopped or busy");
}

void Link::fail_connect(int error) {
    const std::string failure = fmt::format("connecting to {}: {}", describe_peer(), describe_errno(error));
    if (error != ECONNREFUSED) {
        const bool passing = error == EPIPE || error == ECONNRESET || error == ENOBUFS || error == ENOMEM;
        break_off(passing ? WEIR_AGAIN : WEIR_ERR_SYSTEM, failure);
    } else if (refused_by_firewall()) {
        break_off(WEIR_ERR_SYSTEM, failure + "; a firewall rejects the port, so open it there");
    } else {
        break_off(WEIR_ERR_NOT_FOUND, failure + "; no worker listens there, or a firewall rejects the port");
    }
}

// A new socket's buffer is empty, so it takes a greeting whole or not at all.
void Link::send_hello() {
    if (send_enclosing(socket(), &greeting_, sizeof greeting_, {}) != sizeof greeting_)
        return errno == EAGAIN ? watch_.set(socket(), EPOLLOUT) : fail_connect(errno);
    stage_ = Stage::dialling;
    deadline_ = never;
    watch_.set(socket(), EPOLLIN);
}

// True once the greeting is whole.
bool Link::read_greeting(Enclosures* enclosed) {
    void* rest = reinterpret_cast<char*>(&greeting_) + greeting_received_;
    const size_t wanted = sizeof greeting_ - greeting_received_;
    const ssize_t got =
        enclosed ? receive_enclosed(socket(), rest, wanted, *enclosed) : recv(socket(), rest, wanted, 0);
    const int error = got < 0 ? errno : ECONNRESET;
    if (got > 0) {
        greeting_received_ += got;
        if (greeting_.plausible(greeting_received_)) return greeting_received_ == sizeof greeting_;
        break_off(WEIR_ERR_UNREACHABLE, describe_peer() + " is not a worker of this version of weir");
    } else if (error == ECONNRESET || error == EPIPE) {
        break_off(WEIR_AGAIN, describe_peer() + " hung up without an answer");
    } else if (error != EAGAIN && !break_if_silent()) {
        break_off(WEIR_ERR_UNREACHABLE,
                  fmt::format("greeting {}: {}", describe_peer(), describe_errno(error)));
    }
    return false;
}

void Link::hear_hello() {
    if (!read_greeting(nullptr)) {
        if (stage_ == Stage::stranger) watch_.set(socket(), EPOLLIN);
    } else if (greeting_.kind == Greeting::Kind::hello) {
        watch_.clear();
        deadline_ = never;
        stage_ = Stage::requested;
    } else {
        break_off(WEIR_ERR_PROTOCOL, "not a hello");
    }
}

void Link::hear_reply() {
    Enclosures enclosed;
    if (!read_greeting(&enclosed)) return;
    if (greeting_.kind == Greeting::Kind::accepted) {
        start(&enclosed);
        stage_ = Stage::open;
        endpoint_.core().connected(owner_, greeting_.body.data(), greeting_.length);
    } else if (greeting_.kind == Greeting::Kind::refused) {
        note_answer();
        release();
        stage_ = Stage::stopped;
        endpoint_.core().refused(owner_, greeting_.body.data(), greeting_.length);
    } else {
        // A TCP dial to a free port of this host can meet itself.
        break_off(WEIR_ERR_UNREACHABLE, "no worker listens at " + describe_peer());
    }
}

void Link::accept(weir_owner* owner, const void* reply, size_t length) {
    endpoint_.keep_spare_descriptor();
    const Greeting greeting = Greeting::make(Greeting::Kind::accepted, reply, length);
    const std::vector<int> enclosed = enclose();
    std::vector<std::byte> answer(sizeof greeting);
    std::memcpy(answer.data(), &greeting, sizeof greeting);
    std::ranges::copy(postscript(), std::back_inserter(answer));
    // If the dialler has gone, the link opens all the same, and breaks as any other would.
    if (send_enclosing(socket(), answer.data(), answer.size(), enclosed) < 0 && errno == ETOOMANYREFS) {
        // The limit is on all of this user's processes together, and eases as diallers read their replies.
        fail(WEIR_AGAIN, "this user has more descriptors in transit than `ulimit -n`");
    }
    owner_ = owner;
    stage_ = Stage::open;
    endpoint_.settle_request();
    attempt([&] { start(nullptr); });
}

void Link::refuse(const void* reply, size_t length) {
    const Greeting greeting = Greeting::make(Greeting::Kind::refused, reply, length);
    send_enclosing(socket(), &greeting, sizeof greeting, {});
    endpoint_.settle_request();
    delete this;
}

void Link::close(bool graceful) {
    if (!graceful || stage_ != Stage::open) return finish();
    stage_ = Stage::draining;
    attempt([&] { drain(); });
    if (stage_ == Stage::draining) endpoint_.set_deadline(*this, now() + endpoint_.drain_time_);
}

void Link::finish() noexcept {
    release();
    if (is_out_of_reach()) {
        stage_ = Stage::closed;
        endpoint_.post_notice(*this);
    } else {
        stage_ = Stage::lingering;
        endpoint_.linger(*this);
    }
}

void Link::probe_at(Time time) { endpoint_.set_deadline(*this, time); }

void Link::expire() {
    deadline_ = never;
    if (stage_ == Stage::draining || stage_ == Stage::lingering) return finish();
    if (stage_ == Stage::connecting || stage_ == Stage::probing) return expire_connect();
    probe();
}

void Link::expire_connect() {
    follow_connect();  // the answer may have come while we were stopped
    if (stage_ != Stage::connecting && stage_ != Stage::probing) return;
    if (std::exchange(past_half_time_, true)) {
        return break_off(WEIR_ERR_UNREACHABLE,
                         describe_peer() + " gave no answer; check the route and any firewall");
    }
    if (probe_backlog()) stage_ = Stage::probing;
    const Time earliest = now() + std::min(dial_timeout_ / 2, late_probe_time);
    endpoint_.set_deadline(*this, std::max(dial_began_ + dial_timeout_, earliest));
}

void Link::release() noexcept {
    if (std::exchange(released_, true)) return;
    stop();
    hang_up();
    deadline_ = never;
}

void Link::break_off(weir_status status, std::string_view reason) noexcept {
    if (stage_ == Stage::draining) return finish();
    if (released_) return;
    failure_ = stage_ <= Stage::dialling ? judge_dial(status) : status;
    reason.copy(reason_.text, sizeof reason_.text - 1);
    release();
    stage_ = Stage::failed;
    if (owner_) endpoint_.post_notice(*this);
}

// Narrows the exception's status to those that broken() may give at this stage.
void Link::break_on_exception() noexcept {
    weir_reason reason;
    const weir_status status = explain_exception(reason);
    if (carrying()) return break_off(status == WEIR_ERR_PROTOCOL ? status : WEIR_ERR_PEER_LOST, reason.text);
    if (status == WEIR_ERR_NOT_FOUND) return break_off(status, reason.text);
    if (status == WEIR_ERR_LIMIT) endpoint_.core().out_of_descriptors(&endpoint_.core());
    // A shortage of our own says nothing of the peer.
    const bool passing = status == WEIR_AGAIN || status == WEIR_ERR_LIMIT || status == WEIR_ERR_NO_MEMORY;
    break_off(passing ? WEIR_AGAIN : WEIR_ERR_UNREACHABLE, reason.text);
}

}  // namespace weir::stream
