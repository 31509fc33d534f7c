// Brings receives and messages together, whichever comes first.
#pragma once

#include <unordered_map>

#include "lib/protocol/credits.hpp"
#include "lib/protocol/placements.hpp"
#include "lib/protocol/posted.hpp"
#include "lib/protocol/stalls.hpp"
#include "lib/protocol/unexpected.hpp"

namespace weir {

class Receiver {
public:
    struct Queue {
        Posted posted;
        Unexpected unexpected;
    };

    Receiver(Operations& operations, Completions& completions, Credits& credits, Placements& placements,
             Sessions& sessions, Names& names, const Pace& pace)
        : operations_(operations),
          completions_(completions),
          credits_(credits),
          placements_(placements),
          sessions_(sessions),
          names_(names),
          pace_(pace),
          stalls_(operations, sessions) {}
    Receiver(const Receiver&) = delete;
    Receiver& operator=(const Receiver&) = delete;
    ~Receiver();

    // Completes a plain receive with no Operation, if a small tagged message waits for it whole.
    bool take_at_once(const Selector& selector, std::span<std::byte> buffer, void* user, uint32_t label);
    // start() follows.
    Operation& prepare(Peer* peer, uint64_t tag, Buffer buffer, void* user, const weir_options& options);
    // True if messages were waiting, so that there may be something to send.
    bool start(Operation& receive) noexcept;
    void unpost(Operation& receive);

    Queue& tagged() { return queues_[0]; }
    // Of the posted receives of each queue; those are the ones that programs cancel.
    std::array<Operation*, 4> oldest_and_newest() {
        List<Operation>&tagged = queues_[0].posted.all(), &untagged = queues_[1].posted.all();
        return {tagged.first(), tagged.last(), untagged.first(), untagged.last()};
    }
    // Frees what a past peak took, and gives the bytes.
    size_t shrink() noexcept;
    static void post(Operations& operations, Queue& queue, Operation& receive) {
        receive.step = Step::posted;
        queue.posted.all().push_back(receive);
        receive.peer ? ++receive.peer->receives : ++operations.undirected;
    }
    static void unpost_unindexed(Operations& operations, Operation& receive) {
        receive.cut_out();
        receive.peer ? --receive.peer->receives : --operations.undirected;
        receive.step = Step::ending;
    }

    bool probe(Peer* peer, uint64_t tag, const weir_options& options, weir_message& message);
    void receive_claimed(uint64_t claim, Buffer buffer, void* user, const weir_options& options);

    void on_message(Channel& link, const wire::Message& message, Bytes payload);
    void on_request(Channel& link, const wire::RequestToSend& request, Bytes rest);
    void on_withdraw(Channel& link, const wire::Withdraw& withdraw);

    // The application is polling, or asleep on the worker.
    void attend(Time time);
    // Takes wildcard receives back from clients that have stalled while others wait.
    Time due() const { return stalls_.due(); }
    // A match may then decide what can be taken back, so none takes a short path.
    bool needs_matches() const { return stalls_.needs_matches(); }
    void on_time(Time time);
    // The peer that was set aside has answered, or its session has ended.
    void bring_back(Peer& peer) noexcept;

    // The session has ended, so messages whose payloads were still at the sender are lost. Gives whether that
    // has left a gap.
    bool drop_requests(Peer& peer, bool marks_gap);
    // One peer's unclaimed messages or, when the worker closes, all; then senders of rendezvous are told.
    void discard_messages(Peer* from);
    // Moves waiting messages to another Peer that is the same worker. Its receives are left to be started
    // again.
    void reassign(Peer& from, Peer& to, List<Operation>& receives);

    // `visit` may discard the envelope.
    template <typename Visit>
    void for_each_envelope(Visit&& visit) {
        for (Queue& queue : queues_) {
            for (Envelope& envelope : queue.unexpected.all()) visit(envelope);
        }
        for (auto& [peer, envelopes] : set_aside_) {
            for (Envelope& envelope : envelopes) visit(envelope);
        }
        for (Envelope& envelope : claimed_) visit(envelope);
    }

private:
    // What a Message and a RequestToSend have in common.
    struct Heading {
        Peer* peer;
        uint64_t tag;
        uint64_t data;
        uint64_t length;
        uint8_t flags;
        bool after_gap;
        uint64_t request = 0;  // its arrival, if the payload is still at the sender
        bool is_claimed = false;
    };
    static Heading heading_of(const Envelope& envelope);

    Queue& queue_for_options(uint32_t flags) { return queues_[(flags & WEIR_UNTAGGED) != 0]; }
    Queue& queue_for_frame(uint8_t flags) { return queues_[(flags & wire::untagged) != 0]; }

    // Fails the posted receives that could match this peer; for a client, only its own.
    void fail_waiting(const Peer& peer, weir_status status, std::string_view cause);
    // The oldest; but where that is a client's, the oldest of the sender whose turn it is. Until that is
    // taken, this gives it again.
    Envelope* find_waiting(Unexpected& unexpected, const Selector& selector) {
        Envelope* oldest = unexpected.find(selector);
        const bool is_choice = oldest && !selector.peer && oldest->peer != &senders_.front() &&
                               credits_.holds.is_client(*oldest->peer);
        return is_choice ? find_in_turn(unexpected, selector, *oldest) : oldest;
    }
    Envelope* find_in_turn(Unexpected& unexpected, const Selector& selector, Envelope& oldest);

    void post(Operation& receive);
    void take_waiting(Operation& receive);
    void deliver_slowly(const Heading& heading, Bytes payload);
    void keep(const Heading& heading, Bytes payload);
    Operation* match(const Heading& heading);
    Operation* bind(Operation& receive, const Heading& heading);
    void give_back(Operation& receive, weir_status status, std::string_view cause) noexcept;
    void fill(Operation& receive, Bytes payload);
    void consume(Operation& receive, Envelope& envelope);

    // In set_aside.cpp.
    void take_back(Peer& client, std::span<const Stalls::Watch> watches);
    void fail_stuck_messages();
    bool starves_another(const Match& match, uint64_t last_arrival);
    void fail_stuck(Operation& receive);
    void begin_setting_aside(Peer& client);
    void gather_messages(Peer& client, std::vector<Envelope*>& scratch);
    void on_late_withdraw(Peer& peer, const wire::Withdraw& frame);

    Envelope& store(const Heading& heading);
    void store_payload(Envelope& envelope, Bytes payload);
    void store_request(Envelope& envelope, uint64_t send, const wire::Offer& offer) noexcept;
    void withdraw(Envelope& envelope);
    void discard(Envelope& envelope);

    Queue queues_[2];
    Operations& operations_;
    Completions& completions_;
    Credits& credits_;
    Placements& placements_;
    Sessions& sessions_;
    Names& names_;
    const Pace& pace_;
    Pool<Envelope> envelopes_;
    Pool<OfferedSend> offers_;
    List<Peer, Turn> senders_;
    Stalls stalls_;
    std::unordered_map<const Peer*, List<Envelope>> set_aside_;
    List<Envelope> claimed_;
    std::unordered_map<uint64_t, Envelope*> claims_;
    uint64_t last_claim_ = 0;
    uint64_t arrivals_ = 0;
    // Who starves is judged every so many looks at stalls, by the messages that have waited since the last
    // time.
    uint64_t looks_ = 0;
    uint64_t judged_arrivals_ = 0;
};

}  // namespace weir
