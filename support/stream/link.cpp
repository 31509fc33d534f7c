#include "support/stream/link.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

#include "support/stream/endpoint.hpp"

namespace weir::stream {

Link::Link(Endpoint& endpoint, Descriptor socket)
    : weir_link{}, endpoint_(endpoint), socket_(std::move(socket)), watch_(endpoint.core(), *this) {}

void Link::ready(uint32_t) {
    if (stage_ == Stage::stranger) return endpoint_.hear_stranger(*this);
    attempt([&] {
        if (stage_ == Stage::connecting) return send_hello();
        if (stage_ == Stage::dialling) return hear_reply();
        hear();
    });
}

// A new socket's buffer is empty, so it takes a greeting whole or not at all.
void Link::send_hello() {
    if (send_enclosing(socket(), &greeting_, sizeof greeting_, {}) == sizeof greeting_) {
        stage_ = Stage::dialling;
        deadline_ = never;
        return watch_.set(socket(), EPOLLIN);
    }
    const int error = errno;
    if (error == EAGAIN) return watch_.set(socket(), EPOLLOUT);
    if (error == ECONNREFUSED) {
        return break_off(
            WEIR_ERR_NOT_FOUND,
            fmt::format("connecting to {}: {}; no worker listens there, or a firewall rejects the port",
                        describe_peer(), describe_errno(error)));
    }
    break_off(error == EPIPE || error == ECONNRESET ? WEIR_AGAIN : WEIR_ERR_UNREACHABLE,
              fmt::format("connecting to {}: {}", describe_peer(), describe_errno(error)));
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
    } else if (error != EAGAIN) {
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
    // If the dialler has gone, the link opens all the same, and breaks as any other would.
    if (send_enclosing(socket(), &greeting, sizeof greeting, enclose()) < 0 && errno == ETOOMANYREFS) {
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
    if (stage_ == Stage::draining) endpoint_.set_deadline(*this, endpoint_.drain_time_);
}

void Link::finish() noexcept {
    release();
    stage_ = Stage::closed;
    endpoint_.post_notice(*this);
}

void Link::expire() {
    if (stage_ == Stage::draining) return finish();
    break_off(WEIR_ERR_UNREACHABLE,
              fmt::format("{} gave no answer within WEIR_CONNECT_TIMEOUT; check the route and any firewall",
                          describe_peer()));
}

void Link::release() noexcept {
    if (!socket_) return;
    stop();
    watch_.clear();
    socket_ = {};
    deadline_ = never;
}

void Link::break_off(weir_status status, std::string_view reason) noexcept {
    if (stage_ == Stage::draining) return finish();
    if (!socket_) return;
    failure_ = status;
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
    break_off(status == WEIR_AGAIN || status == WEIR_ERR_LIMIT ? WEIR_AGAIN : WEIR_ERR_UNREACHABLE,
              reason.text);
}

}  // namespace weir::stream
