// A worker's one UD queue pair, which carries datagrams to and from any other worker, unreliably.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "verbs/address_handles.hpp"
#include "verbs/agenda.hpp"
#include "verbs/completion_queue.hpp"
#include "verbs/datagram.hpp"
#include "verbs/pinned.hpp"
#include "verbs/sizes.hpp"

namespace weir::verbs {

// As a task, it restarts the queue pair after an error, which one bad datagram can cause.
class Mailbox final : Task {
public:
    Mailbox(const Device& device, const CompletionQueue& cq, Agenda& agenda, Pool& pool, const Sizes& sizes);

    Address address(int gid_index) const;

    // Fails if there is no route.
    void check_route(const Path& path) { handles_.find(path); }
    void send(const Path& path, Datagram datagram) noexcept;
    bool sending() const { return free_letters_.size() < sends_; }

    // Gives the datagram that this completion brought, if it brought a sound one.
    std::optional<Datagram> complete(const ibv_wc& completion);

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
    size_t sends_;
    size_t backlog_limit_;
    AddressHandles handles_;
    std::vector<Letter> letters_;  // those for sending come first
    std::vector<Letter*> free_letters_;
    std::deque<Waiting> backlog_;
    // These go last, or a crowd that is told to wait would hold up the handshakes that it waits for.
    std::deque<Waiting> waits_;
    QpHandle qp_;
    std::optional<uint64_t> restart_mark_;
};

}  // namespace weir::verbs
