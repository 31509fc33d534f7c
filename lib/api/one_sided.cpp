// Regions, puts, gets, atomics and flushes.
#include "lib/api/boundary.hpp"

#include <sched.h>
#include <unistd.h>

using namespace weir;

namespace {

constexpr int rounds_before_naps = 64;
constexpr int nap_microseconds = 200;

const Region& region_of(const weir_region* region) {
    return required(reinterpret_cast<const Region*>(region), "region");
}

[[gnu::noinline]] void catch_up(Worker& worker) {
    worker.pace.hurry();
    worker.engine.catch_up();
}

template <typename MakeBuffer>
weir_status put_or_get(weir_kind kind, weir_worker* handle, weir_peer peer, uint64_t key, uint64_t offset,
                       void* user, const weir_options* given, MakeBuffer&& make_buffer) {
    return visit(handle, [&](Worker& worker) {
        const weir_options& options = sized(given);
        constexpr uint32_t put_flags = WEIR_QUIET | WEIR_INJECT | WEIR_DELIVERED | WEIR_WITH_DATA;
        check_flags(options.flags, kind == WEIR_PUT ? put_flags : WEIR_QUIET,
                    kind == WEIR_PUT ? "a put" : "a get");
        Buffer buffer = make_buffer();
        check_inject(options, buffer.size());
        // A process that was stopped must hear of revoked leases before it uses one.
        if (worker.context.drivers.registrar() && now() - worker.pace.clock() > Closings::short_grace / 2)
            [[unlikely]] {
            catch_up(worker);
        }
        return pushed(worker, worker.initiator.access(kind, worker.peer(peer), key, offset, std::move(buffer),
                                                      user, options));
    });
}

}  // namespace

weir_status weir_region_open(weir_worker* handle, void* memory, size_t length, uint32_t access,
                             const weir_region_options* given, weir_region** region) {
    return visit(handle, [&](Worker& worker) {
        const auto options = grown(given, offsetof(weir_region_options, guard));
        weir_region*& result = required(region, "region");
        check_flags(options.flags, WEIR_REGION_OWN_KEY, "a region");
        check_flags(access, WEIR_ACCESS_READ | WEIR_ACCESS_WRITE, "a region's access");
        if (reinterpret_cast<uintptr_t>(options.guard) % sizeof *options.guard)
            fail(WEIR_ERR_INVALID, "a region's guard must be aligned to 8 bytes");
        // From NULL to the end is the whole address space, which MPI's dynamic windows open.
        if (length <= longest_message) check_memory(memory, length);
        if (length > UINTPTR_MAX - reinterpret_cast<uintptr_t>(memory) ||
            length > UINT64_MAX - options.base) {
            fail(WEIR_ERR_INVALID, "a region of {} bytes runs past the end of the address space", length);
        }
        result =
            reinterpret_cast<weir_region*>(&worker.regions.open(handle, memory, length, access, options));
    });
}

weir_status weir_region_key(const weir_region* region, uint64_t* key) {
    return entry([&] { required(key, "key") = region_of(region).key; });
}

weir_status weir_region_close(weir_region* handle) {
    if (!handle || unwrap(region_of(handle).owner).context.is_inherited()) return WEIR_OK;
    Region& region = *reinterpret_cast<Region*>(handle);
    if (unwrap(region.owner).gate.is_interrupted()) return refuse_interruption();
    weir_worker* const owner = region.owner;
    uint64_t closing = 0;
    bool has_ended = false;
    // The gate is left between rounds, so other threads go on.
    for (int round = 0; !has_ended; ++round) {
        if (round > 0) round < rounds_before_naps ? sched_yield() : usleep(nap_microseconds);
        const weir_status status = visit(owner, [&](Worker& worker) {
            if (round == 0) closing = worker.regions.close(region, {.is_awaited = true});
            has_ended = worker.engine.run_until([&] { return worker.closings.has_ended(closing); }, 0);
        });
        if (closing == 0) return status;
    }
    return WEIR_OK;
}

weir_status weir_region_post_close(weir_region* handle, void* user, const weir_options* given) {
    if (!handle) return remember(WEIR_ERR_INVALID, "`region` must not be NULL");
    Region& region = *reinterpret_cast<Region*>(handle);
    return visit(region.owner, [&](Worker& worker) {
        const weir_options& options = sized(given);
        check_flags(options.flags, 0, "the closing of a region");
        if (options.timeout_ms) fail(WEIR_ERR_INVALID, "the closing of a region can have no timeout");
        worker.operations.admit(nullptr, 0);
        worker.regions.close(region, {.user = user, .label = options.label});
        return pushed(worker, WEIR_OK);
    });
}

weir_status weir_region_query(weir_region* handle, weir_region_info* info) {
    if (!handle) return remember(WEIR_ERR_INVALID, "`region` must not be NULL");
    return inspect(region_of(handle).owner,
                   [&](Worker&) { fill_grown(info, "info", sizeof *info, region_of(handle).traffic); });
}

[[gnu::flatten]] weir_status weir_put(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                                      const void* buffer, size_t length, void* user,
                                      const weir_options* options) {
    return put_or_get(WEIR_PUT, worker, peer, key, offset, user, options,
                      [&] { return checked_buffer(buffer, length); });
}

weir_status weir_putv(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                      const iovec* segments, size_t count, void* user, const weir_options* options) {
    return put_or_get(WEIR_PUT, worker, peer, key, offset, user, options,
                      [&] { return checked_vector(segments, count); });
}

[[gnu::flatten]] weir_status weir_get(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                                      void* buffer, size_t length, void* user, const weir_options* options) {
    return put_or_get(WEIR_GET, worker, peer, key, offset, user, options,
                      [&] { return checked_buffer(buffer, length); });
}

weir_status weir_getv(weir_worker* worker, weir_peer peer, uint64_t key, uint64_t offset,
                      const iovec* segments, size_t count, void* user, const weir_options* options) {
    return put_or_get(WEIR_GET, worker, peer, key, offset, user, options,
                      [&] { return checked_vector(segments, count); });
}

[[gnu::flatten]] weir_status weir_atomic(weir_worker* handle, weir_peer peer, uint64_t key, uint64_t offset,
                                         const weir_atomic_args* args, void* user,
                                         const weir_options* given) {
    return visit(handle, [&](Worker& worker) {
        const weir_options& options = sized(given);
        check_flags(options.flags, WEIR_QUIET | WEIR_GUARDED | WEIR_UNALIGNED, "an atomic");
        return pushed(worker, worker.initiator.atomic(worker.peer(peer), key, offset,
                                                      sized(&required(args, "args")), user, options));
    });
}

weir_status weir_flush(weir_worker* handle, weir_peer peer, void* user, const weir_options* given) {
    return visit(handle, [&](Worker& worker) {
        const weir_options& options = sized(given);
        check_flags(options.flags, WEIR_QUIET, "a flush");
        return pushed(worker, worker.initiator.flush(peer_or_any(worker, peer), user, options));
    });
}
