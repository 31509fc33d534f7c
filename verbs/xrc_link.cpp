#include "verbs/xrc_link.hpp"

#include <cstring>

#include "verbs/endpoint.hpp"

namespace weir::verbs {
namespace {

constexpr unsigned least_questions = 10;  // a crowded mailbox may drop many in a row
constexpr Time closing_pause = 2 * Backoff::shortest;
constexpr uint32_t no_queue_pair = UINT32_MAX;
constexpr size_t largest_transfer = 16 << 20;  // neighbours queue behind it
constexpr Time least_tenure = 5 * millisecond;

}  // namespace

Xrc::Xrc(Endpoint& endpoint)
    : receives(endpoint.device, endpoint.domain.pd(), endpoint.cq, endpoint.pool, Kind::shared_frame,
               endpoint.sizes.shared_receives(), endpoint.sizes),
      probe_page(endpoint.device, whole_pages(1), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
      lag(endpoint.device.settings().peer_timeout / 8),
      agenda_(endpoint.agenda) {
    if (const int error = ibv_get_srq_num(receives.get(), &number)) fail_errno("naming an XRC queue", error);
}

// The error state hands back any half-filled buffer, perhaps a neighbour's.
void Xrc::discard(std::unique_ptr<XrcTarget> target) noexcept {
    if (!target->connecting) return void(move_to(*target->qp, IBV_QPS_ERR));
    weir_reason no_memory;  // then its destructor waits
    guarded(&no_memory, [&] { discarded_.push_back(std::move(target)); });
    advance(now());
}

void Xrc::advance(Time now) noexcept {
    std::erase_if(discarded_, [](const auto& target) { return target->connecting->give_up(); });
    if (!discarded_.empty()) agenda_.at(*this, discarded_.back()->connecting->next_look(now));
}

XrcLink::XrcLink(Endpoint& endpoint, const Path& path, uint64_t epoch, uint32_t index)
    : Connection(endpoint, path, epoch, index) {
    header_ = sizeof(Header);
}

XrcLink::~XrcLink() {
    drop_target();
    leave_route();
}

// A dial itself needs no queue pair. It holds room for its link only while an answer is likely.
void XrcLink::acquire(bool dialling) {
    Xrc& xrc = *endpoint_.xrc;
    if (dialling && endpoint_.silent_peers.pause(path().peer) != 0) return;
    waiting_since_ = now();
    const Time overdue = std::max(2 * Backoff::shortest, 4 * endpoint_.pacer.usual_delay());
    if (XrcLink* oldest = xrc.diallers.first(); oldest && waiting_since_ - oldest->waiting_since_ > overdue) {
        oldest->end_dial();
        oldest->leave_route();
    }

    // Until it binds, any peer may need a target here, and taking one from another link is a last resort.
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
    xrc.diallers.push_back(*this);
}

void XrcLink::leave_route() {
    set_unhoused(false);
    Hook<XrcRoute>::unlink();
    route_.reset();
}

void XrcLink::end_dial() {
    if (!Hook<Xrc>::linked()) return;
    Hook<Xrc>::unlink();
    route_->slot().end_dial();
    --endpoint_.xrc->dials;
}

void XrcLink::set_unhoused(bool unhoused) {
    endpoint_.xrc->unhoused += unhoused - std::exchange(unhoused_, unhoused);
}

void XrcLink::state_terms(Terms& terms) const {
    const ibv_mr& page = endpoint_.xrc->probe_page.region();
    Connection::state_terms(terms);
    terms.carrier = Carrier::xrc;
    terms.number = endpoint_.xrc->number;
    terms.probe_key = page.rkey;
    terms.probe_address = reinterpret_cast<uint64_t>(page.addr);
}

void XrcLink::join() {
    Connection::join();
    if (!route_) acquire(false);
    max_rdma = std::min(max_rdma, largest_transfer);
    inbound_ = no_queue_pair;
    ready();
}

// ---- Datagrams ----

void XrcLink::hear(const Datagram& datagram) {
    using enum Message;
    const Binding& pair = datagram.binding;
    const Message message = datagram.message;
    if (phase_ == Phase::ended && datagram.asks_about_link()) return send(closed);
    if (!route_ || !joined() || message < closed) return Link::hear(datagram);

    if (message == bind && carrying()) hear_bind(pair);
    if (message == bound && carrying()) hear_bound(pair);
    if (message == retire && route_->is(pair)) route_->retire();
    if (message == retire && !route_->is(pair)) send(retired, pair);
    if (message == retired && target_ && pair.generation == inbound_pair_.generation) pass_target_on();
    if ((message == evicted && route_->is(pair)) || (message == closed && route_->hosted_by(*this)))
        route_->abandon("a worker of that node took its target away");

    if (message != closing && message != finished && message != closed) return;
    if (phase_ == Phase::halting) endpoint_.pacer.note_answer();
    peer_closed_ |= message == closed;
    fail(WEIR_ERR_PEER_LOST, "the peer closed its end of the connection");
    if (message != closing) inbound_pair_.target = 0;
    if (now() < deadline_) note_answer();
    endpoint_.agenda.soon(*this);
}

bool XrcLink::ask(Time now) {
    if (outbound_ == Outbound::binding && !route_->ending()) {
        weir_reason reason;
        if (!queue_->exists() && guarded(&reason, [&] { queue_->create(IBV_QPT_XRC_SEND); }) != WEIR_OK) {
            fail(WEIR_ERR_PEER_LOST, "{}", reason.text);
            return false;
        }
        Binding request = route_->binding();
        request.insist = backoff_.attempts() > 0;
        send(Message::bind, request);
    } else if (phase_ == Phase::halting && !peer_closed_) {
        send(outbound_ == Outbound::finished ? Message::finished : Message::closing);
    } else {
        return Link::ask(now);
    }
    if (unanswered_++ == 0) waiting_since_ = now;
    endpoint_.agenda.at(*this, backoff_.note_attempt(now));
    return true;
}

void XrcLink::begin_asking(Time longest_pause) {
    Asker::unlink();
    const Time first_pause = endpoint_.xrc_answer_time();
    waiting_since_ = now();
    unanswered_ = 0;
    backoff_ = {first_pause,
                std::max({first_pause, longest_pause, endpoint_.xrc->lag.value(waiting_since_) / 4})};
    endpoint_.agenda.soon(*this);
}

void XrcLink::note_answer() {
    const Time time = now();
    if (std::exchange(unanswered_, 0) > 0) endpoint_.xrc->lag.note(time - waiting_since_, time);
    waiting_since_ = time;
}

// Questions count as well as time, since this process may have paused. But when very many peers are silent,
// the pacer lets few through.
bool XrcLink::peer_is_silent(Time now) {
    const Lag& lag = endpoint_.xrc->lag;
    const Time latest = waiting_since_ + 8 * lag.patience(endpoint_.device.settings().patience(), now);
    endpoint_.agenda.at(*this, latest);
    if (unanswered_ < least_questions) return now >= latest;
    return now >= std::max(backoff_.next(), waiting_since_ + lag.patience(0, now));
}

// ---- Sending ----

void XrcLink::label(Work& work) {
    work.qp_type.xrc.remote_srqn = peer_.number;
    if (!work.is_frame()) return;
    const Header header{other_end(epoch()), sent_++};
    std::memcpy(work.data(), &header, sizeof header);
}

bool XrcLink::ready() {
    if (outbound_ == Outbound::unbound) {
        outbound_ = Outbound::binding;
        unbind();
    }
    return outbound_ == Outbound::bound;
}

void XrcLink::unbind() {
    quick_limit_ = 0;
    if (outbound_ == Outbound::bound) outbound_ = Outbound::unbound;
    if (outbound_ == Outbound::finishing) endpoint_.agenda.soon(*this);
    if (outbound_ != Outbound::binding) return;
    begin_asking(endpoint_.device.settings().patience() / 4);
}

void XrcLink::send_probe() {
    if (!queue_->connected()) ready();
    post_probe();
    route_->watch_for_stall(now());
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
    if (target_ && target_->connecting) keep_connecting_target(now);
    if (outbound_ != Outbound::binding || route_->ending()) return;
    if (peer_is_silent(now)) {
        return fail(WEIR_ERR_PEER_LOST,
                    "no answer to {} requests for an XRC pair: datagrams don't reach the peer, or it isn't "
                    "taking them; check the path",
                    unanswered_);
    }
    if (backoff_.attempts() > 0 || Asker::linked()) return ask_when_due(now);
    const Time turn = route_->take_turn(now);
    turn > now ? endpoint_.agenda.at(*this, turn) : endpoint_.pacer.enqueue_first(*this);
}

void XrcLink::hear_bound(const Binding& answer) {
    if (outbound_ != Outbound::binding || route_->ending() || !queue_->exists()) return;
    note_answer();
    if (!route_->has_target() && route_->is(answer))
        route_->offer_target(*this, answer.target, peer_.reads_served);
    if (!queue_->connected() || !route_->is(answer)) return;
    outbound_ = Outbound::bound;
    if (phase_ == Phase::open) quick_limit_ = std::max(queue_->inline_bytes(), header_) - header_;
}

void XrcLink::release_host(const Binding& pair) {
    if (carrying()) send(Message::retired, pair);
}

// A lost probe leaves no gap, but its question stands.
void XrcLink::lose(Work& work, const char* cause) {
    if (work.is_probe()) {
        ready();
    } else {
        break_with_pair(cause);
    }
    discard(work);
}

void XrcLink::break_with_pair(const char* cause) {
    endpoint_.xrc->replays += carrying();
    fail(WEIR_ERR_PEER_LOST, "the XRC pair broke: {}", cause);
}

// ---- Receiving ----

// Nothing orders the last frames of one pair before the first of the next, so a gap is no lie.
void XrcLink::receive_shared(const std::byte* frame, uint32_t length) {
    Header header{};
    if (length < sizeof header || inbound_ == 0) return;
    std::memcpy(&header, frame, sizeof header);
    if (header.epoch != epoch()) return;
    if (header.sequence == received_++) return deliver(frame + sizeof header, length - sizeof header);
    inbound_ = 0;
    fail(WEIR_ERR_PEER_LOST, "a frame came out of sequence");
}

void XrcLink::hear_bind(const Binding& request) {
    if (request.generation < inbound_pair_.generation) return;
    if (request.generation > inbound_pair_.generation ||
        (request.target != 0 && request.target != inbound_pair_.target)) {
        drop_target();
        inbound_pair_ = request;
        set_unhoused(request.target == 0);
    }
    if (inbound_pair_.target != 0) return send(Message::bound, inbound_pair_);
    if (!target_) seek_target(request.insist);
    if (target_) return keep_connecting_target(now());
    if (carrying()) send(Message::bound, inbound_pair_);
}

void XrcLink::seek_target(bool insist) {
    Xrc& xrc = *endpoint_.xrc;
    const Device& device = endpoint_.device;
    weir_reason reason;
    const weir_status status = guarded(&reason, [&] {
        target_ = std::make_unique<XrcTarget>(endpoint_.slots, received_);
        ibv_qp_init_attr_ex attributes{
            .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = device.xrcd()};
        target_->qp.reset(created(ibv_create_qp_ex(&device.context(), &attributes), "an XRC target"));
        initialise(device, *target_->qp);
        target_->connecting.emplace(device, endpoint_.arp_patience, *target_->qp, path(),
                                    Pairing{inbound_pair_.initiator, 0, inbound_pair_.psn, 0});
    });
    if (status == WEIR_OK) {
        Hook<Xrc>::unlink();
        xrc.hosts.push_back(*this);
        return set_unhoused(false);
    }
    target_.reset();
    if (status != WEIR_ERR_LIMIT || (insist && xrc.hosts.empty()))
        return fail(WEIR_ERR_PEER_LOST, "{}", reason.text);
    if (!insist) return;
    xrc.claimants.include(*this);
    xrc.hosts.front().evict_target(now());
}

// The peer hears of the target only once it can be used.
void XrcLink::keep_connecting_target(Time now) {
    weir_reason reason;
    bool is_done = false;
    if (guarded(&reason, [&] { is_done = target_->connecting->is_done(); }) != WEIR_OK)
        return fail(WEIR_ERR_PEER_LOST, "{}", reason.text);
    if (!is_done) return endpoint_.agenda.at(*this, target_->connecting->next_look(now));
    target_->connecting.reset();
    inbound_pair_.target = target_->qp->qp_num;
    send(Message::bound, inbound_pair_);
}

// Each target keeps its place until it has been of use, so workers that compete for one all get on. The
// claimants repeat their requests, and with them this notice.
void XrcLink::evict_target(Time now) {
    const Time patience = endpoint_.xrc->lag.patience(endpoint_.device.settings().patience(), now);
    if (now - target_->made < (received_ != target_->frames_before ? least_tenure : patience)) return;
    target_->notice_given = std::min(target_->notice_given, now);
    if (now - target_->notice_given < patience / 2) return send(Message::retire, inbound_pair_);
    send(Message::evicted, inbound_pair_);
    pass_target_on();
}

// Otherwise the worker that was evicted would often be the first to ask again.
void XrcLink::pass_target_on() {
    drop_target();
    set_unhoused(carrying());
    if (XrcLink* next = endpoint_.xrc->claimants.pop_front())
        next->hear_bind({next->inbound_pair_.generation});
}

void XrcLink::drop_target() {
    if (target_) endpoint_.xrc->discard(std::move(target_));
    inbound_pair_.target = 0;
    Hook<Xrc>::unlink();
}

// ---- The end ----

void XrcLink::halt() {
    if (!route_) return;
    outbound_ = Outbound::finishing;
    deadline_ = now() + endpoint_.device.settings().peer_timeout;
    begin_asking(closing_pause);
    set_unhoused(false);
    if (!target_) Hook<Xrc>::unlink();
    if (route_->hosted_by(*this)) route_->retire();
}

// Requests can be taken out of a pair only by breaking it, so they are let finish if others use it.
bool XrcLink::halted(Time now) {
    if (!route_) return true;
    if (queue_->awaits_helper()) return endpoint_.agenda.at(*this, now + closing_pause), false;
    if (works_ > 0 && !route_->shared()) route_->abandon("its last link ended");
    if (works_ > 0 || route_->hosted_by(*this)) {
        endpoint_.agenda.at(*this, route_->flush(now));
    } else if (std::exchange(outbound_, Outbound::finished) != Outbound::finished) {
        begin_asking(closing_pause);
    }
    if (inbound_pair_.target != 0 && peer_is_silent(now)) cut_off();
    if (inbound_pair_.target == 0 && target_) pass_target_on();
    // Even one that has finished may have posted a probe for another.
    if (inbound_pair_.target != 0 || outbound_ != Outbound::finished || works_ > 0) {
        ask_when_due(now);
        return false;
    }
    Asker::unlink();
    leave_route();
    return true;
}

// Any process of the domain may stop a target. After a graceful close the peer has nothing more to send.
void XrcLink::cut_off() {
    if (!target_ && !drained_) {
        ibv_qp_open_attr attributes{
            .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
            .qp_num = inbound_pair_.target,
            .xrcd = endpoint_.device.xrcd(),
            .qp_type = IBV_QPT_XRC_RECV};
        const QpHandle target(ibv_open_qp(&endpoint_.device.context(), &attributes));
        if (target) move_to(*target, IBV_QPS_ERR);
    }
    if (target_ || !drained_) send(Message::evicted, inbound_pair_);
    inbound_pair_.target = 0;
}

}  // namespace weir::verbs
