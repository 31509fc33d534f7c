#include "lib/rma/closings.hpp"

#include <algorithm>

namespace weir {
namespace {

constexpr Time closings_period = 200 * microsecond;
constexpr Time period_per_closing = 2 * microsecond;

}  // namespace

uint64_t Closings::begin(std::unique_ptr<Region>& region, const Terms& terms) {
    std::list<Closing> fresh(1);
    // A Bye follows the peer's last RDMA.
    std::erase_if(region->lessees, [](const RmaChannel* link) { return link->has_heard_bye(); });
    for (RmaChannel* link : region->lessees) {
        link->target.revokes_due_.push_back(region->key);
        sessions_.wake(*link);
    }
    stop_readers(*region);
    const Time time = now();
    fresh.front() = {std::move(region), terms, ++begun_,
                     time + (terms.is_awaited ? short_grace : long_grace)};
    if (!try_to_end(fresh.front(), time)) closings_.splice(closings_.end(), fresh);
    return begun_;
}

bool Closings::has_ended(uint64_t number) const {
    return std::ranges::find(closings_, number, &Closing::number) == closings_.end();
}

template <typename Visit>
void Closings::for_each_reader(Region& region, Visit&& visit) {
    if (region.readers == 0) return;
    operations_.for_each([&](Operation& reader) {
        if (reader.transfer.readers == &region.readers) visit(reader);
    });
}

// Even one that has sent all may have to send some again, and cannot.
void Closings::stop_readers(Region& region) {
    for_each_reader(region, [&](Operation& reader) {
        if (reader.transfer.verdict != WEIR_OK) return;
        const auto code = static_cast<uint16_t>(wire::Refusal::unknown_key);
        if (reader.step != Step::ending)
            operations_.note(*reader.peer, wire::Result{{.code = code}, reader.transfer.remote});
        endings_.stop(reader, WEIR_ERR_ACCESS);
    });
}

// A confirmation stands for the revocations before it too.
void Closings::on_revoked(RmaChannel& link, uint64_t key) {
    const auto last = std::ranges::find_if(closings_, [&](const Closing& each) {
        return each.region->key == key && each.region->lessees.contains(&link);
    });
    if (last == closings_.end()) return;
    std::for_each(closings_.begin(), std::next(last),
                  [&](Closing& each) { each.region->lessees.erase(&link); });
}

void Closings::on_close(RmaChannel& link) noexcept {
    for (Closing& closing : closings_) closing.region->lessees.erase(&link);
}

void Closings::on_time(Time time) noexcept {
    if (time < due()) return;
    closings_.remove_if([&](Closing& closing) { return try_to_end(closing, time); });
    next_look_ = time + closings_period + closings_.size() * period_per_closing;
}

// Deregistering shuts out a peer that has stalled, and it will find the revocation when it goes on. If that
// could not even be sent, the lease ends with the connection. So does a transport's hold on a get's bytes.
void Closings::shut_out(Region& region) noexcept {
    region.pin = {};
    for (RmaChannel* link : region.lessees) {
        if (std::ranges::count(link->target.revokes_due_, region.key) > 0) sessions_.drop(*link);
    }
    region.lessees.clear();
    for_each_reader(region, [&](Operation& reader) {
        if (Connection* link = reader.peer->link(); link && link->is_up()) sessions_.drop(*link);
    });
}

bool Closings::try_to_end(Closing& closing, Time time) noexcept {
    Region& region = *closing.region;
    if (time >= closing.deadline) shut_out(region), closing.deadline = never;
    const auto has_let_go = [](const RmaChannel* link) { return link->has_heard_bye(); };
    if (region.readers > 0 || !std::ranges::all_of(region.lessees, has_let_go)) return false;
    if (closing.terms.is_awaited) return true;
    if (!completions_.try_reserve(1)) return false;
    completions_.add({.user = closing.terms.user,
                      .label = closing.terms.label,
                      .kind = WEIR_REGION_CLOSED,
                      .peer = WEIR_ANY_PEER});
    return true;
}

}  // namespace weir
