#include "lib/link/rail.hpp"

#include "lib/base/best_effort.hpp"
#include "lib/link/links.hpp"

namespace weir {
namespace {

// More at once would only wait for each other, and for their descriptors or datagrams.
constexpr size_t most_cold_dials = 64;

// Peers dial the one that is advertised, so that has half.
uint32_t share_of(uint32_t whole, uint32_t rails, bool is_advertised) {
    return rails == 1 ? whole : whole / 2 / (is_advertised ? 1 : rails - 1);
}

}  // namespace

struct Rail::Upcalls {
    static Rail& rail_of(const weir_core* core) { return const_cast<Rail&>(static_cast<const Rail&>(*core)); }

    static weir_status watch(const weir_core* core, int descriptor, uint32_t events, weir_watcher* watcher) {
        weir_reason reason;
        return guarded(&reason, [&] { rail_of(core).watches_.set(descriptor, events, watcher); });
    }

    static void wake_at(const weir_core* core, uint64_t time) {
        Rail& rail = rail_of(core);
        rail.tick_due_ = std::min(rail.tick_due_, time);
    }

    template <bool cold>
    static void requested(const weir_core* core, weir_link* carrier, const void* hello, size_t length) {
        Rail& rail = cold ? rail_of(core).for_callers() : rail_of(core);
        Request request{.carrier = carrier, .whole = length >= sizeof request.hello};
        std::copy_n(static_cast<const std::byte*>(hello), std::min(length, sizeof request.hello),
                    reinterpret_cast<std::byte*>(&request.hello));
        best_effort([&] { rail.arrivals_.push_back(request); });  // or the dial goes unanswered
        rail.pool_.stir();
    }

    template <bool accepted>
    static void replied(weir_owner* owner, const void* reply, size_t length) {
        Link& link = Link::of(owner);
        link.rail().pool_.on_reply(link, accepted, {static_cast<const std::byte*>(reply), length});
    }

    static void broken(weir_owner* owner, weir_status status, const char* reason) {
        Link& link = Link::of(owner);
        link.rail().pool_.on_broken(link, status, reason ? reason : "");
    }

    static void closed(weir_owner* owner) { Link::of(owner).rail().pool_.on_closed(Link::of(owner)); }

    static uint64_t sought(const weir_core*, const void* bytes, size_t length) {
        wire::Hello hello;
        if (length < sizeof hello) return 0;
        std::memcpy(static_cast<void*>(&hello), bytes, sizeof hello);
        return hello.purpose == wire::Purpose::meet ? 0 : Address::incarnation_of(hello.sought);
    }

