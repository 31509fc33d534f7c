#include "lib/protocol/operations.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

// Quiet operations give the application nothing to wait for, so this many unstarted ones push back.
constexpr uint32_t quiet_backlog = 1024;

// But a peer that holds our messages may be waiting, through others, for one that we have yet to send. So
// while it takes none, the backlog may grow by a step each period, up to MAX_OPERATIONS.
constexpr uint32_t backlog_step = 16384;
constexpr uint32_t stall_ms = 500;

// Far above what an honest peer's window of requests can cause.
constexpr uint16_t most_owed = 4096;

std::string_view usual_cause(weir_status status) {
    switch (status) {
        case WEIR_ERR_CANCELED: return "it was canceled";
        case WEIR_ERR_ACCESS: return "the target refused it: a wrong key, a missing right, or out of bounds";
        case WEIR_ERR_TIMEOUT: return "its deadline passed";
        case WEIR_ERR_PEER_CLOSED: return "the peer is closing its worker";
        default: return weir_status_name(status);
    }
}

}  // namespace

Operations::Operations(Worker& worker, uint64_t limit) : gauge{.limit = limit}, worker_(worker) {}

const char* kind_name(uint8_t kind) {
    constexpr const char* names[] = {"answer", "send", "receive", "put", "get", "atomic", "flush"};
    return names[kind];
}

bool Operations::admit(Peer* peer, uint32_t flags) {
    const uint64_t used = gauge.used + worker_.completions.size();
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
    if (peer.backlog < quiet_backlog + peer.backlog_extension) return true;
    if (!peer.held) return false;
    if (!peer.stalled_at) peer.stalled_at = worker_.milliseconds();
    if (worker_.milliseconds() - peer.stalled_at < stall_ms) return false;
    peer.stalled_at = 0;
    peer.backlog_extension += backlog_step;
    return true;
}

void Operations::offer_room() {
    if (std::exchange(said_again_, false)) worker_.sleep.offer_room();
}

Operation& Operations::open(uint8_t kind, Peer* peer, void* user, const weir_options& options) {
    if (!pool_.has_spare()) {
        Operation& fresh = pool_.grow();
        fresh.index = pool_.size() - 1;
        pool_.give(fresh);
        gauge.peak = pool_.size();
    }
    Operation& operation = open_spare(kind, peer, user, options, worker_.pace.clock());
    if (options.timeout_ms > 0) [[unlikely]] {
        set_deadline(operation, now() + std::min<uint64_t>(options.timeout_ms, UINT32_MAX) * millisecond);
    }
    return operation;
}

void Operations::inject(Operation& operation) {
    SmallBlock& block = *(operation.transfer.block = &blocks.take());
    operation.buffer.read(0, block.bytes, operation.buffer.size());
    operation.buffer = {block.bytes, operation.buffer.size()};
}

[[gnu::noinline]] void Operations::set_deadline(Operation& operation, Time deadline) {
    deadlines_.erase({operation.transfer.deadline, &operation});
    operation.transfer.deadline = deadline;
    if (deadline != never) deadlines_.emplace(deadline, &operation);
}

Operation* Operations::take_overdue(Time time) {
    if (due() > time) return nullptr;
    Operation* operation = deadlines_.begin()->second;
    set_deadline(*operation, never);
    return operation;
}

void Operations::assign(Operation& operation, Peer* peer) {
    if (operation.peer) --operation.peer->operations;
    operation.peer = peer;
    ++peer->operations;
}

void Operations::enqueue(Operation& operation, Step step) {
    Peer& peer = *operation.peer;
    if (peer.loss_unreported) return worker_.sessions.report_loss(operation);
    operation.step = step;
    if (step == Step::unsent) worker_.express.remove(peer.handle);
    (step == Step::unsent ? peer.messages : peer.requests).push_back(operation);
    peer.backlog += (operation.flags & WEIR_QUIET) != 0;
    worker_.connector.wake(peer);
}

void Operations::dequeue(Operation& operation) {
    Peer& peer = *operation.peer;
    List<Operation>::remove(operation);
    operation.step = Step::ending;
    if (!(operation.flags & WEIR_QUIET)) return;
    peer.stalled_at = 0;
    if (--peer.backlog > quiet_backlog / 2) return;
    peer.backlog_extension = 0;
    offer_room();
}

