#include "lib/protocol/sender.hpp"

namespace weir {
namespace {

constexpr int longest_burst = 16;
// While others queue behind so long a message, its copy costs more than the wait for its acknowledgement.
constexpr size_t costly_copy = 12 * 1024;

// It needs no credit for its bytes, and completes as it goes.
bool is_small(const Channel& link, const Operation& send) {
    const size_t length = send.buffer.size();
    return length <= WEIR_INJECT_SIZE && !(send.flags & (WEIR_MATCHED | WEIR_DELIVERED)) &&
           !send.buffer.is_vector() && link.has_room_for_copy(sizeof(wire::Message) + length);
}

Copying way_of(const wire::ClearToSend& first) {
    if (first.head.flags & wire::ClearToSend::fetched) return Copying::fetched;
    return first.head.flags & wire::ClearToSend::rdma ? Copying::shared : Copying::framed;
}

// A piece that the transport still holds goes out all the same, and is dropped there.
void rewind(Operation& send) {
    Transfer& transfer = send.transfer;
    wire::require(send.step != Step::confirming,
                  "word to start again a message that it had cleared to its end");
    List<Operation>::remove(send);
    send.step = Step::announced;
    transfer.matched = false;
    transfer.done = transfer.cleared = transfer.unreported = 0;
    if (!transfer.pin_in_use) transfer.pin = {};
}

}  // namespace

weir_status Sender::send(Peer& peer, uint64_t tag, Buffer buffer, void* user, const weir_options& options) {
    if (!operations_.admit(&peer, options.flags)) return WEIR_AGAIN;
    Operation& operation = operations_.open(WEIR_SEND, &peer, user, options, std::move(buffer));
    operation.tag = tag;
    operation.data = options.data;
    if (Channel* link = peer.channel(); link && peer.messages.empty()) link->account.forget_refusal();
    operations_.submit(operation, Step::unsent);
    return WEIR_OK;
}

Flow Sender::send_next(Channel& link) {
    Operation* const operation = link.peer().messages.first();
    if (!operation || !link.account.may_send()) return Flow::idle;
    if (is_small(link, *operation)) return send_burst(link);
    const size_t length = operation->buffer.size();
    if (operation->flags & WEIR_MATCHED) return announce(link, *operation);
    if (link.account.fits_eagerly(length)) return send_eagerly(link, *operation);
    // Programs count on a small send not waiting for its receive.
    if (length <= link.account.max_eager()) {
        if (const std::optional<Flow> flow = Credits::request_bytes(link)) return *flow;
    }
    return announce(link, *operation);
}

// Small messages share one round, or those that have had to wait would never catch up.
Flow Sender::send_burst(Channel& link) {
    Flow flow = Flow::blocked;
    for (int sent = 0; sent < longest_burst; ++sent) {
        Operation* const send = link.peer().messages.first();
        if (!send || !link.account.may_send() || !is_small(link, *send) ||
            !link.post_message(send->flags, send->tag, send->data, send->buffer.data(), send->buffer.size()))
            break;
        link.count_departure(send->buffer.size(), pace_.polls());
        operations_.dequeue(*send);
        operations_.finish(*send);
        flow = Flow::moved;
    }
    return flow;
}

// It completes at once if the session can keep a copy. Otherwise its own buffer is kept until the peer has
// it.
Flow Sender::send_eagerly(Channel& link, Operation& operation) {
    Buffer& buffer = operation.buffer;
    const size_t length = buffer.size();
    const wire::Message message{{.flags = wire::flags_for(operation.flags)}, operation.tag, operation.data};
    const bool is_in_stream = length >= costly_copy && link.peer().messages.last() != &operation;
    const bool is_copied = !is_in_stream && !(operation.flags & WEIR_DELIVERED) &&
                           link.make_room_for_copy(sizeof message + length);
    const Flow flow =
        is_copied
            ? link.post_copy(message, length, [&](std::byte* place) { buffer.read(0, place, length); })
            : link.post(message, Memo{{wire::Kind::message, 0, Memo::last_piece}, operation.id(), 0, length},
                        [&](Bytes header) { return send_copy(link, header, buffer, 0, length); },
                        {.watched = true, .at_once = true});
    if (flow == Flow::blocked) return flow;
    link.count_departure(length, pace_.polls());
    if (eager_cost(length) > 0) link.account.forget_refusal();
    operations_.dequeue(operation);
    is_copied ? operations_.finish(operation) : void(operation.step = Step::confirming);
    return flow;
}

// For a shorter one a system call costs more than a second copy.
bool Sender::may_offer(const Channel& link, const Operation& send) const {
    return single_copy_ && link.can_fetch() && send.buffer.size() > link.account.max_eager() &&
           !send.buffer.is_vector();
}

Flow Sender::announce(Channel& link, Operation& operation) {
    const wire::RequestToSend request{{.flags = wire::flags_for(operation.flags)},
                                      operation.tag,
                                      operation.data,
                                      operation.buffer.size(),
                                      operation.id()};
    struct {
        wire::RequestToSend request;
        wire::Offer offer;
    } frame{request, {}};
    const bool offers = may_offer(link, operation);
    if (offers) {
        frame.offer = {reinterpret_cast<uintptr_t>(operation.buffer.data()),
                       operation.transfer.pledge.give(wire::pledge_for(link.peer().id(), operation.id()))};
    }
    if (link.post(offers ? bytes_of(frame) : bytes_of(request)) == Flow::blocked) return Flow::blocked;
    link.count_departure(0, pace_.polls());
    link.count_payload(operation.buffer.size());
    operations_.dequeue(operation);
    operation.step = Step::announced;
    // A shorter one comes this way only if its receiver has no room, and is to be held back.
    if (operation.buffer.size() > link.account.max_eager()) buffering_.consider(operation);
    return Flow::moved;
}

void Sender::on_clearance(Channel& link, const wire::ClearToSend& clearance) {
    const std::optional<wire::Keys> keys = Striping::take_keys(link);
    Operation* const operation = operations_.find(clearance.send, &link.peer());
    if (!operation || operation->transfer.verdict != WEIR_OK) {
        uint8_t& withdrawn = link.peer().withdrawn;
        wire::require(withdrawn > 0 && operations_.gauge.used < 2 * operations_.gauge.limit,
                      "more clearances than there can have been requests");
        withdrawn -= withdrawn != Peer::uncounted;
        operations_.note(
            link.peer(),
            wire::Withdraw{{.flags = wire::Withdraw::matched}, clearance.send, clearance.receive});
        return;
    }
    Transfer& transfer = operation->transfer;
    wire::require(operation->step == Step::announced, "a clearance for something that was not announced");
    wire::require(clearance.length <= operation->buffer.size() - transfer.done,
                  "a clearance for more than was announced");
    List<Operation>::remove(*operation);
    if (!transfer.matched && link.copy_choice && !link.was_dialled() && may_offer(link, *operation))
        link.copy_choice->follow(operation->buffer.size(), way_of(clearance));
    transfer.matched = true;
    if (clearance.head.flags & wire::ClearToSend::fetched) {
        link.bytes_sent += clearance.length;
        return transfers_.end(*operation);
    }
    transfer.remote = clearance.receive;
    transfer.cleared = transfer.done + clearance.length;
    transfer.last_clearance = clearance.head.flags & wire::ClearToSend::last;
    transfer.rdma_link = clearance.head.flags & wire::ClearToSend::rdma ? link.serial() : 0;
    transfer.remote_address = clearance.address - transfer.done;
    transfer.remote_key = clearance.key;
    transfer.keys.reset(keys && (clearance.head.flags & wire::ClearToSend::striped)
                            ? new (std::nothrow) HeldKeys{*keys, link.stripes_opened()}
                            : nullptr);
    if (clearance.length == 0) return transfers_.end(*operation);
    operation->step = Step::streaming;
    transfers_.resume(*operation);
}

void Sender::on_decline(Channel& link, const wire::Decline& decline) {
    if (decline.head.flags & wire::Decline::last)
        Operations::count_as_answer(
            operations_.note(link.peer(), wire::Withdraw{{.flags = wire::Withdraw::rewound}}));
    Operation* const operation = operations_.find(decline.send, &link.peer());
    if (!operation || operation->kind != WEIR_SEND) return;
    const Step step = operation->step;
    if (step != Step::announced && step != Step::streaming && step != Step::confirming) return;
    if (decline.head.flags & wire::Decline::for_now) return rewind(*operation);
    if (operation->transfer.copy && (decline.head.flags & wire::Decline::stalled))
        operations_.note_dropped_copy(link.peer());
    // With no clearance out, the receiver has forgotten it already, and needs no Withdraw.
    if (!operation->transfer.matched) operation->step = Step::ending;
    endings_.stop(*operation,
                  decline.head.flags & wire::Decline::closing ? WEIR_ERR_PEER_CLOSED : WEIR_ERR_CANCELED);
}

Flow Sender::stream(Channel& link, Operation& operation) {
    Transfer& transfer = operation.transfer;
    const uint64_t before = transfer.done;
    const bool is_striped = start_load(link, operation);
    const Flow flow = is_striped ? Flow::moved : move_piece(link, operation);
    if (operation.kind == WEIR_SEND) link.bytes_sent += transfer.done - before;
    if (flow == Flow::blocked || is_striped) return flow;
    if (transfer.done == transfer.cleared)
        operation.step = transfer.last_clearance ? Step::confirming : Step::announced;
    if (transfer.done == transfer.cleared || transfer.pin_in_use) List<Operation>::remove(operation);
    return flow;
}

// Its Written frame goes once the load is done.
bool Sender::start_load(Channel& link, Operation& operation) {
    Transfer& transfer = operation.transfer;
    const uint64_t remaining = transfer.cleared - transfer.done;
    if (transfer.unreported > 0 || transfer.may_fault || !striping_.suits(link, remaining)) return false;
    transfer.unreported =
        transfer.keys && transfer.rdma_link == link.serial()
            ? striping_.start_rdma(link, operation, remaining, Direction::write,
                                   transfer.remote_address + transfer.done, *transfer.keys)
            : striping_.start_slices(link, operation, remaining, {.target = transfer.remote});
    return transfer.unreported > 0;
}

// It would wait for a client's page faults.
bool Sender::deposit(Channel& link, Operation& send) {
    Transfer& transfer = send.transfer;
    if (transfer.rdma_link != link.serial() || !may_offer(link, send) || peers_.is_client(link.peer()))
        return false;
    const size_t length = std::min<uint64_t>(transfer.cleared - transfer.done, Link::largest_single_copy);
    if (!link.deposit(transfer.remote_address + transfer.done, {send.buffer.data() + transfer.done, length}))
        return false;
    transfer.done += transfer.unreported = length;
    return true;
}

// By a Data frame; or by a deposit or an RDMA write, and then a Written frame, which may have to wait for
// room.
Flow Sender::move_piece(Channel& link, Operation& operation) {
    Transfer& transfer = operation.transfer;
    if (transfer.unreported == 0 && !deposit(link, operation)) {
        const uint64_t remaining = transfer.cleared - transfer.done;
        const size_t pinned =
            transfer.rdma_link == link.serial() ? transfers_.pin(link, operation, remaining, 0) : 0;
        if (pinned == 0) {
            const wire::Data data{.operation = transfer.remote};
            return transfers_.send_piece(link, operation, data, remaining, transfer.last_clearance)
                       ? Flow::moved
                       : Flow::blocked;
        }
        const Remote remote{transfer.remote_address + transfer.done, transfer.remote_key};
        if (transfers_.start_rdma(link, operation, Direction::write, remote, pinned) == Flow::blocked)
            return Flow::blocked;
        transfer.unreported = pinned;
    }
    const wire::Written written{.receive = transfer.remote, .length = transfer.unreported};
    const bool last = transfer.last_clearance && transfer.done == transfer.cleared;
    if (!transfers_.post(link, operation, written, transfer.done - written.length, written.length, last,
                         [&](Bytes frame) { return link.send(frame); }))
        return Flow::blocked;
    transfer.unreported = 0;
    return Flow::moved;
}

}  // namespace weir
