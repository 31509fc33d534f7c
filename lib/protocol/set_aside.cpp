// The receiver's taking back of wildcard receives from a client that has stalled.
//
// The client is told to start those messages again. Until it answers, they and its later ones are set aside,
// in order, and match nothing. So a stopped client costs the others one wait, and itself loses nothing.
#include "lib/base/best_effort.hpp"
#include "lib/protocol/receiver.hpp"

namespace weir {
namespace {

constexpr int most_stalls = 7;

const Operation& posted_as(const Operation& receive) {
    return receive.transfer.parent ? *receive.transfer.parent : receive;
}

}  // namespace

void Receiver::on_time(Time time) {
    if (time < due()) return;
    // A receive is posted anew behind the others, so none of its kind may be left.
    const auto is_wanted = [&](const Match& match) {
        return match.is_stretch || !queues_[match.is_untagged].posted.find(nullptr, match.tag);
    };
    for (Peer* client : stalls_.look(time)) {
        const bool do_others_wait =
            senders_.first() != senders_.last() || (!senders_.empty() && senders_.first() != client);
        if (!do_others_wait || client->is_set_aside) continue;
        const std::vector<Stalls::Watch> watches = stalls_.free_receives_of(*client, is_wanted);
        if (watches.empty() || std::ssize(watches) > credits_.holds.unbooked()) continue;
        if (!best_effort([&] { set_aside(*client, watches); }))
            sessions_.end(*client, WEIR_ERR_NO_MEMORY, "it stalled in a transfer while memory had run out");
    }
}

void Receiver::set_aside(Peer& client, std::span<const Stalls::Watch> watches) {
    std::vector<Operation*> receives;
    std::vector<Envelope*> envelopes;
    receives.reserve(watches.size());
    envelopes.reserve(watches.size() + client.envelopes);
    List<Envelope>& aside = set_aside_[&client];
    client.is_set_aside = true;
    client.stalls = std::min(client.stalls + 1, most_stalls);
    if (Channel* link = client.channel()) link->choose_path();

    for (const Stalls::Watch& watch : watches) {
        const Operation& receive = *receives.emplace_back(stalls_.find(watch));
        const uint8_t flags =
            wire::flags_for(posted_as(receive).flags) | (receive.has_data ? wire::has_data : 0);
        const uint64_t send = receive.transfer.remote;
        Envelope& envelope = store({&client, receive.tag, receive.data, receive.length, flags, false});
        envelope.arrival = watch.arrival;
        store_request(envelope, send, {});
        const uint8_t last = &watch == &watches.back() ? wire::Decline::last : 0;
        operations_.note(client,
                         wire::Decline{{.flags = static_cast<uint8_t>(wire::Decline::for_now | last)}, send});
    }
    stalls_.forget(watches);

    while (Envelope* envelope = aside.pop_front()) envelopes.push_back(envelope);
    for (Queue& queue : queues_) {
        for (Envelope& envelope : queue.unexpected.all()) {
            if (envelope.peer == &client) queue.unexpected.remove(envelope), envelopes.push_back(&envelope);
        }
    }
    std::ranges::sort(envelopes, {}, &Envelope::arrival);
    for (Envelope* envelope : envelopes) aside.push_back(*envelope);

    for (Operation* receive : receives) {
        if (receive->transfer.parent) {  // its stretch of a WEIR_MULTIPLE buffer stays unused
            receive->kind = Operation::internal;
            operations_.finish(*receive);
        } else {
            operations_.unmatch(*receive);
            start(*receive);
        }
    }
}

// It crossed the Decline, so it may name a receive that the message no longer has.
void Receiver::on_late_withdraw(Peer& peer, const wire::Withdraw& frame) {
    for (Envelope& envelope : set_aside_.at(&peer)) {
        if (envelope.place == Envelope::Place::sender && envelope.send() == frame.send)
            return withdraw(envelope);
    }
}

void Receiver::bring_back(Peer& peer) noexcept {
    if (!peer.is_set_aside) return;
    peer.is_set_aside = false;
    if (Channel* link = peer.channel()) link->choose_path();
    const auto aside = set_aside_.extract(&peer);
    while (Envelope* envelope = aside.mapped().pop_front()) {
        Operation* receive = nullptr;
        best_effort([&] { receive = match(heading_of(*envelope)); });
        receive ? consume(*receive, *envelope) : queue_for_frame(envelope->flags).unexpected.add(*envelope);
    }
}

}  // namespace weir
