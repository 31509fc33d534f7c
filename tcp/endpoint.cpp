#include "tcp/endpoint.hpp"

#include "tcp/interfaces.hpp"
#include "tcp/listeners.hpp"

namespace weir::tcp {
namespace {

constexpr size_t max_hot = 2;          // each costs every poll a system call
constexpr uint32_t reads_to_heat = 8;  // with no sleep between them
constexpr uint32_t empty_reads_to_cool = 4096;
constexpr uint64_t eager_turns = 256;        // after a cold socket has stirred
constexpr uint64_t turns_per_cold_one = 16;  // otherwise
constexpr size_t max_spare_outboxes = 32;

// For a dial while another of the peer's IPs is yet to be tried.
constexpr uint64_t hasty_timeout_ms = 400;
constexpr uint64_t last_chance_ms = 1400;  // where the other addresses have refused; outlasts one lost SYN

std::vector<Interface> interfaces_of(const weir_host& host, int family = AF_UNSPEC) {
    return choose_interfaces(host.text(&host, "TCP_INTERFACE"), family);
}

}  // namespace

Endpoint::Endpoint(const weir_host& host, const weir_endpoint_options& options, weir_endpoint_info& info)
    : stream::Endpoint("tcp", host, *options.core, wanted_links(host, options.listen), options.listen),
      options_{static_cast<int>(host.number(&host, "DSCP")),
               KeepAlive(host.number(&host, "PEER_TIMEOUT") * millisecond)},
      routes_(interfaces_of(host)),
      epoll_(open_epoll()),
      epoll_watch_(core(), *this),
      read_buffer_(new ReadBuffer) {
    spare_outboxes_.reserve(max_spare_outboxes);
    epoll_watch_.set(epoll_.get(), EPOLLIN);

    std::vector<Address> own = addresses_of(routes_.own());
    // One port serves several IPs only through the wildcard.
    const Address bound = listen(host, options,
                                 options.listen   ? Address::resolve(options.listen, Address::Use::listen)
                                 : own.size() > 1 ? Address::resolve(":0", Address::Use::listen)
                                                  : own);
    if (!bound.is_wildcard()) {
        own = {bound};
    } else if (!options.listen) {
        for (const Address& each : own) entrances_.push_back(each.mapped());
    } else if (bound.family() == AF_INET) {
        own = addresses_of(interfaces_of(host, AF_INET));
    }
    for (Address& each : own) each = each.with_port(bound.port());
    info.flags |=
        WEIR_ENDPOINT_ROUTED | WEIR_ENDPOINT_DESCRIPTORS | (bound.is_loopback() ? WEIR_ENDPOINT_LOOPBACK : 0);
    info.part = Address::part_for(own, options.part_room);
    info.port = bound.port();
    rails_ = rails_at(routes_.own(), own, host.number(&host, "MAX_RAILS"));
    info.max_links = max_links();
}

uint32_t Endpoint::rail_of(int socket) const {
    const IpAddress ip = Address::bound_to(socket).mapped();
    for (const Interface& each : routes_.own()) {
        const auto found =
            std::ranges::find_if(rails_, [&](const weir_rail& rail) { return each.name == rail.name; });
        if (each.address.mapped() == ip && found != rails_.end()) return found - rails_.begin();
    }
    return 0;
}

Address Endpoint::listen(const weir_host& host, const weir_endpoint_options& options,
                         const std::vector<Address>& places) {
    const auto open = [&] { return open_listeners(host, places, options_); };
    if (options.flags & WEIR_LISTEN_SHARED)
        sharing_ = std::make_unique<Sharing>(*this, options.incarnation, places, open);
    PortShare::Listeners listeners = sharing_ ? sharing_->share.copy_listeners() : open();
    const Address bound = Address::bound_to(listeners.front().get());
    for (Descriptor& listener : listeners) serve(std::move(listener));
    return bound;
}

bool Endpoint::pass_on(Descriptor& socket, const stream::Greeting& hello) {
    return sharing_ &&
           sharing_->share.pass_on(core().sought(&core(), hello.body.data(), hello.length), socket, hello);
}

// A caller that fails here dials again.
void Endpoint::Sharing::ready(uint32_t) {
    weir_reason ignored;
    guarded(&ignored, [&] {
        for (PortShare::Caller& caller : share.take_callers())
            guarded(&ignored, [&] { endpoint.adopt(std::move(caller.socket), caller.hello); });
    });
}

weir_link* Endpoint::connect(const weir_dial& request, weir_owner* owner) {
    // Two IPs that share a record could take turns for ever.
    for (int tries = 1;; ++tries) {
        const Routes::Choice route = routes_.choose(request.part);
        Descriptor socket;
        try {
            socket = begin_connecting(route.address, options_);
        } catch (const Error& error) {
            const weir_status status = routes_.judge(route, error.status());
            if (status != WEIR_AGAIN || tries == Address::most_in_part) throw Error(status, error.what());
            continue;
        }
        weir_dial timed = request;
        if (route.has_untried_rival)
            timed.timeout_ms =
                std::min(timed.timeout_ms, route.has_fresh_rival ? hasty_timeout_ms : last_chance_ms);
        return dial(std::make_unique<Link>(*this, std::move(socket), route), timed, owner);
    }
}

std::unique_ptr<stream::Link> Endpoint::admit(Descriptor socket) {
    if (!entrances_.empty() && std::ranges::count(entrances_, Address::bound_to(socket.get()).mapped()) == 0)
        return nullptr;
    const Address peer = Address::peer_of(socket.get());
    return std::make_unique<Link>(*this, std::move(socket),
                                  Routes::Choice{.address = peer, .is_dialled = false});
}

// A system call empties the processor's stack of return addresses, so each frame above a read costs a
// misprediction.
[[gnu::flatten]] int Endpoint::poll() {
    ++polls_;
    batching_.note_poll();
    bool moved = !due_.empty() && send_due();
    moved |= read_sockets();
    if (!has_notices()) return moved;
    deliver_notices();
    return 1;
}

[[gnu::noinline]] bool Endpoint::send_due() {
    bool moved = false;
    for (Link& link : due_) link.attempt([&] { moved |= link.send_and_retire(); });
    return moved;
}

bool Endpoint::read_sockets() {
    bool moved = false;
    if (const size_t sockets = hot_count_; sockets > 0) {
        const Time began = now();
        if (!read_pace_.is_due(began)) return false;
        moved = poll_hot();
        if (!moved) read_pace_.note_empty(began, now(), sockets, are_all_amid_payloads());
    }
    ++turns_;
    if (cold_count_ > 0 && cold_turn()) moved |= poll_cold();
    return moved;
}

bool Endpoint::poll_hot() {
    bool moved = false;
    for (Link& link : hot_) {
        link.attempt([&] {
            if (link.receive()) {
                link.streak_ = 0;
                moved = true;
            } else if (++link.streak_ == empty_reads_to_cool) {
                cool(link);
            }
        });
    }
    return moved;
}

// Cold sockets have their turns at the pace of the hot ones, and so would wait too.
bool Endpoint::are_all_amid_payloads() {
    bool are_all = cold_count_ == 0;
    for (const Link& link : hot_) are_all &= link.inbox_.awaits_much();
    return are_all && !hot_.empty();
}

// Idle sockets must not slow a busy one, nor another transport. The core's watch covers a rare poller.
bool Endpoint::cold_turn() const { return turns_ < eager_until_ || turns_ % turns_per_cold_one == 0; }

void Endpoint::ready(uint32_t) { poll_cold(); }

[[gnu::noinline]] bool Endpoint::poll_cold() {
    std::array<epoll_event, 32> events;
    const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
    if (count <= 0) return false;
    eager_until_ = turns_ + eager_turns;
    for (const epoll_event& event : std::span(events.data(), count)) {
        Link& link = *static_cast<Link*>(event.data.ptr);
        link.attempt([&] {
            if (event.events & EPOLLOUT) {
                link.set_blocked(false);
                due_.include(link);
            }
            if (event.events == EPOLLOUT || !link.receive() || !link.carrying()) return;
            if (++link.streak_ >= reads_to_heat && hot_count_ < max_hot) heat(link);
        });
    }
    return true;
}

void Endpoint::heat(Link& link) {
    hot_.push_back(link);
    ++hot_count_;
    link.streak_ = 0;
    announce_arrivals(link.socket(), false);
    link.update_interest();
    if (link.blocked_) due_.include(link);
}

[[gnu::noinline]] void Endpoint::cool(Link& link) {
    hot_.remove(link);
    --hot_count_;
    link.streak_ = 0;
    link.inbox_.drop_peeked(link.socket(), *read_buffer_);
    announce_arrivals(link.socket(), true);
    link.update_interest();
}

bool Endpoint::arm() {
    for (Link& link : hot_) link.attempt([&] { cool(link); });
    ++polls_;  // whatever is sent next begins a new burst
    batching_.note_poll();
    bool idle = true;
    for (Link& link : due_) {
        link.attempt([&] {
            if (!link.blocked_) link.write();
            idle &= !link.has_work();
        });
    }
    return idle && !has_notices();
}

void Endpoint::set_interest(Link& link, uint32_t events) {
    if (events == link.interest_) return;
    if (events == 0) return drop_interest(link);
    const int operation = link.interest_ == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD;
    epoll_event event{events, {.ptr = &link}};
    if (epoll_ctl(epoll_.get(), operation, link.socket(), &event) != 0) fail_errno("watching a socket");
    cold_count_ += link.interest_ == 0;
    link.interest_ = events;
}

void Endpoint::drop_interest(Link& link) noexcept {
    if (std::exchange(link.interest_, 0) == 0) return;
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, link.socket(), nullptr);
    --cold_count_;
}

void Endpoint::forget(Link& link) {
    hot_count_ -= hot_.contains(link);
    hot_.remove(link);
    due_.remove(link);
    drop_interest(link);
}

std::unique_ptr<Outbox> Endpoint::take_outbox() {
    if (spare_outboxes_.empty()) return std::unique_ptr<Outbox>(new (std::nothrow) Outbox);
    std::unique_ptr<Outbox> outbox = std::move(spare_outboxes_.back());
    spare_outboxes_.pop_back();
    return outbox;
}

void Endpoint::recycle(std::unique_ptr<Outbox> outbox) {
    outbox->clear();
    if (spare_outboxes_.size() < max_spare_outboxes) spare_outboxes_.push_back(std::move(outbox));
}

void Endpoint::counters(weir_sink& sink) const {
    report_counters(sink);
    sink.number(&sink, "writes", writes_);
    sink.number(&sink, "bytes_lent", lender_.bytes_lent());
}

}  // namespace weir::tcp
