// A worker's one UD queue pair, which carries datagrams to and from any other worker, unreliably.
#pragma once

#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "verbs/address_handles.hpp"
#include "verbs/agenda.hpp"
#include "verbs/completion_queue.hpp"
#include "verbs/datagram.hpp"
#include "verbs/deferred_datagrams.hpp"
#include "verbs/mlx5/send_ring.hpp"
#include "verbs/pinned.hpp"
#include "verbs/sizes.hpp"

namespace weir::verbs {

// As a task, it restarts the queue pair after an error, which one bad datagram can cause.
class Mailbox final : Task {
public:
    Mailbox(const Device& device, ibv_pd& pd, CompletionQueue& cq, Agenda& agenda, ArpPatience& patience,
            Pool& pool, const Sizes& sizes);

    Address address(int gid_index) const;
    // The queue pair names its partition by an index, which may have moved.
    void follow_partition() {
        if (!restart_mark_ && pkey_index_ != device_.port().pkey_index()) stop();
    }

    // Fails if there is no route.
    void check_route(const Path& path);
    void forget_route(const Path& path) { handles_.forget(path); }
    void send(const Path& path, Datagram datagram) noexcept;
    // For senders that do their own waiting. False means later; one with no route counts as sent, and lost.
    bool try_send(const Path& path, std::span<const std::byte> head,
                  std::span<const std::byte> rest = {}) noexcept;
    bool has_room() const { return !free_letters_.empty(); }
    bool has_backlog() const { return !backlog_.empty(); }
    bool sending() const { return free_letters_.size() < sends_; }

    // Gives the bytes that this completion brought, aligned to 8. If there are any, give_back() follows.
    std::span<const std::byte> complete(const ibv_wc& completion);
    void give_back(const ibv_wc& completion);
    static std::optional<Datagram> parse(std::span<const std::byte> bytes);
    uint64_t sent() const { return sent_; }

    const AddressHandles& handles() const { return handles_; }

private:
    struct Letter {
        std::byte* buffer;
        AddressHandles::Entry* handle = nullptr;  // while it is being sent
    };
    struct Waiting {
        Path path;
        Datagram datagram;
    };

    void advance(Time now) noexcept override;
    int start();
    void stop();
    int post_receive(Letter& letter);
    bool try_send(const Path& path, const Datagram& datagram) noexcept;
    void send_backlog();

    const Device& device_;
    const CompletionQueue& cq_;
    Agenda& agenda_;
    uint32_t key_;
    uint32_t xrc_domain_;
    uint32_t longest_;
    uint16_t pkey_index_ = 0;
    uint64_t sent_ = 0;
    size_t sends_;
    size_t backlog_limit_;
    AddressHandles handles_;
    std::vector<Letter> letters_;  // those for sending come first
    std::vector<Letter*> free_letters_;
    std::deque<Waiting> backlog_;
    // These go last, or a crowd that is told to wait would hold up the handshakes that it waits for.
    std::deque<Waiting> waits_;
    DeferredDatagrams unaddressed_;  // until their handles are made
    std::optional<mlx5::SendRing> send_ring_;
    std::optional<mlx5::DatagramReceiveRing> receive_ring_;
    QpHandle qp_;
    std::optional<uint64_t> restart_mark_;
};

}  // namespace weir::verbs
