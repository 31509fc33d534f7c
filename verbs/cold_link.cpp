#include "verbs/cold_link.hpp"

#include "verbs/endpoint.hpp"

namespace weir::verbs {
namespace {

// A crowded mailbox may drop many in a row.
constexpr uint8_t least_tries = 7;
// A peer with thousands of links is asked less often, or the questions alone would fill its mailbox.
constexpr Time silence_per_link = millisecond;
constexpr uint8_t most_crowd = 16;

uint32_t microseconds(Time time) { return static_cast<uint32_t>(time / microsecond); }

}  // namespace

ColdLink::ColdLink(Endpoint& endpoint, const Path& path, uint64_t epoch)
    : Link(endpoint, path, epoch),
      courier_(endpoint.courier),
      outflow_(courier_.memory),
      inflow_(courier_.memory) {
    ++courier_.links;
}

ColdLink::~ColdLink() {
    ColdLink::halt();
    --courier_.links;
}

void ColdLink::state_terms(Terms& terms) const {
    terms.carrier = Carrier::datagrams;
    terms.number = endpoint_.sizes.datagram;
}

// Frames are as long as on a connection, so that a program sees the same messages buffered on both.
void ColdLink::join() {
    const uint32_t longest =
        std::min({peer_.number, endpoint_.sizes.datagram, mtu_bytes(endpoint_.device.port().mtu(path()))});
    outflow_.set_payload((longest - sizeof(Packet)) / 8 * 8);
    max_frame = std::min(peer_.max_frame, endpoint_.sizes.buffer);
    inbound_ = 1;
    heard_at_ = now();
}

void ColdLink::halt() {
    Hook<Sending>::unlink();
    Hook<Answering>::unlink();
    Hook<Granting>::unlink();
}

// ---- Sending ----

void ColdLink::commit(size_t length) {
    outflow_.commit(length);
    has_carried_ = true;
    if (outflow_.has_packet()) courier_.send(*this);
    // The first packet answers the handshake, which was paced already, and the peer waits only so long for
    // it.
    if (!outflow_.has_begun()) courier_.answer(*this);
}

bool ColdLink::transmit(Time now) {
    Packet header{.crowd = static_cast<uint8_t>(std::bit_width(courier_.links)),
                  .asks = question_ == Question::due,
                  .answers = owes_echo_,
                  .from = endpoint_.mailbox.address(path().gid_index),
                  .epoch = other_end(epoch()),
                  .sent_at = microseconds(now),
                  .echo = echo_};
    inflow_.describe(header);
    const std::span<const std::byte> bytes = outflow_.describe(header);
    if (!endpoint_.mailbox.try_send(path(), std::as_bytes(std::span(&header, 1)), bytes)) return false;
    endpoint_.counts.resends += outflow_.is_resending() || (header.asks && timeouts_ > 0);
    outflow_.note_sent(header, bytes.size());
    owes_echo_ = false;
    if (header.asks) question_ = Question::asked;
    if (timeout_at_ == never) set_timer(now);
    return true;
}

// The clock's low digits are jitter, so that a crowd spreads out.
void ColdLink::set_timer(Time now) {
    timeout_at_ = never;
    if (!awaits_peer()) return;
    // Its turn comes after those of the whole crowd.
    const bool awaits_turn = outflow_.is_in_line() && question_ != Question::asked;
    const Time first =
        courier_.timeout() + peers_links() * (awaits_turn ? silence_per_link : Courier::timeout_per_link);
    const Time longest = std::max(endpoint_.device.settings().patience() / 4, 4 * first);
    const Time wait = std::min(first << std::min<int>(timeouts_, 16), longest);
    timeout_at_ = now + wait + now * 2654435761 % (wait / 2);
    endpoint_.agenda.at(*this, timeout_at_);
}

void ColdLink::tend(Time now) {
    if (now < timeout_at_) {
        if (timeout_at_ != never) endpoint_.agenda.at(*this, timeout_at_);
        return;
    }
    timeout_at_ = never;
    if (unanswered_ == 0) unanswered_since_ = now;
    if (unanswered_ >= least_tries && now - unanswered_since_ >= endpoint_.device.settings().patience()) {
        return fail(
            WEIR_ERR_PEER_LOST,
            "no answer to {} datagrams in {} ms: they don't reach the peer, or it isn't taking them; check "
            "the path",
            unanswered_ + 1, (now - unanswered_since_) / millisecond);
    }
    unanswered_ += unanswered_ < UINT8_MAX;
    timeouts_ += timeouts_ < UINT8_MAX;
    outflow_.on_timeout();
    question_ = Question::due;
    courier_.send(*this);
}

// Until its first frame, the dialler may not know that it has been accepted.
void ColdLink::probe() {
    check_adapter();
    if (!carrying() || (is_acceptor() && !heard_)) return;
    if (!std::exchange(has_carried_, false)) outflow_.release(), inflow_.release();
    const Time time = now();
    const Time silence =
        std::max({courier_.note_probe(time), 8 * courier_.timeout(), peers_links() * silence_per_link});
    if (time < heard_at_ + silence || awaits_peer() || has_something_to_send()) return;
    question_ = Question::due;
    courier_.send(*this);
}

// ---- Receiving ----

void ColdLink::hear_packet(const Packet& header, std::span<const std::byte> bytes) noexcept {
    if (!carrying()) return;
    heard_at_ = now();
    peers_crowd_ = std::min<uint8_t>(header.crowd, most_crowd);
    take_answer(header, heard_at_);
    weir_reason reason;
    if (const weir_status status = guarded(&reason, [&] { take_bytes(header, bytes); }); status != WEIR_OK)
        fail(status == WEIR_ERR_PROTOCOL ? status : WEIR_ERR_PEER_LOST, "{}", reason.text);
    if (!carrying()) return;

    if (header.asks || !bytes.empty()) {
        echo_ = header.sent_at;
        owes_echo_ = true;
        courier_.answer(*this);
    }
    if (inflow_.wants_grant()) courier_.grant(*this);
    if (has_something_to_send()) courier_.send(*this);
    if (phase_ == Phase::draining && outflow_.empty()) endpoint_.agenda.soon(*this);
}

void ColdLink::take_answer(const Packet& header, Time now) {
    Outflow::News news;
    if (!outflow_.hear(header, news))
        return fail(WEIR_ERR_PROTOCOL, "it confirmed a packet that was never sent");
    if (header.answers) courier_.note_round_trip(Time{microseconds(now) - header.echo} * microsecond);
    const bool is_answered = header.answers && std::exchange(question_, Question::none) == Question::asked;
    if (news.confirmed > 0 || is_answered) courier_.note_confirmed(shares_, std::max(news.confirmed, 1U));
    // A peer that only asks may not be hearing us.
    if (header.answers || news.has_moved) unanswered_ = 0;
    if (news.has_moved || (is_answered && outflow_.is_in_line()) ||
        (!awaits_peer() && question_ == Question::none)) {
        timeouts_ = 0;
        timeout_at_ = never;
        if (phase_ == Phase::open) Agenda::cancel(*this);
    }
    if (timeout_at_ == never) set_timer(now);
}

void ColdLink::take_bytes(const Packet& header, std::span<const std::byte> bytes) {
    if (!carrying()) return;
    has_carried_ |= !bytes.empty();
    const bool was_granted = inflow_.hear(header, bytes, max_frame, [&](std::span<const std::byte> frame) {
        if (inbound_) deliver(frame.data(), frame.size());
    });
    if (was_granted) courier_.note_granted_arrival(shares_);
}

}  // namespace weir::verbs
