#include "lib/rma/initiator.hpp"

#include "lib/base/best_effort.hpp"
#include "lib/rma/atomics.hpp"

namespace weir {
namespace {

constexpr uint8_t request_window = 128;  // bounds what a target holds for us
constexpr size_t most_leases = 32;

auto find_lease(std::vector<HeldLease>& leases, uint64_t key) {
    return std::find_if(leases.begin(), leases.end(),
                        [&](const wire::Lease& lease) { return lease.key == key; });
}

bool covers(const wire::Lease& lease, const Operation& operation) {
    const uint32_t right = operation.kind == WEIR_PUT ? WEIR_ACCESS_WRITE : WEIR_ACCESS_READ;
    return (lease.head.code & right) &&
           within(lease.base, lease.length, operation.offset(), operation.buffer.size());
}

// Or a part of one, for one peer.
bool is_flush(const Operation& operation) {
    return operation.kind == WEIR_FLUSH || operation.kind == Operation::internal;
}

wire::Atomic atomic_frame(const Operation& operation) {
    const uint8_t flags = (operation.buffer.data() ? wire::Atomic::fetch : 0) |
                          (operation.flags & WEIR_GUARDED ? wire::Atomic::guarded : 0) |
                          (operation.flags & WEIR_UNALIGNED ? wire::Atomic::unaligned : 0);
    return {.head = {.flags = flags},
            .op = operation.transfer.atomic_op,
            .type = operation.transfer.atomic_type,
            .operation = operation.id(),
            .key = operation.key(),
            .offset = operation.offset(),
            .operand = operation.data,
            .compare = operation.transfer.compare};
}

std::string_view explain(wire::Refusal refusal) {
    switch (refusal) {
        case wire::Refusal::unknown_key: return "the region key names no open region there";
        case wire::Refusal::no_right: return "the region was not opened for this kind of access";
        case wire::Refusal::out_of_bounds: return "the access is outside the region's bounds";
        case wire::Refusal::misaligned: return "the value is not aligned to its size";
        default: return "the target refused it";
    }
}

}  // namespace

// ---- Posting ----

// Null for "again".
Operation* Initiator::open(weir_kind kind, Peer& peer, uint64_t key, uint64_t offset, Buffer buffer,
                           void* user, const weir_options& options) {
    if (!operations_.admit(&peer, options.flags)) return nullptr;
    Operation& operation = operations_.open(kind, &peer, user, options, std::move(buffer));
    operation.tag = key;
    operation.ignore = offset;
    return &operation;
}

weir_status Initiator::access(weir_kind kind, Peer& peer, uint64_t key, uint64_t offset, Buffer buffer,
                              void* user, const weir_options& options) {
    Operation* operation = open(kind, peer, key, offset, std::move(buffer), user, options);
    if (!operation) return WEIR_AGAIN;
    operation->data = options.data;
    submit(*operation);
    return WEIR_OK;
}

weir_status Initiator::atomic(Peer& peer, uint64_t key, uint64_t offset, const weir_atomic_args& args,
                              void* user, const weir_options& options) {
    if (const char* fault = atomic_fault(args.op, args.type)) fail(WEIR_ERR_INVALID, "{}", fault);
    const bool compares = args.op == WEIR_ATOMIC_COMPARE_SWAP;
    const bool loads = args.op == WEIR_ATOMIC_LOAD;
    if ((!loads && !args.operand) || (compares && !args.compare) || (loads && !args.fetched)) {
        fail(WEIR_ERR_INVALID, "the atomic lacks its `operand`, `compare` or `fetched`");
    }
    const size_t size = size_of(args.type);
    Operation* operation = open(WEIR_ATOMIC, peer, key, offset, {args.fetched, size}, user, options);
    if (!operation) return WEIR_AGAIN;
    operation->transfer.atomic_op = args.op;
    operation->transfer.atomic_type = args.type;
    operation->data = 0;
    if (!loads) copy_bytes(reinterpret_cast<std::byte*>(&operation->data), args.operand, size);
    if (compares) std::memcpy(&operation->transfer.compare, args.compare, size);
    submit(*operation);
    return WEIR_OK;
}

// One that is a single frame, with nothing ahead of it, needs no turn in its link's round.
void Initiator::submit(Operation& operation) {
    Peer& peer = *operation.peer;
    RmaChannel* link = peer.link() ? &RmaChannel::of(*peer.link()) : nullptr;
    const bool is_first = link && link->is_flowing() && !link->is_ready() && !peer.unreported &&
                          peer.requests.empty() && peer.streams.empty() && peer.awaiting < request_window;
    if (is_first && send_whole(*link, operation)) return link->note_use(pace_.polls());
    operations_.submit(operation, Step::unstarted);
}

bool Initiator::send_whole(RmaChannel& link, Operation& operation) {
    if (operation.kind == WEIR_ATOMIC) {
        if (link.post(atomic_frame(operation)) == Flow::blocked) return false;
    } else if (link.max_rdma() ||
               (operation.kind == WEIR_PUT && !Transfers::fits_frame(link, operation, sizeof(wire::Put))) ||
               !send_frame(link, operation)) {
        return false;
    }
    enter_window(link, operation, operation.kind == WEIR_GET ? Step::receiving : Step::awaiting);
    return true;
}

bool Initiator::has_unflushed_link(const Peer& peer) {
    return peer.link() && RmaChannel::of(*peer.link()).initiator.unflushed_;
}

bool Initiator::is_unsettled(const Peer& peer) {
    return peer.unflushed || !peer.requests.empty() || peer.awaiting > 0 || has_unflushed_link(peer);
}

weir_status Initiator::flush(Peer* peer, void* user, const weir_options& options) {
    if (!operations_.admit(peer, options.flags)) return WEIR_AGAIN;
    Operation& whole = operations_.open(WEIR_FLUSH, peer, user, options);
    if (!peer) {
        flush_all(whole);
    } else if (!peer->unreported && (peer->lost_puts || (peer->refused_put && !is_unsettled(*peer)))) {
        report_failed_puts(whole);
    } else if (peer->unreported || is_unsettled(*peer)) {
        operations_.submit(whole, Step::unstarted);
    } else {
        operations_.finish(whole);
    }
    return WEIR_OK;
}

void Initiator::report_failed_puts(Operation& flush) {
    Peer& peer = *flush.peer;
    const bool were_lost = peer.lost_puts;
    peer.lost_puts = peer.refused_put = false;
    were_lost
        ? operations_.finish(flush, WEIR_ERR_PEER_LOST, "it was lost before earlier puts were seen to land")
        : operations_.finish(flush, WEIR_ERR_ACCESS,
                             "it refused an earlier quiet put, whose completion says why");
}

void Initiator::flush_all(Operation& whole) {
    try {
        peers_.states().for_each([&](Session& session) {
            Peer& peer = Peer::of(session);
            if (peer.lost_puts) whole.transfer.verdict = WEIR_ERR_PEER_LOST;
            peer.lost_puts = false;
            if (!is_unsettled(peer)) {
                if (peer.refused_put && whole.transfer.verdict == WEIR_OK)
                    whole.transfer.verdict = WEIR_ERR_ACCESS;
                peer.refused_put = false;
                return;
            }
            Operation& part = operations_.open_internal(peer);
            part.transfer.parent = &whole;
            ++whole.transfer.out;
            operations_.enqueue(part, Step::unstarted);
        });
    } catch (const std::bad_alloc&) {
        whole.transfer.verdict = WEIR_ERR_NO_MEMORY;
    }
    if (whole.transfer.out == 0) operations_.finish(whole, whole.transfer.verdict);
}

// ---- Starting ----

bool Initiator::can_start(Peer& peer) {
    const Operation* next = peer.requests.first();
    if (!next) return false;
    return is_flush(*next) ? peer.awaiting == 0 : peer.awaiting < request_window;
}

Flow Initiator::start_next(RmaChannel& link) {
    if (!can_start(link.peer())) return Flow::idle;
    Operation& operation = link.peer().requests.front();
    if (is_flush(operation)) return start_flush(link, operation);
    if (operation.kind != WEIR_ATOMIC) return start_access(link, operation);
    return request(link, operation, bytes_of(atomic_frame(operation)));
}

Flow Initiator::request(RmaChannel& link, Operation& operation, Bytes frame) {
    if (link.post(frame) == Flow::blocked) return Flow::blocked;
    begin(link, operation, Step::awaiting);
    return Flow::moved;
}

void Initiator::begin(RmaChannel& link, Operation& operation, Step step) {
    operations_.dequeue(operation);
    enter_window(link, operation, step);
}

void Initiator::enter_window(RmaChannel& link, Operation& operation, Step step) {
    operation.step = step;
    operation.transfer.in_window = true;
    ++link.peer().awaiting;
    if (is_flush(operation)) {
        // The other puts are made visible before it tells of that one.
        if (link.peer().refused_put) operation.transfer.verdict = WEIR_ERR_ACCESS;
        link.peer().refused_put = false;
        return;
    }
    link.count_use();
    link.count_payload(operation.buffer.size());
    link.rail().counters.rma_operations += 1;
    link.rail().counters.rma_bytes += operation.buffer.size();
    Tally& tally = link.peer().tally;
    (operation.kind == WEIR_GET ? tally.bytes_received : tally.bytes_sent) += operation.buffer.size();
}

// All earlier requests have ended. Those that went as frames are visible; RDMA writes may not be yet.
Flow Initiator::start_flush(RmaChannel& link, Operation& flush) {
    AsInitiator& own = link.initiator;
    if (link.peer().lost_puts || (link.peer().refused_put && !own.unflushed_)) {
        operations_.dequeue(flush);
        report_failed_puts(flush);
        return Flow::moved;
    }
    if (own.unflushed_) {
        const auto lease = std::find_if(own.leases_.begin(), own.leases_.end(),
                                        [](const wire::Lease& each) { return each.head.code != 0; });
        // With every lease revoked, a frame serves as well.
        if (lease == own.leases_.end()) {
            const Flow flow = request(link, flush, bytes_of(wire::Fence{.operation = flush.id()}));
            own.unflushed_ = flow == Flow::blocked;
            return flow;
        }
        if (read_back(link, flush, *lease) == Flow::blocked) return Flow::blocked;
    }
    begin(link, flush, Step::ending);
    transfers_.end(flush);
    return Flow::moved;
}

Flow Initiator::read_back(RmaChannel& link, Operation& operation, const wire::Lease& lease) {
    const size_t length = lease.head.code & WEIR_ACCESS_READ ? 1 : 0;
    const Flow flow = transfers_.read_back(link, operation, {lease.address, lease.remote_key}, length);
    link.initiator.unflushed_ &= flow == Flow::blocked;
    return flow;
}

Flow Initiator::start_access(RmaChannel& link, Operation& operation) {
    AsInitiator& own = link.initiator;
    const auto lease = find_lease(own.leases_, operation.key());
    // One has no keys for stripes that have opened since.
    const bool lacks_lease =
        lease == own.leases_.end() || (lease->keys.stripes_opened != link.stripes_opened() &&
                                       operation.buffer.size() >= Striping::least_load);
    // A connection that is draining may never answer, and frames need no lease.
    if (link.max_rdma() && link.state() == Link::State::open && lacks_lease) {
        if (own.lease_asked_) return Flow::idle;
        if (link.tell(wire::AskLease{.key = operation.key()}) == Flow::blocked) return Flow::blocked;
        own.lease_asked_ = true;
        own.stripes_opened_ = link.stripes_opened();
        return Flow::moved;
    }
    begin(link, operation, Step::accessing);
    link.peer().streams.push_back(operation);
    return link.peer().streams.first() == &operation ? proceed(link, operation) : Flow::moved;
}

// ---- Moving ----

Flow Initiator::proceed(RmaChannel& link, Operation& operation) {
    // Its read was cut off by a break, and this connection's opening has shown as much as that would have.
    if (is_flush(operation)) {
        transfers_.end(operation);
        return Flow::moved;
    }
    std::vector<HeldLease>& leases = link.initiator.leases_;
    const auto lease = find_lease(leases, operation.key());
    Transfer& transfer = operation.transfer;
    if (lease != leases.end()) {
        const bool is_same = !transfer.is_leased || (transfer.remote_address == lease->address &&
                                                     transfer.remote_key == lease->remote_key);
        if (!transfer.sent_data && is_same && operation.buffer.size() > 0 && covers(*lease, operation))
            return proceed_by_rdma(link, operation, *lease);
        if (lease->head.flags & wire::Lease::unknown_key) leases.erase(lease);  // it may be opened later
    }
    // It turns to frames only once its RDMA is done, so that a break leaves no gap behind them.
    if (!transfer.sent_data && transfer.out > 0) {
        List<Operation>::remove(operation);
        return Flow::moved;
    }
    if (operation.kind == WEIR_PUT && !transfer.sent_data && proceed_by_slices(link, operation))
        return Flow::moved;
    // And from its start, since the key may be another region's by now.
    if (std::exchange(transfer.is_leased, false)) transfer.done = transfer.region = 0;
    return proceed_by_frames(link, operation);
}

// One that is refused goes again as frames, for the target to say why.
bool Initiator::proceed_by_slices(RmaChannel& link, Operation& put) {
    Transfer& transfer = put.transfer;
    if (transfer.is_leased && transfer.region == 0) return false;
    const uint64_t remaining = put.buffer.size() - transfer.done;
    if (transfer.is_leased && remaining == 0) {
        note_usage(link, put);  // only this side knows which slices were repeats
        link.initiator.usage_due_ = true;
        return transfers_.end(put), true;
    }
    const wire::Slice heading{{.flags = wire::Slice::of_put}, put.key(), put.offset(), put.buffer.size()};
    if (put.buffer.is_vector() || !striping_.suits(link, put.buffer.size()) ||
        striping_.start_slices(link, put, remaining, heading) == 0)
        return false;
    return transfer.is_leased = true;
}

Flow Initiator::proceed_by_rdma(RmaChannel& link, Operation& operation, const HeldLease& lease) {
    Transfer& transfer = operation.transfer;
    const bool is_put = operation.kind == WEIR_PUT;
    const uint64_t done = transfer.done;
    const uint64_t remaining = operation.buffer.size() - done;
    if (remaining == 0) {  // a put that must be visible
        if (read_back(link, operation, lease) == Flow::blocked) return Flow::blocked;
        transfers_.end(operation);
        return Flow::moved;
    }
    const Remote remote{lease.address + (operation.offset() - lease.base) + done, lease.remote_key};
    const Direction direction = is_put ? Direction::write : Direction::read;
    size_t length = striping_.suits(link, remaining)
                        ? striping_.start_rdma(link, operation, remaining, direction, remote.address,
                                               lease.keys, lease.head.code & WEIR_ACCESS_READ)
                        : 0;
    if (length == 0) {
        length = transfers_.pin(link, operation, remaining, is_put ? 0 : WEIR_REGISTER_LOCAL_WRITE);
        if (length == 0) length = std::min(operation.buffer.piece(done).size(), link.max_frame());
        if (transfers_.start_rdma(link, operation, direction, remote, length) == Flow::blocked)
            return Flow::blocked;
    }
    if (done == 0) link.count_unseen_use(operation.buffer.size());
    note_usage(link, operation);
    const bool must_be_visible = is_put && (operation.flags & (WEIR_DELIVERED | WEIR_WITH_DATA));
    link.initiator.unflushed_ |= is_put && !must_be_visible;  // such a put reads back before it completes
    transfer.wrote |= is_put;
    transfer.is_leased = true;
    transfer.remote_address = lease.address;
    transfer.remote_key = lease.remote_key;
    if (transfer.pin_in_use) List<Operation>::remove(operation);

    if (length == remaining && !must_be_visible) transfers_.end(operation);
    return Flow::moved;
}

// The request of a get, or the next piece of a put. False if the link is full.
bool Initiator::send_frame(RmaChannel& link, Operation& operation) {
    Transfer& transfer = operation.transfer;
    const uint64_t length = operation.buffer.size();
    const uint64_t remaining = length - transfer.done;
    const uint8_t flags = transfer.in_usage ? wire::in_usage : 0;
    if (operation.kind == WEIR_GET) {
        const wire::Get get{
            {.flags = flags}, operation.id(), operation.key(), operation.offset() + transfer.done, remaining};
        if (link.post(get) == Flow::blocked) return false;
        transfer.cleared = length;
        transfer.last_clearance = true;
    } else {
        const wire::Put put{{.flags = flags},   operation.id(), operation.key(),
                            operation.offset(), length,         transfer.done};
        if (!transfers_.send_piece(link, operation, put, remaining, false)) return false;
        transfer.sent_data = true;
    }
    return true;
}

Flow Initiator::proceed_by_frames(RmaChannel& link, Operation& operation) {
    if (!send_frame(link, operation)) return Flow::blocked;
    if (operation.kind != WEIR_GET && operation.transfer.done < operation.buffer.size()) return Flow::moved;
    List<Operation>::remove(operation);
    operation.step = operation.kind == WEIR_GET ? Step::receiving : Step::awaiting;
    return Flow::moved;
}

// ---- Telling the target ----

void Initiator::note_usage(RmaChannel& link, Operation& operation) {
    if (std::exchange(operation.transfer.in_usage, true)) return;
    std::vector<wire::Usage>& usage = link.initiator.usage_;
    auto own = std::ranges::find(usage, operation.key(), &wire::Usage::key);
    if (own == usage.end() && !best_effort([&] { own = usage.insert(own, {.key = operation.key()}); }))
        return;
    ++(operation.kind == WEIR_PUT ? own->puts : own->gets);
    (operation.kind == WEIR_PUT ? own->bytes_written : own->bytes_read) += operation.buffer.size();
    link.initiator.usage_due_ |= usage.size() >= most_leases;
    has_usage_ = true;
}

void Initiator::call_for_usage() {
    if (!std::exchange(has_usage_, false)) return;
    peers_.states().for_each([&](Session& session) {
        RmaChannel* link = session.link() ? &RmaChannel::of(*session.link()) : nullptr;
        if (!link || link->initiator.usage_.empty()) return;
        link->initiator.usage_due_ = true;
        sessions_.wake(*link);
    });
}

Flow Initiator::send_usage(RmaChannel& link) {
    AsInitiator& own = link.initiator;
    if (link.post(own.usage_.back()) == Flow::blocked) return Flow::blocked;
    own.usage_.pop_back();
    own.usage_due_ = !own.usage_.empty();
    return Flow::moved;
}

// ---- Answers ----

void Initiator::on_result(RmaChannel& link, const wire::Result& result) {
    Operation* const operation = operations_.find(result.operation, &link.peer());
    if (!operation || operation->step == Step::ending) return;  // it ended early
    Transfer& transfer = operation->transfer;
    const auto refusal = static_cast<wire::Refusal>(result.head.code);
    const bool refused = refusal != wire::Refusal::none;
    const bool get_is_over = operation->step == Step::receiving && transfer.in_window &&
                             (refused || transfer.cleared - transfer.done <= sizeof result.value);
    const bool put_is_refused = operation->step == Step::accessing && transfer.sent_data && refused;
    wire::require(operation->step == Step::awaiting || get_is_over || put_is_refused,
                  "a result that nobody had asked for");
    if (refusal == wire::Refusal::guarded && (operation->flags & WEIR_GUARDED))
        return operations_.finish(*operation, WEIR_AGAIN, "the region's guard is up");
    link.peer().refused_put |= refused && operation->kind == WEIR_PUT && (operation->flags & WEIR_QUIET);
    if (refusal == wire::Refusal::no_storage) {
        transfer.verdict = WEIR_ERR_SYSTEM;
    } else if (refused) {
        const bool is_partial = operation->kind == WEIR_PUT && (result.value > 0 || transfer.wrote);

        transfer.verdict = is_partial ? WEIR_ERR_PARTIAL : WEIR_ERR_ACCESS;
        if (transfer.out == 0 && !is_partial)
            return operations_.finish(*operation, WEIR_ERR_ACCESS, explain(refusal));
    } else if (operation->kind == WEIR_ATOMIC && operation->buffer.data()) {
        copy_bytes(operation->buffer.data(), &result.value, operation->buffer.size());
    } else if (operation->kind == WEIR_GET) {
        operation->buffer.write(transfer.done, bytes_of(result.value).data(),
                                transfer.cleared - transfer.done);
    }
    // A flush that waits for this alone has nothing to send.
    Peer& peer = link.peer();
    Operation* flush = peer.awaiting == 1 && transfer.out == 0 ? peer.requests.first() : nullptr;
    if (!flush || !is_flush(*flush) || peer.lost_puts || peer.refused_put || link.initiator.unflushed_)
        return transfers_.end(*operation);
    operations_.dequeue(*flush);
    transfers_.end(*operation);
    operations_.finish(*flush);
}

void Initiator::on_lease(RmaChannel& link, const wire::Lease& lease) {
    AsInitiator& own = link.initiator;
    wire::require(std::exchange(own.lease_asked_, false), "a lease that nobody had asked for");
    const std::optional<wire::Keys> keys = Striping::take_keys(link);
    std::erase_if(own.leases_, [&](const wire::Lease& older) { return older.key == lease.key; });
    if (own.leases_.size() == most_leases) own.leases_.erase(own.leases_.begin());
    own.leases_.push_back(
        {lease,
         {keys && (lease.head.flags & wire::Lease::striped) ? *keys : wire::Keys{}, own.stripes_opened_}});
    sessions_.wake(link);
}

// The confirmation follows our writes on the connection, so they are in place when the target has it.
void Initiator::on_revoke(RmaChannel& link, const wire::Revoke& revoke) {
    std::erase_if(link.initiator.leases_, [&](const wire::Lease& lease) { return lease.key == revoke.key; });
    link.initiator.revoked_due_ = revoke.key;
    link.initiator.usage_due_ = !link.initiator.usage_.empty();  // before the key may be another region's
    striping_.on_revoke(link, revoke.key);
    sessions_.wake(link);
}

Flow Initiator::confirm_revocation(RmaChannel& link) {
    if (link.tokens() > 0) return Flow::idle;
    if (link.tell(wire::Revoked{.key = *link.initiator.revoked_due_}) == Flow::blocked) return Flow::blocked;
    link.initiator.revoked_due_.reset();
    return Flow::moved;
}

void Initiator::on_broken(RmaChannel& link) noexcept {
    Peer& peer = link.peer();
    peer.unflushed |= link.initiator.unflushed_;
    if (!peer.is_live() || sessions_.is_closing()) return;
    for (const wire::Usage& usage : link.initiator.usage_)
        best_effort([&] { operations_.note(peer, usage); });
}

void Initiator::drop_delayed_usage() {
    operations_.for_each([&](Operation& each) {
        if (each.step == Step::noting && wire::peek<wire::Kind>(each.buffer.piece(0)) == wire::Kind::usage)
            operations_.release(each);
    });
}

void Initiator::on_end(Peer& peer) {
    peer.lost_puts |= peer.unflushed;
    peer.unflushed = false;
}

}  // namespace weir
