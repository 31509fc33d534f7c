#include "lib/link/rails.hpp"

#include <algorithm>

#include "support/per_process.hpp"

namespace weir {
namespace {

constexpr uint8_t shortest_hint = 2;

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
    for (const auto& driver : drivers_.chosen()) {
        const bool listens = driver.get() == listening;
        try {
            if (advertise(rail_for(*driver, listens ? listen : nullptr))) continue;
            rails_.pop_back();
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
    size_t taken = head;
    for (const auto& rail : rails_) {
        const weir_endpoint_info& info = rail->info();
        if (address_.part(rail->transport.id))
            taken += head + (info.flags & WEIR_ENDPOINT_SHORT_PART ? shortest_hint : info.part.length);
    }
    return std::min<size_t>(excess(Address::room_for_parts, taken), WEIR_MAX_PART);
}

Rail& Rails::rail_for(Driver& driver, const char* listen) {
    for (const auto& rail : rails_) {
        if (&rail->driver == &driver) return *rail;
    }
    return *rails_.emplace_back(std::make_unique<Rail>(wiring_, driver, rails_.size(), listen, part_room()));
}

bool Rails::arm() {
    return std::all_of(begin(), end(), [](const auto& rail) { return rail->arm(); });
}

Time Rails::due() const {
    Time time = never;
    for (const auto& rail : rails_) time = std::min(time, rail->due());
    return time;
}

void Rails::on_time(Time time) {
    for (const auto& rail : rails_) rail->on_time(time);
}

}  // namespace weir