    static void out_of_descriptors(const weir_core* core) {
        Rail& rail = rail_of(core);
        if (rail.descriptors_) rail.descriptors_->note_exhaustion();
        rail.pool_.stir();
    }
};

Rail::Rail(const Wiring& wiring, Driver& driver, uint8_t index, const char* listen, size_t part_room,
           bool is_advertised)
    : weir_core{.size = sizeof(weir_core),
                .watch = Upcalls::watch,
                .wake_at = Upcalls::wake_at,
                .requested = Upcalls::requested<false>,
                .connected = Upcalls::replied<true>,
                .refused = Upcalls::replied<false>,
                .broken = Upcalls::broken,
                .closed = Upcalls::closed,
                .received = wiring.inlets.received,
                .landing = wiring.inlets.landing,
                .landed = wiring.inlets.landed,
                .done = wiring.inlets.done,
                .out_of_descriptors = Upcalls::out_of_descriptors,
                .requested_cold = Upcalls::requested<true>,
                .prefetch = wiring.inlets.prefetch,
                .sought = Upcalls::sought},
      driver(driver),
      transport(driver.transport()),
      index(index),
      pool_(wiring.links),
      events_(wiring.links.events()),
      watches_(wiring.watches),
      info_{.size = sizeof info_,
            .max_links = transport.cold ? wiring.max_links : std::max(wiring.max_links, 2U),
            .max_cold_links = share_of(wiring.max_cold_links, driver.siblings(), is_advertised)} {
    const weir_endpoint_options options{
        .size = sizeof options,
        .core = this,
        .incarnation = wiring.incarnation,
        .listen = listen,
        .flags = (listen ? wiring.listen_flags : 0) | (is_advertised ? WEIR_RAIL_ADVERTISED : 0),
        .part_room = part_room,
        .rails = driver.siblings()};
    weir_reason reason{};
    const weir_status status =
        transport.endpoint_open(driver.domain(), &options, &info_, &endpoint_, &reason);
    if (status != WEIR_OK) fail(status, "{}", reason.text);
    connections_.limit = std::max<uint32_t>(info_.max_links, !transport.cold);
    if (info_.flags & WEIR_ENDPOINT_DESCRIPTORS) descriptors_.emplace(false);
    const auto complete = [&] {
        refresh_ports();
        if (transport.cold) cold_.reset(new Rail(*this));
    };
    if (best_effort(complete)) return;
    transport.endpoint_close(endpoint_);
    throw std::bad_alloc();
}

Rail::Rail(Rail& warm)
    : weir_core{},
      driver(warm.driver),
      transport(known_part(*warm.transport.cold)),
      index(warm.index),
      pool_(warm.pool_),
      events_(warm.events_),
      watches_(warm.watches_),
      endpoint_(warm.endpoint_),
      info_(warm.info_),
      warm_(&warm),
      connections_{.limit = std::max(info_.max_cold_links, 2U)} {
    if (warm.descriptors_) descriptors_.emplace(true);
}

Rail::~Rail() {
    if (!is_cold()) transport.endpoint_close(endpoint_);
}

// However few there are, one is beyond the reach of unanswered dials.
size_t Rail::slots() const {
    if (!descriptors_) return connections_.limit;
    const size_t without = connections_.used - descriptors_->held();
    return std::min<size_t>(connections_.limit,
                            without + std::max(descriptors_->allowance(), unanswered_ + 1));
}

size_t Rail::most_dials() const {
    size_t slots = connections_.limit;
    if (descriptors_) slots = std::min({slots, descriptors_->allowance(), descriptors_->assured()});
    return std::clamp<size_t>(slots / 2, 1, is_cold() ? most_cold_dials : SIZE_MAX);
}

void Rail::on_time(Time time) {
    if (tick_due_ > time) return;
    tick_due_ = never;
    if (transport.tick) transport.tick(endpoint_, time);
}

Rail::Counters Rail::totals() {
    Counters totals = counters;
    for (const Link& link : links_)
        totals.bytes_sent += link.bytes_sent, totals.bytes_received += link.bytes_received;
    return totals;
}

std::vector<Rail::PortCounters> Rail::port_totals() {
    std::vector<PortCounters> totals = port_counters_;
    for (List<Link>* links : {&links_, &stripes_, cold_ ? &cold_->links_ : nullptr}) {
        for (Link* link = links ? links->first() : nullptr; link; link = links->after(*link)) {
            PortCounters& own = totals[link->port()];
            own.links += link->is_up(), own.bytes_sent += link->bytes_sent,
                own.bytes_received += link->bytes_received;
        }
    }
    return totals;
}

void Rail::refresh_ports() {
    std::array<weir_rail, WEIR_MAX_RAILS> listed{};
    const size_t count = transport.list_rails ? transport.list_rails(endpoint_, listed.data()) : 0;
    ports_.assign(listed.begin(), listed.begin() + std::min(count, has_own_domain() ? 1 : listed.size()));
    port_counters_.resize(std::max<size_t>({port_counters_.size(), ports_.size(), 1}));
}

weir_location Rail::locate(weir_link* carrier, const Address& peer) const {
    const weir_transport& own = warm().transport;
    if (!own.locate) return is_routed() ? weir_location{} : weir_location{"localhost"};
    const weir_part advertised = peer.part(own.id).value_or(weir_part{});
    weir_location location{};
    own.locate(carrier, &advertised, &location);
    return location;
}

void Rail::report(weir_sink& sink) {
    if (transport.counters) transport.counters(endpoint_, &sink);
}

}  // namespace weir
