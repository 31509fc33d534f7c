// The receiver's taking back of wildcard receives from a client that has stalled.
//
// The client is told to start those messages again. Until it answers, they and its later ones are set aside,
// in order, and match nothing. So a stopped client costs the others one wait, and itself loses nothing.
//
// A match that a later one has overtaken cannot be undone. If others starve for it, its message fails
// instead.
#include "lib/base/best_effort.hpp"
#include "lib/protocol/receiver.hpp"

namespace weir {
namespace {

constexpr int most_stalls = 7;
constexpr uint64_t looks_between_judgments = 10;
constexpr const char* stuck_cause =
    "it stood still in this message for over a second while the buffer was waited for, so its send fails "
    "too; post more receives";
constexpr const char* no_memory_cause = "it stalled in a transfer while memory had run out";

}  // namespace

void Receiver::on_time(Time time) {
    if (time < due()) return;
    for (Peer* client : stalls_.look(time)) {
        const bool do_others_wait =
            senders_.first() != senders_.last() || (!senders_.empty() && senders_.first() != client);
        if (client->is_set_aside) continue;
        // A receive is posted anew behind the others, so none of its kind may be left.
        const auto is_wanted = [&](const Match& match) {
            return do_others_wait &&
                   (match.is_stretch || !queues_[match.is_untagged].posted.find(nullptr, match.tag));
        };
        const std::vector<Stalls::Watch> watches = stalls_.free_receives_of(*client, is_wanted);
        if (watches.empty() || std::ssize(watches) > credits_.holds.unbooked()) continue;
        if (!best_effort([&] { take_back(*client, watches); }))
            sessions_.end(*client, WEIR_ERR_NO_MEMORY, no_memory_cause);
    }
    if (++looks_ % looks_between_judgments == 0) fail_stuck_messages();
}

// What the client sends from now on is set aside. It must be sent one Decline that is marked as the last.
void Receiver::begin_setting_aside(Peer& client) {
    set_aside_.try_emplace(&client);
    client.is_set_aside = true;
    client.stalls = std::min(client.stalls + 1, most_stalls);
    if (Channel* link = client.channel()) link->choose_path();
}

// Sets aside those that wait already, too. `scratch` has room for all.
void Receiver::gather_messages(Peer& client, std::vector<Envelope*>& scratch) {
    List<Envelope>& aside = set_aside_.at(&client);
    while (Envelope* envelope = aside.pop_front()) scratch.push_back(envelope);
    for (Queue& queue : queues_) {
        for (Envelope& envelope : queue.unexpected.all()) {
            if (envelope.peer == &client) queue.unexpected.remove(envelope), scratch.push_back(&envelope);
        }
    }
    std::ranges::sort(scratch, {}, &Envelope::arrival);
    for (Envelope* envelope : scratch) aside.push_back(*envelope);
}

void Receiver::take_back(Peer& client, std::span<const Stalls::Watch> watches) {
    std::vector<Operation*> receives;
    std::vector<Envelope*> envelopes;
    receives.reserve(watches.size());
    envelopes.reserve(watches.size() + client.envelopes);
    begin_setting_aside(client);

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
    gather_messages(client, envelopes);

    for (Operation* receive : receives) {
        if (receive->transfer.parent) {  // its stretch of a WEIR_MULTIPLE buffer stays unused
            receive->kind = Operation::internal;
            operations_.finish(*receive);
        } else {
            const bool is_unwanted = receive->transfer.is_unwanted;
            operations_.unmatch(*receive);
            if (is_unwanted) {
                operations_.finish(*receive, WEIR_ERR_CANCELED);
            } else {
                start(*receive);
            }
        }
    }
}

void Receiver::fail_stuck_messages() {
    const uint64_t last_arrival = std::exchange(judged_arrivals_, arrivals_);
    const auto is_needed = [&](const Match& match) { return starves_another(match, last_arrival); };
    for (const Stalls::Watch& watch : stalls_.stuck_in_the_way(is_needed)) {
        Operation* receive = stalls_.find(watch);
        if (receive && !best_effort([&] { fail_stuck(*receive); }))
            sessions_.end(*watch.match.sender, WEIR_ERR_NO_MEMORY, no_memory_cause);
    }
}

// Another sender's message still waits, though it is that old, and the match's receive could take it.
bool Receiver::starves_another(const Match& match, uint64_t last_arrival) {
    if (senders_.first() == match.sender && senders_.last() == match.sender) return false;
    Unexpected& unexpected = queues_[match.is_untagged].unexpected;
    for (Envelope* at = unexpected.find(match.selector); at; at = unexpected.all().after(*at)) {
        if (at->peer != match.sender && at->arrival <= last_arrival &&
            match.selector.accepts(at->peer, at->tag))
            return true;
    }
    return false;
}

// The client is set aside as well, or its next messages would take the buffer again.
void Receiver::fail_stuck(Operation& receive) {
    Peer& client = *receive.peer;
    const uint8_t last = client.is_set_aside ? 0 : wire::Decline::last;
    if (last) {
        std::vector<Envelope*> envelopes;
        envelopes.reserve(client.envelopes);
        begin_setting_aside(client);
        gather_messages(client, envelopes);
    }
    const uint8_t flags = last | wire::Decline::stalled;
    operations_.note(client, wire::Decline{{.flags = flags}, receive.transfer.remote});
    operations_.finish(receive, WEIR_ERR_TIMEOUT, stuck_cause);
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
