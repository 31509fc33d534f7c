#include "lib/rma/regions.hpp"

#include "lib/base/best_effort.hpp"
#include "lib/memory/mappings.hpp"
#include "lib/rma/atomics.hpp"

namespace weir {

using wire::Refusal;

namespace {

// A put is tried so much at a time, since its pages may have to be read from a disk.
constexpr size_t longest_try = 1 << 20;

// A file on a disk may fill it, or be cut short by others. One in memory stays as the program has made it.
bool may_lack_pages(const MemoryMapping& mapping, Pages region) {
    if (mapping.is_of_named_file) return !is_loaded_object(mapping);
    return mapping.has_inode && outruns_file({mapping.pages.begin, std::min(mapping.pages.end, region.end)});
}

// Whether an access could raise a signal: in a file, or where nothing is mapped yet. Throws if it is sure to.
bool may_fault(void* memory, size_t length, uint32_t access) {
    const Pages pages = Pages::holding(memory, length);
    if (!memory || pages.empty()) return false;  // the whole address space, whose peers are trusted with it
    std::vector<MemoryMapping> mappings;
    best_effort([&] { mappings = mappings_of(pages); });
    uintptr_t sound_until = pages.begin;
    for (const MemoryMapping& mapping : mappings) {
        if ((access & WEIR_ACCESS_WRITE) && mapping.is_readable && !mapping.is_writable) {
            fail(WEIR_ERR_ACCESS,
                 "the memory at {:#x} is read-only; map it writable, or open the region without "
                 "WEIR_ACCESS_WRITE",
                 std::max(mapping.pages.begin, reinterpret_cast<uintptr_t>(memory)));
        }
        if (mapping.pages.begin <= sound_until && mapping.is_readable && !may_lack_pages(mapping, pages))
            sound_until = mapping.pages.end;
    }
    return sound_until < pages.end;
}

// A peer's word must not make a count wrap round.
void add_reported(uint64_t& count, uint64_t more) {
    constexpr uint64_t most = uint64_t{1} << 62;
    count = std::max(count, std::min(count + std::min(more, most), most));
}

void count_put(Peer& peer, Region& region, const wire::Put& put) {
    if (put.head.flags & wire::in_usage) return;
    ++region.traffic.puts;
    region.traffic.bytes_written += put.length;
    peer.tally.bytes_received += put.length;
}

}  // namespace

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
    Region region{owner,
                  static_cast<std::byte*>(memory),
                  length,
                  options.base,
                  key,
                  access,
                  options.guard,
                  options.guard ? options.guard_mask : 0,
                  may_fault(memory, length, access),
                  ++opened_};
    return *regions_.emplace(key, std::make_unique<Region>(std::move(region))).first->second;
}

uint64_t Regions::close(Region& region, const Closings::Terms& terms) {
    const auto found = regions_.find(region.key);
    const uint64_t number = closings_.begin(found->second, terms);
    regions_.erase(found);
    recent_ = nullptr;
    return number;
}

Regions::Found Regions::find(uint64_t key, uint64_t offset, uint64_t length, uint32_t access) {
    if (!recent_ || recent_->key != key) {
        const auto found = regions_.find(key);
        if (found == regions_.end()) return {.refusal = Refusal::unknown_key};
        recent_ = found->second.get();
    }
    Region& region = *recent_;
    if ((region.access & access) != access) return refuse(region, Refusal::no_right);
    if (!within(region.base, region.length, offset, length)) return refuse(region, Refusal::out_of_bounds);
    // By integers, since a region may be the whole address space, from null.
    return {&region, reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(region.memory) +
                                                  (offset - region.base))};
}

[[gnu::always_inline, gnu::flatten]] inline Regions::Found Regions::reach(uint64_t key, uint64_t offset,
                                                                          uint64_t length, uint32_t access) {
    const Found found = find(key, offset, length, access);
    if (!found.region || !found.region->may_fault) [[likely]]
        return found;
    return fault_in(Pages::holding(found.at, length), access & WEIR_ACCESS_WRITE)
               ? found
               : refuse(*found.region, Refusal::no_storage);
}

Regions::Found Regions::find_rest(const AsTarget& own, uint64_t offset, uint64_t length) {
    const Found found = find(own.put_.key, offset, length, WEIR_ACCESS_WRITE);
    return found.region && found.region->serial != own.region_ ? Found{.refusal = Refusal::unknown_key}
                                                               : found;
}

[[gnu::flatten]] void Regions::answer(Peer& peer, uint64_t operation, Refusal refusal, uint64_t value) {
    peer.tally.errors += refusal != Refusal::none && refusal != Refusal::guarded;
    Operations::count_as_answer(
        operations_.note(peer, wire::Result{{.code = static_cast<uint16_t>(refusal)}, operation, value}));
}

