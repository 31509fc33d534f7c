#include "shmem/cold_link.hpp"

#include "shmem/endpoint.hpp"

namespace weir::shmem {
namespace {

constexpr Time wake_up_retry = 10 * millisecond;

}  // namespace

// Any neighbour can write to the inbox, so a bad record there says nothing of the peer.
ColdLink::ColdLink(Endpoint& endpoint, Descriptor socket)
    : stream::Link(endpoint, std::move(socket)),
      intake_(endpoint.core(), WEIR_ERR_PEER_LOST),
      endpoint_(endpoint) {
    max_frame = frame_limit;
    max_bulk = bulk_limit;
}

// ---- Beginning and end ----

void ColdLink::take_seat() {
    InboxReader& inbox = endpoint_.inbox_;
    if (own_.link == 0) own_ = {inbox.incarnation(), inbox.seat(*this)};
}

void ColdLink::leave_seat() noexcept {
    if (own_.link != 0) endpoint_.inbox_.unseat(std::exchange(own_.link, 0));
}

std::vector<int> ColdLink::enclose() {
    take_seat();
    return {endpoint_.inbox_.descriptor()};
}

void ColdLink::start(stream::Enclosures* enclosed) { enclosed ? meet(enclosed) : watch(); }

// The acceptor's introduction comes with its reply, and the dialler's before its first frame.
void ColdLink::meet(stream::Enclosures* with_reply) {
    stream::Enclosures own;
    stream::Enclosures& enclosed = with_reply ? *with_reply : own;
    const ssize_t got = stream::receive_enclosed(socket(), &peer_, sizeof peer_, enclosed);
    if (got < 0 && errno == EAGAIN && !with_reply) return;
    if (got != sizeof peer_) fail(WEIR_AGAIN, "{} hung up before the link was made", describe_peer());
    if (enclosed.truncated) fail_errno("receiving the peer's shared memory", EMFILE);
    peer_inbox_ = map<Inbox>(enclosed.descriptors[0]);
    writer_.emplace(*peer_inbox_, peer_.link, endpoint_.inbox_.incarnation());
    peer_memory_ = PeerMemory(peer_of(socket()).pid);
    take_seat();
    if (with_reply) endpoint_.answer(socket(), postscript());
    hang_up();
    if (!with_reply) wake();  // it may have asked for that before it could be reached
}

// A peer that misses the ring finds the empty seat when it next probes.
void ColdLink::stop() noexcept {
    leave_seat();
    Hook<Stalled>::unlink();
    if (!writer_) return;
    writer_->inbox().leavers.set(writer_->link());
    ring();
    writer_.reset();
    peer_inbox_.reset();
}

// What is in the inbox outlives this end's mapping.
void ColdLink::drain() {
    if (payload_left_ == 0) finish();
}

bool ColdLink::has_peer_left() const { return writer_ && (is_peer_gone_ || !writer_->is_seated()); }

// A knock takes a system call and may wake the peer, so it goes only to one that has shown no life.
void ColdLink::probe() {
    endpoint_.inbox_.sweep();
    if (!writer_) return;
    if (std::exchange(owes_wake_up_, false)) wake();
    if (std::exchange(has_heard_, false)) return;
    const uint64_t pulse = writer_->inbox().pulse.load(std::memory_order_relaxed);
    const bool has_run = std::exchange(last_pulse_, pulse) != pulse;
    if (!has_run)
        is_peer_gone_ |= endpoint_.inbox_.knocker().knock(peer_.incarnation) == Knocker::Answer::gone;
    if (has_peer_left()) endpoint_.inbox_.suspect(own_.link);
}

// ---- Receiving ----

void ColdLink::receive(Stamp stamp, const std::byte* body) {
    if (!writer_) [[unlikely]]
        meet();
    if (!writer_ || stage() != Stage::open)
        fail(WEIR_ERR_PEER_LOST, "a record came for a link that was not open");
    has_heard_ = true;
    if (stamp.kind == Stamp::Kind::frame && stamp.length > 0 && intake_.is_idle()) [[likely]]
        return endpoint_.core().received(owner(), body, stamp.length, 0);
    intake_.take(stamp, body, owner());
}

// ---- Sending ----

void* ColdLink::reserve(size_t length) {
    if (!writer_ || payload_left_ > 0) [[unlikely]]
        return nullptr;
    if (std::byte* body = writer_->reserve(length)) [[likely]]
        return body;
    room_wanted_ = length;
    endpoint_.stall(*this);
    return nullptr;
}

void ColdLink::publish(Stamp::Kind kind, size_t length) {
    writer_->publish(kind, length);
    ring();
}

void ColdLink::prefetch_owner() const {
    if (stage() == Stage::open) endpoint_.core().prefetch(owner());
}

// Programs go through their peers in the same order again and again.
void ColdLink::prefetch_followers() {
    const InboxReader& inbox = endpoint_.inbox_;
    const uint32_t before = std::exchange(endpoint_.last_cold_sender_, own_.link);
    if (before == own_.link) return;
    if (ColdLink* previous = inbox.link_named(before)) previous->follower_ = own_.link;
    const ColdLink* next = inbox.link_named(follower_);
    if (!next || !next->writer_) return;
    next->writer_->prefetch();
    next->prefetch_owner();
    if (const ColdLink* later = inbox.link_named(next->follower_)) later->prefetch();
}

// The exchange pairs with the fence in arm(): the reader sees the ring, or we see its nap.
void ColdLink::ring() {
    writer_->inbox().doorbell.any.exchange(1);
    wake();
}

// The nap is ended only after the knock, so that a writer that dies between the two keeps nobody else from
// knocking.
void ColdLink::wake() {
    if (!writer_) return;
    std::atomic<uint64_t>& shared = writer_->inbox().doorbell.nap;
    uint64_t nap = shared.load();
    if (nap == 0) [[likely]]
        return;
    ++endpoint_.wake_ups_sent_;
    if (endpoint_.inbox_.knocker().knock(peer_.incarnation) != Knocker::Answer::unknown) {
        shared.compare_exchange_strong(nap, 0);
    } else if (stage() == Stage::open) {
        owes_wake_up_ = true;
        probe_at(now() + wake_up_retry);
    }
}

weir_status ColdLink::send_bulk(const weir_bulk& bulk, int& copied) {
    void* body = reserve(heading_size(bulk));
    if (!body) return WEIR_AGAIN;
    write_heading(body, bulk);
    publish(Stamp::Kind::bulk, heading_size(bulk));
    payload_ = static_cast<const std::byte*>(bulk.payload);
    payload_left_ = bulk.length;
    token_ = bulk.token;
    push_payload();
    copied = payload_left_ == 0;
    if (!copied) endpoint_.stall(*this);
    return WEIR_OK;
}

bool ColdLink::push_payload() {
    size_t pieces = 0;
    for (; pieces < 4 * Inbox::blocks_per_link && payload_left_ > 0; ++pieces) {
        const size_t length = next_piece();
        std::byte* body = writer_->reserve(length);
        if (!body) break;
        std::memcpy(body, payload_, length);
        publish(Stamp::Kind::piece, length);
        payload_ += length;
        payload_left_ -= length;
    }
    return pieces > 0;
}

bool ColdLink::can_resume() const {
    return writer_->has_room(payload_left_ > 0 ? next_piece() : room_wanted_);
}

bool ColdLink::resume() {
    if (!can_resume()) return false;
    const bool had_payload = push_payload();
    if (payload_left_ > 0) return true;
    Hook<Stalled>::unlink();
    if (stage() == Stage::draining) {
        finish();
    } else if (had_payload) {
        endpoint_.core().done(owner(), token_);
    }
    return true;
}

}  // namespace weir::shmem
