// The XRC pair by which a worker sends to every worker of one remote node.
//
// The initiator is here. The target is made and owned by one of the peers there, the host, and lives no
// longer than the host's link. A pair that is retired first finishes its requests, and so breaks no link. One
// that is abandoned breaks the links that had requests in it. The next is built when a link wants it.
#pragma once

#include <tuple>

#include "support/list.hpp"
#include "verbs/datagram.hpp"
#include "verbs/send_queue.hpp"
#include "verbs/slots.hpp"

namespace weir::verbs {

class XrcLink;

class XrcRoute final : public Task, public SendQueue::Owner {
public:
    using Node = std::tuple<Gid, uint16_t, uint32_t>;
    static Node node_of(const Address& address);

    XrcRoute(Endpoint& endpoint, const Node& node);
    ~XrcRoute() override;

    SendQueue& queue() { return queue_; }
    Slot& slot() { return slot_; }
    void add(XrcLink& link) { links_.push_back(link); }
    bool shared();

    Binding binding() const { return {generation_, queue_.number(), queue_.psn(), target_}; }
    bool is(const Binding& pair) const {
        return pair.generation == generation_ && (pair.target == target_ || target_ == 0);
    }
    bool has_target() const { return target_ != 0; }
    bool hosted_by(const XrcLink& link) const { return host_ == &link; }
    bool ending() const { return retiring_ || queue_.halting(); }

    // When a link may first ask to bind. If that is now, it has had its turn.
    Time take_turn(Time now);
    void offer_target(XrcLink& host, uint32_t target, uint8_t reads_served);

    void retire();
    void abandon(const char* cause);
    // Sees that the requests so far come to an end, and says when to look again.
    Time flush(Time now);
    void watch_for_stall(Time now);

private:
    void advance(Time now) noexcept override;
    void queue_failed(const Work* culprit, ibv_wc_status status) override;
    template <typename Step>
    void advance_connection(Step step);
    void unbind_links();

    Endpoint& endpoint_;
    Node node_;
    Slot slot_;
    SendQueue queue_;
    List<XrcLink, XrcRoute> links_;
    uint32_t generation_ = 1;
    uint32_t target_ = 0;
    XrcLink* host_ = nullptr;
    bool retiring_ = false;
    const char* cause_ = "";  // of the last pair's end
    unsigned turns_ = 0;
    Time next_turn_ = 0;
    Time stalled_for_ = 0;
    Time looked_at_ = never;
    uint64_t completions_seen_ = 0;
};

}  // namespace weir::verbs