void Operations::note(Peer& peer, Bytes frame, bool is_answer) {
    Operation& operation = open_internal(peer);
    operation.buffer = {frame.data(), frame.size()};
    inject(operation);
    operation.step = Step::noting;
    peer.control.push_back(operation);
    worker_.connector.wake(peer);
    if (is_answer) count_as_answer(operation);
}

void Operations::count_as_answer(Operation& operation) {
    operation.transfer.owed = true;
    wire::require(++operation.peer->owed <= most_owed, "more requests than it may have outstanding");
}

Operation* Operations::find(uint64_t id, const Peer* peer) {
    const auto index = static_cast<uint32_t>(id);
    if (index >= pool_.size()) return nullptr;
    Operation& operation = pool_[index];
    return operation.id() == id && operation.step != Step::free && operation.peer == peer ? &operation
                                                                                          : nullptr;
}

[[gnu::noinline]] void Operations::finish(Operation& operation, weir_status status, std::string_view cause) {
    if (operation.transfer.parent) return end_child(operation, status, cause);
    complete(operation, status, cause, operation.flags & WEIR_MULTIPLE ? WEIR_NO_MESSAGE : 0);
    release(operation);
}

// The parent is a receive into a WEIR_MULTIPLE buffer, or a flush of all peers.
void Operations::end_child(Operation& child, weir_status status, std::string_view cause) {
    Operation& parent = *child.transfer.parent;
    const bool last = --parent.transfer.out == 0 && parent.step == Step::ending;
    const bool speaks_for_parent = last && child.kind == WEIR_RECEIVE && parent.transfer.verdict == WEIR_OK;
    complete(child, status, cause, speaks_for_parent ? 0 : WEIR_MORE);
    if (parent.kind == WEIR_FLUSH && status != WEIR_OK) {
        complete(parent, status, fmt::format("{}: {}", worker_.describe(*child.peer), cause), 0);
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
    complete(operation, status, {}, 0);
    operation.kind = Operation::internal;
    operation.buffer = {};
    set_deadline(operation, never);
}

void Operations::complete(Operation& operation, weir_status status, std::string_view cause, uint32_t flags) {
    const uint8_t kind = operation.kind;
    if (kind == Operation::internal || (status == WEIR_OK && (operation.flags & WEIR_QUIET))) return;
    const bool receive = kind == WEIR_RECEIVE;
    if (status == WEIR_OK && !receive) {
        worker_.completions.make_room();
        worker_.completions.draft(static_cast<weir_kind>(kind), operation.user, operation.label,
                                  operation.peer ? operation.peer->handle : WEIR_ANY_PEER,
                                  kind == WEIR_SEND ? operation.tag : 0, operation.buffer.size());
        return worker_.completions.publish();
    }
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
        .peer = operation.peer ? operation.peer->handle : WEIR_ANY_PEER,
        .tag = kind <= WEIR_RECEIVE ? operation.tag : 0,
        .data = receive && operation.has_data ? operation.data : 0,
        .length = status == WEIR_OK || status == WEIR_ERR_TRUNCATED ? std::min(length, size) : 0,
        .full_length = receive ? length : 0,
        .buffer = receive ? operation.buffer.data() : nullptr};
    if (status == WEIR_OK) {
        worker_.completions.add(completion);
        return;
    }
    const std::string why = status == WEIR_ERR_TRUNCATED
                                ? fmt::format("the message has {} bytes and the buffer only {}", length, size)
                                : std::string(cause.empty() ? usual_cause(status) : cause);
    const std::string sentence =
        fmt::format("{} {} {} failed: {}", kind_name(kind), receive || kind == WEIR_GET ? "from" : "to",
                    operation.peer ? worker_.describe(*operation.peer) : "any peer", why);
    if (!receive) worker_.note_undelivered(status, sentence);
    worker_.completions.add_failure(completion, sentence);
}

void Operations::release(Operation& operation) {
    if (!operation.plain) [[unlikely]]
        tidy(operation);
    ++operation.generation;
    release_plain(operation);
}

[[gnu::noinline]] void Operations::tidy(Operation& operation) {
    Transfer& transfer = operation.transfer;
    List<Operation>::remove(operation);
    if (transfer.deadline != never) set_deadline(operation, never);
    if (transfer.block) blocks.give(*transfer.block);
    if (transfer.region) --transfer.region->readers;
    if (transfer.owed) --operation.peer->owed;
    if (transfer.in_window) {
        --operation.peer->awaiting;
        if (!operation.peer->requests.empty()) worker_.connector.wake(*operation.peer);
    }
    transfer = {};
    operation.buffer = {};
}

}  // namespace weir
