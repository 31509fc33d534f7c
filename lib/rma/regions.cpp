#include "lib/rma/regions.hpp"

#include "lib/rma/atomics.hpp"
#include "lib/worker.hpp"

namespace weir {

using wire::Refusal;

Region& Regions::open(void* memory, size_t length, uint32_t access, const weir_region_options& options) {
    const bool own_key = options.flags & WEIR_REGION_OWN_KEY;
    uint64_t key = options.key;
    if (own_key && regions_.contains(key))
        fail(WEIR_ERR_INVALID, "the key {:#x} is in use by another region", key);
    if (!own_key) {
        do key = random_nonzero<uint64_t>();
        while (regions_.contains(key));
    }
    Region region{worker_, static_cast<std::byte*>(memory), length, options.base, key, access};
    return *regions_.emplace(key, std::make_unique<Region>(std::move(region))).first->second;
}

void Regions::close(Region& region) {
    auto node = regions_.extract(region.key);
    stop_readers(region);
    for (const auto& [link, serial] : region.lessees) {
        if (link->serial != serial || link->is_ending() || link->bye_received) continue;
        link->revoking = region.key;
        link->revoke_due = true;
        worker_.connector.wake(*link);
    }
    const auto is_confirmed = [](const auto& lessee) {
        return lessee.first->serial != lessee.second || !lessee.first->revoking;
    };
    worker_.run_until([&] { return std::all_of(region.lessees.begin(), region.lessees.end(), is_confirmed); },
                      now() + Endings::grace);
    // Deregistering shuts out a peer that has stalled, and it will find the revocation when it goes on.
    region.pin = {};
    for (const auto& [link, serial] : region.lessees) {
        if (link->serial != serial || !link->revoke_due) continue;
        worker_.connector.break_link(*link, WEIR_ERR_PEER_LOST,
                                     "it stalled and could not be told that a region had closed");
    }
    worker_.run_until([&] { return region.readers == 0; }, never);
}

void Regions::stop_readers(Region& region) {
    if (region.readers == 0) return;
    worker_.operations.for_each([&](Operation& reader) {
        if (reader.transfer.region != &region) return;
        if (reader.step != Step::ending) answer(*reader.peer, reader.transfer.remote, Refusal::unknown_key);
        worker_.endings.stop(reader, WEIR_ERR_ACCESS);
    });
}

Regions::Found Regions::find(uint64_t key, uint64_t offset, uint64_t length, uint32_t access) {
    const auto found = regions_.find(key);
    if (found == regions_.end()) return {.refusal = Refusal::unknown_key};
    Region& region = *found->second;
    if ((region.access & access) != access) return {.refusal = Refusal::no_right};
    if (!within(region.base, region.length, offset, length)) return {.refusal = Refusal::out_of_bounds};
    // By integers, since a region may be the whole address space, from null.
    return {&region, reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(region.memory) +
                                                  (offset - region.base))};
}

void Regions::answer(Peer& peer, uint64_t operation, Refusal refusal, uint64_t value) {
    worker_.operations.note(peer, wire::Result{{.code = static_cast<uint16_t>(refusal)}, operation, value},
                            true);
}

void Regions::on_put(Link& link, const wire::Put& put, uint64_t length) {
    wire::require(within(0, put.length, put.sent, length), "a piece that lies outside its put");
    link.arrival = {.remaining = length,
                    .operation = put.operation,
                    .is_put = true,
                    .last = put.sent + length == put.length,
                    .refusal = find(put.key, put.offset, put.length, WEIR_ACCESS_WRITE).refusal,
                    .key = put.key,
                    .offset = put.offset + put.sent};
    // Said at once, or later pieces might find a region and succeed alone.
    link.arrival.last |= put.sent == 0 && link.arrival.refusal != Refusal::none;
    if (length == 0) on_placed(link, 0);
}

// The region is looked up each time, because it may close while a piece is arriving.
std::byte* Regions::place(Link& link) {
    Arrival& arrival = link.arrival;
    if (arrival.refusal != Refusal::none) return nullptr;
    const Found found = find(arrival.key, arrival.offset, arrival.remaining, WEIR_ACCESS_WRITE);
    arrival.refusal = found.refusal;
    return found.at;
}

