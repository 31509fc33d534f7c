#include "verbs/link.hpp"

#include <algorithm>

#include "verbs/endpoint.hpp"

namespace weir::verbs {
namespace {

constexpr Time wait_period = 400 * millisecond;

}  // namespace

Link::Link(Endpoint& endpoint, const Path& path, uint64_t epoch)
    : weir_link{}, endpoint_(endpoint), core_(endpoint.core), path_(path), epoch_(epoch) {}

// ---- The handshake ----

void Link::dial(const weir_dial& dial, weir_owner* owner) {
    acquire(true);
    owner_ = owner;
    phase_ = Phase::dialling;
    const Time start = now();
    patience_ = dial.timeout_ms * millisecond;
    deadline_ = start + patience_;
    const Time last_pause = endpoint_.silent_peers.pause(path_.peer);
    backoff_ = endpoint_.pacer.dial_backoff(patience_, std::max(last_pause, endpoint_.courier.timeout()));
    write_greeting(Message::request, dial.hello, dial.hello_length);
    last_pause == 0 ? endpoint_.pacer.enqueue(*this) : endpoint_.pacer.enqueue_repeat(*this);
    endpoint_.pacer.advance(start);  // the caller may not poll for a while
}

void Link::keep_dialling(Time now) {
    if (now >= deadline_) {
        endpoint_.mailbox.forget_route(path_);
        endpoint_.device.collect_events();  // one may say why
        return fail(WEIR_ERR_UNREACHABLE,
                    "no answer to {} requests in {} ms: datagrams don't reach the peer, or it isn't "
                    "taking them; check the path",
                    backoff_.attempts(), patience_ / millisecond);
    }
    endpoint_.agenda.at(*this, deadline_);
    ask_when_due(now);
}

void Link::ask_when_due(Time now) {
    if (now < backoff_.next()) return endpoint_.agenda.at(*this, backoff_.next());
    backoff_.attempts() == 0 ? endpoint_.pacer.enqueue(*this) : endpoint_.pacer.enqueue_repeat(*this);
}

bool Link::ask(Time now) {
    if (phase_ != Phase::dialling) return false;
    if (backoff_.attempts() == 0) first_asked_ = now;
    endpoint_.counts.resends += backoff_.attempts() > 0;
    endpoint_.mailbox.send(path_, greeting_);
    endpoint_.agenda.at(*this, std::min(backoff_.note_attempt(now), deadline_));
    return true;
}

void Link::note_request(const Terms& terms) {
    peer_ = terms;
    endpoint_.agenda.at(*this, now() + wait_period);
}

// The dialler's repeats may not get into a crowded mailbox, and a dial that it has given up is accepted in
// vain.
void Link::keep_dialler_waiting(Time now) {
    if (peer_closed_) return;
    send(Message::wait);
    endpoint_.agenda.at(*this, now + wait_period);
}

void Link::accept(weir_owner* owner, const void* reply, size_t length) {
    if (peer_closed_) {
        owner_ = owner;
        phase_ = Phase::open;
        endpoint_.answered();
        return fail(WEIR_ERR_PEER_LOST, "the peer gave up its dial");
    }
    acquire(false);
    open();
    owner_ = owner;
    endpoint_.answered();
    write_greeting(Message::accept, reply, length);
    if (!is_joining()) answer_request();
}

void Link::answer_request() {
    if (requested() || is_joining()) return send(Message::wait);
    if (carrying()) endpoint_.mailbox.send(path_, greeting_);
}

void Link::refuse(const void* reply, size_t length) {
    write_greeting(Message::refuse, reply, length);
    if (!peer_closed_) endpoint_.mailbox.send(path_, greeting_);
    endpoint_.answered();
    endpoint_.remove(*this);
}

void Link::write_greeting(Message message, const void* greeting, size_t length) {
    greeting_.message = message;
    greeting_.epoch = other_end(epoch_);
    greeting_.greeting_length = std::min<size_t>(length, WEIR_MAX_GREETING);
    std::copy_n(static_cast<const uint8_t*>(greeting), greeting_.greeting_length, greeting_.greeting);
    if (message != Message::refuse) {
        greeting_.terms = {.max_frame = endpoint_.sizes.buffer,
                           .max_transfer = endpoint_.device.max_transfer(),
                           .reads_served = endpoint_.device.reads_served()};
        state_terms(greeting_.terms);
    }
}

void Link::open() {
    Asker::unlink();  // a repeat of the request may be waiting its turn
    join();
    phase_ = Phase::open;
}

void Link::send(Message message, const Binding& binding) {
    endpoint_.mailbox.send(path_, {.message = message, .epoch = other_end(epoch_), .binding = binding});
}

void Link::hear(const Datagram& datagram) {
    if (datagram.message == Message::closed) {
        peer_closed_ = true;
        if (phase_ == Phase::dialling) fail(WEIR_AGAIN, "the peer dropped the dial");
        if (carrying()) fail(WEIR_ERR_PEER_LOST, "the peer closed its end of the connection");
    } else if (datagram.message == Message::request) {
        answer_request();
    } else if (phase_ == Phase::dialling) {
        hear_answer(datagram);
    }
}

void Link::hear_answer(const Datagram& datagram) {
    // Only a repeat is told to wait, so that too shows that the first request had arrived.
    if (backoff_.attempts() == 1 || datagram.message == Message::wait)
        endpoint_.pacer.note_delay(now() - first_asked_);
    if (datagram.message == Message::wait) {
        deadline_ = now() + patience_;
    } else if (datagram.message == Message::refuse) {
        peer_closed_ = true;
        stop();
        core_.refused(owner_, datagram.greeting, datagram.greeting_length);
    } else if (datagram.message == Message::accept) {
        if (!sound(datagram.terms) || datagram.terms.carrier != greeting_.terms.carrier) {
            return fail(WEIR_ERR_UNREACHABLE,
                        "the peer's answer makes no sense; run the same weir at both ends");
        }
        peer_ = datagram.terms;
        weir_reason reason;
        if (const weir_status status = guarded(&reason, [&] { open(); }); status != WEIR_OK)
            return fail(status == WEIR_ERR_LIMIT ? status : WEIR_ERR_UNREACHABLE, "{}", reason.text);
        endpoint_.silent_peers.note(path_.peer, 0);
        end_dial();
        core_.connected(owner_, datagram.greeting, datagram.greeting_length);
    }
}

void Link::reject_frame(size_t length) {
    fail(WEIR_ERR_PROTOCOL, "it sent a frame of {} bytes, outside 1 to {}", length, max_frame);
}

// ---- The end ----

void Link::check_adapter() {
    if (endpoint_.cq.ruined() || endpoint_.device.has_failed())
        fail(WEIR_ERR_PEER_LOST, "the local adapter has failed; see dmesg");
}

void Link::record_failure(weir_status status, fmt::string_view cause, fmt::format_args args) {
    if (requested() || phase_ >= Phase::halting) return;
    if (status == WEIR_ERR_PROTOCOL) inbound_ = 0;
    failure_ = status;
    stop();
    weir_reason no_memory;  // the link breaks even so
    guarded(&no_memory, [&] {
        cause_ = fmt::format("on the path to {}: {}", endpoint_.device.port().describe(path_),
                             fmt::vformat(cause, args));
    });
}

void Link::close(bool graceful) {
    closing_ = true;
    inbound_ = 0;
    quick_limit_ = 0;
    if (graceful && phase_ == Phase::open) {
        phase_ = Phase::draining;
        deadline_ = now() + endpoint_.device.settings().peer_timeout;
    } else if (phase_ < Phase::halting) {
        stop();
    }
    endpoint_.agenda.soon(*this);
}

void Link::keep_draining(Time now) {
    drained_ = flush();
    if (drained_ || now >= deadline_) return stop();
    endpoint_.agenda.at(*this, now + 10 * millisecond);
}

void Link::stop() {
    if (phase_ == Phase::dialling) {
        const bool answered = peer_closed_ || sound(peer_);
        endpoint_.silent_peers.note(path_.peer, answered ? 0 : backoff_.pause());
        end_dial();
    }
    phase_ = Phase::halting;
    quick_limit_ = 0;
    halt();
    endpoint_.agenda.soon(*this);
}

void Link::conclude() {
    phase_ = Phase::ended;
    inbound_ = 0;
    if (!std::exchange(peer_closed_, true)) send(Message::closed);
    if (!closing_ && failure_ != WEIR_OK) core_.broken(owner_, failure_, cause_.c_str());
}

void Link::advance(Time now) noexcept {
    if (requested()) keep_dialler_waiting(now);
    if (phase_ == Phase::dialling) keep_dialling(now);
    if (carrying()) tend(now);
    if (phase_ == Phase::draining) keep_draining(now);
    if (phase_ == Phase::halting && halted(now)) conclude();
    if (phase_ == Phase::ended && closing_) {
        const weir_core& core = core_;
        weir_owner* owner = owner_;
        endpoint_.remove(*this);
        core.closed(owner);
    }
}

}  // namespace weir::verbs
