#include "tcp/link.hpp"

#include "tcp/backlog.hpp"
#include "tcp/endpoint.hpp"

namespace weir::tcp {

Link::Link(Endpoint& endpoint, Descriptor socket, const Routes::Choice& route)
    : stream::Link(endpoint, std::move(socket)), endpoint_(endpoint), route_(route), inbox_(endpoint.core()) {
    max_frame = frame_limit;
    max_bulk = bulk_limit;
}

uint32_t Link::rail() const { return endpoint_.rails().size() > 1 ? endpoint_.rail_of(socket()) : 0; }

bool Link::probe_backlog() { return begin_backlog_probe(socket(), peer()); }

void Link::note_answer() { endpoint_.routes_.note_answer(peer()); }

weir_status Link::judge_dial(weir_status status) noexcept { return endpoint_.routes_.judge(route_, status); }

void Link::start(stream::Enclosures*) {
    stop_pacing_if_local(socket());
    note_answer();
    unwatch();
    update_interest();
}

void Link::stop() noexcept {
    endpoint_.forget(*this);
    endpoint_.lender_.forget(socket());
    if (outbox_) endpoint_.recycle(std::move(outbox_));
    inbox_.drop_peeked(socket(), *endpoint_.read_buffer_);
    prepare_to_close(socket(), receipts_awaited_ > 0 || write_error_ != 0);
}

void Link::drain() {
    write();
    endpoint_.due_.include(*this);
}

// ---- Sending ----

// False while nothing can be sent: the link has failed, which the core will soon hear, or memory is short.
bool Link::hold_outbox() {
    if (!carrying() || write_error_ != 0) return false;
    if (!outbox_) outbox_ = endpoint_.take_outbox();
    endpoint_.due_.include(*this);
    return outbox_ != nullptr;
}

void* Link::reserve(size_t length) {
    if (!hold_outbox()) return nullptr;
    if (!outbox_->has_room(length)) dispatch(true);
    said_again_ = !outbox_ || !outbox_->has_room(length);
    return said_again_ ? nullptr : outbox_->next_frame();
}

void Link::commit(size_t length) {
    commit_more(length);
    dispatch(false);
    // So one outbox serves a round of sends to many peers.
    if (outbox_ && outbox_->empty()) endpoint_.recycle(std::move(outbox_));
}

weir_status Link::send_bulk(const weir_bulk& bulk, int& copied) {
    if (!hold_outbox()) return WEIR_AGAIN;
    said_again_ = !outbox_->has_room_for_bulk();
    if (said_again_) return WEIR_AGAIN;
    const bool lend = (bulk.flags & WEIR_BULK_LEND_PAGES) && bulk.length >= Lender::worthwhile &&
                      endpoint_.lender_.usable();
    receipts_awaited_ += lend;
    outbox_->add_bulk(bulk, lend);
    dispatch(outbox_->has_full_batch());
    copied = 0;
    return WEIR_OK;
}

// The first record since a poll leaves at once, for latency. The rest may share a call, for rate.
void Link::dispatch(bool is_full) {
    if (blocked_) return;
    Batching& batching = endpoint_.batching_;
    const bool is_follower = std::exchange(last_burst_, endpoint_.polls_) == endpoint_.polls_;
    followers_ = is_follower ? followers_ + 1 : 0;
    is_full |= followers_ % Batching::most_frames == Batching::most_frames - 1;
    if (is_full || !is_follower || !batching.is_on()) attempt([&] { write(); });
    if (is_full) {
        batching.note_flush();
    } else if (is_follower) {
        batching.note_follower();
    }
}

bool Link::write() {
    if (!outbox_ || !outbox_->has_unsent() || write_error_ != 0) return false;
    const uint64_t before = outbox_->bytes_written();
    const Outbox::Outcome outcome = outbox_->write(socket(), endpoint_.lender_);
    ++endpoint_.writes_;
    if (outcome == Outbox::Outcome::failed) give_up(errno);
    // The process may now exit, and the kernel would then discard what it has yet to deliver.
    inbox_.drop_peeked(socket(), *endpoint_.read_buffer_);
    set_blocked(outcome == Outbox::Outcome::blocked);
    return outbox_->bytes_written() != before;
}

void Link::queue_receipts() {
    for (; inbox_.receipts_owed > 0 && hold_outbox() && outbox_->has_room(0); --inbox_.receipts_owed) {
        outbox_->add({Prefix::Kind::receipt});
    }
}

[[gnu::noinline]] bool Link::send_and_retire() {
    queue_receipts();
    const bool hot = endpoint_.hot_.contains(*this);
    bool moved = (hot || !blocked_) && write();
    if (outbox_) {
        while (const std::optional<void*> token = outbox_->retire(inbox_.receipts_received)) {
            if (stage() == Stage::open) endpoint_.core().done(owner(), *token);
            moved = true;
        }
        if (outbox_->empty()) endpoint_.recycle(std::move(outbox_));
    }
    if (has_found_room()) {
        said_again_ = false;
        moved = true;
    }
    if (stage() == Stage::draining && !outbox_ && inbox_.receipts_owed == 0) {
        // The kernel would soon give up on a closed socket whose peer is stopped.
        if (await_departure(socket())) {
            finish();
            return true;
        }
        set_blocked(true);
    }
    if (!has_work() && !(hot && blocked_)) endpoint_.due_.remove(*this);
    return moved;
}

bool Link::has_found_room() const {
    return said_again_ && (!outbox_ || (!outbox_->has_unsent() && outbox_->has_room_for_bulk()));
}

bool Link::has_work() const {
    if (outbox_ && outbox_->can_retire(inbox_.receipts_received)) return true;
    if (blocked_ || write_error_ != 0) return false;
    return has_found_room() || inbox_.receipts_owed > 0 ||
           (outbox_ ? outbox_->has_unsent() : stage() == Stage::draining);
}

void Link::set_blocked(bool blocked) {
    if (blocked == blocked_) return;
    blocked_ = blocked;
    update_interest();
}

// A hot socket is in no epoll set, which spares each arrival a wake-up.
void Link::update_interest() {
    const uint32_t wanted = blocked_ ? EPOLLIN | EPOLLOUT : EPOLLIN;
    endpoint_.set_interest(*this, endpoint_.hot_.contains(*this) ? 0 : wanted);
}

// ---- Receiving ----

// The kernel may hold tens of megabytes, which must not keep the caller and the other links waiting.
bool Link::receive() {
    constexpr int reads_per_turn = 16;
    const uint64_t end = inbox_.bytes_read + (1 << 20);
    const uint64_t receipts_before = inbox_.receipts_received;
    Inbox::Outcome outcome = Inbox::Outcome::plenty;
    int reads = 0;
    for (; reads < reads_per_turn && inbox_.bytes_read < end && outcome == Inbox::Outcome::plenty; ++reads) {
        outcome = inbox_.read(socket(), *endpoint_.read_buffer_, stage() == Stage::open ? owner() : nullptr,
                              endpoint_.hot_.contains(*this));
    }
    if (outcome == Inbox::Outcome::nothing && reads == 1) return false;

    const uint64_t receipts = inbox_.receipts_received - receipts_before;
    if (receipts > receipts_awaited_)
        fail(WEIR_ERR_PROTOCOL, "{} acknowledged what was never sent", peer().text());
    receipts_awaited_ -= receipts;
    if (receipts > 0 || inbox_.receipts_owed > 0 || outcome == Inbox::Outcome::ended) send_and_retire();
    if (outcome == Inbox::Outcome::ended) ended(inbox_.error() != 0 ? inbox_.error() : write_error_);
    if (carrying() && (blocked_ || has_work())) endpoint_.due_.include(*this);
    return true;
}

[[gnu::noinline]] void Link::ended(int error) {
    if (error == 0 || error == ECONNRESET || error == EPIPE) {
        break_off(WEIR_ERR_PEER_LOST,
                  fmt::format("the connection to {} was {}", peer().text(), error == 0 ? "closed" : "reset"));
    } else if (!break_if_silent()) {
        break_off(WEIR_ERR_PEER_LOST,
                  fmt::format("the connection to {} failed: {}", peer().text(), describe_errno(error)));
    }
}

bool Link::break_if_silent() {
    const KeepAlive& keep_alive = endpoint_.options_.keep_alive;
    if (!silent_ && !Pulse::keep_alive_expired(socket(), keep_alive)) return false;
    break_off(WEIR_ERR_TIMEOUT,
              fmt::format("the host at {} has answered nothing for {} ms; it is down or cut off",
                          peer().text(), keep_alive.patience / millisecond));
    return true;
}

void Link::probe() {
    if ((stage() != Stage::open && stage() != Stage::dialling) || write_error_ != 0) return;
    // Nothing is lost with a link, so where another network may serve, this one is not waited for.
    constexpr Time hasty_patience = 900 * millisecond;
    KeepAlive keep_alive = endpoint_.options_.keep_alive;
    const bool is_hasty = stage() == Stage::open && keep_alive.patience > hasty_patience &&
                          endpoint_.routes_.has_spare_network();
    if (is_hasty) keep_alive.patience = hasty_patience;
    const Time deadline = pulse_.deadline(socket(), keep_alive);
    if (deadline > now()) return probe_at(deadline);
    silent_ = !is_hasty;
    endpoint_.routes_.note_silence(peer());
    if (stage() == Stage::open) return give_up(ETIMEDOUT);
    break_if_silent();
}

// What the peer sent before is still to be read. After the shutdown, reading is sure to come to an end.
void Link::give_up(int error) {
    write_error_ = error;
    shutdown(socket(), SHUT_RD);
}

}  // namespace weir::tcp
