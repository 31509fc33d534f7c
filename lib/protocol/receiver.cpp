#include "lib/protocol/receiver.hpp"

#include "lib/worker.hpp"
#include "support/copy.hpp"

namespace weir {

Operation& Receiver::prepare(Peer* peer, uint64_t tag, void* user, const weir_options& options) {
    worker_.operations.admit(peer, 0);
    Operation& receive = worker_.operations.open(WEIR_RECEIVE, peer, user, options);
    receive.tag = tag;
    receive.ignore = options.ignore;
    receive.data = options.min_space;
    receive.plain = options.timeout_ms <= 0 && !(options.flags & WEIR_MULTIPLE);
    return receive;
}

bool Receiver::start(Operation& receive) {
    const bool any_waiting = !queue_for_options(receive.flags).unexpected.all().empty();
    any_waiting ? take_waiting(receive) : post(receive);
    return any_waiting;
}

void Receiver::post(Operation& receive) {
    post(queue_for_options(receive.flags), receive);
    worker_.credits.need(receive.peer);
}

void Receiver::unpost(Operation& receive) {
    queue_for_options(receive.flags).posted.unindex(receive);
    unpost_unindexed(receive);
}

[[gnu::noinline]] void Receiver::take_waiting(Operation& receive) {
    Unexpected& unexpected = queue_for_options(receive.flags).unexpected;
    const Selector selector = selector_of(receive);
    const uint64_t id = receive.id();
    const bool multiple = receive.flags & WEIR_MULTIPLE;
    Envelope* envelope = unexpected.find(selector);
    if (multiple || !envelope) post(receive);
    while (envelope) {
        Operation* bound =
            bind(receive, {envelope->peer, envelope->tag, envelope->data, envelope->length, envelope->flags});
        if (bound) consume(*bound, *envelope);
        const bool goes_on = multiple && receive.id() == id && receive.step == Step::posted;
        envelope = goes_on ? unexpected.find(selector) : nullptr;
    }
}

void Receiver::on_message(Link& link, const wire::Message& message, Bytes payload) {
    const size_t length = payload.size();
    worker_.credits.charge(link, eager_cost(length));
    link.count_arrival(length, worker_.pace.polls());

    Peer& peer = *link.peer;
    Operation* receive = queue_for_frame(message.head.flags).posted.find(&peer, message.tag);
    if (!receive || !receive->plain || length > receive->buffer.size()) [[unlikely]] {
        return deliver_slowly({&peer, message.tag, message.data, length, message.head.flags}, payload);
    }
    worker_.completions.make_room();
    worker_.completions.draft_receipt(*receive, peer, message.tag, length);
    if (message.head.flags & wire::has_data) worker_.completions.attach_data(message.data);
    worker_.completions.publish();
    copy_bytes(receive->buffer.data(), payload.data(), length);
    unpost(*receive);
    worker_.operations.release(*receive);
}

[[gnu::noinline]] void Receiver::deliver_slowly(const Heading& heading, Bytes payload) {
    if (Operation* receive = match(heading)) return fill(*receive, payload);
    if (worker_.stage == Worker::Stage::open) return store_payload(store(heading), payload);
    heading.peer->dropped = true;
}

void Receiver::on_offer(Link& link, const wire::Offer& offer) {
    wire::require(offer.length <= longest_message, "an offer of an impossible length");
    worker_.credits.charge(link, 0);
    if (offer.length > WEIR_INJECT_SIZE && offer.length <= link.max_eager) worker_.credits.want_bytes(link);
    link.rail->counters.messages_received += 1;

    const Heading heading{link.peer, offer.tag, offer.data, offer.length, offer.head.flags};
    if (Operation* receive = match(heading)) return worker_.placements.draw(*receive, offer.send);
    if (worker_.stage != Worker::Stage::open) {
        return worker_.operations.note(*link.peer,
                                       wire::Decline{{.flags = wire::Decline::closing}, offer.send});
    }
    Envelope& envelope = store(heading);
    envelope.place = Envelope::Place::sender;
    envelope.send = offer.send;
}

Operation* Receiver::match(const Heading& heading) {
    while (Operation* receive = queue_for_frame(heading.flags).posted.find(heading.peer, heading.tag)) {
        if (Operation* bound = bind(*receive, heading)) return bound;
    }
    return nullptr;
}

// Gives the operation that takes the message: the receive itself, or a child for a stretch of a WEIR_MULTIPLE
// buffer. Such a buffer that is in use and has too little left is given back instead, as is any at
// MAX_OPERATIONS.
Operation* Receiver::bind(Operation& receive, const Heading& heading) {
    Operations& operations = worker_.operations;
    Operation* bound = &receive;
    if (receive.flags & WEIR_MULTIPLE) {
        uint64_t& used = receive.transfer.done;
        const uint64_t left = receive.buffer.size() - used;
        if ((heading.length > left && used > 0) || operations.is_full(worker_.completions.size())) {
            unpost(receive);
            if (receive.transfer.out == 0) operations.finish(receive);
            return nullptr;
        }
        bound = &operations.open(WEIR_RECEIVE, nullptr, receive.user, {.label = receive.label});
        bound->buffer.point_at(receive.buffer.data() + used, std::min(left, heading.length));
        bound->transfer.parent = &receive;
        ++receive.transfer.out;
        used += bound->buffer.size();
        if (receive.buffer.size() - used < std::max<uint64_t>(receive.data, 1)) unpost(receive);
    } else if (receive.step == Step::posted) {
        unpost(receive);
    }
    operations.assign(*bound, heading.peer);
    bound->plain = false;
    bound->transfer.matched = true;
    bound->tag = heading.tag;
    bound->data = heading.data;
    bound->has_data = heading.flags & wire::has_data;
    bound->length = heading.length;
    return bound;
}

void Receiver::fill(Operation& receive, Bytes payload) {
    receive.buffer.write(0, payload.data(), std::min(payload.size(), receive.buffer.size()));
    worker_.operations.finish(receive);
}

void Receiver::consume(Operation& receive, Envelope& envelope) {
    switch (envelope.place) {
        using enum Envelope::Place;
        case within: fill(receive, {envelope.within, envelope.length}); break;
        case block: fill(receive, {envelope.block->bytes, envelope.length}); break;
        case heap: fill(receive, {envelope.heap, envelope.length}); break;
        case sender: worker_.placements.draw(receive, envelope.send); break;
        case withdrawn:
            worker_.operations.finish(receive,
                                      envelope.peer->session ? WEIR_ERR_CANCELED : WEIR_ERR_PEER_LOST,
                                      "the sender gave the message up, or was lost, after it was claimed");
    }
    discard(envelope);
}

bool Receiver::probe(Peer* peer, uint64_t tag, const weir_options& options, weir_message& message) {
    Unexpected& unexpected = queue_for_options(options.flags).unexpected;
    Envelope* envelope = unexpected.find({peer, tag, options.ignore});
    if (!envelope) return false;
    const bool has_data = envelope->flags & wire::has_data;
    message = {.size = message.size,
               .peer = envelope->peer->handle,
               .tag = envelope->tag,
               .data = has_data ? envelope->data : 0,
               .length = envelope->length,
               .flags = has_data ? WEIR_HAS_DATA : 0};
    if (options.flags & WEIR_CLAIM) {
        claims_.emplace(message.claim = ++last_claim_, envelope);
        unexpected.remove(*envelope);
        envelope->claimed = true;
        claimed_.push_back(*envelope);
    }
    return true;
}

void Receiver::receive_claimed(uint64_t claim, Buffer buffer, void* user, const weir_options& options) {
    const auto found = claims_.find(claim);
    if (found == claims_.end())
        fail(WEIR_ERR_INVALID, "{} is not a claim from weir_probe, or it was received already", claim);
    Envelope& envelope = *found->second;
    Operation& receive = prepare(nullptr, 0, user, options);
    receive.buffer = std::move(buffer);
    claims_.erase(found);
    consume(*bind(receive, {envelope.peer, envelope.tag, envelope.data, envelope.length, envelope.flags}),
            envelope);
}

void Receiver::fail_waiting(const Peer& peer, weir_status status, std::string_view cause) {
    for (Queue& queue : queues_) {
        for (Operation& receive : queue.posted.all()) {
            if ((receive.peer && receive.peer != &peer) || receive.transfer.out > 0) continue;
            unpost(receive);
            worker_.operations.finish(receive, status, cause);
        }
    }
}

void Receiver::reassign(Peer& from, Peer& to, List<Operation>& receives) {
    for (Queue& queue : queues_) queue.unexpected.forget_indexes();
    for_each_envelope([&](Envelope& envelope) {
        if (envelope.peer == &from) envelope.peer = &to;
    });
    to.envelopes += std::exchange(from.envelopes, 0);

    for (Queue& queue : queues_) {
        for (Operation& receive : queue.posted.all()) {
            if (receive.peer != &from) continue;
            unpost(receive);
            receives.push_back(receive);
        }
    }
}

}  // namespace weir
