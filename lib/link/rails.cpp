#include "lib/link/rails.hpp"

#include <algorithm>
#include <bit>

#include "support/per_process.hpp"

namespace weir {
namespace {

constexpr uint8_t shortest_hint = 2;
// The core's own part of an address, which is left out for position 0.
constexpr uint8_t position_part = 127;
// Dials to a rail that has no link wait for so many polls, so that it costs the others little.
constexpr uint32_t polls_per_spare_turn = 16;

// A launcher numbers the ranks of a node. Other workers are spread by chance.
uint8_t choose_position(uint32_t best, uint64_t incarnation) {
    uint64_t turn = incarnation;
    for (const char* name : {"SLURM_LOCALID", "MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK"}) {
        if (const char* rank = getenv(name)) turn = strtoull(rank, nullptr, 10);
    }
    if (best == 0) return 0;
    for (turn %= std::popcount(best); turn > 0; --turn) best &= best - 1;
    return std::countr_zero(best);
}

// Rails that only keep-alives need take a few descriptors each, so a process has a limited number.
struct KeepAliveRails {
    std::atomic<uint64_t> count = 0;
};

uint64_t most_keep_alive_rails() { return std::min<uint64_t>(descriptor_limit() / 64, 64); }

}  // namespace

// Each is lent at least one envelope.
uint32_t most_cold_links(const Settings& settings) {
    return std::min(settings.number("MAX_COLD_PEERS"), settings.number("MAX_ENVELOPES") / 8);
}

Rails::Rails(Host& host, Drivers& drivers, Links& links, Watches& watches, const Inlets& inlets,
             bool shares_port)
    : host_(host),
      drivers_(drivers),
      wiring_{links,
              watches,
              inlets,
              address_.incarnation(),
              static_cast<uint32_t>(host.settings.number("MAX_CONNECTIONS")),
              most_cold_links(host.settings),
              shares_port ? WEIR_LISTEN_SHARED : 0} {}

void Rails::open(const char* listen) {
    open_chosen(listen);
    if (listen) listener_ = &rail_for(drivers_.for_names(), listen);
    open_for_keep_alives();
    if (std::any_of(begin(), end(), [](const auto& rail) { return rail->is_routed(); }))
        presence_.emplace(incarnation());
}

void Rails::open_chosen(const char* listen) {
    const Driver* const listening = listen ? &drivers_.for_names() : nullptr;
    std::string reasons;
    weir_status status = WEIR_ERR_UNSUPPORTED;
    for (std::span rest = drivers_.chosen(); !rest.empty();) {
        Driver* const driver = rest.front().get();
        const auto siblings = rest.first(std::ranges::count(rest, driver->name(), &Driver::name));
        rest = rest.subspan(siblings.size());
        const bool listens = driver == listening;
        try {
            if (siblings.size() > 1) {
                open_siblings(siblings);
                continue;
            }
            if (advertise(rail_for(*driver, listens ? listen : nullptr))) continue;
            remove_last();
            fail(WEIR_ERR_LIMIT,
                 "its id is taken, or the address has no room for it; name fewer WEIR_TRANSPORTS");
        } catch (const Error& error) {
            if (listens || error.status() == WEIR_ERR_INVALID) throw;
            reasons += drivers_.pass_over(driver->name(), error);
            status = error.status();
        }
    }
    if (rails_.empty()) fail(status, "no transport can be used{}", reasons);
}

// The worker does without any that cannot be opened, unless that is all.
void Rails::open_siblings(std::span<const std::unique_ptr<Driver>> drivers) {
    const size_t first = rails_.size();
    const uint8_t position = choose_position(drivers.front()->best_positions(), incarnation());
    std::optional<Error> failure;
    for (const auto& driver : drivers) {
        try {
            add(*driver, nullptr, driver->position() == position);
        } catch (const Error& error) {
            if (error.status() == WEIR_ERR_INVALID) throw;
            failure = error;
        }
    }
    if (rails_.size() == first && failure) throw Error(*failure);
    if (failure)
        host_.log(WEIR_LOG_INFO, "doing without some ports of {}: {}", drivers.front()->name(),
                  failure->what());
    // The one that was chosen, or else the first.
    const Rail& advertised =
        polled_.empty() || polled_.back()->index < first ? *rails_[first] : *polled_.back();
    if (!advertise(advertised)) {
        while (rails_.size() > first) remove_last();
        fail(WEIR_ERR_LIMIT,
             "its id is taken, or the address has no room for it; name fewer WEIR_TRANSPORTS");
    }
    // It is only a hint, so it may be left out.
    if (const uint8_t at = advertised.driver.position()) (void)address_.set_part(position_part, {1, {at}});
}

uint8_t Rails::advertised_position(const Address& address) {
    return address.part(position_part).value_or(weir_part{}).bytes[0];
}

std::optional<Address> Rails::address_at(uint8_t transport, uint8_t position, const weir_part& part) const {
    Address address = address_;
    bool fits = true;
    for (const auto& rail : rails_) {
        if (address.part(rail->transport.id)) fits &= address.set_part(rail->transport.id, {});
    }
    fits &= address.set_part(transport, part) && address.set_part(position_part, {1, {position}});
    return fits ? std::optional(address) : std::nullopt;
}

// Beside a silent rail, only a kernel can say whether a peer is stopped or has ended. So tcp is opened for
// that even where it is not to carry data.
void Rails::open_for_keep_alives() {
    if (std::none_of(begin(), end(), [](const auto& rail) { return rail->is_silent(); })) return;
    try {
        if (drivers_.for_names().carries_data()) return;
        if (!listener_) {
            has_keep_alive_rail_ = true;
            if (++per_process<KeepAliveRails>().count > most_keep_alive_rails())
                fail(WEIR_ERR_LIMIT, "this process has too many workers to spare the descriptors");
        }
        if (!advertise(for_names())) fail(WEIR_ERR_LIMIT, "the address has no room for it");
    } catch (const Error& error) {
        host_.log(WEIR_LOG_INFO, "not using tcp for keep-alives: {}", error.what());
    }
}

void Rails::close() {
    presence_.reset();  // first, so that the refusals that follow are believed
    polled_.clear();
    spares_.clear();
    rails_.clear();
    per_process<KeepAliveRails>().count -= std::exchange(has_keep_alive_rail_, false);
}

bool Rails::advertise(const Rail& rail) {
    if (address_.part(rail.transport.id)) return false;
    if (address_.set_part(rail.transport.id, rail.info().part)) return true;
    Address cut = address_;
    for (const auto& each : rails_) {
        if (!(each->info().flags & WEIR_ENDPOINT_SHORT_PART)) continue;
        weir_part hint = each->info().part;
        hint.length = std::min(hint.length, shortest_hint);
        if (!cut.set_part(each->transport.id, hint)) return false;
    }
    if (!cut.part(rail.transport.id) && !cut.set_part(rail.transport.id, rail.info().part)) return false;
    address_ = cut;
    return true;
}

size_t Rails::part_room() const {
    constexpr size_t head = 2;
    size_t taken = head + (address_.part(position_part) ? head + 1 : 0);
    const Rail* last = nullptr;
    for (const auto& rail : rails_) {
        const weir_endpoint_info& info = rail->info();
        if (address_.part(rail->transport.id) && !(last && last->is_sibling_of(*rail)))
            taken += head + (info.flags & WEIR_ENDPOINT_SHORT_PART ? shortest_hint : info.part.length);
        last = rail.get();
    }
    return std::min<size_t>(excess(Address::room_for_parts, taken), WEIR_MAX_PART);
}

Rail& Rails::rail_for(Driver& driver, const char* listen) {
    for (const auto& rail : rails_) {
        if (&rail->driver == &driver) return *rail;
    }
    return add(driver, listen, true);
}

Rail& Rails::add(Driver& driver, const char* listen, bool is_advertised) {
    std::vector<Rail*>& kind = is_advertised ? polled_ : spares_;
    kind.reserve(kind.size() + 1);
    rails_.push_back(
        std::make_unique<Rail>(wiring_, driver, rails_.size(), listen, part_room(), is_advertised));
    return *kind.emplace_back(rails_.back().get());
}

void Rails::remove_last() {
    std::erase(polled_, rails_.back().get());
    std::erase(spares_, rails_.back().get());
    rails_.pop_back();
}

[[gnu::noinline]] int Rails::poll_spares() {
    const bool is_turn = spare_polls_++ % polls_per_spare_turn == 0;
    int moved = 0;
    for (Rail* rail : spares_) {
        if (is_turn || rail->connections().used + rail->for_callers().connections().used > 0)
            moved |= rail->poll();
    }
    if (moved && is_turn) spare_polls_ = 0;
    return moved;
}

bool Rails::arm() {
    spare_polls_ = 0;
    return std::all_of(begin(), end(), [](const auto& rail) { return rail->arm(); });
}

Time Rails::due() const {
    Time time = never;
    for (const auto& rail : rails_) time = std::min(time, rail->due());
    return time;
}

void Rails::on_time(Time time) {
    spare_polls_ = 0;
    for (const auto& rail : rails_) rail->on_time(time);
}

}  // namespace weir
