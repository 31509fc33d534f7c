// Memory that peers may access, and the answers to their requests.
#pragma once

#include <unordered_map>

#include "lib/link/link.hpp"

namespace weir {

inline bool within(uint64_t base, uint64_t size, uint64_t offset, uint64_t length) {
    return offset >= base && offset - base <= size && length <= size - (offset - base);
}

struct Region {
    Worker& worker;
    std::byte* memory;
    uint64_t length;
    uint64_t base;
    uint64_t key;
    uint32_t access;
    Pin pin;                                      // from the first lease on, if it fits the budget
    std::unordered_map<Link*, uint64_t> lessees;  // with the serial that each link had
    uint32_t readers = 0;                         // gets being answered
};

class Regions {
public:
    explicit Regions(Worker& worker) : worker_(worker) {}

    Region& open(void* memory, size_t length, uint32_t access, const weir_region_options& options);
    // Drives progress until no peer can touch the memory.
    void close(Region& region);

    void on_put(Link& link, const wire::Put& put, uint64_t length);
    std::byte* place(Link& link);
    void on_placed(Link& link, size_t length);
    void on_get(Link& link, const wire::Get& get);
    void on_atomic(Link& link, const wire::Atomic& atomic);
    void answer(Peer& peer, uint64_t operation, wire::Refusal refusal = {}, uint64_t value = 0);

    void on_ask_lease(Link& link, const wire::AskLease& ask);
    Flow send_lease(Link& link);
    static Flow send_revoke(Link& link);
    static void on_revoked(Link& link, const wire::Revoked& revoked);

private:
    struct Found {
        Region* region;
        std::byte* at;
        wire::Refusal refusal;
    };

    Found find(uint64_t key, uint64_t offset, uint64_t length, uint32_t access);
    void stop_readers(Region& region);

    Worker& worker_;
    std::unordered_map<uint64_t, std::unique_ptr<Region>> regions_;
};

}  // namespace weir
