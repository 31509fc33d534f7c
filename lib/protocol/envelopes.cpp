// The receiver's keeping of messages that came before their receives.
#include "lib/base/best_effort.hpp"
#include "lib/protocol/receiver.hpp"

namespace weir {

using Place = Envelope::Place;

Receiver::~Receiver() {
    for_each_envelope([](Envelope& envelope) {
        if (envelope.place == Place::heap) delete[] envelope.heap;
    });
}

size_t Receiver::shrink() noexcept {
    const size_t waiting = credits_.holds.envelopes.used;
    size_t freed = envelopes_.shrink(waiting) + offers_.shrink(waiting) +
                   operations_.blocks.shrink(waiting + operations_.gauge.used);
    for (Queue& queue : queues_) freed += queue.posted.shrink() + queue.unexpected.shrink();
    return freed;
}

Envelope& Receiver::store(const Heading& heading) {
    Envelope& envelope = envelopes_.take();
    envelope.peer = heading.peer;
    envelope.tag = heading.tag;
    envelope.data = heading.data;
    envelope.length = heading.length;
    envelope.arrival = ++arrivals_;
    envelope.flags = heading.flags & (wire::has_data | wire::untagged);
    envelope.after_gap = heading.after_gap;
    envelope.claimed = envelope.is_offered = false;
    envelope.place = Place::withdrawn;  // until it has a payload
    heading.peer->is_set_aside ? set_aside_.at(heading.peer).push_back(envelope)
                               : queue_for_frame(heading.flags).unexpected.add(envelope);
    if (heading.peer->envelopes++ == 0) senders_.push_back(*heading.peer);
    credits_.holds.envelopes.add(1);
    return envelope;
}

void Receiver::store_payload(Envelope& envelope, Bytes payload) {
    std::byte* copy = envelope.within;
    if (payload.size() <= sizeof envelope.within) {
        envelope.place = Place::within;
    } else if (payload.size() <= sizeof(SmallBlock::bytes)) {
        envelope.block = &operations_.blocks.take();
        envelope.place = Place::block;
        copy = envelope.block->bytes;
    } else {
        copy = envelope.heap = new std::byte[payload.size()];
        envelope.place = Place::heap;
        credits_.payload.add(payload.size());
        envelope.peer->payload += payload.size();
    }
    if (envelope.place != Place::heap) credits_.holds.enclosed += payload.size();
    std::memcpy(copy, payload.data(), payload.size());
}

// An offer is only a help, so few are kept.
void Receiver::store_request(Envelope& envelope, uint64_t send, const wire::Offer& offer) noexcept {
    constexpr uint32_t most_offers = 4096;
    envelope.place = Place::sender;
    envelope.bare_send = send;
    if (!offer.pledge || (!offers_.has_spare() && offers_.extent() >= most_offers)) return;
    envelope.is_offered = best_effort([&] { envelope.offered = &(offers_.take() = {{}, send, offer}); });
}

void Receiver::discard(Envelope& envelope) {
    if (envelope.is_offered) offers_.give(*envelope.offered);
    queue_for_frame(envelope.flags).unexpected.remove(envelope);
    if (envelope.place == Place::within || envelope.place == Place::block)
        credits_.holds.enclosed -= envelope.length;
    if (envelope.place == Place::block) operations_.blocks.give(*envelope.block);
    if (envelope.place == Place::heap) {
        delete[] envelope.heap;
        credits_.payload.used -= envelope.length;
        envelope.peer->payload -= envelope.length;
    }
    senders_.remove(*envelope.peer);
    if (--envelope.peer->envelopes > 0) senders_.push_back(*envelope.peer);
    --credits_.holds.envelopes.used;
    credits_.holds.on_envelope_taken(*envelope.peer);
    envelopes_.give(envelope);
}

// The application has seen a claimed one, so that stays, to fail its receive.
void Receiver::withdraw(Envelope& envelope) {
    envelope.place = Place::withdrawn;
    if (!envelope.claimed) discard(envelope);
}

void Receiver::on_withdraw(Channel& link, const wire::Withdraw& frame) {
    if (frame.head.flags & wire::Withdraw::rewound) return bring_back(link.peer());
    if (link.peer().is_set_aside) on_late_withdraw(link.peer(), frame);
    if (frame.head.flags & wire::Withdraw::matched) return placements_.on_withdrawn(link, frame);
    if (link.peer().envelopes == 0) return;
    for (List<Envelope>* list : {&queues_[0].unexpected.all(), &queues_[1].unexpected.all(), &claimed_}) {
        // From both ends, since sends are canceled oldest or newest first.
        for (Envelope *older = list->first(), *newer = list->last(); older;
             older = list->after(*older), newer = list->before(*newer)) {
            for (Envelope* envelope : {older, newer}) {
                const bool is_request = envelope->peer == &link.peer() && envelope->place == Place::sender;
                if (is_request && envelope->send() == frame.send) return withdraw(*envelope);
            }
        }
    }
}

bool Receiver::drop_requests(Peer& peer, bool marks_gap) {
    if (peer.envelopes == 0) return false;
    std::array<bool, 2> dropped{};  // from each queue
    for_each_envelope([&](Envelope& envelope) {
        if (envelope.peer != &peer) return;
        bool& after_gap = dropped[(envelope.flags & wire::untagged) != 0];
        if (envelope.place == Place::sender) {
            after_gap |= marks_gap && !envelope.claimed;
            withdraw(envelope);
        } else if (after_gap && !envelope.claimed) {
            envelope.after_gap = peer.after_gap = true;
        }
    });
    return dropped[0] || dropped[1];
}

void Receiver::discard_messages(Peer* from) {
    for_each_envelope([&](Envelope& envelope) {
        if (from && (envelope.peer != from || envelope.claimed)) return;
        if (!from && envelope.place == Place::sender) {
            operations_.note(*envelope.peer,
                             wire::Decline{{.flags = wire::Decline::closing}, envelope.send()});
        }
        discard(envelope);
    });
}

}  // namespace weir
