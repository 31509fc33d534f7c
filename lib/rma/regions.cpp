#include "lib/rma/regions.hpp"

#include "lib/rma/atomics.hpp"

namespace weir {

using wire::Refusal;

Region& Regions::open(weir_worker* owner, void* memory, size_t length, uint32_t access,
                      const weir_region_options& options) {
    const bool own_key = options.flags & WEIR_REGION_OWN_KEY;
    uint64_t key = options.key;
    if (own_key && regions_.contains(key))
        fail(WEIR_ERR_INVALID, "the key {:#x} is in use by another region", key);
    if (!own_key) {
        do key = random_nonzero<uint64_t>();
        while (regions_.contains(key));
    }
    Region region{owner,         static_cast<std::byte*>(memory),       length, options.base, key, access,
                  options.guard, options.guard ? options.guard_mask : 0};
    return *regions_.emplace(key, std::make_unique<Region>(std::move(region))).first->second;
}

void Regions::close(Region& region,
                    const std::function<void(const std::function<bool()>&, Time)>& run_until) {
    stop_readers(region);
    recent_ = nullptr;
    closing_ = std::move(regions_.extract(region.key).mapped());
    // A Bye follows the peer's last RDMA.
    std::erase_if(region.lessees, [](const RmaChannel* link) { return link->has_heard_bye(); });
    for (RmaChannel* link : region.lessees) {
        link->target.revoking_ = region.key;
        link->target.revoke_due_ = true;
        sessions_.wake(*link);
    }
    const auto may_access = [](const RmaChannel* link) {
        return !link->has_heard_bye() && link->target.revoking_;
    };
    run_until([&] { return std::none_of(region.lessees.begin(), region.lessees.end(), may_access); },
              now() + Endings::grace);
    // Deregistering shuts out a peer that has stalled, and it will find the revocation when it goes on. If
    // that could not even be sent, the lease ends with the connection.
    region.pin = {};
    for (RmaChannel* link : region.lessees) {
        if (may_access(link) && link->target.revoke_due_) sessions_.drop(*link);
    }
    run_until([&] { return region.readers == 0; }, never);
    closing_.reset();
}

// Even one that has sent all may have to send some again, and cannot.
void Regions::stop_readers(Region& region) {
    if (region.readers == 0) return;
    operations_.for_each([&](Operation& reader) {
        if (reader.transfer.readers != &region.readers || reader.transfer.verdict != WEIR_OK) return;
        if (reader.step != Step::ending)
            operations_.note(*reader.peer, wire::Result{{.code = static_cast<uint16_t>(Refusal::unknown_key)},
                                                        reader.transfer.remote});
        endings_.stop(reader, WEIR_ERR_ACCESS);
    });
}

Regions::Found Regions::find(uint64_t key, uint64_t offset, uint64_t length, uint32_t access) {
    if (!recent_ || recent_->key != key) {
        const auto found = regions_.find(key);
        if (found == regions_.end()) return {.refusal = Refusal::unknown_key};
        recent_ = found->second.get();
    }
    Region& region = *recent_;
    if ((region.access & access) != access) return {.refusal = Refusal::no_right};
    if (!within(region.base, region.length, offset, length)) return {.refusal = Refusal::out_of_bounds};
    // By integers, since a region may be the whole address space, from null.
    return {&region, reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(region.memory) +
                                                  (offset - region.base))};
}

[[gnu::flatten]] void Regions::answer(Peer& peer, uint64_t operation, Refusal refusal, uint64_t value) {
    Operations::count_as_answer(
        operations_.note(peer, wire::Result{{.code = static_cast<uint16_t>(refusal)}, operation, value}));
}

void Regions::on_whole_put(RmaChannel& link, const wire::Put& put, Bytes payload) {
    link.count_use();
    const Found found = find(put.key, put.offset, put.length, WEIR_ACCESS_WRITE);
    if (found.region) copy_bytes(found.at, payload.data(), payload.size());
    answer(link.peer(), put.operation, found.refusal);
}

void Regions::on_put(RmaChannel& link, const wire::Put& put, uint64_t length) {
    wire::require(within(0, put.length, put.sent, length), "a piece that lies outside its put");
    AsTarget& own = link.target;
    own.put_ = put;
    own.remaining_ = length;
    if (put.sent == 0) link.count_use(), link.count_payload(put.length);
    if (put.sent == 0 || own.refused_ != put.operation) {
        own.refused_.reset();
        const Refusal refusal = find(put.key, put.offset, put.length, WEIR_ACCESS_WRITE).refusal;
        if (refusal != Refusal::none) refuse_put(link, refusal);
    }
    if (length == 0) on_placed(link, 0);
}

// At once, and for all of it, or later pieces might find a region and succeed alone.
void Regions::refuse_put(RmaChannel& link, Refusal refusal) {
    const wire::Put& put = link.target.put_;
    link.target.refused_ = put.operation;
    answer(link.peer(), put.operation, refusal, put.sent);
}

// The region is looked up each time, because it may close while a piece is arriving.
std::byte* Regions::place(RmaChannel& link) {
    const AsTarget& own = link.target;
    if (own.refused_) return nullptr;
    const Found found =
        find(own.put_.key, own.put_.offset + own.put_.sent, own.remaining_, WEIR_ACCESS_WRITE);
    if (!found.region) refuse_put(link, found.refusal);
    return found.at;
}

