// Memory that peers may access, and the answers to their requests.
#pragma once

#include <unordered_map>

#include "lib/protocol/endings.hpp"
#include "lib/protocol/striping.hpp"
#include "lib/rma/channel.hpp"
#include "lib/rma/closings.hpp"

namespace weir {

class Regions {
public:
    Regions(Operations& operations, Transfers& transfers, Closings& closings, Sessions& sessions)
        : operations_(operations), transfers_(transfers), closings_(closings), sessions_(sessions) {}

    Region& open(weir_worker* owner, void* memory, size_t length, uint32_t access,
                 const weir_region_options& options);
    // No key finds it any more. If this throws, it is still open. Gives its number among the Closings.
    uint64_t close(Region& region, const Closings::Terms& terms);

    void on_whole_put(RmaChannel& link, const wire::Put& put, Bytes payload);
    // The first of several pieces, a later one, or one that follows its frame.
    void on_put(RmaChannel& link, const wire::Put& put, uint64_t length);
    std::byte* place(RmaChannel& link, size_t& room);
    void on_placed(RmaChannel& link, size_t length);
    // The same for the rest of a slice. `answer` says how that has gone so far.
    std::byte* place(const wire::Slice& slice, wire::Landed& answer, size_t& room);
    void on_get(RmaChannel& link, const wire::Get& get);
    // Of the answer to a get that may fault. False if it cannot be read, and the get has been refused.
    bool try_next_piece(RmaChannel& link, Operation& reader);
    void on_atomic(RmaChannel& link, const wire::Atomic& atomic);
    void answer(Peer& peer, uint64_t operation, wire::Refusal refusal = {}, uint64_t value = 0);

    void on_ask_lease(RmaChannel& link, const wire::AskLease& ask);
    // A lease or a revocation.
    Flow send_due(RmaChannel& link);
    void on_revoked(RmaChannel& link, const wire::Revoked& revoked) {
        closings_.on_revoked(link, revoked.key);
    }
    void on_usage(RmaChannel& link, const wire::Usage& usage);
    // Its leases end with it.
    void on_close(RmaChannel& link) noexcept;
    void on_end(const Peer& peer) noexcept { interrupted_.erase(&peer); }

private:
    struct Found {
        Region* region;
        std::byte* at;
        wire::Refusal refusal;
    };

    Found find(uint64_t key, uint64_t offset, uint64_t length, uint32_t access);
    // The same, for bytes that are about to be touched.
    Found reach(uint64_t key, uint64_t offset, uint64_t length, uint32_t access);
    // The same, for the rest of a put, which must not go on in another region under that key.
    Found find_rest(const AsTarget& own, uint64_t offset, uint64_t length);
    static Found refuse(Region& region, wire::Refusal refusal) {
        return ++region.traffic.refusals, Found{.refusal = refusal};
    }
    void refuse_put(RmaChannel& link, wire::Refusal refusal);

    Flow send_lease(RmaChannel& link);

    Operations& operations_;
    Transfers& transfers_;
    Closings& closings_;
    Sessions& sessions_;
    std::unordered_map<uint64_t, std::unique_ptr<Region>> regions_;
    uint64_t opened_ = 0;
    bool expects_usage_ = false;
    std::unordered_map<const Peer*, uint64_t> interrupted_;  // where its put began, while it has no link
    Region* recent_ = nullptr;                               // the last that was found
};

}  // namespace weir
