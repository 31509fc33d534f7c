#include "lib/rma/initiator.hpp"

#include "lib/rma/atomics.hpp"
#include "lib/worker.hpp"

namespace weir {
namespace {

constexpr uint16_t request_window = 128;  // bounds what a target holds for us
constexpr size_t most_leases = 32;

auto find_lease(Link& link, uint64_t key) {
    return std::find_if(link.leases.begin(), link.leases.end(),
                        [&](const wire::Lease& lease) { return lease.key == key; });
}

bool covers(const wire::Lease& lease, const Operation& operation) {
    const uint32_t right = operation.kind == WEIR_PUT ? WEIR_ACCESS_WRITE : WEIR_ACCESS_READ;
    return (lease.head.number & right) &&
           within(lease.base, lease.length, operation.offset(), operation.buffer.size());
}

std::string_view explain(wire::Refusal refusal) {
    switch (refusal) {
        case wire::Refusal::unknown_key: return "the key names no open region there";
        case wire::Refusal::no_right: return "the region was not opened for this kind of access";
        case wire::Refusal::out_of_bounds: return "the access is outside the region's bounds";
        case wire::Refusal::misaligned: return "the value is not aligned to its size";
        default: return "the target refused it";
    }
}

}  // namespace

weir_status Initiator::access(weir_kind kind, Peer& peer, uint64_t key, uint64_t offset, Buffer buffer,
                              void* user, const weir_options& options) {
    Operations& operations = worker_.operations;
    if (!operations.admit(&peer, options.flags)) return WEIR_AGAIN;
    Operation& operation = operations.open(kind, &peer, user, options);
    operation.tag = key;
    operation.ignore = offset;
    operation.buffer = std::move(buffer);
    if (options.flags & WEIR_INJECT) operations.inject(operation);
    operations.enqueue(operation, Step::unstarted);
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
    const bool fails_at_once = peer.loss_unreported;
    if (access(WEIR_ATOMIC, peer, key, offset, {args.fetched, size}, user, options) == WEIR_AGAIN)
        return WEIR_AGAIN;
    if (fails_at_once) return WEIR_OK;
    Operation& operation = *peer.requests.last();
    operation.transfer.atomic_op = args.op;
    operation.transfer.atomic_type = args.type;
    operation.data = 0;
    if (!loads) std::memcpy(&operation.data, args.operand, size);
    if (compares) std::memcpy(&operation.transfer.compare, args.compare, size);
    return WEIR_OK;
}

weir_status Initiator::flush(Peer* peer, void* user, const weir_options& options) {
    Operations& operations = worker_.operations;
    if (!operations.admit(peer, options.flags)) return WEIR_AGAIN;
    Operation& whole = operations.open(WEIR_FLUSH, peer, user, options);
    const auto is_unsettled = [](const Peer& each) {
        return each.unflushed || !each.requests.empty() || each.awaiting > 0 ||
               (each.link && each.link->unflushed);
    };
    if (peer && (peer->loss_unreported || is_unsettled(*peer))) {
        operations.enqueue(whole, Step::unstarted);
        return WEIR_OK;
    }
    Slab<Peer>& peers = worker_.peers.states();
    for (uint32_t at = 0; !peer && at < peers.size(); ++at) {
        if (!is_unsettled(peers[at])) continue;
        Operation& part = operations.open_internal(peers[at]);
        part.transfer.parent = &whole;
        ++whole.transfer.out;
        operations.enqueue(part, Step::unstarted);
    }
    if (whole.transfer.out == 0) operations.finish(whole);
    return WEIR_OK;
}

bool Initiator::can_start(Peer& peer) {
    const Operation* next = peer.requests.first();
    if (!next) return false;
    const bool is_flush = next->kind == WEIR_FLUSH || next->kind == Operation::internal;
    return is_flush ? peer.awaiting == 0 : peer.awaiting < request_window;
}

Flow Initiator::start_next(Link& link) {
    if (!can_start(*link.peer)) return Flow::idle;
    Operation& operation = link.peer->requests.front();
    const Transfer& transfer = operation.transfer;
    switch (operation.kind) {
        case WEIR_PUT:
        case WEIR_GET: return start_access(link, operation);
        case WEIR_SEND: return request(link, operation, bytes_of(wire::Ping{.operation = operation.id()}));
        case WEIR_ATOMIC:
            return request(link, operation,
                           bytes_of(wire::Atomic{
                               .head = {.flags = operation.buffer.data() ? wire::Atomic::fetch : uint8_t{0},
                                        .code = transfer.atomic_op,
                                        .number = transfer.atomic_type},
                               .operation = operation.id(),
                               .key = operation.key(),
                               .offset = operation.offset(),
                               .operand = operation.data,
                               .compare = transfer.compare}));
        default: return start_flush(link, operation);
    }
}

Flow Initiator::request(Link& link, Operation& operation, Bytes frame) {
    if (link.send(frame) == Flow::blocked) return Flow::blocked;
    begin(link, operation, Step::awaiting);
    return Flow::moved;
}

void Initiator::begin(Link& link, Operation& operation, Step step) {
    worker_.operations.dequeue(operation);
    operation.step = step;
    operation.transfer.in_window = true;
    ++link.peer->awaiting;
    if (operation.kind < WEIR_PUT || operation.kind > WEIR_ATOMIC) return;
    link.rail->counters.rma_operations += 1;
    link.rail->counters.rma_bytes += operation.buffer.size();
}

// All earlier requests have ended. Those that went as frames are visible; RDMA writes may not be yet.
Flow Initiator::start_flush(Link& link, Operation& flush) {
    if (link.peer->unflushed) {
        link.peer->unflushed = false;
        worker_.operations.dequeue(flush);
        worker_.operations.finish(flush, WEIR_ERR_PEER_LOST,
                                  "the connection broke before earlier puts were seen to land");
        return Flow::moved;
    }
    if (link.unflushed) {
        const auto lease = std::find_if(link.leases.begin(), link.leases.end(),
                                        [](const wire::Lease& each) { return each.head.number != 0; });
        // With every lease revoked, a frame serves as well.
        if (lease == link.leases.end()) {
            const Flow flow = request(link, flush, bytes_of(wire::Ping{.operation = flush.id()}));
            link.unflushed = flow == Flow::blocked;
            return flow;
        }
        if (worker_.transfers.read_back(link, flush, *lease) == Flow::blocked) return Flow::blocked;
    }
    begin(link, flush, Step::ending);
    worker_.transfers.end(flush);
    return Flow::moved;
}

Flow Initiator::start_access(Link& link, Operation& operation) {
    // A link that is leaving may never answer, and frames need no lease.
    if (link.max_rdma && link.state == Link::State::open &&
        find_lease(link, operation.key()) == link.leases.end()) {
        if (link.lease_asked) return Flow::idle;
        if (link.send(wire::AskLease{.key = operation.key()}) == Flow::blocked) return Flow::blocked;
        link.lease_asked = true;
        return Flow::moved;
    }
    begin(link, operation, Step::accessing);
    link.peer->streams.push_back(operation);
    return link.peer->streams.first() == &operation ? proceed(link, operation) : Flow::moved;
}

Flow Initiator::proceed(Link& link, Operation& operation) {
    const auto lease = find_lease(link, operation.key());
    if (lease != link.leases.end()) {
        if (!operation.transfer.sent_data && operation.buffer.size() > 0 && covers(*lease, operation)) {
            return proceed_by_rdma(link, operation, *lease);
        }
        if (lease->head.flags & wire::Lease::unknown_key) link.leases.erase(lease);  // it may be opened later
    }
    return proceed_by_frames(link, operation);
}

Flow Initiator::proceed_by_rdma(Link& link, Operation& operation, const wire::Lease& lease) {
    Transfers& transfers = worker_.transfers;
    const bool is_put = operation.kind == WEIR_PUT;
    const uint64_t done = operation.transfer.done;
    const uint64_t remaining = operation.buffer.size() - done;
    if (remaining == 0) {  // a put that must be visible
        if (transfers.read_back(link, operation, lease) == Flow::blocked) return Flow::blocked;
        transfers.end(operation);
        return Flow::moved;
    }
    size_t length = transfers.pin(link, operation, remaining, is_put ? 0 : WEIR_REGISTER_LOCAL_WRITE);
    if (length == 0) length = std::min(operation.buffer.piece(done).size(), link.carrier->max_frame);
    const Remote remote{lease.address + (operation.offset() - lease.base) + done, lease.remote_key};
    if (transfers.start_rdma(link, operation, is_put ? Direction::write : Direction::read, remote, length) ==
        Flow::blocked) {
        return Flow::blocked;
    }
    link.unflushed |= is_put;
    if (length == remaining && !(is_put && (operation.flags & WEIR_DELIVERED))) transfers.end(operation);
    return Flow::moved;
}

Flow Initiator::proceed_by_frames(Link& link, Operation& operation) {
    Transfer& transfer = operation.transfer;
    const uint64_t length = operation.buffer.size();
    const uint64_t remaining = length - transfer.done;
    if (operation.kind == WEIR_GET) {
        const wire::Get get{
            {}, operation.id(), operation.key(), operation.offset() + transfer.done, remaining};
        if (link.send(get) == Flow::blocked) return Flow::blocked;
        transfer.granted = length;
        transfer.last_grant = true;
    } else {
        const wire::Put put{{}, operation.id(), operation.key(), operation.offset(), length, transfer.done};
        const bool sent = remaining == 0
                              ? link.send(put) == Flow::moved
                              : worker_.transfers.send_piece(link, operation, bytes_of(put), remaining) > 0;
        if (!sent) return Flow::blocked;
        transfer.sent_data = true;
        if (transfer.done < length) return Flow::moved;
    }
    List<Operation>::remove(operation);
    operation.step = operation.kind == WEIR_GET ? Step::landing : Step::awaiting;
    return Flow::moved;
}

void Initiator::on_result(Link& link, const wire::Result& result) {
    Operation* const operation = worker_.operations.find(result.operation, link.peer);
    if (!operation || operation->step == Step::ending) return;  // it ended early
    Transfer& transfer = operation->transfer;
    const auto refusal = static_cast<wire::Refusal>(result.head.code);
    const bool get_is_over = operation->step == Step::landing && transfer.in_window &&
                             (refusal != wire::Refusal::none || transfer.done == transfer.granted);
    const bool put_is_refused =
        operation->step == Step::accessing && transfer.sent_data && refusal != wire::Refusal::none;
    wire::require(operation->step == Step::awaiting || get_is_over || put_is_refused,
                  "a result that nobody had asked for");
    if (refusal == wire::Refusal::closing) {
        transfer.verdict = WEIR_ERR_PEER_CLOSED;
    } else if (refusal != wire::Refusal::none) {
        if (transfer.out == 0)
            return worker_.operations.finish(*operation, WEIR_ERR_ACCESS, explain(refusal));
        transfer.verdict = WEIR_ERR_ACCESS;
    } else if (operation->kind == WEIR_ATOMIC && operation->buffer.data()) {
        std::memcpy(operation->buffer.data(), &result.value, operation->buffer.size());
    }
    worker_.transfers.end(*operation);
}

void Initiator::on_lease(Link& link, const wire::Lease& lease) {
    wire::require(std::exchange(link.lease_asked, false), "a lease that nobody had asked for");
    if (link.leases.size() == most_leases) link.leases.erase(link.leases.begin());
    link.leases.push_back(lease);
    worker_.connector.wake(link);
}

// The confirmation follows our writes on the link, so they are in place when the target has it.
void Initiator::on_revoke(Link& link, const wire::Revoke& revoke) {
    std::erase_if(link.leases, [&](const wire::Lease& lease) { return lease.key == revoke.key; });
    link.revoked_due = revoke.key;
    worker_.connector.wake(link);
}

Flow Initiator::confirm_revocation(Link& link) {
    if (link.transfers > 0) return Flow::idle;
    if (link.send(wire::Revoked{.key = *link.revoked_due}) == Flow::blocked) return Flow::blocked;
    link.revoked_due.reset();
    return Flow::moved;
}

}  // namespace weir
