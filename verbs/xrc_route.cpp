#include "verbs/xrc_route.hpp"

#include "verbs/endpoint.hpp"
#include "verbs/xrc_link.hpp"

namespace weir::verbs {
namespace {

constexpr unsigned patient_attempts = 4;

}  // namespace

XrcRoute::Node XrcRoute::node_of(const Address& address) {
    return {address.gid, uint16_t{address.lid}, uint32_t{address.xrc_domain}};
}

XrcRoute::XrcRoute(Endpoint& endpoint, const Node& node)
    : endpoint_(endpoint), node_(node), slot_(endpoint.slots, Use::initiator), queue_(endpoint, *this) {
    queue_.create(IBV_QPT_XRC_SEND);
}

XrcRoute::~XrcRoute() { endpoint_.xrc->routes.erase(node_); }

Binding XrcRoute::binding() const {
    return {.generation = generation_,
            .initiator = queue_.number(),
            .psn = queue_.psn(),
            .target = target_,
            .insist = backoff_.attempts() > 1};
}

void XrcRoute::leave(XrcLink& link) {
    if (host_ == &link) rebuild();
}

// ---- Building a pair ----

void XrcRoute::seek_host() { endpoint_.agenda.soon(*this); }

void XrcRoute::advance(Time now) noexcept {
    if (queue_.halting()) {
        if (!queue_.halted(now)) return;
        while (Work* work = queue_.unfinished()) static_cast<XrcLink*>(work->link)->take_back(*work);
    }
    bool wanted = false;
    for (XrcLink& link : links_) wanted = wanted || link.waiting();
    if (queue_.connected() || !wanted) {
        silent_since_ = never;
        return;
    }
    silent_since_ = std::min(silent_since_, now);
    if (now >= backoff_.next()) {
        backoff_.note_attempt(now);
        ask_for_target();
    }
    judge_silence(now);
    endpoint_.agenda.at(
        *this, unacknowledged_ ? std::min(backoff_.next(), now + 20 * millisecond) : backoff_.next());
}

// One peer is asked at first, since each that answers makes a target. Then more are, in turn, since any may
// be dead, stopped or full. The first target offered wins.
void XrcRoute::ask_for_target() {
    weir_reason reason;
    const weir_status status =
        queue_.exists() ? WEIR_OK : guarded(&reason, [&] { queue_.create(IBV_QPT_XRC_SEND); });
    if (status == WEIR_ERR_LIMIT) return;
    if (status != WEIR_OK) return fail_waiting(reason.text);

    const bool patient = backoff_.attempts() <= patient_attempts && !unacknowledged_;
    unsigned to_ask = patient ? 1 : std::min(backoff_.attempts(), 16U);
    List<XrcLink, XrcRoute> asked;
    for (const bool only_waiting : {true, false}) {
        for (XrcLink& link : links_) {
            if (to_ask == 0 || !link.can_host() || (only_waiting && !link.waiting())) continue;
            --to_ask;
            endpoint_.pacer.enqueue_first(link);
            links_.remove(link);
            asked.push_back(link);
        }
    }
    if (patient) asked.take(links_);  // so the same peer is first next time
    links_.take(asked);
}

// Silence alone is not death. But a target that stopped acknowledging most likely died with its host, and
// if none of the node's workers answers either, there is no pair left through which to probe them. Attempts
// count as well as time, so that a pause of this process condemns nobody.
void XrcRoute::judge_silence(Time now) {
    const Settings& settings = endpoint_.device.settings();
    const Time silence = now - silent_since_;
    const bool condemned = shared() ? silence > 4 * settings.retry_window && backoff_.attempts() > 8
                                    : silence > settings.retry_window / 2 && backoff_.attempts() > 4;
    if (unacknowledged_ && condemned) {
        fail_waiting(explain(IBV_WC_RETRY_EXC_ERR));
    } else if (silence > settings.connect_timeout) {
        fail_waiting(
            "no worker of its node made an XRC target: they have gone or are stopped; check the "
            "path, or raise WEIR_CONNECT_TIMEOUT");
    }
}

void XrcRoute::fail_waiting(const char* cause) {
    unacknowledged_ = false;
    for (XrcLink& link : links_) {
        if (link.waiting()) link.fail(WEIR_ERR_PEER_LOST, "{}", cause);
    }
}

void XrcRoute::hear_bound(XrcLink& link, const Binding& answer, const Terms& terms) {
    if (answer.generation != generation_ || !queue_.exists() || queue_.halting()) return;
    if (queue_.connected()) return;
    if (answer.target == 0) {
        links_.remove(link);
        return links_.push_back(link);
    }
    weir_reason reason;
    if (guarded(&reason, [&] { queue_.connect(link.path(), answer.target, 0, terms.reads_served); }) !=
        WEIR_OK) {
        link.fail(WEIR_ERR_PEER_LOST, "{}", reason.text);
        return rebuild();
    }
    target_ = answer.target;
    host_ = &link;
    for (XrcLink& each : links_) endpoint_.agenda.soon(each);
}

// ---- Losing a pair ----

void XrcRoute::hear_evicted(const Binding& notice) {
    if (notice.generation == generation_ && (notice.target == target_ || target_ == 0)) rebuild();
}

void XrcRoute::queue_failed(Link* culprit, ibv_wc_status status) {
    const bool unacknowledged = status == IBV_WC_RETRY_EXC_ERR;
    const bool blamed = culprit && !unacknowledged;
    rebuild();
    if (blamed) culprit->queue_failed(culprit, status);
    unacknowledged_ = unacknowledged;
    for (XrcLink& link : links_) link.note_failure(unacknowledged);
}

void XrcRoute::rebuild() {
    if (!queue_.exists() || queue_.halting()) return;
    queue_.halt();
    ++generation_;
    ++endpoint_.xrc->rebuilds;
    target_ = 0;
    host_ = nullptr;
    backoff_ = {};
    stalled_since_ = never;
    for (XrcLink& link : links_) link.unbind();
}

// A stopped worker's full receive queue holds up the whole pair. It won't agree to the next one.
void XrcRoute::rebuild_if_stalled() {
    const Time time = now();
    if (!shared() || queue_.signals_due() == 0 || queue_.completions() != completions_seen_)
        stalled_since_ = never;
    completions_seen_ = queue_.completions();
    if (queue_.signals_due() > 0) stalled_since_ = std::min(stalled_since_, time);
    if (stalled_since_ != never && time - stalled_since_ > 2 * endpoint_.device.settings().retry_window)
        rebuild();
}

}  // namespace weir::verbs
