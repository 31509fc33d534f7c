// Brings receives and messages together, whichever comes first.
#pragma once

#include <unordered_map>

#include "lib/link/link.hpp"
#include "lib/protocol/posted.hpp"
#include "lib/protocol/unexpected.hpp"

namespace weir {

inline constexpr uint64_t longest_message = (uint64_t{1} << 48) - 1;

class Receiver {
public:
    struct Queue {
        Posted posted;
        Unexpected unexpected;
    };

    explicit Receiver(Worker& worker) : worker_(worker) {}
    Receiver(const Receiver&) = delete;
    Receiver& operator=(const Receiver&) = delete;
    ~Receiver();

    // The caller gives the operation its buffer, then calls start().
    Operation& prepare(Peer* peer, uint64_t tag, void* user, const weir_options& options);
    // True if messages were waiting, so that there may be something to send.
    bool start(Operation& receive);
    void unpost(Operation& receive);

    Queue& tagged() { return queues_[0]; }
    void post(Queue& queue, Operation& receive) {
        receive.step = Step::posted;
        queue.posted.all().push_back(receive);
        receive.peer ? ++receive.peer->receives : ++undirected_;
    }
    void unpost_unindexed(Operation& receive) {
        receive.cut_out();
        receive.peer ? --receive.peer->receives : --undirected_;
        receive.step = Step::ending;
    }

    bool probe(Peer* peer, uint64_t tag, const weir_options& options, weir_message& message);
    void receive_claimed(uint64_t claim, Buffer buffer, void* user, const weir_options& options);

    void on_message(Link& link, const wire::Message& message, Bytes payload);
    void on_offer(Link& link, const wire::Offer& offer);
    void on_withdraw(Link& link, const wire::Withdraw& withdraw);

    // Fails the posted receives that could match this peer.
    void fail_waiting(const Peer& peer, weir_status status, std::string_view cause);
    void drop_offers(Peer& peer);
    // One peer's unclaimed messages or, when the worker closes, all; then senders of offers are told.
    void discard_messages(Peer* from);
    // Moves waiting messages to another Peer that is the same worker. Its receives are left to be started
    // again.
    void reassign(Peer& from, Peer& to, List<Operation>& receives);

    uint64_t undirected() const { return undirected_; }

    // `visit` may discard the envelope.
    template <typename Visit>
    void for_each_envelope(Visit&& visit) {
        for (Queue& queue : queues_) {
            for (Envelope& envelope : queue.unexpected.all()) visit(envelope);
        }
        for (Envelope& envelope : claimed_) visit(envelope);
    }

private:
    // What a Message and an Offer have in common.
    struct Heading {
        Peer* peer;
        uint64_t tag;
        uint64_t data;
        uint64_t length;
        uint8_t flags;
    };

    Queue& queue_for_options(uint32_t flags) { return queues_[(flags & WEIR_UNTAGGED) != 0]; }
    Queue& queue_for_frame(uint8_t flags) { return queues_[(flags & wire::untagged) != 0]; }

    void post(Operation& receive);
    void take_waiting(Operation& receive);
    void deliver_slowly(const Heading& heading, Bytes payload);
    Operation* match(const Heading& heading);
    Operation* bind(Operation& receive, const Heading& heading);
    void fill(Operation& receive, Bytes payload);
    void consume(Operation& receive, Envelope& envelope);

    Envelope& store(const Heading& heading);
    void store_payload(Envelope& envelope, Bytes payload);
    void withdraw(Envelope& envelope);
    void discard(Envelope& envelope);

    Worker& worker_;
    Queue queues_[2];
    uint64_t undirected_ = 0;
    Pool<Envelope> envelopes_;
    List<Envelope> claimed_;
    std::unordered_map<uint64_t, Envelope*> claims_;
    uint64_t last_claim_ = 0;
};

}  // namespace weir