void Regions::on_whole_put(RmaChannel& link, const wire::Put& put, Bytes payload) {
    link.count_use();
    const Found found = reach(put.key, put.offset, put.length, WEIR_ACCESS_WRITE);
    if (found.region) {
        copy_bytes(found.at, payload.data(), payload.size());
        count_put(link.peer(), *found.region, put);
    }
    answer(link.peer(), put.operation, found.refusal);
}

void Regions::on_put(RmaChannel& link, const wire::Put& put, uint64_t length) {
    wire::require(within(0, put.length, put.sent, length), "a piece that lies outside its put");
    AsTarget& own = link.target;
    const auto interrupted = interrupted_.extract(&link.peer());
    if (interrupted) own.region_ = interrupted.mapped();
    own.put_ = put;
    own.remaining_ = length;
    if (put.sent == 0) link.count_use(), link.count_payload(put.length);
    if (put.sent == 0) own.region_ = 0;
    if (put.sent == 0 || own.refused_ != put.operation) {
        own.refused_.reset();
        const Found found = put.sent == 0 ? find(put.key, put.offset, put.length, WEIR_ACCESS_WRITE)
                                          : find_rest(own, put.offset, put.length);
        if (!found.region) refuse_put(link, found.refusal);
        if (found.region) own.region_ = found.region->serial;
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
std::byte* Regions::place(RmaChannel& link, size_t& room) {
    AsTarget& own = link.target;
    if (own.refused_) return nullptr;
    const uint64_t offset = own.put_.offset + own.put_.sent;
    Found found = find_rest(own, offset, own.remaining_);
    if (found.region && found.region->may_fault) {
        room = std::min(room, longest_try);
        found = reach(own.put_.key, offset, room, WEIR_ACCESS_WRITE);
    }
    if (!found.region) refuse_put(link, found.refusal);
    return found.at;
}

void Regions::on_placed(RmaChannel& link, size_t length) {
    AsTarget& own = link.target;
    own.remaining_ -= length;
    own.put_.sent += length;
    if (own.put_.sent < own.put_.length || own.refused_) return;
    // Its first piece may come twice, but not its last byte.
    if (Region* region = find_rest(own, own.put_.offset, own.put_.length).region)
        count_put(link.peer(), *region, own.put_);
    answer(link.peer(), own.put_.operation);
}

// A refusal is counted when the put comes again as frames.
std::byte* Regions::place(const wire::Slice& slice, wire::Landed& answer, size_t& room) {
    wire::require(within(0, slice.length, slice.at, room), "a slice that lies outside its put");
    const auto found = regions_.find(slice.target);
    Region* region = found == regions_.end() ? nullptr : found->second.get();
    const bool may_go_on = region && !answer.head.flags &&
                           (answer.region == 0 || answer.region == region->serial) &&
                           (region->access & WEIR_ACCESS_WRITE) &&
                           within(region->base, region->length, slice.offset, slice.length);
    std::byte* at =
        may_go_on ? find(slice.target, slice.offset + slice.at, room, WEIR_ACCESS_WRITE).at : nullptr;
    if (at && region->may_fault) {
        room = std::min(room, longest_try);
        if (!fault_in(Pages::holding(at, room), true)) at = nullptr;
    }
    if (!at) return answer.head.flags = wire::Landed::refused, nullptr;
    answer.region = region->serial;
    region->expects_usage = expects_usage_ = true;
    return at;
}

void Regions::on_get(RmaChannel& link, const wire::Get& get) {
    // Answers that overlap would keep a closing worker without end. The get fails when its peer is told.
    if (sessions_.is_parting()) [[unlikely]]
        return;
    link.count_use(), link.count_payload(get.length);
    const uint64_t length = get.length;
    const bool fits_result = length <= sizeof(wire::Result::value);
    const Found found = fits_result ? reach(get.key, get.offset, get.length, WEIR_ACCESS_READ)
                                    : find(get.key, get.offset, get.length, WEIR_ACCESS_READ);
    if (found.region && !(get.head.flags & wire::in_usage)) {
        ++found.region->traffic.gets;
        found.region->traffic.bytes_read += get.length;
        link.peer().tally.bytes_sent += get.length;
    }
    if (!found.region || fits_result) {
        uint64_t value = 0;
        if (found.region) copy_bytes(reinterpret_cast<std::byte*>(&value), found.at, length);
        return answer(link.peer(), get.operation, found.refusal, value);
    }
    Operation& reader = operations_.open_internal(link.peer());
    reader.buffer.point_at(found.at, get.length);
    reader.step = Step::streaming;
    reader.transfer.remote = get.operation;
    reader.transfer.cleared = get.length;
    reader.transfer.last_clearance = true;
    reader.transfer.readers = &found.region->readers;
    reader.transfer.may_fault = found.region->may_fault;
    ++found.region->readers;
    transfers_.resume(reader);
    Operations::count_as_answer(reader);
}

bool Regions::try_next_piece(RmaChannel& link, Operation& reader) {
    const uint64_t done = reader.transfer.done;
    const size_t piece = std::min(reader.buffer.size() - done, Transfers::longest_piece(link));
    if (fault_in(Pages::holding(reader.buffer.data() + done, piece), false)) return true;
    answer(link.peer(), reader.transfer.remote, Refusal::no_storage);
    transfers_.end(reader);
    return false;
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
    const Found found = reach(atomic.key, atomic.offset, size_of(type), access);
    if (!found.region) return answer(link.peer(), atomic.operation, found.refusal);
    if (!is_aligned(found.at, type) && !(atomic.head.flags & wire::Atomic::unaligned))
        return answer(link.peer(), atomic.operation, refuse(*found.region, Refusal::misaligned).refusal);
    const uint64_t mask = atomic.head.flags & wire::Atomic::guarded ? found.region->guard_mask : 0;
    if (mask && (__atomic_load_n(found.region->guard, __ATOMIC_ACQUIRE) & mask))
        return answer(link.peer(), atomic.operation, Refusal::guarded);
    ++found.region->traffic.atomics;
    link.peer().tally.bytes_received += size_of(type);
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
        const uint32_t access =
            (region.access & WEIR_ACCESS_READ ? WEIR_REGISTER_REMOTE_READ : 0) |
            (region.access & WEIR_ACCESS_WRITE ? WEIR_REGISTER_LOCAL_WRITE | WEIR_REGISTER_REMOTE_WRITE : 0);
        const auto expose = [&](Registrar& registrar) {
            return registrar.expose(region.memory, region.length, access);
        };
        Registrar* const registrar =
            link.max_rdma() && region.length > 0 ? link.rail().driver.registrar() : nullptr;
        // It may fit only once, and have moved to another rail.
        if (registrar && !region.pin.on(*registrar) && region.lessees.empty()) region.pin = {};
        if (const weir_registration* exposed = registrar ? region.pin.ensure(*registrar, expose) : nullptr) {
            lease = {{.code = static_cast<uint16_t>(region.access)},
                     region.key,
                     region.base,
                     region.length,
                     reinterpret_cast<uintptr_t>(region.memory),
                     exposed->remote_key};
            if (!link.stripes().empty() && region.length >= Striping::least_load) {
                // Striping one region must leave room to lease another like it.
                const auto expose_if_ample = [&](Registrar& other) {
                    return other.could_expose(2 * region.length) ? expose(other) : Pin();
                };
                if (link.tell(Striping::pin_for_peer(link, region.pin, expose_if_ample)) == Flow::blocked)
                    return Flow::blocked;
                lease.head.flags = wire::Lease::striped;
            }
            region.lessees.insert(&link);
            link.target.has_leases_ = region.expects_usage = expects_usage_ = true;
        }
    }
    if (link.tell(lease) == Flow::blocked) return Flow::blocked;
    link.target.lease_due_.reset();
    return Flow::moved;
}

Flow Regions::send_due(RmaChannel& link) {
    AsTarget& own = link.target;
    // A key may have been opened again, and its new lease must not be the one that is revoked.
    if (own.revokes_due_.empty()) return send_lease(link);
    if (link.tell(wire::Revoke{.key = own.revokes_due_.front()}) == Flow::blocked) return Flow::blocked;
    own.revokes_due_.erase(own.revokes_due_.begin());
    return Flow::moved;
}

void Regions::on_close(RmaChannel& link) noexcept {
    if (link.target.put_.sent < link.target.put_.length && link.peer().is_live())
        best_effort([&] { interrupted_[&link.peer()] = link.target.region_; });
    if (!link.target.has_leases_) return;
    for (const auto& [key, region] : regions_) region->lessees.erase(&link);
    closings_.on_close(link);
}

// It may be of an earlier link.
void Regions::on_usage(RmaChannel& link, const wire::Usage& usage) {
    if (!expects_usage_) return;
    add_reported(link.peer().tally.bytes_received, usage.bytes_written);
    add_reported(link.peer().tally.bytes_sent, usage.bytes_read);
    const auto found = regions_.find(usage.key);
    if (found == regions_.end() || !found->second->expects_usage) return;
    weir_region_info& traffic = found->second->traffic;
    add_reported(traffic.puts, usage.puts);
    add_reported(traffic.gets, usage.gets);
    add_reported(traffic.bytes_written, usage.bytes_written);
    add_reported(traffic.bytes_read, usage.bytes_read);
}

}  // namespace weir
