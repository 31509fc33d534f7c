#include "lib/protocol/credits.hpp"

namespace weir {
namespace {

constexpr int64_t widest_window = 4096;
constexpr int64_t most_bytes_for_one_link = 1 << 20;
constexpr int64_t least_cold_sharers = 64;

constexpr int most_messages_per_request = 256;

size_t max_eager_of(const Channel& link) { return link.max_frame() - sizeof(wire::Message); }

// What the first messages that wait would cost.
uint32_t bytes_wanted(Channel& link) {
    int64_t bytes = 0;
    int messages = 0;
    for (const Operation& send : link.peer().messages) {
        if (++messages > most_messages_per_request || bytes >= most_bytes_for_one_link) break;
        const size_t length = send.buffer.size();
        if (length <= max_eager_of(link) && !(send.flags & WEIR_MATCHED))
            bytes += static_cast<int64_t>(eager_cost(length));
    }
    return static_cast<uint32_t>(std::min<int64_t>(bytes, UINT32_MAX));
}

}  // namespace

Credits::Credits(const Settings& settings, Sessions& sessions, Peers& peers, Names& names, const Rails& rails,
                 const Operations& operations, Log& log)
    : payload{.limit = static_cast<uint64_t>(settings.number("MAX_UNEXPECTED"))},
      holds(settings, sessions, peers, names, operations, payload, log),
      sessions_(sessions),
      rails_(rails),
      max_connections_(std::max<int64_t>(settings.number("MAX_CONNECTIONS"), 2)) {}

// Asking at once lets each connection carry something, however soon it is evicted. The peer may have asked
// already.
wire::Credit Credits::first_credit(Channel& link) {
    link.account.wants_bytes_ |= !link.rail().is_cold();
    wire::Credit credit = lend(link, true);
    credit.wanted = bytes_wanted(link);
    if (credit.wanted > 0) link.account.request_ = Account::Request::made;
    return credit;
}

void Credits::on_open(Channel& link, const wire::Credit& credit) {
    link.account.max_eager_ = max_eager_of(link);
    link.account.renews_early_ = link.rail().transport.commit_more;
    on_credit(link, credit);
}

void Credits::on_credit(Channel& link, const wire::Credit& credit) {
    Account& account = link.account;
    if (credit.wanted > 0) {
        account.asked_ = credit.wanted;
        want_bytes(link);
    }
    if (credit.head.flags & wire::Credit::request) return;
    constexpr int64_t sane = int64_t{1} << 40;
    wire::require(credit.bytes < sane && account.held_.bytes < sane && account.held_.messages < sane,
                  "an absurd credit");
    account.held_ = {account.held_.messages + credit.messages,
                     account.held_.bytes + static_cast<int64_t>(credit.bytes)};
    if (credit.head.flags & wire::Credit::answer) {
        account.request_ =
            credit.head.flags & wire::Credit::no_room ? Account::Request::refused : Account::Request::none;
    }
    Peer& peer = link.peer();
    holds.set_held(peer, credit.head.flags & wire::Credit::held);
    peer.end_stall();
    if (!peer.messages.empty()) sessions_.wake(link);
}

// After a break, word that a hold has ended may have been lost. The one that was held asks again.
void Credits::on_close(Channel& link, bool drained) {
    take_back(link);
    if (drained) return;
    Peer& peer = link.peer();
    holds.set_held(peer, false);
    peer.excused |= link.state() == Link::State::greeting;
}

// ---- As receiver ----

// The ceilings of the rails that have gone past MAX_CONNECTIONS, as tcp and XRC can; 0 if none has.
uint64_t Credits::crowd() const {
    uint64_t links = 0;
    for (const auto& rail : rails_) {
        if (rail->connections().used > max_connections_) links += rail->connections().limit;
    }
    return links;
}

// Each rail's first MAX_CONNECTIONS share a quarter of the envelopes, and a crowd another. A rail's cold
// links share an eighth.
int64_t Credits::window(const Rail& own) const {
    if (own.is_cold())
        return std::clamp<int64_t>(holds.envelopes.limit / 8 / own.connections().limit, 1, widest_window);
    uint64_t links = crowd();
    for (const auto& rail : rails_)
        links += rail->carries_data() ? std::min(rail->connections().limit, max_connections_) : 1;
    return std::clamp<int64_t>(holds.envelopes.limit / 4 / links, 1, widest_window);
}

// Likewise half of the bytes, and an eighth.
int64_t Credits::first_bytes(uint64_t crowd) const {
    return crowd ? payload.limit / 8 / crowd : payload.limit / 2 / max_connections_;
}

// A cold link gets bytes only once it has asked. Together they leave the connections the most.
int64_t Credits::cold_share(const Rail& rail) const {
    const auto for_all = static_cast<int64_t>(payload.limit / 4);
    const auto links = std::max<int64_t>(static_cast<int64_t>(rail.connections().used), least_cold_sharers);
    return std::min(for_all / links, for_all + for_all / 2 - cold_bytes_);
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

Flow Credits::renew(Channel& link, bool is_more_next) {
    std::optional<wire::Credit>& credit = link.account.unsent_;
    if (!credit) credit = lend(link, false);
    const bool says_something = credit->messages || credit->head.flags || credit->bytes;
    if (says_something && link.tell(*credit, is_more_next) == Flow::blocked) return Flow::blocked;
    credit.reset();
    return Flow::moved;
}

void Credits::renew_before_send(Channel& link) {
    link.account.wants_bytes_ = true;
    if (renew(link, true) == Flow::blocked) sessions_.wake(link);
}

wire::Credit Credits::lend(Channel& link, bool first) {
    Account& account = link.account;
    account.renewal_due_ = false;
    // What the connection has used is by now matched, or counted in the gauges.
    take_back(link);
    const int64_t messages = std::max<int64_t>(
        std::min(window(link.rail()), holds.room_for(link.peer())) - account.lent_.messages, 0);
    const int64_t bytes = lend_bytes(link, first);
    account.lent_ = {account.lent_.messages + messages, account.lent_.bytes + bytes};
    account.booked_ = account.lent_;
    account.low_ = {account.lent_.messages / 2, account.lent_.bytes / 2};
    holds.booked += account.booked_.messages;
    booked_bytes_ += account.booked_.bytes;
    if (link.rail().is_cold()) cold_bytes_ += account.booked_.bytes;

    const bool hold = account.lent_.messages == 0;
    holds.set_holding(link.peer(), hold);
    const int64_t asked = std::exchange(account.asked_, 0);
    const uint8_t flags = (hold ? wire::Credit::held : 0) | (asked > 0 ? wire::Credit::answer : 0) |
                          (asked > account.lent_.bytes ? wire::Credit::no_room : 0);
    return {.head = {.flags = flags},
            .messages = static_cast<uint32_t>(messages),
            .bytes = static_cast<uint64_t>(bytes)};
}

// Each connection starts with an equal share, and a busy one gets more. Such credit may lie unused, so a
// quarter of what is free is lent only for messages that are ready to go.
int64_t Credits::lend_bytes(Channel& link, bool first) {
    Account& account = link.account;
    if (!std::exchange(account.wants_bytes_, false)) return 0;
    const auto free = static_cast<int64_t>(payload.limit - payload.used);
    const int64_t room = free - booked_bytes_;
    const uint64_t links = crowd();
    int64_t spare = first ? 0 : (room - static_cast<int64_t>(payload.limit / 4)) / 4;
    if (links > 0) {
        // It grows from an even share by doubling, or the first few to ask would leave the rest nothing.
        const auto even = static_cast<int64_t>(payload.limit / 2 / link.rail().connections().used);
        spare = std::min(spare, std::max(even, 4 * account.low_.bytes));
    }
    const int64_t share =
        link.rail().is_cold() ? cold_share(link.rail()) : std::max(first_bytes(links), spare);
    const int64_t unasked = std::min({share, most_bytes_for_one_link, room - free / 4});
    int64_t level = std::max(unasked, std::min<int64_t>(account.asked_, room));
    // A client may have only as much waiting as it leaves free.
    if (holds.is_client(link.peer()))
        level = std::min(level, (free - static_cast<int64_t>(link.peer().payload)) / 2);
    return std::max<int64_t>(level - account.lent_.bytes, 0);
}

void Credits::take_back(Channel& link) {
    Account& account = link.account;
    if (link.rail().is_cold()) cold_bytes_ -= account.booked_.bytes;
    holds.booked -= account.booked_.messages;
    booked_bytes_ -= account.booked_.bytes;
    account.booked_ = {};
}

// ---- As sender ----

std::optional<Flow> Credits::request_bytes(Channel& link) {
    Account::Request& request = link.account.request_;
    if (request == Account::Request::refused) return std::nullopt;
    // A drain waits for the answer, or for the Bye that shows that none will come. The next connection asks.
    if (link.state() != Link::State::open)
        return request == Account::Request::made && !link.has_heard_bye() ? Flow::blocked : Flow::idle;
    if (request == Account::Request::made) return Flow::idle;
    const Flow flow =
        link.tell(wire::Credit{.head = {.flags = wire::Credit::request}, .wanted = bytes_wanted(link)});
    if (flow == Flow::moved) request = Account::Request::made;
    return flow;
}

}  // namespace weir
