// A place in the pool of connections, and the transport's carrier that fills it.
//
//   dialler:   dialing -> greeting -+-> open -> draining -> doomed -> closing
//   acceptor:             accepted -+              any state may go straight to doomed
#pragma once

#include <vector>

#include "lib/link/rail.hpp"

namespace weir {

// The outcome of an attempt to send one frame. That of several attempts is the least of theirs.
enum class Flow { moved, blocked, idle };

enum class Direction { write, read };

struct Ready;  // the list of links with something to do

class Link : public Hook<>, public Hook<Ready>, public Hook<Dialing> {
public:
    enum class State : uint8_t { dialing, greeting, accepted, open, draining, doomed, closing };
    // How late a transport may be in breaking a dial that has met silence.
    static constexpr Time timeout_slack = 250 * millisecond;
    // Of one fetch or deposit. A call costs as much as some 30 KiB of its copy.
    static constexpr size_t largest_single_copy = 4 << 20;

    static Link& of(weir_owner* owner) { return *reinterpret_cast<Link*>(owner); }
    static Link& of(weir_link* short_carrier) { return *reinterpret_cast<Link*>(short_carrier); }

    bool is_vacant() const { return serial_ == 0; }
    State state() const { return state_; }
    bool is_up() const { return state_ == State::open || state_ == State::draining; }
    bool is_ending() const { return state_ >= State::doomed; }
    bool is_ready() const { return Hook<Ready>::linked(); }  // it has something to do
    bool was_dialled() const { return timeout_ != 0; }
    Rail& rail() const { return *rail_; }
    size_t port() const { return port_; }  // of its rail's
    // A stripe serves another link, which is not closed until it has been.
    Link* main() const { return main_; }
    const std::vector<Link*>& stripes() const { return stripes_; }
    uint64_t serial() const { return serial_; }  // tells it from the worker's other links, past and present
    Time since() const { return since_; }        // of the present state
    Time age() const { return now() - born_; }
    Time timeout() const { return timeout_; }  // of its dial
    // A transport breaks a dial that meets silence, so one that lasts has been accepted by the peer's host.
    bool has_outlived_timeout() const { return age() > timeout_ + timeout_slack; }

    size_t max_frame() const { return carrier_->max_frame; }
    size_t max_bulk() const { return carrier_->max_bulk; }
    size_t max_rdma() const { return max_rdma_; }

    std::byte* reserve(size_t length) {
        return static_cast<std::byte*>(rail_->transport.reserve(carrier_, length));
    }
    void commit(size_t length) { rail_->transport.commit(carrier_, length); }

    // Each of these gives false if the link is full.
    bool send(Bytes frame, bool is_more_next = false) {
        std::byte* room = reserve(frame.size());
        if (!room) return false;
        std::memcpy(room, frame.data(), frame.size());
        const weir_transport& transport = rail_->transport;
        (is_more_next && transport.commit_more ? transport.commit_more : transport.commit)(carrier_,
                                                                                           frame.size());
        return true;
    }
    bool send_short(uint64_t first, uint64_t second, uint64_t third, const void* payload, size_t length) {
        return send_short_(short_carrier_, first, second, third, payload, length) == WEIR_OK;
    }
    // The transport keeps a payload until the peer has counted it.
    bool keeps_payloads() const { return rail_->transport.send_kept; }
    // As send_short(), and gives the payload's place, or null.
    const void* send_kept(uint64_t first, uint64_t second, uint64_t third, const void* payload,
                          size_t length) {
        return rail_->transport.send_kept(carrier_, first, second, third, payload, length);
    }
    // These two leave a token with the transport, unless `copied` is set.
    bool send_bulk(const weir_bulk& bulk, int& copied) {
        if (rail_->transport.send_bulk(carrier_, &bulk, &copied) != WEIR_OK) return false;
        tokens_ += !copied;
        return true;
    }
    bool start_rdma(Direction direction, const weir_transfer& transfer) {
        const auto start = direction == Direction::write ? rail_->transport.write : rail_->transport.read;
        if (start(carrier_, &transfer) != WEIR_OK) return false;
        ++tokens_;
        return true;
    }
    bool can_fetch() const { return rail_->transport.fetch; }
    bool fetch(std::span<const iovec> to, std::span<const iovec> from) {
        single_copy_bytes_ += to.front().iov_len;
        return can_fetch() && rail_->transport.fetch(carrier_, to.data(), from.data(), to.size()) == WEIR_OK;
    }
    bool admit_deposits(void* buffer) {
        return rail_->transport.deposit && rail_->transport.admit_deposits(carrier_, buffer);
    }
    bool deposit(uint64_t address, Bytes bytes) {
        single_copy_bytes_ += bytes.size();
        return rail_->transport.deposit &&
               rail_->transport.deposit(carrier_, address, bytes.data(), bytes.size()) == WEIR_OK;
    }
    // How much it has tried to fetch or deposit.
    uint64_t single_copy_bytes() const { return single_copy_bytes_; }
    void expect() { rail_->expect(carrier_); }
    uint32_t tokens() const { return tokens_; }
    void lend_token() { ++tokens_; }  // to its stripes
    void take_back_token() { --tokens_; }

    // Has the transport check that the path still works.
    void probe() {
        if (rail_->transport.probe) rail_->transport.probe(carrier_);
    }
    // Bytes that are on their way, where the transport can tell.
    size_t undelivered() const {
        return is_up() && rail_->transport.undelivered ? rail_->transport.undelivered(carrier_) : 0;
    }
    weir_location locate(const Address& peer) const { return rail_->locate(carrier_, peer); }

    // The least recently used is evicted first.
    void note_use(uint64_t polls) { last_use_ = polls; }

protected:
    const void* short_part() const { return &rail_; }

private:
    friend Links;

    weir_owner* owner() { return reinterpret_cast<weir_owner*>(this); }

    Link* main_ = nullptr;
    std::vector<Link*> stripes_;
    Time born_ = 0;
    Time since_ = 0;
    Time timeout_ = 0;
    uint64_t serial_ = 0;
    size_t max_rdma_ = 0;
    uint64_t single_copy_bytes_ = 0;
    uint32_t tokens_ = 0;
    State state_ = State::closing;
    uint8_t port_ = 0;
    uint8_t silences_ = 0;  // its caller's
    bool graceful_ = false;
    bool holds_descriptor_ = false;
    weir_link* carrier_ = nullptr;

    // What a small message needs comes last, beside what the layers above add.
    Rail* rail_ = nullptr;
    // The transport's send() and the carrier; or, if it has none, the core's own and this link.
    decltype(weir_transport::send) send_short_ = nullptr;
    weir_link* short_carrier_ = nullptr;
    uint64_t last_use_ = 0;

public:
    // Of messages' payloads. They pass to its rail and its session when it ends.
    uint64_t bytes_sent = 0;
    uint64_t bytes_received = 0;
};

}  // namespace weir
