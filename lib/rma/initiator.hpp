// Puts, gets, atomics and flushes, at the side that asks for them.
//
// On a link with RDMA the first use of a key asks the target for a lease: where the region is and what it
// allows. Only accesses that the lease covers use the adapter, so a bad one never breaks the link. All others
// travel as frames, and the target judges them.
#pragma once

#include "lib/link/link.hpp"

namespace weir {

class Initiator {
public:
    explicit Initiator(Worker& worker) : worker_(worker) {}

    weir_status access(weir_kind kind, Peer& peer, uint64_t key, uint64_t offset, Buffer buffer, void* user,
                       const weir_options& options);
    weir_status atomic(Peer& peer, uint64_t key, uint64_t offset, const weir_atomic_args& args, void* user,
                       const weir_options& options);
    weir_status flush(Peer* peer, void* user, const weir_options& options);

    static bool can_start(Peer& peer);
    // The first of the peer's `requests`.
    Flow start_next(Link& link);
    // The next piece of a put or a get.
    Flow proceed(Link& link, Operation& operation);

    void on_result(Link& link, const wire::Result& result);
    void on_lease(Link& link, const wire::Lease& lease);
    void on_revoke(Link& link, const wire::Revoke& revoke);
    Flow confirm_revocation(Link& link);

private:
    Flow start_access(Link& link, Operation& operation);
    Flow start_flush(Link& link, Operation& flush);
    Flow request(Link& link, Operation& operation, Bytes frame);
    void begin(Link& link, Operation& operation, Step step);
    Flow proceed_by_rdma(Link& link, Operation& operation, const wire::Lease& lease);
    Flow proceed_by_frames(Link& link, Operation& operation);

    Worker& worker_;
};

}  // namespace weir
