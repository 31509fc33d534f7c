// A link that writes to its peer's inbox. Its socket only serves to trade the inboxes, and is then closed.
#pragma once

#include <optional>

#include "shmem/inbox_reader.hpp"
#include "shmem/inbox_writer.hpp"
#include "shmem/intake.hpp"
#include "shmem/peer_memory.hpp"
#include "support/stream/link.hpp"

namespace weir::shmem {

class Endpoint;
struct Stalled;

class ColdLink final : public stream::Link, public Hook<Stalled> {
public:
    ColdLink(Endpoint& endpoint, Descriptor socket);
    ~ColdLink() override { leave_seat(); }

    void* reserve(size_t length);
    void commit(size_t length) { publish(Stamp::Kind::frame, length), prefetch_followers(); }
    weir_status send_bulk(const weir_bulk& bulk, int& copied);
    weir_status fetch(const iovec* to, const iovec* from, size_t count) {
        return peer_memory_.read(to, from, count);
    }
    void probe() override;

    // For the inbox.
    void receive(Stamp stamp, const std::byte* body);
    bool has_peer_left() const;
    void wake();
    // Among many links, each has left every cache by its turn. The second of these reads what the first
    // fetches.
    void prefetch() const { stream::Link::prefetch(), prefetch_span(&writer_, &room_wanted_); }
    void prefetch_owner() const;

    // For the endpoint, while it waits for its reader.
    bool can_resume() const;
    bool resume();
    void ask_to_be_woken() { writer_->inbox().sleepers.set(writer_->link()); }

private:
    std::vector<int> enclose() override;
    std::span<const std::byte> postscript() override { return std::as_bytes(std::span(&own_, 1)); }
    void start(stream::Enclosures* enclosed) override;
    void stop() noexcept override;
    void drain() override;
    void hear() override { meet(); }
    std::string describe_peer() const override { return "the peer's shmem socket"; }

    void take_seat();
    void leave_seat() noexcept;
    void meet(stream::Enclosures* with_reply = nullptr);

    void publish(Stamp::Kind kind, size_t length);
    void ring();
    void prefetch_followers();
    size_t next_piece() const { return std::min(payload_left_, frame_limit); }
    bool push_payload();

    std::optional<InboxWriter> writer_;  // from the peer's introduction on
    Intake intake_;
    Endpoint& endpoint_;
    size_t payload_left_ = 0;
    Introduction own_{};
    uint32_t follower_ = 0;   // the name of the link that last sent after this one
    bool has_heard_ = false;  // since the last probe
    bool is_peer_gone_ = false;
    bool owes_wake_up_ = false;

    size_t room_wanted_ = 0;  // by the call that last got "again"
    const std::byte* payload_ = nullptr;
    void* token_ = nullptr;
    PeerMemory peer_memory_;
    uint64_t last_pulse_ = 0;
    Introduction peer_{};
    Mapping<Inbox> peer_inbox_;
};

}  // namespace weir::shmem
