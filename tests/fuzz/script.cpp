#include "tests/fuzz/script.hpp"

#include <weir/transport.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <utility>

namespace weir::script {

struct Link : weir_link {
    Link() : weir_link{.max_frame = script::max_frame} {}

    void enable(Abilities abilities) {
        max_bulk = abilities.bulk ? abilities.longest : 0;
        max_rdma = abilities.rdma || abilities.real_rdma ? abilities.longest : 0;
        real_rdma = abilities.real_rdma;
    }

    weir_owner* owner = nullptr;
    bool unclaimed_dial = false, established = false, broken = false, closing = false, real_rdma = false;
    std::atomic<bool> clogged = false;
    Bytes greeting, hello, reserved;
    std::deque<std::function<void(const weir_core&)>> upcalls;  // those that need an owner
    std::deque<Parcel> sent;
};

}  // namespace weir::script

struct weir_endpoint {
    const weir_core* core;
    uint64_t incarnation;
    std::list<std::shared_ptr<weir::script::Link>> links;
};

namespace weir::script {
namespace {

std::mutex mutex;  // a worker's progress thread may poll while the test speaks
std::map<uint64_t, weir_endpoint> endpoints;
std::shared_ptr<Link> last_dialled;

Link& link_of(weir_link* link) { return static_cast<Link&>(*link); }

Bytes copy(const void* data, size_t length) {
    return {static_cast<const uint8_t*>(data), static_cast<const uint8_t*>(data) + length};
}

bool has_work(const std::shared_ptr<Link>& link) {
    return link->closing || !link->hello.empty() || (link->owner && !link->broken && !link->upcalls.empty());
}

int poll(weir_endpoint* endpoint) {
    const std::lock_guard lock(mutex);
    const weir_core& core = *endpoint->core;
    bool moved = false;
    endpoint->links.remove_if([&](const std::shared_ptr<Link>& link) {
        if (!has_work(link)) return false;
        moved = true;
        if (link->closing) {
            if (link->owner) core.closed(link->owner);
            return true;
        }
        if (const Bytes hello = std::move(link->hello); !hello.empty()) {
            core.requested(&core, link.get(), hello.data(), hello.size());
        }
        for (; has_work(link); link->upcalls.pop_front()) link->upcalls.front()(core);
        return false;
    });
    return moved;
}

weir_status arm(weir_endpoint* endpoint) {
    const std::lock_guard lock(mutex);
    return std::any_of(endpoint->links.begin(), endpoint->links.end(), has_work) ? WEIR_AGAIN : WEIR_OK;
}

weir_status endpoint_open(weir_domain*, const weir_endpoint_options* options, weir_endpoint_info* info,
                          weir_endpoint** endpoint, weir_reason*) {
    const std::lock_guard lock(mutex);
    info->part = {.length = 1};
    info->port = options->listen ? 1 : 0;
    *endpoint = &(endpoints[options->incarnation] = {options->core, options->incarnation});
    return WEIR_OK;
}

void endpoint_close(weir_endpoint* endpoint) {
    const std::lock_guard lock(mutex);
    for (const auto& link : endpoint->links) link->closing = true;
    endpoints.erase(uint64_t{endpoint->incarnation});
}

weir_status connect(weir_endpoint* endpoint, const weir_dial* dial, weir_owner* owner, weir_link** result,
                    weir_reason*) {
    const std::lock_guard lock(mutex);
    last_dialled = endpoint->links.emplace_back(std::make_shared<Link>());
    Link& link = *last_dialled;
    link.owner = owner;
    link.unclaimed_dial = true;
    link.greeting = copy(dial->hello, dial->hello_length);
    *result = &link;
    return WEIR_OK;
}

weir_status accept(weir_link* link, weir_owner* owner, const void* reply, size_t length, weir_reason*) {
    const std::lock_guard lock(mutex);
    link_of(link).owner = owner;
    link_of(link).established = true;
    link_of(link).greeting = copy(reply, length);
    return WEIR_OK;
}

void close(weir_link* link, int) {
    const std::lock_guard lock(mutex);
    link_of(link).closing = true;
}

void refuse(weir_link* link, const void* reply, size_t length) {
    const std::lock_guard lock(mutex);
    link_of(link).greeting = copy(reply, length);
    link_of(link).closing = true;
}

void* reserve(weir_link* link, size_t length) {
    if (length == 0 || length > max_frame) std::abort();
    return link_of(link).clogged ? nullptr : (link_of(link).reserved = Bytes(length)).data();
}

void commit(weir_link* link, size_t) {
    const std::lock_guard lock(mutex);
    link_of(link).sent.push_back({std::move(link_of(link).reserved)});
}

// `touch` uses the buffer at the last moment allowed, so that a sanitizer sees one given back too early.
weir_status finish_later(Link& link, void* token, std::function<void()> touch) {
    link.upcalls.emplace_back([&link, token, touch = std::move(touch)](const weir_core& core) {
        touch();
        core.done(link.owner, token);
    });
    return WEIR_OK;
}

weir_status send_bulk(weir_link* link, const weir_bulk* bulk, int* copied) {
    const std::lock_guard lock(mutex);
    if (link_of(link).clogged) return WEIR_AGAIN;
    link_of(link).sent.push_back(
        {copy(bulk->header, bulk->header_length), copy(bulk->payload, bulk->length)});
    *copied = 0;
    return finish_later(link_of(link), bulk->token, [bulk = *bulk] { copy(bulk.payload, bulk.length); });
}

weir_status send_transfer(Link& link, void* to, const void* from, const weir_transfer& transfer) {
    const auto move_bytes = [&link, to, from, length = transfer.length] {
        const std::lock_guard lock(mutex);
        if (!link.closing) std::memcpy(to, from, length);
    };
    link.sent.push_back({.move_bytes = move_bytes, .token = transfer.token});
    return WEIR_OK;
}

weir_status write(weir_link* link, const weir_transfer* transfer) {
    const std::lock_guard lock(mutex);
    void* const remote = reinterpret_cast<void*>(transfer->remote_address);
    if (link_of(link).real_rdma) return send_transfer(link_of(link), remote, transfer->local, *transfer);
    return finish_later(link_of(link), transfer->token,
                        [from = *transfer] { copy(from.local, from.length); });
}

weir_status read(weir_link* link, const weir_transfer* transfer) {
    const std::lock_guard lock(mutex);
    void* const remote = reinterpret_cast<void*>(transfer->remote_address);
    if (link_of(link).real_rdma) return send_transfer(link_of(link), transfer->local, remote, *transfer);
    return finish_later(link_of(link), transfer->token,
                        [to = *transfer] { std::fill_n(static_cast<char*>(to.local), to.length, 'R'); });
}

void land(const weir_core& core, weir_owner* owner, const Bytes& payload, size_t arriving) {
    for (size_t placed = 0, room = 0; placed < arriving; placed += room) {
        room = payload.size() - placed;
        void* const place = core.landing(owner, &room);
        if (room == 0 || room > payload.size() - placed) std::abort();
        room = std::min(room, arriving - placed);
        if (place) std::memcpy(place, &payload[placed], room);
        core.landed(owner, room);
    }
}

}  // namespace

Wire Wire::dial(uint64_t worker, Bytes hello, Abilities abilities) {
    const std::lock_guard lock(mutex);
    const auto link = endpoints.at(worker).links.emplace_back(std::make_shared<Link>());
    link->enable(abilities);
    link->hello = std::move(hello);
    return Wire(link);
}

std::optional<Wire> Wire::pick_up(uint64_t worker, Abilities abilities) {
    const std::lock_guard lock(mutex);
    for (const auto& link : endpoints.at(worker).links) {
        if (!std::exchange(link->unclaimed_dial, false) || link->closing) continue;
        link->enable(abilities);
        return Wire(link);
    }
    return {};
}

Wire Wire::latest_dial() {
    const std::lock_guard lock(mutex);
    return Wire(last_dialled);
}

Bytes Wire::greeting() const {
    const std::lock_guard lock(mutex);
    return link_->greeting;
}

bool Wire::open() const {
    const std::lock_guard lock(mutex);
    return !link_->closing;
}

void Wire::answer(Bytes reply, bool accept) const {
    const std::lock_guard lock(mutex);
    link_->upcalls.emplace_back([&link = *link_, reply = std::move(reply), accept](const weir_core& core) {
        link.established = accept;
        link.broken = !accept;
        (accept ? core.connected : core.refused)(link.owner, reply.data(), reply.size());
    });
}

void Wire::send(Bytes frame, Bytes bulk_payload) const {
    const size_t all = bulk_payload.size();
    send_part(std::move(frame), std::move(bulk_payload), all);
}

void Wire::send_part(Bytes frame, Bytes bulk_payload, size_t arriving) const {
    const std::lock_guard lock(mutex);
    link_->upcalls.emplace_back([&link = *link_, frame = std::move(frame), payload = std::move(bulk_payload),
                                 arriving](const weir_core& core) {
        core.received(link.owner, frame.data(), frame.size(), payload.size());
        land(core, link.owner, payload, arriving);
    });
}

std::optional<Parcel> Wire::take() const {
    const std::lock_guard lock(mutex);
    if (link_->sent.empty()) return {};
    Parcel parcel = std::move(link_->sent.front());
    link_->sent.pop_front();
    return parcel;
}

void Wire::finish(const Parcel& transfer) const {
    const std::lock_guard lock(mutex);
    finish_later(*link_, transfer.token, [] {});
}

std::optional<Bytes> Wire::receive() const {
    std::optional<Parcel> parcel = take();
    if (!parcel) return {};
    parcel->frame.insert(parcel->frame.end(), parcel->bulk_payload.begin(), parcel->bulk_payload.end());
    return std::move(parcel->frame);
}

void Wire::clog() const { link_->clogged = true; }

void Wire::hang_up(weir_status if_unanswered) const {
    const std::lock_guard lock(mutex);
    link_->upcalls.emplace_back([&link = *link_, if_unanswered](const weir_core& core) {
        link.broken = true;
        core.broken(link.owner, link.established ? WEIR_ERR_PEER_LOST : if_unanswered, "the script hung up");
    });
}

}  // namespace weir::script

