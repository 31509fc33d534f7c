// The upcalls: each hands over to the part of the worker that it concerns.
#include "lib/link/rail.hpp"

#include "lib/api/short_path.hpp"
#include "lib/progress/dispatcher.hpp"
#include "lib/worker.hpp"

namespace weir {
namespace {

Rail& rail_of(const weir_core* core) { return const_cast<Rail&>(static_cast<const Rail&>(*core)); }

Bytes bytes_of(const void* data, size_t length) { return {static_cast<const std::byte*>(data), length}; }

[[gnu::cold, gnu::noinline]] void drop_for_exception(Link& link) noexcept {
    weir_reason reason;
    const weir_status status = explain_exception(reason);
    link.worker->connector.break_link(link, status, reason.text);
}

// No exception may reach the transport, and one costs only this link. A link on its way out hears nothing.
template <typename Body>
void upcall(weir_owner* owner, Body&& body) noexcept {
    Link& link = Link::of(owner);
    if (link.is_ending()) [[unlikely]]
        return;
    try {
        body(*link.worker, link);
    } catch (const std::exception&) {
        drop_for_exception(link);
    }
}

weir_status on_watch(const weir_core* core, int descriptor, uint32_t events, weir_watcher* watcher) {
    weir_reason reason;
    return guarded(&reason, [&] { rail_of(core).worker.watches.set(descriptor, events, watcher); });
}

void on_wake_at(const weir_core* core, uint64_t time) {
    Rail& rail = rail_of(core);
    rail.tick_due = std::min(rail.tick_due, time);
}

void on_requested(const weir_core* core, weir_link* carrier, const void* hello, size_t length) {
    Rail& rail = rail_of(core);
    Rail::Request request{.carrier = carrier, .whole = length >= sizeof request.hello};
    if (request.whole) std::memcpy(&request.hello, hello, sizeof request.hello);
    weir_reason reason;  // with no memory, the dial goes unanswered
    guarded(&reason, [&] { rail.arrivals.push_back(request); });
    rail.worker.connector.stir();
}

void on_reply(weir_owner* owner, bool accepted, Bytes reply) {
    upcall(owner, [&](Worker& worker, Link& link) { worker.dialer.on_reply(link, accepted, reply); });
}

void on_broken(weir_owner* owner, weir_status status, const char* reason) {
    upcall(owner, [&](Worker& worker, Link& link) {
        worker.connector.break_link(link, status, reason ? reason : "");
    });
}

void on_closed(weir_owner* owner) { Link::of(owner).worker->connector.on_closed(Link::of(owner)); }

[[gnu::noinline, gnu::flatten]] void dispatch_in_general(weir_owner* owner, const void* data, size_t length,
                                                         size_t bulk) {
    upcall(owner, [&](Worker& worker, Link& link) { dispatch(worker, link, bytes_of(data, length), bulk); });
}

void on_received(weir_owner* owner, const void* data, size_t length, size_t bulk) {
    const size_t payload = length - sizeof(wire::Message);  // huge if the frame is too short
    if (bulk != 0 || payload > WEIR_INJECT_SIZE) [[unlikely]]
        return dispatch_in_general(owner, data, length, bulk);
    if (short_path::arrive(Link::of(owner), static_cast<const std::byte*>(data), payload)) [[likely]]
        return;
    dispatch_in_general(owner, data, payload + sizeof(wire::Message), 0);
}

void* on_landing(weir_owner* owner, size_t* room) {
    void* place = nullptr;
    *room = std::max<uint64_t>(Link::of(owner).arrival.remaining, 1);
    upcall(owner, [&](Worker& worker, Link& link) { place = landing(worker, link, *room); });
    return place;
}

void on_landed(weir_owner* owner, size_t length) {
    uint64_t& remaining = Link::of(owner).arrival.remaining;
    remaining -= std::min<uint64_t>(length, remaining);
    upcall(owner, [&](Worker& worker, Link& link) { landed(worker, link, length); });
}

void on_done(weir_owner* owner, void* token) {
    upcall(owner, [&](Worker& worker, Link& link) {
        worker.transfers.on_done(link, *static_cast<Operation*>(token));
    });
}

constexpr weir_core upcalls{
    .size = sizeof(weir_core),
    .watch = on_watch,
    .wake_at = on_wake_at,
    .requested = on_requested,
    .connected = [](weir_owner* owner, const void* reply,
                    size_t n) { on_reply(owner, true, bytes_of(reply, n)); },
    .refused = [](weir_owner* owner, const void* reply,
                  size_t n) { on_reply(owner, false, bytes_of(reply, n)); },
    .broken = on_broken,
    .closed = on_closed,
    .received = on_received,
    .landing = on_landing,
    .landed = on_landed,
    .done = on_done,
};

}  // namespace

Rail::Rail(Worker& worker, Driver& driver, uint8_t index, const char* listen)
    : weir_core(upcalls), worker(worker), driver(driver), transport(driver.transport()), index(index) {
    const weir_endpoint_options options{
        .size = sizeof options, .core = this, .incarnation = worker.incarnation, .listen = listen};
    info = {.size = sizeof info,
            .max_links = static_cast<uint32_t>(worker.context.settings.number("MAX_CONNECTIONS"))};
    weir_reason reason{};
    const weir_status status = transport.endpoint_open(driver.domain(), &options, &info, &endpoint, &reason);
    if (status != WEIR_OK) fail(status, "{}", reason.text);
    connections.limit = std::max<uint32_t>(info.max_links, 1);
}

}  // namespace weir
