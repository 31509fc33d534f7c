// Memory that peers may access, and the answers to their requests.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "lib/protocol/endings.hpp"
#include "lib/rma/channel.hpp"

namespace weir {

struct Region {
    weir_worker* owner;
    std::byte* memory;
    uint64_t length;
    uint64_t base;
    uint64_t key;
    uint32_t access;
    const uint64_t* guard;
    uint64_t guard_mask;
    Pin pin;  // from the first lease on, if it fits the budget
    std::unordered_set<RmaChannel*> lessees;
    uint32_t readers = 0;  // gets being answered
};

class Regions {
public:
    Regions(Operations& operations, Transfers& transfers, Endings& endings, Sessions& sessions)
        : operations_(operations), transfers_(transfers), endings_(endings), sessions_(sessions) {}

    Region& open(weir_worker* owner, void* memory, size_t length, uint32_t access,
                 const weir_region_options& options);
    // On return no peer can touch the memory. run_until(done, deadline) drives progress meanwhile.
    void close(Region& region, const std::function<void(const std::function<bool()>&, Time)>& run_until);

    void on_whole_put(RmaChannel& link, const wire::Put& put, Bytes payload);
    // The first of several pieces, a later one, or one that follows its frame.
    void on_put(RmaChannel& link, const wire::Put& put, uint64_t length);
    std::byte* place(RmaChannel& link);
    void on_placed(RmaChannel& link, size_t length);
    void on_get(RmaChannel& link, const wire::Get& get);
    void on_atomic(RmaChannel& link, const wire::Atomic& atomic);
    void answer(Peer& peer, uint64_t operation, wire::Refusal refusal = {}, uint64_t value = 0);

    void on_ask_lease(RmaChannel& link, const wire::AskLease& ask);
    // A lease or a revocation.
    Flow send_due(RmaChannel& link);
    static void on_revoked(RmaChannel& link, const wire::Revoked& revoked);
    // Its leases end with it.
    void on_close(RmaChannel& link) noexcept;

private:
    struct Found {
        Region* region;
        std::byte* at;
        wire::Refusal refusal;
    };

    Found find(uint64_t key, uint64_t offset, uint64_t length, uint32_t access);
    void refuse_put(RmaChannel& link, wire::Refusal refusal);
    void stop_readers(Region& region);
    Flow send_lease(RmaChannel& link);

    Operations& operations_;
    Transfers& transfers_;
    Endings& endings_;
    Sessions& sessions_;
    std::unordered_map<uint64_t, std::unique_ptr<Region>> regions_;
    Region* recent_ = nullptr;         // the last that was found
    std::unique_ptr<Region> closing_;  // no key finds it any more
};

}  // namespace weir
