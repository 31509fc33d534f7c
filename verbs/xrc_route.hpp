// The XRC pair by which a worker sends to every worker of one remote node.
//
// The initiator is here. The target is made and owned by one of the peers there, the host, and lives no
// longer than the host's link. A pair is only a cache: when it breaks or is evicted, its unfinished
// requests go back to their links, and the next generation is built as soon as one of them wants it.
#pragma once

#include <tuple>

#include "support/list.hpp"
#include "verbs/backoff.hpp"
#include "verbs/datagram.hpp"
#include "verbs/send_queue.hpp"
#include "verbs/slots.hpp"

namespace weir::verbs {

class XrcLink;

class XrcRoute final : public SendQueue::Owner {
public:
    using Node = std::tuple<Gid, uint16_t, uint32_t>;
    static Node node_of(const Address& address);

    XrcRoute(Endpoint& endpoint, const Node& node);
    ~XrcRoute() override;

    SendQueue& queue() { return queue_; }
    Slot& slot() { return slot_; }
    Binding binding() const;

    void add(XrcLink& link) { links_.push_back(link); }
    void leave(XrcLink& link);

    void seek_host();
    void note_life() {
        unacknowledged_ = false;
        silent_since_ = never;
    }
    void hear_bound(XrcLink& link, const Binding& answer, const Terms& terms);
    void hear_evicted(const Binding& notice);
    void rebuild();
    void rebuild_if_stalled();

private:
    void advance(Time now) noexcept override;
    void queue_failed(Link* culprit, ibv_wc_status status) override;
    bool shared() { return links_.first() != links_.last(); }
    void ask_for_target();
    void judge_silence(Time now);
    void fail_waiting(const char* cause);

    Endpoint& endpoint_;
    Node node_;
    Slot slot_;
    SendQueue queue_;
    List<XrcLink, XrcRoute> links_;
    uint32_t generation_ = 1;
    uint32_t target_ = 0;
    XrcLink* host_ = nullptr;
    bool unacknowledged_ = false;  // the last pair ran out of retries, and nobody has answered since
    Backoff backoff_;
    Time silent_since_ = never;
    Time stalled_since_ = never;
    uint64_t completions_seen_ = 0;
};

}  // namespace weir::verbs
