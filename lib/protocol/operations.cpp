#include "lib/protocol/operations.hpp"

#include "lib/base/best_effort.hpp"

namespace weir {
namespace {

// Quiet operations give the application nothing to wait for, so this many unstarted ones push back.
constexpr uint32_t quiet_backlog = 1024;

// But a peer that holds our messages may be waiting, through others, for one that we have yet to send. So
// while it takes none, the backlog may grow by a step each period, up to MAX_OPERATIONS.
constexpr uint32_t backlog_step = 16384;
constexpr int tick_bits = 24;  // of a nanosecond clock: about 17 ms
constexpr uint16_t stall_ticks = 500 * millisecond >> tick_bits;

// Far above what an honest peer's window of requests can cause.
constexpr uint16_t most_owed = 4096;

std::string_view usual_cause(weir_status status) {
    switch (status) {
        case WEIR_ERR_CANCELED: return "it was canceled";
        case WEIR_ERR_ACCESS: return "the target refused it: a wrong key, a missing right, or out of bounds";
        case WEIR_ERR_PARTIAL: return "its region was closed meanwhile, and a part may have been written";
        case WEIR_ERR_SYSTEM:
            return "the target has no memory behind a part of that range, as when a mapped file's disk is "
                   "full or the "
                   "file was cut short; the rest of a put may have been written";
        case WEIR_ERR_TIMEOUT: return "its deadline passed";
        case WEIR_ERR_PEER_LOST: return "a peer was lost before what it had been sent was seen to arrive";
        case WEIR_ERR_PEER_CLOSED: return "the peer is closing its worker";
        default: return weir_status_name(status);
    }
}

}  // namespace

Operations::Operations(const Settings& settings, Sessions& sessions, Names& names, RetentionBudget& retained,
                       Completions& completions, Losses& losses, Express& express, const Pace& pace,
                       std::function<void()> on_room)
    : gauge{.limit = static_cast<uint64_t>(settings.number("MAX_OPERATIONS"))},
      sessions_(sessions),
      names_(names),
      retained_(retained),
      completions_(completions),
      losses_(losses),
      express_(express),
      pace_(pace),
      on_room_(std::move(on_room)) {}

const char* kind_name(uint8_t kind) {
    constexpr const char* names[] = {"answer", "send", "receive", "put", "get", "atomic", "flush"};
    return names[kind];
}

bool Operations::admit(Peer* peer, uint32_t flags) {
    const uint64_t used = gauge.used + completions_.size();
    if (used < gauge.limit && !(flags & WEIR_QUIET)) [[likely]]
        return true;
    if (!(flags & WEIR_QUIET)) {
        fail(WEIR_ERR_LIMIT,
             "{} operations are under way or wait to be polled, of at most {}; poll, or raise "
             "WEIR_MAX_OPERATIONS",
             used, gauge.limit);
    }
    // Quiet ones leave room for the flush or receive that follows them, which cannot be told "again".
    const bool admitted = used < gauge.limit - gauge.limit / 8 && (!peer || admit_quiet(*peer));
    said_again_ |= !admitted;
    return admitted;
}

bool Operations::admit_quiet(Peer& peer) {
    if (peer.backlog < quiet_backlog + uint64_t{backlog_step} * peer.backlog_steps) return true;
    if (!peer.held) return false;
    const auto tick = static_cast<uint16_t>(now() >> tick_bits | 1);
    if (!peer.stalled_at) peer.stalled_at = tick;
    if (static_cast<uint16_t>(tick - peer.stalled_at) <= stall_ticks) return false;
    peer.stalled_at = 0;
    ++peer.backlog_steps;
    return true;
}

void Operations::offer_room() {
    if (std::exchange(said_again_, false)) on_room_();
}

Operation& Operations::open(uint8_t kind, Peer* peer, void* user, const weir_options& options,
                            Buffer buffer) {
    if (kind != Operation::internal && !reserve_) [[unlikely]] {
        pool_.stock();
        reserve_block_ = &blocks.take();
        reserve_ = &pool_.take_spare();
    }
    pool_.stock();
    Operation& operation = open_spare(kind, peer, user, options, pace_.clock());
    operation.buffer = std::move(buffer);
    gauge.peak = std::max(gauge.peak, gauge.used);
    try {
        if (options.flags & WEIR_INJECT) inject(operation);
        if (options.timeout_ms > 0) [[unlikely]]
            set_deadline(operation, now() + std::min<uint64_t>(options.timeout_ms, UINT32_MAX) * millisecond);
    } catch (const std::bad_alloc&) {
        release(operation);
        throw;
    }
    return operation;
}

Operation& Operations::open_copy(Peer& peer, Bytes payload) {
    auto copy = std::make_unique_for_overwrite<std::byte[]>(payload.size());
    std::copy(payload.begin(), payload.end(), copy.get());
    pool_.stock();
    Operation& operation = open_spare(WEIR_SEND, &peer, nullptr, {}, pace_.clock());
    adopt_copy(operation, std::move(copy), payload.size());
    return operation;
}

// The other half of the budget stays for what is on its way, to this peer and to others.
void Operations::complete_from_copy(Operation& send) noexcept {
    const size_t length = send.buffer.size();
    if (retained_.gauge.used + length > retained_.gauge.limit / 2) return;
    std::unique_ptr<std::byte[]> copy(new (std::nothrow) std::byte[length]);
    if (!copy || !completions_.try_reserve(1)) return;
    send.buffer.read(0, copy.get(), length);
    send.transfer.pledge.withdraw();
    complete(send, WEIR_OK, {}, 0);
    adopt_copy(send, std::move(copy), length);
}

void Operations::note_dropped_copy(Peer& peer) noexcept {
    express_.remove(peer.handle());
    losses_.on_dropped(peer);
}

void Operations::adopt_copy(Operation& send, std::unique_ptr<std::byte[]> copy, size_t length) noexcept {
    send.buffer = {copy.get(), length};
    send.transfer.copy = std::move(copy);
    --gauge.used;
    ++copies_;
    retained_.gauge.add(length);
}

[[gnu::noinline]] void Operations::inject(Operation& operation) {
    SmallBlock& block = *(operation.transfer.block = &blocks.take());
    operation.buffer.read(0, block.bytes, operation.buffer.size());
    operation.buffer = {block.bytes, operation.buffer.size()};
}

[[gnu::noinline]] void Operations::set_deadline(Operation& operation, Time deadline) {
    if (deadline == operation.transfer.deadline) return;
    if (deadline != never && spare_deadline_) {
        spare_deadline_.value() = {deadline, &operation};
        deadlines_.insert(std::exchange(spare_deadline_, {}));
    } else if (deadline != never) {
        deadlines_.emplace(deadline, &operation);
    }
    deadlines_.erase({std::exchange(operation.transfer.deadline, deadline), &operation});
}

Operation* Operations::take_overdue(Time time) {
    if (deadlines_.empty() || deadlines_.begin()->first > time) return nullptr;
    spare_deadline_ = deadlines_.extract(deadlines_.begin());
    Operation* operation = spare_deadline_.value().second;
    operation->transfer.deadline = never;
    return operation;
}

void Operations::assign(Operation& operation, Peer* peer) {
    if (operation.peer) --operation.peer->operations;
    operation.peer = peer;
    ++peer->operations;
}

[[gnu::noinline]] void Operations::submit(Operation& operation, Step step) {
    if (!operation.peer->unreported) [[likely]]
        return enqueue(operation, step);
    // The report of a lost session covers its puts, but that of one dropped message does not.
    if (!operation.peer->dropped) operation.peer->lost_puts = false;
    if (!best_effort([&] {
            const Error loss = losses_.take(*operation.peer);
            finish(operation, loss.status(), loss.what());
        }))
        finish(operation, WEIR_ERR_PEER_LOST);
}

void Operations::enqueue(Operation& operation, Step step, Operation* successor) {
    Peer& peer = *operation.peer;
    operation.step = step;
    if (step == Step::unsent) express_.remove(peer.handle());
    (step == Step::unsent ? peer.messages : peer.requests).insert_before(successor, operation);
    peer.backlog += (operation.flags & WEIR_QUIET) != 0;
    sessions_.wake(peer);
}

void Operations::dequeue(Operation& operation) {
    Peer& peer = *operation.peer;
    List<Operation>::remove(operation);
    operation.step = Step::ending;
    if (!(operation.flags & WEIR_QUIET)) return;
    peer.end_stall();
    if (--peer.backlog <= quiet_backlog / 2) offer_room();
}

[[gnu::noinline]] void Operations::stock_for_note() {
    if (!reserve_) return pool_.stock(), blocks.stock();
    if (best_effort([&] { pool_.stock(), blocks.stock(); })) return;
    pool_.give(*std::exchange(reserve_, nullptr));
    blocks.give(*reserve_block_);
}

Operation& Operations::note(Peer& peer, Bytes frame, Operation* successor) {
    Operation& operation = open_note(peer, frame.size(), successor);
    std::memcpy(operation.buffer.data(), frame.data(), frame.size());
    return operation;
}

Operation& Operations::open_note(Peer& peer, size_t length, Operation* successor) {
    if (!pool_.has_spare() || !blocks.has_spare()) [[unlikely]]
        stock_for_note();
    Operation& operation = open_spare(Operation::internal, &peer, nullptr, {}, pace_.clock());
    gauge.peak = std::max(gauge.peak, gauge.used);
    SmallBlock& block = *(operation.transfer.block = &blocks.take_spare());
    operation.buffer.point_at(block.bytes, length);
    operation.step = Step::noting;
    peer.control.insert_before(successor, operation);
    sessions_.wake(peer);
    return operation;
}

void Operations::count_as_answer(Operation& operation) {
    operation.transfer.owed = true;
    wire::require(++operation.peer->owed <= most_owed, "more requests than it may have outstanding");
}

Operation* Operations::find(uint64_t id, const Peer* peer) {
    Operation* operation = pool_.find(static_cast<uint32_t>(id));
    return operation && operation->id() == id && is_under_way(*operation) && operation->peer == peer
               ? operation
               : nullptr;
}

[[gnu::noinline, gnu::flatten]] void Operations::finish(Operation& operation, weir_status status,
                                                        std::string_view cause) noexcept {
    // Apart, or one wide load would test both fields, and wait for the store to `step` between them.
    const bool has_landed = status == WEIR_OK && operation.kind == WEIR_PUT;
    if (has_landed && (operation.flags & WEIR_WITH_DATA)) return go_on_as_send(operation);
    // A child may complete its parent too.
    if ((operation.is_visible() || operation.transfer.parent) && !completions_.try_reserve(2)) [[unlikely]] {
        List<Operation>::remove(operation);
        set_deadline(operation, never);
        operation.step = Step::ended;
        operation.plain = false;
        operation.transfer.verdict = status;
        return ended_.push_back(operation);
    }
    if (operation.transfer.parent) return end_child(operation, status, cause);
    complete(operation, status, cause, operation.flags & WEIR_MULTIPLE ? WEIR_NO_MESSAGE : 0);
    release(operation);
}

// It keeps its deadline, and gets a new id, since frames may still name it as it was.
void Operations::renew(Operation& operation) noexcept {
    const Time deadline = std::exchange(operation.transfer.deadline, never);
    tidy(operation);
    operation.transfer.deadline = deadline;
    ++operation.generation;
}

void Operations::unmatch(Operation& receive) noexcept {
    Buffer buffer = std::move(receive.buffer);
    renew(receive);
    receive.buffer = std::move(buffer);
    receive.step = Step::ending;
    receive.has_data = false;
    --std::exchange(receive.peer, nullptr)->operations;
}

[[gnu::noinline]] void Operations::go_on_as_send(Operation& put) noexcept {
    put.tag = WEIR_PUT_TAG | put.buffer.size();
    renew(put);
    put.kind = WEIR_SEND;
    put.flags |= WEIR_UNTAGGED | WEIR_INJECT | Operation::was_put;
    enqueue(put, Step::unsent);
}

void Operations::complete_ended() {
    while (!ended_.empty() && completions_.try_reserve(2)) {
        Operation& operation = *ended_.pop_front();
        operation.step = Step::ending;
        finish(operation, operation.transfer.verdict);
    }
}

// The parent is a receive into a WEIR_MULTIPLE buffer, or a flush of all peers.
[[gnu::noinline]] void Operations::end_child(Operation& child, weir_status status,
                                             std::string_view cause) noexcept {
    Operation& parent = *child.transfer.parent;
    const bool last = --parent.transfer.out == 0 && parent.step == Step::ending;
    const bool speaks_for_parent = last && child.kind == WEIR_RECEIVE && parent.transfer.verdict == WEIR_OK;
    complete(child, status, cause, speaks_for_parent ? 0 : WEIR_MORE);
    if (parent.kind == WEIR_FLUSH && status != WEIR_OK) {
        std::string why;
        best_effort([&] { why = fmt::format("{}: {}", names_.describe(*child.peer), cause); });
        complete(parent, status, why, 0);
        parent.kind = Operation::internal;
    }
    release(child);
    if (speaks_for_parent) {
        release(parent);
    } else if (last) {
        finish(parent, parent.transfer.verdict);
    }
}

void Operations::orphan(Operation& operation, weir_status status) {
    completions_.make_room();
    complete(operation, status, {}, 0);
    operation.kind = Operation::internal;
    operation.buffer = {};
    set_deadline(operation, never);
}

void Operations::complete(Operation& operation, weir_status status, std::string_view cause,
                          uint32_t flags) noexcept {
    const bool was_put = operation.flags & Operation::was_put;
    const uint8_t kind = was_put ? uint8_t{WEIR_PUT} : operation.kind;
    // A receiver that cancels has had its error.
    if (operation.transfer.copy && status != WEIR_OK && status != WEIR_ERR_CANCELED)
        operation.peer->broke_promise = true;
    if (!operation.is_visible() || (status == WEIR_OK && (operation.flags & WEIR_QUIET))) return;
    if (status == WEIR_OK && kind != WEIR_RECEIVE) {
        completions_.draft(static_cast<weir_kind>(kind), operation.user, operation.label,
                           operation.peer ? operation.peer->handle() : WEIR_ANY_PEER,
                           kind == WEIR_SEND ? operation.tag : 0,
                           was_put ? operation.tag - WEIR_PUT_TAG : operation.buffer.size());
        return completions_.publish();
    }
    if (status == WEIR_OK && flags == 0 && operation.length <= operation.buffer.size()) {
        completions_.draft_receipt(operation, *operation.peer, operation.tag, operation.length);
        if (operation.has_data) completions_.attach_data(operation.data);
        return completions_.publish();
    }
    complete_in_general(operation, kind, status, cause, flags);
}

[[gnu::noinline]] void Operations::complete_in_general(Operation& operation, uint8_t kind, weir_status status,
                                                       std::string_view cause, uint32_t flags) noexcept {
    const bool receive = kind == WEIR_RECEIVE;
    const bool matched =
        receive && !(flags & WEIR_NO_MESSAGE) && (status == WEIR_OK || operation.transfer.matched);
    const uint64_t size = operation.buffer.size();
    const uint64_t length = receive ? (matched ? operation.length : 0) : size;
    if (status == WEIR_OK && length > size) status = WEIR_ERR_TRUNCATED;
    const weir_completion completion{
        .user = operation.user,
        .status = status,
        .label = operation.label,
        .kind = kind,
        .flags = flags | (receive && operation.has_data ? WEIR_HAS_DATA : 0),
        .peer = operation.peer ? operation.peer->handle() : WEIR_ANY_PEER,
        .tag = kind <= WEIR_RECEIVE ? operation.tag : 0,
        .data = receive && operation.has_data ? operation.data : 0,
        .length = status == WEIR_OK || status == WEIR_ERR_TRUNCATED ? std::min(length, size) : 0,
        .full_length = receive ? length : 0,
        .buffer = receive ? operation.buffer.data() : nullptr};
    if (status == WEIR_OK) {
        completions_.add(completion);
        return;
    }
    if (operation.peer && status != WEIR_ERR_CANCELED && status != WEIR_AGAIN) ++operation.peer->tally.errors;
    std::string sentence;
    best_effort([&] {
        const std::string why =
            status == WEIR_ERR_TRUNCATED
                ? fmt::format("the message has {} bytes and the buffer only {}", length, size)
                : std::string(cause.empty() ? usual_cause(status) : cause);
        sentence =
            fmt::format("{} {} {} failed: {}", kind_name(kind), receive || kind == WEIR_GET ? "from" : "to",
                        operation.peer ? names_.describe(*operation.peer) : "any peer", why);
    });
    completions_.add_failure(completion, sentence);
}

void Operations::release(Operation& operation) noexcept {
    if (!operation.plain) [[unlikely]]
        tidy(operation);
    ++operation.generation;
    release_plain(operation);
}

void Operations::tidy(Operation& operation) noexcept {
    Transfer& transfer = operation.transfer;
    List<Operation>::remove(operation);
    if (transfer.deadline != never) set_deadline(operation, never);
    if (transfer.block) blocks.give(*transfer.block);
    if (transfer.copy) {
        ++gauge.used;
        --copies_;
        retained_.gauge.used -= operation.buffer.size();
    }
    if (transfer.readers) --*transfer.readers;
    if (transfer.owed) --operation.peer->owed;
    if (transfer.in_window) {
        --operation.peer->awaiting;
        if (!operation.peer->requests.empty()) sessions_.wake(*operation.peer);
    }
    std::destroy_at(&transfer);
    std::construct_at(&transfer);
    operation.buffer = {};
}

}  // namespace weir
