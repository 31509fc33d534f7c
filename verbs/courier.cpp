#include "verbs/courier.hpp"

#include "verbs/cold_link.hpp"

namespace weir::verbs {
namespace {

constexpr Time least_timeout = 4 * millisecond;
constexpr Time longest_round_trip = second;
constexpr Time longest_period = 50 * millisecond;
constexpr uint32_t grants_per_turn = 8;
constexpr Time probe_period = 200 * millisecond;
constexpr Time silence_per_probe = 5 * millisecond;

}  // namespace

// The rest of the receives are for handshakes, and for streams that begin.
Courier::Courier(Agenda& agenda, Mailbox& mailbox, const Sizes& sizes)
    : agenda_(agenda),
      mailbox_(mailbox),
      flights_(sizes.datagram_receives / 4),
      grants_(sizes.datagram_receives * 3 / 8) {}

void Courier::send(ColdLink& link) {
    if (sending_.empty() && flights_.left() > 0 && mailbox_.has_room()) transmit(link, now());
    if (!link.has_something_to_send()) return;
    sending_.include(link);
    agenda_.soon(*this);
}

// That waits for the next poll, by when the core may have a frame for it to ride on.
void Courier::answer(ColdLink& link) {
    answering_.include(link);
    agenda_.soon(*this);
}

void Courier::grant(ColdLink& link) {
    granting_.include(link);
    go_on();
}

void Courier::on_room() {
    if (!answering_.empty()) agenda_.soon(*this);
    go_on();
}

void Courier::go_on() {
    if (!sending_.empty() || !granting_.empty()) agenda_.soon(*this);
}

bool Courier::transmit(ColdLink& link, Time now) {
    if (!link.transmit(now)) return false;
    flights_.take(link.shares().flights, 1);
    answering_.remove(link);
    return true;
}

void Courier::refill(Time now) {
    if (now < period_end_) return;
    flights_.begin_period();
    grants_.begin_period();
    period_end_ = now + std::min(timeout() + links * timeout_per_link, longest_period);
}

void Courier::advance(Time now) noexcept {
    refill(now);
    while (grants_.left() > 0 && !granting_.empty()) {
        ColdLink& link = *granting_.pop_front();
        grants_.take(link.shares().grants, link.inflow().grant(std::min(grants_.left(), grants_per_turn)));
        answering_.include(link);
        if (link.inflow().wants_grant()) granting_.push_back(link);
    }
    // What rides on an answer takes no flight, so answers cannot use up those that others wait for.
    while (!answering_.empty() && mailbox_.has_room() && answering_.front().transmit(now))
        answering_.pop_front();
    while (!sending_.empty() && flights_.left() > 0 && mailbox_.has_room()) {
        ColdLink& link = sending_.front();
        if (link.has_something_to_send() && !transmit(link, now)) break;
        sending_.remove(link);
        if (link.has_something_to_send()) sending_.push_back(link);
    }
    if (!sending_.empty() || !answering_.empty() || !granting_.empty()) agenda_.at(*this, period_end_);
}

// As TCP has it, but of all peers together: most are talked to too seldom for an estimate of their own. It
// rises by steps, so one peer that was stopped changes little.
void Courier::note_round_trip(Time span) {
    span = std::min({span, 2 * timeout(), longest_round_trip});
    deviation_ = (3 * deviation_ + (span > round_trip_ ? span - round_trip_ : round_trip_ - span)) / 4;
    round_trip_ = (7 * round_trip_ + span) / 8;
}

Time Courier::timeout() const { return least_timeout + 2 * round_trip_ + 4 * deviation_; }

Time Courier::note_probe(Time now) {
    if (now >= probes_since_ + probe_period / 2) {
        last_probes_ = now < probes_since_ + 2 * probe_period ? probes_ : 0;
        probes_since_ = now;
        probes_ = 0;
    }
    return probe_period / 2 + std::max(++probes_, last_probes_) * silence_per_probe;
}

}  // namespace weir::verbs
