// What all links share: the handshake, and the way to closed().
#pragma once

#include <string>

#include "support/error.hpp"
#include "verbs/backoff.hpp"
#include "verbs/datagram.hpp"
#include "verbs/pacer.hpp"

namespace weir::verbs {

class Endpoint;

class Link : public weir_link, public Task, public Asker {
public:
    Link(Endpoint& endpoint, const Path& path, uint64_t epoch);

    static Link& of(weir_link* link) { return static_cast<Link&>(*link); }

    uint64_t epoch() const { return epoch_; }
    const Path& path() const { return path_; }
    virtual bool is_cold() const { return false; }
    bool requested() const { return phase_ == Phase::requested; }
    bool carrying() const { return phase_ == Phase::open || phase_ == Phase::draining; }
    bool known_to_peer() const { return !peer_closed_; }

    void dial(const weir_dial& dial, weir_owner* owner);
    void note_request(const Terms& terms);
    void accept(weir_owner* owner, const void* reply, size_t length);
    void refuse(const void* reply, size_t length);
    void close(bool graceful);
    virtual void probe() = 0;
    void check_adapter();
    virtual void hear(const Datagram& datagram);

    template <typename... Args>
    void fail(weir_status status, fmt::format_string<Args...> cause, const Args&... args) {
        record_failure(status, format_text(cause), fmt::make_format_args(args...));
    }

protected:
    // A link that ends always passes through `halting`. It then waits in `ended` for the core's close().
    enum class Phase { requested, dialling, open, draining, halting, ended };

    // Takes the queue pairs that the link needs, or fails and takes nothing.
    virtual void acquire(bool dialling) = 0;
    virtual void state_terms(Terms& terms) const = 0;
    virtual void join() = 0;                           // peer_ is known
    virtual bool is_joining() const { return false; }  // its end is not ready for the peer yet
    virtual void end_dial() = 0;
    // Sees that what was committed is delivered, and says whether it has been.
    virtual bool flush() = 0;
    virtual void tend(Time /*now*/) {}
    virtual void halt() = 0;
    virtual bool halted(Time now) = 0;

    bool ask(Time now) override;
    void ask_when_due(Time now);
    void answer_request();
    void send(Message message, const Binding& binding = {});
    bool is_acceptor() const { return epoch_ & 1; }

    void deliver(const std::byte* frame, size_t length) {
        if (length - 1 >= max_frame) [[unlikely]]
            return reject_frame(length);
        heard_ = true;
        core_.received(owner_, frame, length, 0);
    }

    Endpoint& endpoint_;
    const weir_core& core_;
    weir_owner* owner_ = nullptr;
    size_t quick_limit_ = 0;  // frames up to this go inline with no more ado
    uint32_t inbound_ = 0;    // nonzero while frames are wanted; for RC, the queue pair
    Terms peer_{};
    Backoff backoff_;        // of its question: the request, and later XRC's
    Time deadline_ = never;  // of the present phase
    Phase phase_ = Phase::requested;
    bool heard_ = false;        // a frame has come, so the peer's end is ready
    bool closing_ = false;      // the core has called close()
    bool drained_ = false;      // a graceful close has delivered everything
    bool peer_closed_ = false;  // or never opened

private:
    void advance(Time now) noexcept override;
    void keep_dialler_waiting(Time now);
    void keep_dialling(Time now);
    void keep_draining(Time now);
    void conclude();
    void hear_answer(const Datagram& datagram);
    void write_greeting(Message message, const void* greeting, size_t length);
    void open();
    void record_failure(weir_status status, fmt::string_view cause, fmt::format_args args);
    void stop();
    void reject_frame(size_t length);

    Path path_;
    uint64_t epoch_;
    Time first_asked_ = 0;
    Time patience_ = 0;
    weir_status failure_ = WEIR_OK;
    std::string cause_;
    Datagram greeting_;  // kept for repeating
};

}  // namespace weir::verbs
