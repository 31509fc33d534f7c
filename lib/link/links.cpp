#include "lib/link/links.hpp"

#include "lib/base/best_effort.hpp"
#include "support/short_frame.hpp"

namespace weir {
namespace {

constexpr Time unsettled_span = 20 * millisecond;
constexpr Time starved_span = 10 * millisecond;
// Where there are cold links nobody waits, and it costs a drain and a dial to find out again.
constexpr Time patient_starved_span = 2 * second;
// By then every other worker has had two sweeps in which to free a descriptor.
constexpr Time longest_starvation = 5 * second;

}  // namespace

bool Links::advance() {
    bool moved = false;
    if (std::exchange(stirred_, false)) {
        rails_.for_each([&](Rail& rail) { serve(rail); });
    }
    // Pumping one link may add others, or itself, but only ever takes its own out.
    for (Link* link = ready_.first(); link;) {
        bool again = false;
        if (link->state_ == Link::State::doomed && link->stripes_.empty()) {
            change(*link, Link::State::closing);
            link->rail_->transport.close(link->carrier_, link->graceful_);
            moved = true;
        } else if (!link->is_ending()) {
            const Pumped pumped = events_.pump(*link);
            moved |= pumped.moved;
            again = pumped.again || link->state_ == Link::State::doomed;
        }
        Link* next = ready_.after(*link);
        if (!again) List<Link, Ready>::remove(*link);
        link = next;
    }
    return moved || stirred_;
}

void Links::on_time(Time time) {
    if (time < due_) return;
    lateness_ = std::max(time - std::exchange(due_, never), lateness_ - lateness_ / 8);
    stir();
}

// ---- Beginnings ----

void Links::enqueue(Rail& rail, Caller& caller) {
    Rail& own = rail.for_callers();
    (caller.silences ? own.silent_callers_ : own.callers_).push_back(caller);
    stir();
}

Links::Outcome Links::connect(Rail& rail, Caller& caller, Link& link, const weir_dial& dial) {
    link.silences_ = caller.silences;
    link.timeout_ = dial.timeout_ms * millisecond;
    enter(rail, link, Link::State::dialing);
    Outcome outcome{};
    outcome.status =
        rail.transport.connect(rail.endpoint_, &dial, link.owner(), &link.carrier_, &outcome.reason);
    if (outcome.status == WEIR_OK) return outcome;
    leave(link);
    outcome.starved = outcome.status == WEIR_ERR_LIMIT && starve(rail, outcome.reason.text);
    if (outcome.starved) (caller.silences ? rail.silent_callers_ : rail.callers_).push_front(caller);
    return outcome;
}

Links::Outcome Links::accept(Rail& rail, const Request& request, Link& link, const wire::Reply& reply) {
    link.carrier_ = request.carrier;
    enter(rail, link, Link::State::accepted);
    Outcome outcome{};
    outcome.status =
        rail.transport.accept(request.carrier, link.owner(), &reply, sizeof reply, &outcome.reason);
    if (outcome.status == WEIR_OK) return outcome;
    leave(link);
    outcome.starved = outcome.status == WEIR_ERR_LIMIT && starve(rail, outcome.reason.text);
    return outcome;
}

bool Links::connect_stripe(Rail& rail, Link& main, Link& stripe, const weir_dial& dial) noexcept {
    stripe.timeout_ = dial.timeout_ms * millisecond;
    if (!enter_stripe(rail, main, stripe, Link::State::dialing)) return false;
    weir_reason reason;
    if (rail.transport.connect(rail.endpoint_, &dial, stripe.owner(), &stripe.carrier_, &reason) == WEIR_OK)
        return true;
    return leave(stripe), false;
}

bool Links::accept_stripe(Rail& rail, const Request& request, Link& main, Link& stripe,
                          const wire::Reply& reply) noexcept {
    stripe.carrier_ = request.carrier;
    if (!enter_stripe(rail, main, stripe, Link::State::accepted)) return false;
    weir_reason reason;
    if (rail.transport.accept(request.carrier, stripe.owner(), &reply, sizeof reply, &reason) == WEIR_OK)
        return true;
    return leave(stripe), false;
}

bool Links::enter_stripe(Rail& rail, Link& main, Link& stripe, Link::State state) noexcept {
    if (!best_effort([&] { main.stripes_.push_back(&stripe); })) return false;
    stripe.main_ = &main;
    ++rail.stripe_count_;
    enter(rail, stripe, state);
    return true;
}

void Links::refuse(Rail& rail, const Request& request, const wire::Reply& reply) {
    rail.transport.refuse(request.carrier, &reply, sizeof reply);
}

// False if no eviction could help, or if a cold link will do.
bool Links::starve(Rail& rail, const char* reason) {
    const uint64_t used = rail.descriptors_ ? rail.descriptors_->held() : rail.connections_.used;
    if (!std::exchange(rail.warned_of_limit_, true)) {
        best_effort([&] {
            log_(WEIR_LOG_INFO, "{} has room for only {} connections: {}", rail.name(), used, reason);
        });
    }
    if (rail.descriptors_) rail.descriptors_->note_exhaustion();
    if (rail.cold_) {
        rail.starved_until_ = now() + patient_starved_span;
        return false;
    }
    if (used == 0) {
        if (!rail.descriptors_ || !rail.descriptors_->is_any_held()) return false;
        if (now() - std::exchange(rail.starved_at_, now()) > second) rail.starved_since_ = now();
        if (now() - rail.starved_since_ > longest_starvation) return false;
    }
    rail.starved_until_ = now() + starved_span;
    // Where links share a queue pair, many may have to go before one is free.
    rail.hunger_ = std::clamp<size_t>(2 * rail.hunger_, 1, std::max<size_t>(used / 8, 1));
    return true;
}

void Links::on_reply(Link& link, bool accepted, Bytes reply) noexcept {
    if (link.state_ != Link::State::dialing)
        return on_broken(link, WEIR_ERR_PROTOCOL, "it sent a second reply to one dial");
    Time& usual = link.rail_->usual_answer_;
    // Ports that are out get dialled until they return, and that wait says nothing of how fast peers answer.
    constexpr Time prompt_rise = 20 * millisecond;
    const Time most = link.rail_->driver.siblings() > 1 ? 4 * usual + prompt_rise : never;
    if (!link.has_outlived_timeout()) usual = (7 * usual + std::min(link.age(), most)) / 8;
    link.rail_->answered_at_ = now();
    events_.on_reply(link, accepted, reply);
}

// ---- Moves ----

void Links::greet(Link& link) {
    change(link, Link::State::greeting);
    wake(link);
    stir();
}

void Links::open(Link& link) {
    Rail& rail = *link.rail_;
    wire::require(link.max_frame() >= WEIR_MIN_FRAME, "a frame limit that is too small");
    const auto own_send = rail.transport.send;
    link.send_short_ = own_send ? own_send : send_in_steps<Link>;
    link.short_carrier_ = own_send ? link.carrier_ : reinterpret_cast<weir_link*>(link.owner());
    link.max_rdma_ = rail.driver.registrar() && !rail.is_cold() ? link.carrier_->max_rdma : 0;
    link.note_use(pace_.polls());
    ++rail.counters.connects;
    if (rail.ports().size() > 1) link.port_ = std::min<size_t>(link.locate({}).rail, rail.ports().size() - 1);
    ++rail.port_counters(link.port_).connects;
    if (rail.is_cold()) give_back_descriptor(link);
    rail.starved_at_ = 0;
    change(link, Link::State::open);
    wake(link);
    stir();
}

void Links::drain(Link& link) {
    change(link, Link::State::draining);
    wake(link);
}

void Links::close(Link& link, bool graceful) {
    if (link.is_ending()) return;
    for (Link* stripe : link.stripes_) close(*stripe);
    if (link.keeps_payloads() && !graceful) link.rail_->transport.mute(link.carrier_);
    link.graceful_ = graceful;
    change(link, Link::State::doomed);
    wake(link);
    stir();
}

void Links::evict(Link& link) {
    events_.evict(link);
    ++link.rail_->counters.evictions;
}

[[gnu::noinline]] void Links::change(Link& link, Link::State state) {
    const int dials = (state == Link::State::dialing) - (link.state_ == Link::State::dialing);
    link.rail_->unanswered_ += dials;
    if (dials != 0) dials > 0 ? link.rail_->dials_.push_back(link) : List<Link, Dialing>::remove(link);
    if (link.silences_) link.rail_->silent_dials_ += dials;
    in_flux_ += (link.state_ == Link::State::open) - (state == Link::State::open);
    link.state_ = state;
    link.since_ = now();
    unsettled_until_ = link.since_ + unsettled_span;
    pace_.hurry();
}

void Links::enter(Rail& rail, Link& link, Link::State state) {
    link.rail_ = &rail;
    link.serial_ = ++serials_;
    ++in_flux_;
    change(link, state);
    link.born_ = link.since_;
    (link.main_ ? rail.stripes_ : rail.links_).push_back(link);
    rail.connections_.add(1);
    link.holds_descriptor_ = rail.descriptors_.has_value();
    if (link.holds_descriptor_) rail.descriptors_->take();
}

void Links::give_back_descriptor(Link& link) {
    if (std::exchange(link.holds_descriptor_, false)) link.rail_->descriptors_->give_back();
}

// ---- Ends ----

void Links::on_broken(Link& link, weir_status status, std::string_view cause) noexcept {
    if (link.is_ending()) return;
    link.rail_->port_counters(link.port_).breaks += link.is_up() && !(link.main_ && link.main_->tokens_ == 0);
    events_.on_broken(link, status, cause);
    close(link);
}

void Links::on_closed(Link& link) noexcept {
    link.rail_->starved_until_ = 0;
    leave(link);
    stir();
    events_.on_closed(link);
}

void Links::leave(Link& link) {
    change(link, Link::State::closing);
    --in_flux_;
    List<Link>::remove(link);
    List<Link, Ready>::remove(link);
    --link.rail_->connections_.used;
    link.rail_->counters.bytes_sent += link.bytes_sent;
    link.rail_->counters.bytes_received += link.bytes_received;
    link.rail_->port_counters(link.port_).bytes_sent += link.bytes_sent;
    link.rail_->port_counters(link.port_).bytes_received += link.bytes_received;
    give_back_descriptor(link);
    if (!link.main_) return;
    --link.rail_->stripe_count_;
    std::erase(link.main_->stripes_, &link);
    if (link.main_->is_ending()) wake(*link.main_);
}

}  // namespace weir
