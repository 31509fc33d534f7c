// A link that begins as a stream socket: its greeting and its end. A transport adds what lies between.
#pragma once

#include <sys/epoll.h>

#include <vector>

#include "support/clock.hpp"
#include "support/list.hpp"
#include "support/prefetch.hpp"
#include "support/stream/greeting.hpp"
#include "support/stream/watch.hpp"

namespace weir::stream {

class Endpoint;

// The endpoint owns its links, each in the list for its stage.
class Link : public weir_link, public Hook<Endpoint> {
public:
    enum class Stage : uint8_t {
        connecting,  // a dial that the peer's kernel has yet to accept
        probing,     // it has not, so the dial now asks only whether the peer's backlog is full
        dialling,    // the hello is sent
        stranger,    // an inbound socket, with no whole hello yet
        requested,   // the core is deciding
        open,
        draining,   // closed gracefully, with something left to deliver
        failed,     // broken() is due
        stopped,    // the core has been told, and will close it
        lingering,  // it has, but the peer may still be writing to our memory
        closed,     // closed() is due
    };

    Link(Endpoint& endpoint, Descriptor socket);
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    virtual ~Link() { Hook<Endpoint>::unlink(); }

    void accept(weir_owner* owner, const void* reply, size_t length);
    void refuse(const void* reply, size_t length);
    void close(bool graceful);
    virtual void probe() = 0;

    bool carrying() const { return stage_ == Stage::open || stage_ == Stage::draining; }
    // Stops the link now, and tells the core from the next poll.
    void break_off(weir_status status, std::string_view reason) noexcept;

    // Runs `work`, whose failure is this link's alone.
    template <typename Work>
    void attempt(Work&& work) noexcept {
        try {
            work();
        } catch (const std::exception&) {
            break_on_exception();
        }
    }

protected:
    // The acceptor's descriptors to send with its reply. They must stay open until start().
    virtual std::vector<int> enclose() { return {}; }
    // What follows its reply at once.
    virtual std::span<const std::byte> postscript() { return {}; }
    // The greetings are over. The dialler is given what the acceptor enclosed.
    virtual void start(Enclosures* enclosed) = 0;
    // Lets go of all but the socket, at any stage. Called once at most.
    virtual void stop() noexcept = 0;
    // After stop(): whether the peer can reach no memory through this link. It is asked until it says so.
    virtual bool is_out_of_reach() noexcept { return true; }
    // Delivers what was committed, and calls finish() when that is done.
    virtual void drain() = 0;
    // The socket is readable or has ended, between watch() and unwatch().
    virtual void hear() {}
    virtual std::string describe_peer() const = 0;

    // For sockets that cross a network.
    // Begins a connect that a full backlog would not drop, in place of the dial's own. False if it cannot.
    virtual bool probe_backlog() { return false; }
    // A worker has replied to the dial; or it has failed, and this gives the status for the core.
    virtual void note_answer() {}
    virtual weir_status judge_dial(weir_status status) noexcept { return status; }
    // After ECONNREFUSED: whether someone other than the peer's kernel said so.
    virtual bool refused_by_firewall() const { return false; }
    // After an error: breaks the link with WEIR_ERR_TIMEOUT, if the host's silence was the cause.
    virtual bool break_if_silent() { return false; }

    void finish() noexcept;
    void probe_at(Time time);
    void watch() { watch_.set(socket(), EPOLLIN); }
    void unwatch() { watch_.clear(); }
    // The link goes on without its socket.
    Descriptor take_socket() { return unwatch(), std::move(socket_); }
    void hang_up() { take_socket(); }
    int socket() const { return socket_.get(); }
    Stage stage() const { return stage_; }
    weir_owner* owner() const { return owner_; }
    void prefetch() const { prefetch_span(&owner_, &stage_ + 1); }

private:
    friend Endpoint;
    friend Watch<Link>;

    void ready(uint32_t events);
    void follow_connect();
    void fail_connect(int error);
    void send_hello();
    bool read_greeting(Enclosures* enclosed);
    void hear_hello();
    void hear_reply();
    void expire();
    void expire_connect();
    void release() noexcept;
    void break_on_exception() noexcept;

    Endpoint& endpoint_;
    weir_owner* owner_ = nullptr;
    Stage stage_ = Stage::stranger;
    Descriptor socket_;
    Watch<Link> watch_;
    Time deadline_ = never;
    Time dial_began_ = 0;
    Time dial_timeout_ = 0;
    bool past_half_time_ = false;
    bool released_ = false;
    Greeting greeting_{};
    size_t greeting_received_ = 0;
    weir_status failure_ = WEIR_OK;
    weir_reason reason_{};
};

}  // namespace weir::stream
