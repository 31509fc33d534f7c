#include "lib/protocol/receiver.hpp"

#include "support/copy.hpp"

namespace weir {
namespace {

constexpr int most_passed_over = 8;
constexpr const char* gap_cause =
    "messages from it were lost when its last session ended; the later ones can still be received";

void close_gap(Peer& peer) {
    peer.after_gap = false;
    if (Channel* link = peer.channel()) link->choose_path();
}

}  // namespace

Operation& Receiver::prepare(Peer* peer, uint64_t tag, Buffer buffer, void* user,
                             const weir_options& options) {
    operations_.admit(peer, 0);
    const bool is_one_piece = !buffer.is_vector();
    Operation& receive = operations_.open(WEIR_RECEIVE, peer, user, options, std::move(buffer));
    receive.tag = tag;
    receive.ignore = options.ignore;
    receive.data = options.min_space;
    receive.plain = is_one_piece && options.timeout_ms <= 0 && !(options.flags & WEIR_MULTIPLE);
    return receive;
}

[[gnu::flatten]] bool Receiver::take_at_once(const Selector& selector, std::span<std::byte> buffer,
                                             void* user, uint32_t label) {
    using enum Envelope::Place;
    Envelope* envelope = find_waiting(tagged().unexpected, selector);
    if (!envelope || (envelope->place != within && envelope->place != block) || envelope->after_gap ||
        envelope->length > buffer.size() || completions_.full() || needs_matches() ||
        operations_.is_full(completions_.size())) {
        return false;
    }
    copy_bytes(buffer.data(), envelope->place == within ? envelope->within : envelope->block->bytes,
               envelope->length);
    weir_completion& receipt = completions_.draft_arrival(*envelope->peer, envelope->tag, envelope->length);
    receipt.user = user;
    receipt.label = label;
    receipt.buffer = buffer.data();
    if (envelope->flags & wire::has_data) completions_.attach_data(envelope->data);
    completions_.publish();
    discard(*envelope);
    return true;
}

bool Receiver::start(Operation& receive) noexcept {
    if (queue_for_options(receive.flags).unexpected.all().empty()) {
        post(receive);
        return false;
    }
    try {
        take_waiting(receive);
    } catch (const std::bad_alloc&) {
        give_back(receive, WEIR_ERR_NO_MEMORY, "memory ran out; its message still waits");
    }
    return true;
}

void Receiver::post(Operation& receive) {
    post(operations_, queue_for_options(receive.flags), receive);
    credits_.holds.need(receive.peer);
}

void Receiver::unpost(Operation& receive) {
    queue_for_options(receive.flags).posted.unindex(receive);
    unpost_unindexed(operations_, receive);
}

[[gnu::noinline]] void Receiver::take_waiting(Operation& receive) {
    Unexpected& unexpected = queue_for_options(receive.flags).unexpected;
    const Selector selector = selector_of(receive);
    const uint64_t id = receive.id();
    const bool multiple = receive.flags & WEIR_MULTIPLE;
    Envelope* envelope = find_waiting(unexpected, selector);
    if (multiple || !envelope) post(receive);
    while (envelope) {
        Operation* bound = bind(receive, heading_of(*envelope));
        if (bound) consume(*bound, *envelope);
        const bool goes_on = multiple && receive.id() == id && receive.step == Step::posted;
        envelope = goes_on ? find_waiting(unexpected, selector) : nullptr;
    }
}

// Senders with nothing for this receive go to the back, a few at a time, so no number of them makes it slow.
[[gnu::noinline]] Envelope* Receiver::find_in_turn(Unexpected& unexpected, const Selector& selector,
                                                   Envelope& oldest) {
    for (int passed = 0; passed < most_passed_over && oldest.peer != &senders_.front(); ++passed) {
        if (Envelope* own = unexpected.find_near_front({&senders_.front(), selector.tag, selector.ignore}))
            return own;
        senders_.push_back(*senders_.pop_front());
    }
    senders_.remove(*oldest.peer);
    senders_.push_front(*oldest.peer);
    return &oldest;
}

void Receiver::on_message(Channel& link, const wire::Message& message, Bytes payload) {
    const size_t length = payload.size();
    credits_.charge(link, eager_cost(length));
    link.count_message(length, pace_.polls());

    Peer& peer = link.peer();
    Operation* receive = queue_for_frame(message.head.flags).posted.find(&peer, message.tag);
    if (!receive || !receive->plain || length > receive->buffer.size() || !peer.is_plain_sender() ||
        needs_matches()) [[unlikely]] {
        const Heading heading{&peer, message.tag, message.data, length, message.head.flags, peer.after_gap};
        return receive ? deliver_slowly(heading, payload) : keep(heading, payload);
    }
    completions_.make_room();
    completions_.draft_receipt(*receive, peer, message.tag, length);
    if (message.head.flags & wire::has_data) completions_.attach_data(message.data);
    completions_.publish();
    copy_bytes(receive->buffer.data(), payload.data(), length);
    unpost(*receive);
    operations_.release(*receive);
}

[[gnu::noinline]] void Receiver::deliver_slowly(const Heading& heading, Bytes payload) {
    Operation* receive = match(heading);
    receive ? fill(*receive, payload) : keep(heading, payload);
}

[[gnu::noinline, gnu::flatten]] void Receiver::keep(const Heading& heading, Bytes payload) {
    if (sessions_.is_closing()) return;
    Envelope& envelope = store(heading);
    try {
        store_payload(envelope, payload);
    } catch (const std::bad_alloc&) {
        discard(envelope);
        throw;
    }
}

void Receiver::on_request(Channel& link, const wire::RequestToSend& request, Bytes rest) {
    const auto offer = rest.empty() ? wire::Offer{} : wire::take<wire::Offer>(rest);
    wire::require(request.length <= longest_message, "a message of an impossible length");
    credits_.charge(link, 0);
    if (request.length > WEIR_INJECT_SIZE && request.length <= link.account.max_eager())
        credits_.want_bytes(link);
    link.count_message(0, pace_.polls());
    link.count_payload(request.length);

    Peer& peer = link.peer();
    const Heading heading{&peer,          request.tag, request.data, request.length, request.head.flags,
                          peer.after_gap, ++arrivals_};
    if (Operation* receive = match(heading)) return placements_.draw(*receive, request.send, offer);
    if (sessions_.is_closing()) {
        operations_.note(peer, wire::Decline{{.flags = wire::Decline::closing}, request.send});
        return;
    }
    store_request(store(heading), request.send, offer);
}

Receiver::Heading Receiver::heading_of(const Envelope& envelope) {
    return {envelope.peer,
            envelope.tag,
            envelope.data,
            envelope.length,
            envelope.flags,
            envelope.after_gap && !envelope.claimed,
            envelope.place == Envelope::Place::sender ? envelope.arrival : 0,
            envelope.claimed};
}

Operation* Receiver::match(const Heading& heading) {
    if (heading.peer->is_set_aside) return nullptr;
    while (Operation* receive = queue_for_frame(heading.flags).posted.find(heading.peer, heading.tag)) {
        if (Operation* bound = bind(*receive, heading)) return bound;
    }
    return nullptr;
}

// Gives the operation that takes the message: the receive itself, or a child for a stretch of a WEIR_MULTIPLE
// buffer. Such a buffer that is in use and has too little left is given back instead, as is any at
// MAX_OPERATIONS. And the first receive to reach a message behind a gap fails, and leaves the message.
Operation* Receiver::bind(Operation& receive, const Heading& heading) {
    if (heading.after_gap && heading.peer->after_gap) [[unlikely]] {
        close_gap(*heading.peer);
        if (receive.step == Step::posted) unpost(receive);
        operations_.assign(receive, heading.peer);
        give_back(receive, WEIR_ERR_PEER_LOST, gap_cause);
        return nullptr;
    }
    const Match match{selector_of(receive), heading.peer, heading.tag, (heading.flags & wire::untagged) != 0,
                      (receive.flags & WEIR_MULTIPLE) != 0};
    Operation* bound = &receive;
    if (receive.flags & WEIR_MULTIPLE) {
        uint64_t& used = receive.transfer.done;
        const uint64_t left = receive.buffer.size() - used;
        if ((heading.length > left && used > 0) || operations_.is_full(completions_.size())) {
            give_back(receive, WEIR_OK, {});
            return nullptr;
        }
        bound = &operations_.open(WEIR_RECEIVE, nullptr, receive.user, {.label = receive.label});
        bound->buffer.point_at(receive.buffer.data() + used, std::min(left, heading.length));
        bound->transfer.parent = &receive;
        ++receive.transfer.out;
        used += bound->buffer.size();
        if (receive.buffer.size() - used < std::max<uint64_t>(receive.data, 1)) unpost(receive);
    } else if (receive.step == Step::posted) {
        unpost(receive);
    }
    // A claim was matched by its probe.
    const bool is_tentative = heading.request && !heading.is_claimed && !receive.peer &&
                              credits_.holds.is_client(*heading.peer) &&
                              stalls_.watch(*bound, match, heading.request);
    if (needs_matches() && !is_tentative && !heading.is_claimed) stalls_.note(match);
    bound->transfer.is_tentative = is_tentative;
    operations_.assign(*bound, heading.peer);
    bound->plain = false;
    bound->transfer.matched = true;
    bound->tag = heading.tag;
    bound->data = heading.data;
    bound->has_data = heading.flags & wire::has_data;
    bound->length = heading.length;
    return bound;
}

// A WEIR_MULTIPLE buffer ends with its last child.
void Receiver::give_back(Operation& receive, weir_status status, std::string_view cause) noexcept {
    if (receive.step == Step::posted) unpost(receive);
    receive.plain = false;
    receive.transfer.verdict = status;
    if (receive.transfer.out == 0) operations_.finish(receive, status, cause);
}

void Receiver::fill(Operation& receive, Bytes payload) {
    receive.buffer.write(0, payload.data(), std::min(payload.size(), receive.buffer.size()));
    operations_.finish(receive);
}

void Receiver::consume(Operation& receive, Envelope& envelope) {
    switch (envelope.place) {
        using enum Envelope::Place;
        case within: fill(receive, {envelope.within, envelope.length}); break;
        case block: fill(receive, {envelope.block->bytes, envelope.length}); break;
        case heap: fill(receive, {envelope.heap, envelope.length}); break;
        case sender: placements_.draw(receive, envelope.send(), envelope.offer()); break;
        case withdrawn:
            operations_.finish(receive, envelope.peer->is_live() ? WEIR_ERR_CANCELED : WEIR_ERR_PEER_LOST,
                               "the sender gave the message up, or was lost, after it was claimed");
    }
    discard(envelope);
}

bool Receiver::probe(Peer* peer, uint64_t tag, const weir_options& options, weir_message& message) {
    Unexpected& unexpected = queue_for_options(options.flags).unexpected;
    Envelope* envelope = find_waiting(unexpected, {peer, tag, options.ignore});
    if (!envelope) return false;
    if (envelope->after_gap && envelope->peer->after_gap) {
        close_gap(*envelope->peer);
        fail(WEIR_ERR_PEER_LOST, "probe of {} failed: {}", names_.describe(*envelope->peer), gap_cause);
    }
    const bool has_data = envelope->flags & wire::has_data;
    message = {.size = message.size,
               .peer = envelope->peer->handle(),
               .tag = envelope->tag,
               .data = has_data ? envelope->data : 0,
               .length = envelope->length,
               .flags = has_data ? WEIR_HAS_DATA : 0};
    if (options.flags & WEIR_CLAIM) {
        claims_.emplace(message.claim = ++last_claim_, envelope);
        unexpected.remove(*envelope);
        stalls_.note({{peer, tag, options.ignore},
                      envelope->peer,
                      envelope->tag,
                      (options.flags & WEIR_UNTAGGED) != 0});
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
    Operation& receive = prepare(nullptr, 0, std::move(buffer), user, options);
    claims_.erase(found);
    bind(receive, heading_of(envelope));

    consume(receive, envelope);
}

void Receiver::attend(Time time) {
    for (const Peer* jammed : credits_.holds.attend(time))
        fail_waiting(*jammed, WEIR_ERR_LIMIT, credits_.holds.describe_jam(*jammed));
}

void Receiver::fail_waiting(const Peer& peer, weir_status status, std::string_view cause) {
    for (Queue& queue : queues_) {
        for (Operation& receive : queue.posted.all()) {
            const bool is_affected = receive.peer ? receive.peer == &peer : !credits_.holds.is_client(peer);
            if (!is_affected || receive.transfer.out > 0) continue;
            unpost(receive);
            operations_.finish(receive, status, cause);
        }
    }
}

void Receiver::reassign(Peer& from, Peer& to, List<Operation>& receives) {
    for (Queue& queue : queues_) queue.unexpected.forget_indexes();
    for_each_envelope([&](Envelope& envelope) {
        if (envelope.peer == &from) envelope.peer = &to;
    });
    to.envelopes += std::exchange(from.envelopes, 0);
    to.payload += std::exchange(from.payload, 0);
    senders_.remove(from);
    if (to.envelopes > 0) senders_.include(to);

    for (Queue& queue : queues_) {
        for (Operation& receive : queue.posted.all()) {
            if (receive.peer != &from) continue;
            unpost(receive);
            receives.push_back(receive);
        }
    }
}

}  // namespace weir
