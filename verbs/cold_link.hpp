// A link whose frames travel in datagrams, through the mailbox. It holds nothing of the device's.
//
// Only the peer's software answers a datagram, so a stopped peer breaks the link as a dead one does. The core
// tells them apart.
#pragma once

#include "verbs/courier.hpp"
#include "verbs/link.hpp"

namespace weir::verbs {

class ColdLink final : public Link, public Hook<Sending>, public Hook<Answering>, public Hook<Granting> {
public:
    ColdLink(Endpoint& endpoint, const Path& path, uint64_t epoch);
    ~ColdLink() override;

    bool is_cold() const override { return true; }
    void* reserve(size_t length) { return phase_ == Phase::open ? outflow_.reserve(length) : nullptr; }
    void commit(size_t length);
    void probe() override;
    void hear_packet(const Packet& header, std::span<const std::byte> bytes) noexcept;

    // For the courier.
    bool has_something_to_send() const { return outflow_.has_packet() || question_ == Question::due; }
    // One packet, with whatever there is to say. False if the mailbox is full.
    bool transmit(Time now);
    Inflow& inflow() { return inflow_; }
    Courier::Shares& shares() { return shares_; }

private:
    enum class Question : uint8_t { none, due, asked };

    void acquire(bool /*dialling*/) override {}
    void state_terms(Terms& terms) const override;
    void join() override;
    void end_dial() override {}
    bool flush() override { return outflow_.empty(); }
    void tend(Time now) override;
    void halt() override;
    bool halted(Time /*now*/) override { return true; }

    void take_answer(const Packet& header, Time now);
    void take_bytes(const Packet& header, std::span<const std::byte> bytes);
    bool awaits_peer() const { return outflow_.awaits_peer() || question_ == Question::asked; }
    void set_timer(Time now);
    Time peers_links() const { return (Time{1} << peers_crowd_) / 2; }

    Courier& courier_;
    Outflow outflow_;
    Inflow inflow_;
    Courier::Shares shares_;
    Time heard_at_ = now();
    Time timeout_at_ = never;
    Time unanswered_since_ = 0;
    uint32_t echo_ = 0;
    bool owes_echo_ = false;
    Question question_ = Question::none;
    uint8_t timeouts_ = 0;    // since the stream last moved
    uint8_t unanswered_ = 0;  // of those, since the peer was last heard
    uint8_t peers_crowd_ = 0;
    bool has_carried_ = false;  // since the last probe
};

}  // namespace weir::verbs
