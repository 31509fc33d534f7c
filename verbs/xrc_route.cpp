#include "verbs/xrc_route.hpp"

#include "verbs/endpoint.hpp"
#include "verbs/xrc_link.hpp"

namespace weir::verbs {

XrcRoute::Node XrcRoute::node_of(const Address& address) {
    return {address.gid, uint16_t{address.lid}, uint32_t{address.xrc_domain}};
}

XrcRoute::XrcRoute(Endpoint& endpoint, const Node& node)
    : endpoint_(endpoint),
      node_(node),
      slot_(endpoint.slots, Use::initiator),
      queue_(endpoint, *this, *this) {
    queue_.create(IBV_QPT_XRC_SEND);
}

XrcRoute::~XrcRoute() { endpoint_.xrc->routes.erase(node_); }

bool XrcRoute::shared() {
    unsigned joined = 0;
    for (const XrcLink& link : links_) joined += link.joined();
    return joined > 1;
}

// Each peer that is asked makes a target, and only the first is used, so one is asked at first. Since any may
// be stopped or gone, the others follow, faster and faster.
Time XrcRoute::take_turn(Time now) {
    if (has_target()) return now;
    if (now < next_turn_) return next_turn_;
    next_turn_ = now + 4 * endpoint_.xrc_answer_time() / ++turns_;
    return now;
}

// Target 0 says that this peer has no room, so the next need not wait for its turn.
void XrcRoute::offer_target(XrcLink& host, uint32_t target, uint8_t reads_served) {
    if (target == 0) {
        next_turn_ = 0;
        for (XrcLink& link : links_) endpoint_.agenda.soon(link);
        return;
    }
    target_ = target;
    host_ = &host;
    advance_connection([&] { queue_.connect(host.path(), target, 0, reads_served); });
}

template <typename Step>
void XrcRoute::advance_connection(Step step) {
    weir_reason reason;
    if (guarded(&reason, step) != WEIR_OK) {
        host_->fail(WEIR_ERR_PEER_LOST, "{}", reason.text);
        return abandon("it could not be connected");
    }
    if (queue_.connected()) unbind_links();  // so that those that wait ask again, for this target
}

void XrcRoute::unbind_links() {
    for (XrcLink& link : links_) link.unbind();
}

void XrcRoute::retire() {
    if (queue_.idle()) return abandon("it was retired");
    if (ending()) return;
    retiring_ = true;
    unbind_links();
    endpoint_.agenda.soon(*this);
}

void XrcRoute::abandon(const char* cause) {
    if (!queue_.exists() || queue_.halting()) return;
    queue_.halt();
    if (host_) std::exchange(host_, nullptr)->release_host(binding());
    cause_ = cause;
    ++generation_;
    ++endpoint_.xrc->rebuilds;
    retiring_ = false;
    target_ = turns_ = next_turn_ = 0;
    unbind_links();
}

// What stops acknowledging is the target, whatever the request. A probe is refused only once the endpoint
// that it names has closed, which is as good as that peer's word.
void XrcRoute::queue_failed(const Work* culprit, ibv_wc_status status) {
    Connection* blamed = status == IBV_WC_RETRY_EXC_ERR ? host_ : culprit ? culprit->link : nullptr;
    abandon(explain(status));
    if (!blamed) return;
    static_cast<XrcLink*>(blamed)->break_with_pair(cause_);
    if ((status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR) && culprit->is_probe())
        blamed->hear({.message = Message::closed});
}

// A probe's completion covers the unsignalled frames before it. One to a worker that has ended would break
// the pair, so it goes to the peer that is likeliest to be there.
Time XrcRoute::flush(Time now) {
    if (queue_.connected() && !queue_.idle() && queue_.signals_due() == 0) {
        XrcLink* best = nullptr;
        for (XrcLink& link : links_) {
            if (link.joined() && link.known_to_peer() && !(best && best->carrying())) best = &link;
        }
        best ? best->post_probe() : abandon("its links have all ended");
    }
    watch_for_stall(now);
    return now + 100 * microsecond + stalled_for_ / 4;
}

// A stopped worker's full receive queue holds up the whole pair. It won't bind to the next one. A long gap
// between two looks counts for little, since the whole job may have paused.
void XrcRoute::watch_for_stall(Time now) {
    Lag& lag = endpoint_.xrc->lag;
    const Time limit = lag.patience(endpoint_.device.settings().patience(), now);
    const bool moved = std::exchange(completions_seen_, queue_.completions()) != queue_.completions();
    if (moved && stalled_for_ < limit) lag.note(stalled_for_, now);
    const bool waiting = queue_.connected() && queue_.signals_due() > 0;
    stalled_for_ =
        moved || !waiting ? 0 : stalled_for_ + std::min(now - std::min(now, looked_at_), limit / 4);
    looked_at_ = waiting ? now : never;
    if (stalled_for_ >= limit && (retiring_ || shared()))
        return abandon("it stood still, as it does when a worker of that node takes no frames");
    if (waiting) endpoint_.agenda.at(*this, now + limit / 4);
}

void XrcRoute::advance(Time now) noexcept {
    if (queue_.connecting()) advance_connection([&] { queue_.keep_connecting(now); });
    if (retiring_) queue_.idle() ? retire() : endpoint_.agenda.at(*this, flush(now));
    if (!queue_.halting()) return watch_for_stall(now);
    if (!queue_.halted(now)) return;
    while (Work* work = queue_.unfinished()) static_cast<XrcLink*>(work->link)->lose(*work, cause_);
    unbind_links();  // their wait for the next pair begins now
}

}  // namespace weir::verbs
