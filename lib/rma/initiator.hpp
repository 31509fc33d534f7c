// Puts, gets, atomics and flushes, at the side that asks for them.
//
// On a connection with RDMA the first use of a key asks the target for a lease: where the region is and what
// it allows. Only accesses that the lease covers use the adapter, so a bad one never breaks the connection.
// All others travel as frames, and the target judges them.
#pragma once

#include "lib/protocol/striping.hpp"
#include "lib/protocol/transfers.hpp"
#include "lib/rma/channel.hpp"

namespace weir {

class Initiator {
public:
    Initiator(Operations& operations, Transfers& transfers, Striping& striping, Sessions& sessions,
              Peers& peers, const Pace& pace)
        : operations_(operations),
          transfers_(transfers),
          striping_(striping),
          sessions_(sessions),
          peers_(peers),
          pace_(pace) {}

    weir_status access(weir_kind kind, Peer& peer, uint64_t key, uint64_t offset, Buffer buffer, void* user,
                       const weir_options& options);
    weir_status atomic(Peer& peer, uint64_t key, uint64_t offset, const weir_atomic_args& args, void* user,
                       const weir_options& options);
    weir_status flush(Peer* peer, void* user, const weir_options& options);

    static bool can_start(Peer& peer);
    // The first of the peer's `requests`.
    Flow start_next(RmaChannel& link);
    // The next piece of a put or a get.
    Flow proceed(RmaChannel& link, Operation& operation);

    void on_result(RmaChannel& link, const wire::Result& result);
    void on_lease(RmaChannel& link, const wire::Lease& lease);
    void on_revoke(RmaChannel& link, const wire::Revoke& revoke);
    static Flow confirm_revocation(RmaChannel& link);
    // Has each connection tell its peer what it has done there unseen.
    void call_for_usage();
    static Flow send_usage(RmaChannel& link);

    // RDMA writes are in place once the peer has closed the connection that they came by, as it has before it
    // opens another.
    static void on_open(Peer& peer) { peer.unflushed = false; }
    void on_broken(RmaChannel& link) noexcept;
    // A worker that closes does not wait for a connection just to send counts.
    void drop_delayed_usage();
    static void on_end(Peer& peer);
    // Puts by RDMA have gone by its present link, and no read has followed them.
    static bool has_unflushed_link(const Peer& peer);

private:
    static bool is_unsettled(const Peer& peer);
    Operation* open(weir_kind kind, Peer& peer, uint64_t key, uint64_t offset, Buffer buffer, void* user,
                    const weir_options& options);
    void submit(Operation& operation);
    bool send_whole(RmaChannel& link, Operation& operation);
    bool send_frame(RmaChannel& link, Operation& operation);
    static void enter_window(RmaChannel& link, Operation& operation, Step step);
    void report_failed_puts(Operation& flush);
    void flush_all(Operation& whole);
    Flow start_access(RmaChannel& link, Operation& operation);
    Flow start_flush(RmaChannel& link, Operation& flush);
    Flow request(RmaChannel& link, Operation& operation, Bytes frame);
    void begin(RmaChannel& link, Operation& operation, Step step);
    Flow read_back(RmaChannel& link, Operation& operation, const wire::Lease& lease);
    Flow proceed_by_rdma(RmaChannel& link, Operation& operation, const HeldLease& lease);
    bool proceed_by_slices(RmaChannel& link, Operation& put);
    Flow proceed_by_frames(RmaChannel& link, Operation& operation);
    void note_usage(RmaChannel& link, Operation& operation);

    Operations& operations_;
    Transfers& transfers_;
    Striping& striping_;
    Sessions& sessions_;
    Peers& peers_;
    const Pace& pace_;
    bool has_usage_ = false;
};

}  // namespace weir
