#include "lib/protocol/credits.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

constexpr int64_t widest_window = 4096;
constexpr int64_t most_bytes_for_one_link = 1 << 20;

}  // namespace

Credits::Credits(Worker& worker)
    : envelopes{.limit = static_cast<uint64_t>(worker.context.settings.number("MAX_ENVELOPES"))},
      payload{.limit = static_cast<uint64_t>(worker.context.settings.number("MAX_UNEXPECTED"))},
      worker_(worker),
      soft_mark_(envelopes.limit / 64),
      first_bytes_(payload.limit / 2 / worker.context.settings.number("MAX_CONNECTIONS")) {}

// All links together are lent at most a quarter of the envelopes.
int64_t Credits::window() const {
    uint64_t links = 0;
    for (const auto& rail : worker_.rails) links += rail->connections.limit;
    return std::clamp<int64_t>(envelopes.limit / 4 / links, 1, widest_window);
}

int64_t Credits::envelope_room() const {
    return static_cast<int64_t>(envelopes.limit - envelopes.used) - booked_.messages;
}

[[gnu::noinline]] void Credits::run_low(Link& link) {
    wire::require(link.lent.messages >= 0 && link.lent.bytes >= 0, "more than its credit");
    link.wants_bytes |= link.lent.bytes < link.low.bytes;
    link.credit_due = true;
    worker_.connector.wake(link);
}

void Credits::want_bytes(Link& link) {
    link.wants_bytes = true;
    run_low(link);
}

wire::Credit Credits::first_credit(Link& link) {
    link.wants_bytes = true;
    return lend(link, true);
}

Flow Credits::renew(Link& link) {
    if (!link.unsent_credit) link.unsent_credit = lend(link, false);
    const wire::Credit& credit = *link.unsent_credit;
    const bool says_something = credit.head.number || credit.head.flags || credit.bytes;
    if (says_something && link.send(credit) == Flow::blocked) return Flow::blocked;
    link.unsent_credit.reset();
    return Flow::moved;
}

wire::Credit Credits::lend(Link& link, bool first) {
    link.credit_due = false;
    link.renewed = !first;
    // What the link has used is by now matched, or counted in the gauges.
    take_back(link);
    const int64_t messages = lend_messages(link);
    const int64_t bytes = lend_bytes(link, first);
    link.lent = {link.lent.messages + messages, link.lent.bytes + bytes};
    link.booked = link.lent;
    link.low = {link.lent.messages / 2, link.lent.bytes / 2};
    booked_ = {booked_.messages + link.booked.messages, booked_.bytes + link.booked.bytes};

    Peer& peer = *link.peer;
    const bool hold = link.lent.messages == 0;
    if (hold && !peer.holding) holding_.push_back(peer.handle);
    peer.holding = hold;
    peer.excused = peer.probed = false;
    if (hold && envelope_room() <= 0)
        worker_.receiver.fail_waiting(peer, WEIR_ERR_LIMIT, ceiling_sentence(peer));
    return {{.flags = hold ? wire::Credit::held : uint8_t{0}, .number = static_cast<uint32_t>(messages)},
            static_cast<uint64_t>(bytes)};
}

// Past the soft mark a sender goes on only while something here could match it: a correct program may send
// any number of messages before the one that is waited for.
int64_t Credits::lend_messages(Link& link) {
    const Peer& peer = *link.peer;
    const bool needed = peer.probed || peer.receives > 0 || worker_.receiver.undirected() > 0 ||
                        worker_.stage != Worker::Stage::open;
    const int64_t below_mark = static_cast<int64_t>(soft_mark_) - static_cast<int64_t>(envelopes.used);
    const int64_t level = std::min({window(), envelope_room(), needed ? widest_window : below_mark});
    return std::max<int64_t>(level - link.lent.messages, 0);
}

// Each link starts with an equal share. A busy one gets more, from above a reserve for links yet to come.
int64_t Credits::lend_bytes(Link& link, bool first) {
    if (!std::exchange(link.wants_bytes, false)) return 0;
    const int64_t room = static_cast<int64_t>(payload.limit - payload.used) - booked_.bytes;
    const int64_t spare = first ? 0 : (room - static_cast<int64_t>(payload.limit / 4)) / 4;
    const int64_t level = std::min({std::max(first_bytes_, spare), most_bytes_for_one_link, room});
    return std::max<int64_t>(level - link.lent.bytes, 0);
}

void Credits::take_back(Link& link) {
    booked_ = {booked_.messages - link.booked.messages, booked_.bytes - link.booked.bytes};
    link.booked = {};
}

[[gnu::noinline]] void Credits::excuse(Peer* only, bool probed) {
    const auto excuse_one = [&](Peer* peer) {
        if (!peer || !peer->holding) return;
        peer->holding = false;
        peer->excused = true;
        peer->probed = probed;
        if (peer->link) peer->link->credit_due = true;
        worker_.connector.wake(*peer);
    };
    if (!only) {
        for (const weir_peer handle : holding_) excuse_one(worker_.peers.state_if_current(handle));
        holding_.clear();
    } else if (only->holding) {
        std::erase(holding_, only->handle);
        excuse_one(only);
    }
}

void Credits::on_failed_probe(Peer* peer) {
    if (holding_.empty()) return;
    if (envelope_room() > 0) return excuse(peer, true);
    if (!peer) peer = worker_.peers.state_if_current(holding_.back());
    if (peer && peer->holding) fail(WEIR_ERR_LIMIT, "{}", ceiling_sentence(*peer));
}

std::string Credits::ceiling_sentence(const Peer& peer) {
    return fmt::format(
        "{} messages wait with no receive, of at most {}, so no more can come from {}, which sent "
        "{} of them; receive those first, or raise WEIR_MAX_ENVELOPES",
        envelopes.used, envelopes.limit, worker_.describe(peer), peer.envelopes);
}

void Credits::on_credit(Link& link, const wire::Credit& credit) {
    constexpr int64_t sane = int64_t{1} << 40;
    wire::require(credit.bytes < sane && link.allowed.bytes < sane && link.allowed.messages < sane,
                  "an absurd credit");
    link.allowed = {link.allowed.messages + credit.head.number,
                    link.allowed.bytes + static_cast<int64_t>(credit.bytes)};
    link.peer->held = credit.head.flags & wire::Credit::held;
    if (!link.peer->messages.empty()) worker_.connector.wake(link);
}

}  // namespace weir
