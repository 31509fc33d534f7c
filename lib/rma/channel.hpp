// A connection as one-sided operations extend it: leases, which end with it, and the put that is arriving.
#pragma once

#include <vector>

#include "lib/protocol/channel.hpp"
#include "lib/rma/frames.hpp"

namespace weir {

inline bool within(uint64_t base, uint64_t size, uint64_t offset, uint64_t length) {
    return offset >= base && offset - base <= size && length <= size - (offset - base);
}

struct HeldLease : wire::Lease {
    HeldKeys keys;  // as of when it was asked for
};

class AsInitiator {
public:
    // It is confirmed once no transfer is out, so none may start meanwhile.
    bool has_revocation() const { return revoked_due_.has_value(); }

    bool has_usage_due(bool is_draining) const { return (usage_due_ || is_draining) && !usage_.empty(); }

private:
    friend class Initiator;

    std::vector<HeldLease> leases_;
    std::vector<wire::Usage> usage_;
    bool usage_due_ = false;
    bool lease_asked_ = false;
    uint32_t stripes_opened_ = 0;  // then
    std::optional<uint64_t> revoked_due_;
    bool unflushed_ = false;  // no read has followed the last RDMA write
};

class AsTarget {
public:
    bool has_frames_due() const { return lease_due_ || !revokes_due_.empty(); }
    bool is_put_arriving() const { return remaining_ > 0; }

private:
    friend class Closings;
    friend class Regions;

    bool has_leases_ = false;
    std::optional<uint64_t> lease_due_;
    std::vector<uint64_t> revokes_due_;  // keys, oldest first

    wire::Put put_{};                  // `sent` follows what has arrived
    uint64_t remaining_ = 0;           // of its piece
    uint64_t region_ = 0;              // the serial of the one where it began
    std::optional<uint64_t> refused_;  // a put whose other pieces are dropped
};

struct RmaChannel : Channel {
    static RmaChannel& of(Connection& link) { return static_cast<RmaChannel&>(link); }

    AsInitiator initiator;
    AsTarget target;
};

}  // namespace weir