void Regions::on_placed(Link& link, size_t length) {
    Arrival& arrival = link.arrival;
    arrival.offset += length;
    if (arrival.remaining == 0 && arrival.last) answer(*link.peer, arrival.operation, arrival.refusal);
}

void Regions::on_get(Link& link, const wire::Get& get) {
    const Found found = find(get.key, get.offset, get.length, WEIR_ACCESS_READ);
    if (!found.region || get.length == 0) return answer(*link.peer, get.operation, found.refusal);
    Operation& reader = worker_.operations.open_internal(*link.peer);
    reader.buffer.point_at(found.at, get.length);
    reader.step = Step::streaming;
    reader.transfer.remote = get.operation;
    reader.transfer.granted = get.length;
    reader.transfer.last_grant = true;
    reader.transfer.region = found.region;
    ++found.region->readers;
    worker_.transfers.resume(reader);
    worker_.operations.count_as_answer(reader);
}

void Regions::on_atomic(Link& link, const wire::Atomic& atomic) {
    const char* fault = atomic_fault(atomic.head.code, atomic.head.number);
    wire::require(!fault, fault);
    const auto op = static_cast<weir_atomic_op>(atomic.head.code);
    const auto type = static_cast<weir_type>(atomic.head.number);
    const bool fetches = (atomic.head.flags & wire::Atomic::fetch) || op == WEIR_ATOMIC_LOAD;
    const uint32_t access =
        (fetches ? WEIR_ACCESS_READ : 0) | (op == WEIR_ATOMIC_LOAD ? 0 : WEIR_ACCESS_WRITE);
    const Found found = find(atomic.key, atomic.offset, size_of(type), access);
    if (!found.region) return answer(*link.peer, atomic.operation, found.refusal);
    if (reinterpret_cast<uintptr_t>(found.at) % size_of(type))
        return answer(*link.peer, atomic.operation, Refusal::misaligned);
    const uint64_t earlier = apply_atomic(op, type, found.at, atomic.operand, atomic.compare);
    answer(*link.peer, atomic.operation, Refusal::none, fetches ? earlier : 0);
}

void Regions::on_ask_lease(Link& link, const wire::AskLease& ask) {
    link.lease_due = ask.key;
    worker_.connector.wake(link);
}

Flow Regions::send_lease(Link& link) {
    wire::Lease lease{.head = {.flags = wire::Lease::unknown_key}, .key = *link.lease_due};
    if (const auto found = regions_.find(lease.key); found != regions_.end()) {
        Region& region = *found->second;
        lease.head.flags = 0;
        if (!region.pin && link.max_rdma && region.length > 0) {
            const uint32_t access =
                (region.access & WEIR_ACCESS_READ ? WEIR_REGISTER_REMOTE_READ : 0) |
                (region.access & WEIR_ACCESS_WRITE ? WEIR_REGISTER_LOCAL_WRITE | WEIR_REGISTER_REMOTE_WRITE
                                                   : 0);
            region.pin = link.rail->driver.registrar()->expose(region.memory, region.length, access);
        }
        if (region.pin && link.max_rdma) {
            lease = {{.number = region.access},
                     region.key,
                     region.base,
                     region.length,
                     reinterpret_cast<uintptr_t>(region.memory),
                     region.pin.get()->remote_key};
            region.lessees[&link] = link.serial;
        }
    }
    if (link.send(lease) == Flow::blocked) return Flow::blocked;
    link.lease_due.reset();
    return Flow::moved;
}

Flow Regions::send_revoke(Link& link) {
    if (link.send(wire::Revoke{.key = *link.revoking}) == Flow::blocked) return Flow::blocked;
    link.revoke_due = false;
    return Flow::moved;
}

void Regions::on_revoked(Link& link, const wire::Revoked& revoked) {
    if (!link.revoke_due && link.revoking == revoked.key) link.revoking.reset();
}

}  // namespace weir
