// A connection: a pair of channels to one peer, and the Unix socket that set them up. The socket then only
// carries wake-ups, and ends when the peer does.
#pragma once

#include <optional>

#include "shmem/deposits.hpp"
#include "shmem/mapping.hpp"
#include "shmem/peer_memory.hpp"
#include "shmem/reader.hpp"
#include "shmem/writer.hpp"
#include "support/short_frame.hpp"
#include "support/stream/link.hpp"

namespace weir::shmem {

class Endpoint;
struct Incoming;  // hot, or behind a button
struct Written;
struct Stalled;

class Link final : public stream::Link, public Hook<Incoming>, public Hook<Written>, public Hook<Stalled> {
public:
    Link(Endpoint& endpoint, Descriptor socket);

    static Link& of(weir_link* link) { return static_cast<Link&>(*link); }

    static weir_status send(weir_link* link, uint64_t first, uint64_t second, uint64_t third,
                            const void* payload, size_t length);
    static const void* send_kept(weir_link* link, uint64_t first, uint64_t second, uint64_t third,
                                 const void* payload, size_t length);
    void mute() {
        if (reader_) reader_->withhold_room();
    }
    bool takes_tiny() const { return has_room(ShortFrame::largest_tiny); }
    void send_tiny(const ShortFrame& frame);
    void* reserve(size_t length) {
        if (!has_room(length) && !find_room(length)) [[unlikely]]
            return nullptr;
        has_reserved_baton_ = length <= Baton::most_bytes && is_baton_ready();
        return has_reserved_baton_ ? reader_->baton().body() : writer_->body();
    }
    void commit(size_t length);
    weir_status send_bulk(const weir_bulk& bulk, int& copied);
    weir_status fetch(const iovec* to, const iovec* from, size_t count) {
        return reader_ ? peer_memory_.read(to, from, count) : WEIR_ERR_PEER_LOST;
    }
    bool admit_deposits(void* buffer) { return reader_ && deposits_->admit(buffer); }
    weir_status deposit(uint64_t address, const void* from, size_t length) {
        return writer_ ? peer_memory_.write(writer_->channel().hatch, address, from, length)
                       : WEIR_ERR_PEER_LOST;
    }

    void probe() override;

private:
    friend Endpoint;

    std::vector<int> enclose() override;
    void start(stream::Enclosures* enclosed) override;
    void stop() noexcept override;
    bool is_out_of_reach() noexcept override { return !deposits_ || deposits_->have_ended(); }
    void drain() override;
    void hear() override;
    std::string describe_peer() const override { return "the peer's shmem socket"; }

    bool has_record() const { return reader_->has_record(); }
    void begin_reading();
    bool end_turn();
    void receive();
    void receive_one();
    void receive_long();
    void tell_of_room();
    bool has_room(size_t length) const {
        return writer_ && writer_->fits(length) && writer_->payload_left() == 0;
    }
    bool is_baton_ready() { return reader_->baton().is_ready(writer_->position()); }
    void pass_baton(size_t length);
    const void* send_shuttle(const ShortFrame& frame);
    bool find_room(size_t length) noexcept;
    bool push_payload();
    bool resume();
    bool can_resume();

    void announce();
    void ring_if_unwatched();
    void ring();
    void wake();
    bool read_socket();

    std::optional<Writer> writer_;  // both exist while the link carries
    std::optional<Reader> reader_;
    Endpoint& endpoint_;
    bool just_written_ = false;
    bool just_read_ = false;
    bool has_spoken_ = false;  // since it last read
    bool has_reserved_baton_ = false;
    uint8_t turns_ = 0;
    bool hot_ = false;
    uint8_t button_ = 0;
    size_t room_wanted_ = 0;  // by the call that last got "again"
    void* token_ = nullptr;   // of the payload being written
    uint64_t last_nap_ended_ = 0;

    PeerMemory peer_memory_;
    Descriptor segment_memory_;  // the acceptor's, until it has been sent
    Mapping<Segment> segment_;   // it outlives stop(), since the core may yet want the payloads in it
    Mapping<Doorbell> peer_doorbell_;
    std::optional<Deposits> deposits_;
};

}  // namespace weir::shmem
