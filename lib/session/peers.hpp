// A worker's directory: a small entry for each known peer, and a Peer for each that has been talked to.
#pragma once

#include <map>
#include <string>

#include "lib/base/address.hpp"
#include "lib/base/pool.hpp"
#include "lib/protocol/peer.hpp"

namespace weir {

class Peers {
public:
    explicit Peers(uint64_t most_guests);

    weir_peer add(const Address& address);  // a zero identity always makes a new entry
    void retain(weir_peer handle);
    void release(weir_peer handle);
    Peer& admit_guest(const Address& address);

    // These throw for a handle that is not current.
    Peer& state(weir_peer handle) {
        Entry& found = entry(handle);
        return *(recent_[handle % recent_.size()] = found.state ? found.state : &create_state(found, handle));
    }
    // This peer if it was looked up lately; otherwise one with another handle.
    Peer& recent(weir_peer handle) { return *recent_[handle % recent_.size()]; }
    // So that recent() finds a stand-in for WEIR_ANY_PEER.
    void look_up_any() { recent_[WEIR_ANY_PEER % recent_.size()] = &nobody_; }
    const Address& address(weir_peer handle) { return home(handle).address; }
    Peer* state_if_any(weir_peer handle) { return entry(handle).state; }

    Peer* state_if_current(weir_peer handle);
    weir_peer find(uint64_t identity);  // 0 if unknown
    bool is_guest(const Peer& peer) { return entry(peer.handle).references == 0; }

    // For a named peer that has been met.
    void readdress(Peer& peer, const Address& address);
    // The two are one worker. `kept` takes the handle and address of `named`, whose state is freed.
    void merge(Peer& named, Peer& kept);

    // Frees a guest that nothing refers to any more; its handle ends.
    void forget(Peer& peer);

    void remember_process(Peer& peer, uint32_t pid, std::string_view host);
    std::string describe(const Peer& peer);

    Slab<Peer>& states() { return states_; }  // free slots included
    uint64_t known() const { return known_; }
    static size_t bytes_for_each() { return sizeof(Entry) + sizeof(uint32_t) + sizeof(Peer); }

    Gauge guests;

private:
    static constexpr uint32_t none = UINT32_MAX;

    struct Entry {
        Address address;
        Peer* state = nullptr;
        uint32_t generation = 0;  // odd while in use
        uint32_t next = none;     // in its bucket, or among the free
        uint32_t references = 0;
    };
    // A bucket adds at most 4 bytes to each.
    static_assert(sizeof(Entry) + sizeof(uint32_t) <= 96);
    static_assert(sizeof(Entry) + sizeof(uint32_t) + sizeof(Peer) <= 256);

    static uint32_t index_of(weir_peer handle) { return static_cast<uint32_t>(handle); }
    weir_peer handle_of(uint32_t index) { return uint64_t{entries_[index].generation} << 32 | index; }

    bool is_current(weir_peer handle) {
        return index_of(handle) < entries_.size() && handle_of(index_of(handle)) == handle &&
               (handle >> 32 & 1);
    }
    Entry& entry(weir_peer handle) {
        if (!is_current(handle)) [[unlikely]]
            refuse(handle);
        return entries_[index_of(handle)];
    }
    // A merged peer has several entries, and one of them holds its address and references.
    Entry& home(weir_peer handle) {
        Entry& found = entry(handle);
        return found.state ? entry(found.state->handle) : found;
    }

    [[noreturn]] void refuse(weir_peer handle);
    Peer& create_state(Entry& entry, weir_peer handle);
    void free_state(Peer& peer);
    uint32_t create_entry(const Address& address);
    void free_entry(uint32_t index);
    uint32_t& bucket(uint64_t identity);
    void hash(uint32_t index);
    void unhash(uint32_t index);

    Slab<Entry> entries_;
    uint32_t free_entries_ = none;
    uint64_t known_ = 0;
    std::vector<uint32_t> buckets_ = std::vector<uint32_t>(8, none);
    Pool<Peer> states_;
    Peer nobody_;
    std::array<Peer*, 256> recent_;
    std::multimap<const Peer*, uint32_t> aliases_;
    std::vector<std::string> hosts_{""};
};

}  // namespace weir
