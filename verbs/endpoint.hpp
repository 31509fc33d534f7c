// A worker's queues and links, and the loop that turns completions into upcalls.
#pragma once

#include <memory>
#include <unordered_map>
#include <vector>

#include "verbs/connection.hpp"
#include "verbs/courier.hpp"
#include "verbs/disposal.hpp"
#include "verbs/mailbox.hpp"
#include "verbs/receive_queue.hpp"
#include "verbs/silent_peers.hpp"
#include "verbs/slots.hpp"
#include "verbs/thread_domain.hpp"

namespace weir::verbs {

class Xrc;

class Endpoint {
public:
    struct Counts {
        uint64_t signalled = 0;
        uint64_t send_stalls = 0;
        uint64_t resends = 0;
        uint64_t pooled_bytes = 0;
    };

    Endpoint(Device& on, const weir_core& worker, const Sizes& fitted);
    Endpoint(const Endpoint&) = delete;
    ~Endpoint();

    Address address() const { return mailbox.address(device.port().primary().index); }
    weir_rail rail();
    Link& connect(const weir_dial& dial, weir_owner* owner);
    Link& connect_cold(const weir_dial& dial, weir_owner* owner);
    void remove(Link& link);
    bool has_links() const { return !links_.empty(); }
    void break_links();
    void answered() { --unanswered_; }
    // How long to expect a peer to take over a datagram. A few late answers must not make every wait long.
    Time xrc_answer_time() const {
        return std::clamp(pacer.usual_delay(), Backoff::shortest, device.settings().patience() / 4);
    }

    bool poll() {
        if (!agenda.idle()) [[unlikely]]
            return poll_with_tasks();
        const int count = cq.fetch();
        return count != 0 && take(count);
    }
    bool arm();  // false if poll() has work
    void tick(Time now);
    using Counters = std::array<std::pair<const char*, uint64_t>, 21>;
    Counters counters() const;

    // The parts that links work with, in the order of their making.
    Device& device;
    const weir_core& core;
    const Sizes sizes;
    Charge charge;
    Slots slots;
    Pool pool;
    WorkPool works;
    ThreadDomain domain{device};
    CompletionQueue cq;
    ReceiveQueue receives;
    Disposal disposal{device};
    Agenda agenda;
    Pacer pacer{agenda};
    SilentPeers silent_peers{std::clamp(4 * sizes.queue_pairs, 64U, 1024U)};
    ArpPatience arp_patience;
    Mailbox mailbox;
    Courier courier{agenda, mailbox, sizes};
    std::unique_ptr<Xrc> xrc;
    Counts counts;
    Time starved_at = 0;  // when a link last found that others hold all of the pool

private:
    // Holds what arm() found, since it may make no upcall. As a task, it only draws poll()'s attention.
    struct Leftovers final : Task {
        void advance(Time /*now*/) noexcept override {}
        std::span<const ibv_wc> completions;
    };

    bool poll_with_tasks();
    bool take(int count);
    void dispatch(std::span<const ibv_wc> completions);
    void dispatch_rest(const ibv_wc& completion);
    void hear(std::span<const std::byte> bytes);
    void hear_packet(std::span<const std::byte> bytes);
    void hear(const Datagram& datagram);
    void hear_stranger(const Datagram& datagram);
    Link& add(Carrier carrier, const Path& path, uint64_t epoch);
    Link& dial(Carrier carrier, const Path& path, const weir_dial& dial, weir_owner* owner);
    void follow_port();
    Path path_for(const weir_dial& dial);
    void close_all();

    Connection* link_at(uint32_t index) const { return index < indices_ ? connections_[index] : nullptr; }
    uint64_t& memory_of(uint64_t epoch) { return past_epochs_[epoch / 2 % past_epochs_.size()]; }

    Leftovers leftovers_;
    std::vector<Connection*> connections_;  // by index
    uint32_t indices_ = 0;                  // its size, which each frame asks
    std::vector<uint32_t> free_indices_;
    std::unordered_map<uint64_t, std::unique_ptr<Link>> links_;  // by epoch
    std::vector<uint64_t> past_epochs_;  // so that a late repeat of a request is not taken for a new one
    size_t unanswered_ = 0;              // requests that the core has yet to accept or refuse
};

}  // namespace weir::verbs