void Regions::on_placed(RmaChannel& link, size_t length) {
    AsTarget& own = link.target;
    own.remaining_ -= length;
    own.put_.sent += length;
    if (own.put_.sent == own.put_.length && !own.refused_) answer(link.peer(), own.put_.operation);
}

void Regions::on_get(RmaChannel& link, const wire::Get& get) {
    link.count_use(), link.count_payload(get.length);
    const Found found = find(get.key, get.offset, get.length, WEIR_ACCESS_READ);
    if (!found.region || get.length <= sizeof(wire::Result::value)) {
        uint64_t value = 0;
        if (found.region) copy_bytes(reinterpret_cast<std::byte*>(&value), found.at, get.length);
        return answer(link.peer(), get.operation, found.refusal, value);
    }
    Operation& reader = operations_.open_internal(link.peer());
    reader.buffer.point_at(found.at, get.length);
    reader.step = Step::streaming;
    reader.transfer.remote = get.operation;
    reader.transfer.cleared = get.length;
    reader.transfer.last_clearance = true;
    reader.transfer.readers = &found.region->readers;
    ++found.region->readers;
    transfers_.resume(reader);
    Operations::count_as_answer(reader);
}

void Regions::on_atomic(RmaChannel& link, const wire::Atomic& atomic) {
    const char* fault = atomic_fault(atomic.op, atomic.type);
    wire::require(!fault, fault);
    link.count_use();
    const auto op = static_cast<weir_atomic_op>(atomic.op);
    const auto type = static_cast<weir_type>(atomic.type);
    const bool fetches = (atomic.head.flags & wire::Atomic::fetch) || op == WEIR_ATOMIC_LOAD;
    const uint32_t access =
        (fetches ? WEIR_ACCESS_READ : 0) | (op == WEIR_ATOMIC_LOAD ? 0 : WEIR_ACCESS_WRITE);
    const Found found = find(atomic.key, atomic.offset, size_of(type), access);
    if (!found.region) return answer(link.peer(), atomic.operation, found.refusal);
    if (reinterpret_cast<uintptr_t>(found.at) % size_of(type))
        return answer(link.peer(), atomic.operation, Refusal::misaligned);
    const uint64_t mask = atomic.head.flags & wire::Atomic::guarded ? found.region->guard_mask : 0;
    if (mask && (__atomic_load_n(found.region->guard, __ATOMIC_ACQUIRE) & mask))
        return answer(link.peer(), atomic.operation, Refusal::guarded);
    const uint64_t earlier = apply_atomic(op, type, found.at, atomic.operand, atomic.compare);
    answer(link.peer(), atomic.operation, Refusal::none, fetches ? earlier : 0);
}

void Regions::on_ask_lease(RmaChannel& link, const wire::AskLease& ask) {
    link.target.lease_due_ = ask.key;
    sessions_.wake(link);
}

Flow Regions::send_lease(RmaChannel& link) {
    wire::Lease lease{.head = {.flags = wire::Lease::unknown_key}, .key = *link.target.lease_due_};
    if (const auto found = regions_.find(lease.key); found != regions_.end()) {
        Region& region = *found->second;
        lease.head.flags = 0;
        if (!region.pin && link.max_rdma() && region.length > 0) {
            const uint32_t access =
                (region.access & WEIR_ACCESS_READ ? WEIR_REGISTER_REMOTE_READ : 0) |
                (region.access & WEIR_ACCESS_WRITE ? WEIR_REGISTER_LOCAL_WRITE | WEIR_REGISTER_REMOTE_WRITE
                                                   : 0);
            region.pin = link.rail().driver.registrar()->expose(region.memory, region.length, access);
        }
        if (region.pin && link.max_rdma()) {
            lease = {{.code = static_cast<uint16_t>(region.access)},
                     region.key,
                     region.base,
                     region.length,
                     reinterpret_cast<uintptr_t>(region.memory),
                     region.pin.get()->remote_key};
            region.lessees.insert(&link);
            link.target.has_leases_ = true;
        }
    }
    if (link.tell(lease) == Flow::blocked) return Flow::blocked;
    link.target.lease_due_.reset();
    return Flow::moved;
}

Flow Regions::send_due(RmaChannel& link) {
    AsTarget& own = link.target;
    if (own.lease_due_) return send_lease(link);
    if (link.tell(wire::Revoke{.key = *own.revoking_}) == Flow::blocked) return Flow::blocked;
    own.revoke_due_ = false;
    return Flow::moved;
}

void Regions::on_close(RmaChannel& link) noexcept {
    if (!link.target.has_leases_) return;
    for (const auto& [key, region] : regions_) region->lessees.erase(&link);
    if (closing_) closing_->lessees.erase(&link);
}

void Regions::on_revoked(RmaChannel& link, const wire::Revoked& revoked) {
    AsTarget& own = link.target;
    if (!own.revoke_due_ && own.revoking_ == revoked.key) own.revoking_.reset();
}

}  // namespace weir