const weir_transport* weir_transport_v1() {
    using namespace weir;
    static const weir_transport table = {
        .size = sizeof table,
        .id = script::transport_id,
        .preference = 1,
        .domain_open =
            [](const weir_host*, weir_domain** domain, weir_reason*) {
                *domain = reinterpret_cast<weir_domain*>(&script::endpoints);
                return WEIR_OK;
            },
        .domain_close = [](weir_domain*) {},
        .endpoint_open = script::endpoint_open,
        .endpoint_close = script::endpoint_close,
        .connect = script::connect,
        .accept = script::accept,
        .refuse = script::refuse,
        .close = script::close,
        .reserve = script::reserve,
        .commit = script::commit,
        .send_bulk = script::send_bulk,
        .poll = script::poll,
        .arm = script::arm,
        .register_memory =
            [](weir_domain*, void*, size_t, uint32_t, weir_registration** registration) {
                *registration = new weir_registration{.remote_key = 1};
                return WEIR_OK;
            },
        .deregister_memory = [](weir_domain*, weir_registration* registration) { delete registration; },
        .write = script::write,
        .read = script::read,
        .resolve =
            [](const char*, weir_part* parts, size_t* count, weir_reason*) {
                parts[0] = {.length = 1};
                *count = 1;
                return WEIR_OK;
            },
    };
    return &table;
}
