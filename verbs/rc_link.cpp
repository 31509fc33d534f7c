#include "verbs/rc_link.hpp"

#include "verbs/endpoint.hpp"

namespace weir::verbs {

void RcLink::acquire(bool dialling) {
    if (dialling) Slot::require_room_to_dial(endpoint_.slots, Use::rc);
    queue_ = &own_queue_;
    if (!slot_) slot_.emplace(endpoint_.slots, Use::rc);
    try {
        own_queue_.create(IBV_QPT_RC);
    } catch (const Error&) {
        slot_.reset();
        throw;
    }
    if (dialling) slot_->begin_dial();
}

void RcLink::state_terms(Terms& terms) const {
    Connection::state_terms(terms);
    terms.number = own_queue_.number();
    terms.psn = own_queue_.psn();
}

void RcLink::join() {
    Connection::join();
    own_queue_.connect(path(), peer_.number, peer_.psn, peer_.reads_served);
    inbound_ = own_queue_.number();
    quick_limit_ = own_queue_.inline_bytes();
    inlines_tiny_ = quick_limit_ >= ShortFrame::largest_tiny;
}

void RcLink::tend(Time now) {
    if (!is_joining()) return;
    weir_reason reason;
    if (guarded(&reason, [&] { own_queue_.keep_connecting(now); }) != WEIR_OK)
        return fail(WEIR_ERR_PEER_LOST, "{}", reason.text);
    if (is_acceptor() && !is_joining()) answer_request();
}

void RcLink::send_probe() {
    if (Work* work = take_probe()) own_queue_.post(*work);
}

bool RcLink::halted(Time now) {
    if (!own_queue_.halted(now)) return false;
    while (Work* work = own_queue_.unfinished()) discard(*work);
    slot_.reset();
    return true;
}

}  // namespace weir::verbs
