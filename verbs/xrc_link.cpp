#include "verbs/xrc_link.hpp"

#include <cstring>

#include "verbs/endpoint.hpp"

namespace weir::verbs {
namespace {

constexpr unsigned most_fruitless_tries = 16;
constexpr size_t largest_transfer = 16 << 20;  // neighbours queue behind it
constexpr Time least_tenure = 5 * millisecond;

}  // namespace

Xrc::Xrc(Endpoint& endpoint)
    : receives(endpoint.device, endpoint.cq, endpoint.pool, Kind::shared_frame,
               endpoint.sizes.shared_receives(), endpoint.sizes.buffer),
      probe_page(endpoint.device, whole_pages(1), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE) {
    if (const int error = ibv_get_srq_num(receives.get(), &number)) fail_errno("naming an XRC queue", error);
}

XrcLink::XrcLink(Endpoint& endpoint, const Path& path, uint64_t epoch, uint32_t index)
    : Link(endpoint, path, epoch, index) {
    header_ = sizeof(Header);
}

XrcLink::~XrcLink() {
    set_unhoused(false);
    drop_target();
    Hook<XrcRoute>::unlink();
}

void XrcLink::acquire(bool dialling) {
    // Until it binds, any peer may need a target here, and taking one from another link is a last resort.
    Xrc& xrc = *endpoint_.xrc;
    const Slots& slots = endpoint_.slots;
    if (dialling && xrc.dials >= slots.limit() / 4)
        weir::fail(WEIR_AGAIN, "a quarter of the queue pairs await dials");
    if (slots.used() + xrc.unhoused >= slots.limit()) slots.fail_full();
    auto& routes = xrc.routes;
    const XrcRoute::Node node = XrcRoute::node_of(path().peer);
    const auto found = routes.find(node);
    std::shared_ptr<XrcRoute> route = found == routes.end() ? nullptr : found->second.lock();
    if (dialling && !(route && route->slot().dialling()))
        Slot::require_room_to_dial(endpoint_.slots, Use::initiator);
    if (!route) routes[node] = route = std::make_shared<XrcRoute>(endpoint_, node);

    route_ = std::move(route);
    route_->add(*this);
    queue_ = &route_->queue();
    set_unhoused(true);
    if (!dialling) return;
    route_->slot().begin_dial();
    ++xrc.dials;
}

void XrcLink::end_dial() {
    route_->slot().end_dial();
    --endpoint_.xrc->dials;
}

void XrcLink::set_unhoused(bool unhoused) {
    endpoint_.xrc->unhoused += unhoused - std::exchange(unhoused_, unhoused);
}

void XrcLink::state_terms(Terms& terms) const {
    const ibv_mr& page = endpoint_.xrc->probe_page.region();
    terms.xrc = true;
    terms.number = endpoint_.xrc->number;
    terms.probe_key = page.rkey;
    terms.probe_address = reinterpret_cast<uint64_t>(page.addr);
}

void XrcLink::join() {
    max_rdma = std::min(max_rdma, largest_transfer);
    backoff_ = {};
    want_pair();
}

void XrcLink::hear(const Datagram& datagram) {
    if (route_ && datagram.message != Message::closed) route_->note_life();
    if (datagram.message == Message::bind && carrying()) return hear_bind(datagram.binding);
    if (datagram.message == Message::bound && carrying()) return hear_bound(datagram.binding);
    if (datagram.message < Message::evicted || !route_) return Link::hear(datagram);
    route_->hear_evicted(datagram.binding);
    if (datagram.message == Message::aborted) fail(WEIR_ERR_PEER_LOST, "the peer reset the connection");
}

// ---- Sending ----

void XrcLink::label(Work& work) {
    work.qp_type.xrc.remote_srqn = peer_.number;
    if (!work.is_frame()) return;
    const Header header{other_end(epoch()), generation_, sent_++};
    std::memcpy(work.data(), &header, sizeof header);
}

bool XrcLink::ready() {
    if (generation_ == 0) want_pair();
    return generation_ != 0 && unsent_.empty();
}

void XrcLink::want_pair() {
    if (!std::exchange(wanted_, true)) endpoint_.agenda.soon(*this);
}

void XrcLink::send_probe() {
    if (generation_ == 0) want_pair();
    route_->rebuild_if_stalled();
    post_probe();
}

// It writes a byte, because a key is checked against the queue that it names: a dead peer's queue number may
// be another's by now. It needs no binding, since it can reach no memory of the peer's application.
void XrcLink::post_probe() {
    Work* work = take_probe();
    if (!work) return;
    const ibv_mr& page = endpoint_.xrc->probe_page.region();
    work->num_sge = 1;
    work->piece = {reinterpret_cast<uint64_t>(page.addr), 1, page.lkey};
    work->wr.rdma = {peer_.probe_address, peer_.probe_key};
    label(*work);
    queue_->post(*work);
}

void XrcLink::tend(Time now) {
    if (generation_ != 0) return replay(now);
    if (!wanted_) return;
    if (!queue_->connected()) return route_->seek_host();
    ask_when_due(now);
}

bool XrcLink::ask(Time now) {
    if (!carrying()) return Link::ask(now);
    if (generation_ != 0 || !queue_->exists() || queue_->halting()) return false;
    send(Message::bind, route_->binding());
    if (!queue_->connected()) return true;      // the route repeats requests for a target
    if (backoff_.attempts() > 0) post_probe();  // it may be silent because it is dead
    endpoint_.agenda.at(*this, backoff_.note_attempt(now));
    return true;
}

void XrcLink::hear_bound(const Binding& answer) {
    route_->hear_bound(*this, answer, peer_);
    const Binding pair = route_->binding();
    if (generation_ != 0 || !carrying() || !queue_->connected() || answer.generation != pair.generation)
        return;
    if (answer.target != pair.target) return want_pair();  // binding makes the peer drop the target that lost
    generation_ = pair.generation;
    wanted_ = false;
    settle(answer.received);
    if (carrying()) replay(now());
}

// Frames that the peer has are done, and so are the writes before them, which must not be repeated: the peer
// may have reused their memory. A read's answer may have been lost even so.
void XrcLink::settle(uint32_t received) {
    uint32_t frames = 0;
    for (const Work* work = returned_.first(); work; work = work->following()) frames += work->is_frame();
    const uint32_t missing = sent_ - received;
    if (missing > frames) return fail(WEIR_ERR_PROTOCOL, "its count of frames is impossible");

    while (Work* work = unsent_.pop_front()) returned_.push_back(*work);
    for (uint32_t arrived = frames - missing; Work* work = returned_.pop_front();) {
        if (arrived == 0 || work->opcode == IBV_WR_RDMA_READ) {
            unsent_.push_back(*work);
        } else {
            arrived -= work->is_frame();
            finish(*work);
        }
    }
    sent_ = received;

    if (unsent_.empty() || received != received_by_last_try_) fruitless_tries_ = 0;
    received_by_last_try_ = received;
    if (std::exchange(failed_, false) && ++fruitless_tries_ > most_fruitless_tries) {
        fail(WEIR_ERR_PEER_LOST,
             "{} XRC pairs in a row broke with nothing delivered, though the peer "
             "answers: the path drops packets; check cables and MTU",
             most_fruitless_tries);
    }
}

void XrcLink::replay(Time now) {
    while (!unsent_.empty() && queue_->has_room()) {
        Work& work = *unsent_.pop_front();
        label(work);
        ++endpoint_.xrc->replays;
        queue_->post(work);
    }
    if (generation_ == 0) return;
    if (!unsent_.empty()) return endpoint_.agenda.at(*this, now + 200 * microsecond);
    if (phase_ == Phase::open) quick_limit_ = std::max(queue_->inline_bytes(), header_) - header_;
}

void XrcLink::unbind() {
    generation_ = 0;
    quick_limit_ = 0;
    backoff_ = {};
    if (works_ > 0) wanted_ = true;
    endpoint_.agenda.soon(*this);
}

void XrcLink::take_back(Work& work) {
    if (work.is_probe() || !carrying()) return discard(work);
    returned_.push_back(work);
}

void XrcLink::note_failure(bool unacknowledged) {
    failed_ = true;
    if (unacknowledged) want_pair();
}

// ---- Receiving ----

void XrcLink::receive_shared(const std::byte* frame, uint32_t length) {
    Header header{};
    if (length < sizeof header || phase_ != Phase::open) return;
    std::memcpy(&header, frame, sizeof header);
    if (header.epoch != epoch() || header.generation != inbound_pair_.generation) return;
    if (header.sequence != received_++) return fail(WEIR_ERR_PROTOCOL, "it sent a frame out of sequence");
    deliver(frame + sizeof header, length - sizeof header);
}

void XrcLink::hear_bind(const Binding& request) {
    if (request.generation < inbound_pair_.generation) return;
    if (request.generation > inbound_pair_.generation) {
        drop_target();
        set_unhoused(true);
        inbound_pair_ = {.generation = request.generation, .received = received_};
        foreign_target_ = false;
    }
    if (request.target != 0 && request.target != inbound_pair_.target) {
        drop_target();
        inbound_pair_.target = request.target;
        foreign_target_ = true;
        set_unhoused(false);
    }
    if (inbound_pair_.target == 0) make_target(request);
    if (carrying()) send(Message::bound, inbound_pair_);
}

void XrcLink::make_target(const Binding& request) {
    if (endpoint_.slots.full() && request.insist) evict_a_target();
    if (endpoint_.slots.full()) return;
    const Device& device = endpoint_.device;
    weir_reason reason;
    const weir_status status = guarded(&reason, [&] {
        target_.emplace(endpoint_.slots);
        ibv_qp_init_attr_ex attributes{
            .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = device.xrcd()};
        target_->qp.reset(created(ibv_create_qp_ex(&device.context(), &attributes), "an XRC target"));
        initialise(device, *target_->qp);
        connect(device, *target_->qp, path(), {request.initiator, 0, request.psn, 0});
    });
    if (status != WEIR_OK) {
        target_.reset();
        if (status != WEIR_ERR_LIMIT) fail(WEIR_ERR_PEER_LOST, "{}", reason.text);
        return;
    }
    inbound_pair_.target = target_->qp->qp_num;
    endpoint_.xrc->hosts.push_back(*this);
    set_unhoused(false);
}

// Each target keeps its place until it has been of use, so workers that compete for one all get on.
void XrcLink::evict_a_target() {
    XrcLink* oldest = endpoint_.xrc->hosts.first();
    if (!oldest) return;
    const bool used = oldest->received_ != oldest->inbound_pair_.received;
    if (now() - oldest->target_->made < (used ? least_tenure : endpoint_.device.settings().retry_window))
        return;
    oldest->drop_target();
    oldest->set_unhoused(true);
    oldest->send(Message::evicted, oldest->inbound_pair_);
}

// The error state hands back any half-filled buffer, perhaps a neighbour's.
void XrcLink::drop_target() {
    if (!target_) return;
    move_to(*target_->qp, IBV_QPS_ERR);
    target_.reset();
    Hook<Xrc>::unlink();
}

// Any process of the domain may stop a target. The neighbours lose nothing, since their frames are replayed.
void XrcLink::stop_foreign_target() {
    ibv_qp_open_attr attributes{
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = inbound_pair_.target,
        .xrcd = endpoint_.device.xrcd(),
        .qp_type = IBV_QPT_XRC_RECV};
    const QpHandle target(ibv_open_qp(&endpoint_.device.context(), &attributes));
    if (target) move_to(*target, IBV_QPS_ERR);
}

// ---- The end ----

void XrcLink::halt() {
    if (!route_) return;
    const bool orderly = drained_ || peer_closed_;
    if (foreign_target_ && !orderly) stop_foreign_target();
    drop_target();
    if (inbound_pair_.target != 0 && !orderly) send(Message::aborted, inbound_pair_);
    while (Work* work = returned_.pop_front()) discard(*work);
    while (Work* work = unsent_.pop_front()) discard(*work);
    set_unhoused(false);
    route_->leave(*this);
    halt_deadline_ = orderly ? now() + endpoint_.device.settings().retry_window : 0;
}

// Requests can be taken out of a pair only by breaking it, so those of an orderly close are let finish.
bool XrcLink::halted(Time now) {
    if (works_ > 0 && now >= halt_deadline_) route_->rebuild();
    if (works_ > 0) {
        post_probe();
        endpoint_.agenda.at(*this, now + millisecond);
        return false;
    }
    Hook<XrcRoute>::unlink();
    route_.reset();
    return true;
}

}  // namespace weir::verbs
