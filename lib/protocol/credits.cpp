#include "lib/protocol/credits.hpp"

namespace weir {
namespace {

constexpr int64_t widest_window = 4096;
constexpr int64_t most_bytes_for_one_link = 1 << 20;

}  // namespace

Credits::Credits(const Settings& settings, Sessions& sessions, Peers& peers, Names& names, const Rails& rails,
                 const Operations& operations)
    : envelopes{.limit = static_cast<uint64_t>(settings.number("MAX_ENVELOPES"))},
      payload{.limit = static_cast<uint64_t>(settings.number("MAX_UNEXPECTED"))},
      sessions_(sessions),
      peers_(peers),
      names_(names),
      rails_(rails),
      operations_(operations),
      soft_mark_(envelopes.limit / 64),
      first_bytes_(payload.limit / 2 / settings.number("MAX_CONNECTIONS")) {}

// ---- As receiver ----

// All connections together are lent at most a quarter of the envelopes.
int64_t Credits::window() const {
    uint64_t links = 0;
    for (const auto& rail : rails_) links += rail->carries_data() ? rail->connections().limit : 1;
    return std::clamp<int64_t>(envelopes.limit / 4 / links, 1, widest_window);
}

int64_t Credits::envelope_room() const {
    return static_cast<int64_t>(envelopes.limit - envelopes.used) - booked_.messages;
}

[[gnu::noinline]] void Credits::run_low(Channel& link) {
    Account& account = link.account;
    wire::require(account.lent_.messages >= 0 && account.lent_.bytes >= 0, "more than its credit");
    account.wants_bytes_ |= account.lent_.bytes < account.low_.bytes;
    account.renewal_due_ = true;
    sessions_.wake(link);
}

void Credits::want_bytes(Channel& link) {
    link.account.wants_bytes_ = true;
    run_low(link);
}

wire::Credit Credits::first_credit(Channel& link) {
    link.account.wants_bytes_ = true;
    return lend(link, true);
}

Flow Credits::renew(Channel& link) {
    std::optional<wire::Credit>& credit = link.account.unsent_;
    if (!credit) credit = lend(link, false);
    const bool says_something = credit->messages || credit->head.flags || credit->bytes;
    if (says_something && link.tell(*credit) == Flow::blocked) return Flow::blocked;
    credit.reset();
    return Flow::moved;
}

wire::Credit Credits::lend(Channel& link, bool first) {
    Account& account = link.account;
    account.renewal_due_ = false;
    // What the connection has used is by now matched, or counted in the gauges.
    take_back(account);
    const int64_t messages = lend_messages(link);
    const int64_t bytes = lend_bytes(account, first);
    account.lent_ = {account.lent_.messages + messages, account.lent_.bytes + bytes};
    account.booked_ = account.lent_;
    account.low_ = {account.lent_.messages / 2, account.lent_.bytes / 2};
    booked_ = {booked_.messages + account.booked_.messages, booked_.bytes + account.booked_.bytes};

    Peer& peer = link.peer();
    const bool hold = account.lent_.messages == 0;
    if (hold && !peer.holding) holding_.push_back(peer.handle());
    peer.holding = hold;
    peer.excused = peer.probed = false;
    const uint8_t flags = (hold ? wire::Credit::held : 0) |
                          (std::exchange(account.answer_due_, false) ? wire::Credit::answer : 0);
    return {.head = {.flags = flags},
            .messages = static_cast<uint32_t>(messages),
            .bytes = static_cast<uint64_t>(bytes)};
}

// Past the soft mark a sender goes on only while something here could match it: a correct program may send
// any number of messages before the one that is waited for.
int64_t Credits::lend_messages(Channel& link) {
    const Peer& peer = link.peer();
    const bool needed =
        peer.probed || peer.receives > 0 || operations_.undirected > 0 || sessions_.is_closing();
    const int64_t below_mark = static_cast<int64_t>(soft_mark_) - static_cast<int64_t>(envelopes.used);
    const int64_t level = std::min({window(), envelope_room(), needed ? widest_window : below_mark});
    return std::max<int64_t>(level - link.account.lent_.messages, 0);
}

// Each connection starts with an equal share. A busy one gets more, from above a reserve for those yet to
// come.
int64_t Credits::lend_bytes(Account& account, bool first) {
    if (!std::exchange(account.wants_bytes_, false)) return 0;
    const int64_t room = static_cast<int64_t>(payload.limit - payload.used) - booked_.bytes;
    const int64_t spare = first ? 0 : (room - static_cast<int64_t>(payload.limit / 4)) / 4;
    const int64_t level = std::min({std::max(first_bytes_, spare), most_bytes_for_one_link, room});
    return std::max<int64_t>(level - account.lent_.bytes, 0);
}

void Credits::take_back(Account& account) {
    booked_ = {booked_.messages - account.booked_.messages, booked_.bytes - account.booked_.bytes};
    account.booked_ = {};
}

// After a break, word that a hold has ended may have been lost. The one that was held asks again.
void Credits::on_close(Channel& link, bool drained) {
    take_back(link.account);
    if (drained) return;
    Peer& peer = link.peer();
    peer.held = false;
    peer.excused |= link.state() == Link::State::greeting;
}

[[gnu::noinline]] void Credits::excuse(Peer* only, bool probed) {
    const auto excuse_one = [&](Peer* peer) {
        if (!peer || !peer->holding) return;
        peer->holding = false;
        peer->excused = true;
        peer->probed = probed;
        if (Channel* link = peer->channel()) link->account.renewal_due_ = true;
        sessions_.wake(*peer);
    };
    if (!only) {
        for (const weir_peer handle : holding_) excuse_one(peer_of(handle));
        holding_.clear();
    } else if (only->holding) {
        std::erase(holding_, only->handle());
        excuse_one(only);
    }
}

void Credits::on_failed_probe(Peer* peer) {
    if (holding_.empty()) return;
    if (envelope_room() > 0) return excuse(peer, true);
    if (!peer) peer = peer_of(holding_.back());
    if (peer && peer->holding) fail(WEIR_ERR_LIMIT, "{}", describe_jam(*peer));
}

std::string Credits::describe_jam(const Peer& peer) {
    return fmt::format(
        "{} messages wait with no receive, of at most {}, so no more can come from {}, which sent "
        "{} of them; receive those first, or raise WEIR_MAX_ENVELOPES",
        envelopes.used, envelopes.limit, names_.describe(peer), peer.envelopes);
}

// ---- As sender ----

void Credits::on_open(Channel& link, const wire::Credit& credit) {
    link.account.max_eager_ = link.max_frame() - sizeof(wire::Message);
    on_credit(link, credit);
}

void Credits::on_credit(Channel& link, const wire::Credit& credit) {
    Account& account = link.account;
    if (credit.head.flags & wire::Credit::request) {
        account.answer_due_ = true;
        return want_bytes(link);
    }
    constexpr int64_t sane = int64_t{1} << 40;
    wire::require(credit.bytes < sane && account.held_.bytes < sane && account.held_.messages < sane,
                  "an absurd credit");
    account.held_ = {account.held_.messages + credit.messages,
                     account.held_.bytes + static_cast<int64_t>(credit.bytes)};
    if (credit.head.flags & wire::Credit::answer) account.request_ = Account::Request::answered;
    link.peer().held = credit.head.flags & wire::Credit::held;
    if (!link.peer().messages.empty()) sessions_.wake(link);
}

// A peer that is draining the connection may never answer.
std::optional<Flow> Credits::request_bytes(Channel& link) {
    Account::Request& request = link.account.request_;
    if (request == Account::Request::answered || link.state() != Link::State::open) return std::nullopt;
    if (request == Account::Request::made) return Flow::idle;
    const Flow flow = link.tell(wire::Credit{{.flags = wire::Credit::request}});
    if (flow == Flow::moved) request = Account::Request::made;
    return flow;
}

}  // namespace weir
