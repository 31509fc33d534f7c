#include "verbs/link.hpp"

#include <algorithm>
#include <cstring>

#include "verbs/endpoint.hpp"

namespace weir::verbs {
namespace {

constexpr Time wait_period = 400 * millisecond;

}  // namespace

Link::Link(Endpoint& endpoint, const Path& path, uint64_t epoch, uint32_t index)
    : weir_link{},
      endpoint_(endpoint),
      core_(endpoint.core),
      pool_(endpoint.works),
      path_(path),
      epoch_(epoch),
      index_(index) {}

// ---- The handshake ----

void Link::dial(const weir_dial& dial, weir_owner* owner) {
    acquire(true);
    owner_ = owner;
    phase_ = Phase::dialling;
    const Time start = now();
    patience_ = dial.timeout_ms * millisecond;
    deadline_ = start + patience_;
    const Time last_pause = endpoint_.silent_peers.pause(path_.peer);
    backoff_ = endpoint_.pacer.dial_backoff(patience_, last_pause);
    write_greeting(Message::request, dial.hello, dial.hello_length);
    last_pause == 0 ? endpoint_.pacer.enqueue(*this) : endpoint_.pacer.enqueue_repeat(*this);
    endpoint_.pacer.advance(start);  // the caller may not poll for a while
}

void Link::keep_dialling(Time now) {
    if (now >= deadline_) {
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
    endpoint_.mailbox.send(path_, greeting_);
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
        greeting_.terms = {.index = index_,
                           .max_frame = endpoint_.sizes.buffer - header_,
                           .max_transfer = endpoint_.device.max_transfer(),
                           .reads_served = endpoint_.device.reads_served()};
        state_terms(greeting_.terms);
    }
}

void Link::open() {
    Asker::unlink();  // a repeat of the request may be waiting its turn
    max_rdma = std::min(peer_.max_transfer, endpoint_.device.max_transfer());
    max_frame = std::min<size_t>({peer_.max_frame, endpoint_.sizes.buffer - header_, max_rdma - header_});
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
        if (requested()) send(Message::wait);
        if (carrying()) endpoint_.mailbox.send(path_, greeting_);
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
        if (!sound(datagram.terms) || datagram.terms.xrc != greeting_.terms.xrc) {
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

// ---- Frames and transfers ----

// A stalled peer keeps what it holds, so no link may hold more of a scarce thing than is left.
Work* Link::prepare_work(bool with_buffer) {
    const bool greedy = pool_.scarce() && works_ >= pool_.left() && queue_->signals_due() > 0;
    if (!queue_->has_room() || pool_.left() == 0 || greedy ||
        (with_buffer && buffers_ >= pool_.buffers_left())) {
        ++endpoint_.counts.send_stalls;
        if ((works_ == 0 && pool_.left() == 0) || (with_buffer && buffers_ == 0 && pool_.buffers_left() == 0))
            endpoint_.starved_at = now();
        return nullptr;
    }
    Work& work = pool_.prepare();
    if (with_buffer) {
        pool_.lend_buffer(work);
        ++buffers_;
        work.send_flags = 0;
    }
    if (with_buffer || pool_.scarce()) work.send_flags |= IBV_SEND_SIGNALED;
    return &work;
}

void* Link::reserve_slowly(size_t length) {
    if (phase_ != Phase::open || !ready()) return nullptr;
    Work* work = prepare_work(length + header_ > queue_->inline_bytes());
    return work ? work->data() + header_ : nullptr;
}

weir_status Link::transfer(ibv_wr_opcode opcode, const weir_transfer& transfer) {
    if (phase_ != Phase::open || !ready()) return WEIR_AGAIN;
    const bool pooled = !transfer.registration && transfer.length > 0;
    const bool inlined = pooled && opcode == IBV_WR_RDMA_WRITE && transfer.length <= queue_->inline_bytes();
    if (!prepare_work(pooled && !inlined)) return WEIR_AGAIN;

    Work& work = take_work();
    work.opcode = opcode;
    work.send_flags = IBV_SEND_SIGNALED | (inlined ? IBV_SEND_INLINE : 0);
    work.num_sge = transfer.length > 0;  // to Mellanox adapters, a piece of length 0 is 2 GiB
    work.piece.length = transfer.length;
    work.wr.rdma = {transfer.remote_address, static_cast<uint32_t>(transfer.remote_key)};
    work.transfer = true;
    work.token = transfer.token;
    if (transfer.registration) {
        work.piece.addr = reinterpret_cast<uint64_t>(transfer.local);
        work.piece.lkey = static_cast<const Registration*>(transfer.registration)->region->lkey;
    } else if (pooled && opcode == IBV_WR_RDMA_WRITE) {
        std::memcpy(work.data(), transfer.local, transfer.length);
    } else if (pooled) {
        work.destination = transfer.local;
    }
    if (pooled) endpoint_.counts.pooled_bytes += transfer.length;
    post_labelled(work);
    return WEIR_OK;
}

void Link::post_labelled(Work& work) {
    label(work);
    queue_->post(work);
}

void Link::finish(Work& work) {
    if (work.transfer && !closing_) {
        if (work.destination) std::memcpy(work.destination, work.buffer, work.piece.length);
        core_.done(owner_, work.token);
    }
    discard(work);
}

void Link::discard(Work& work) {
    if (work.buffer) --buffers_;
    if (work.is_probe()) probing_ = false;
    pool_.give_back(work);
    if (--works_ == 0 && phase_ > Phase::open) endpoint_.agenda.soon(*this);
}

// Until its first frame, the dialler's queue pair may not be ready to acknowledge.
void Link::probe() {
    if (endpoint_.cq.ruined()) fail(WEIR_ERR_PEER_LOST, "the local adapter has failed; see dmesg");
    if (carrying()) yield_if_stalled(now());
    const bool acceptor = epoch_ & 1;
    if (carrying() && (heard_ || !acceptor || works_ > 0)) send_probe();
}

// A few stopped peers can hold the whole pool between them, and nothing is lost with their links.
void Link::yield_if_stalled(Time now) {
    const bool moved = std::exchange(completions_seen_, queue_->completions()) != queue_->completions();
    if (moved || works_ == 0 || stalled_since_ == 0) stalled_since_ = now;
    if (endpoint_.starved_at > stalled_since_ + endpoint_.device.settings().patience())
        fail(WEIR_ERR_PEER_LOST, "the peer takes no frames, and other connections need the send buffers");
}

// An empty write needs no receive buffer, so the adapter of a stopped process acknowledges it.
Work* Link::take_probe() {
    if (probing_ || !queue_->has_room() || pool_.left() == 0) return nullptr;
    probing_ = true;
    pool_.prepare();
    Work& work = take_work();
    work.opcode = IBV_WR_RDMA_WRITE;
    work.send_flags = IBV_SEND_SIGNALED;
    work.num_sge = 0;
    work.wr.rdma = {};
    return &work;
}

void Link::reject_frame(size_t length) {
    fail(WEIR_ERR_PROTOCOL, "it sent a frame of {} bytes, outside 1 to {}", length, max_frame);
}

// ---- The end ----

void Link::queue_failed(const Work* /*culprit*/, ibv_wc_status status) {
    fail(WEIR_ERR_PEER_LOST, "{}: {}", ibv_wc_status_str(status), explain(status));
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

// The probe's completion also covers the unsignalled frames before it.
void Link::keep_draining(Time now) {
    drained_ = works_ == 0;
    if (drained_ || now >= deadline_) return stop();
    endpoint_.agenda.at(*this, now + 10 * millisecond);
    send_probe();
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
