// A worker's directory: a small entry for each known peer, and a Session for each that has been talked to. A
// session that stands idle lies dormant, as a Recollection, until it is asked for.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <unordered_map>

#include "lib/base/address.hpp"
#include "lib/base/store.hpp"
#include "lib/link/presence.hpp"
#include "lib/session/session.hpp"

namespace weir {

class Peers {
public:
    Peers(Store<Session>& store, uint64_t most_guests, uint64_t worker_flags);

    weir_peer add(const Address& address);  // a zero identity always makes a new entry
    void retain(weir_peer handle);
    void release(weir_peer handle);
    Session& admit_guest(const Address& address);

    // These throw for a handle that is not current.
    Session& state(weir_peer handle) {
        Entry& found = entry(handle);
        return *(recent_[handle % recent_.size()] = found.state ? found.state : &create_state(found, handle));
    }
    // This peer if it was looked up lately; otherwise one with another handle.
    Session& recent(weir_peer handle) { return *recent_[handle % recent_.size()]; }
    // So that recent() finds a stand-in for WEIR_ANY_PEER.
    void look_up_any() { recent_[WEIR_ANY_PEER % recent_.size()] = &nobody_; }
    const Address& address(weir_peer handle) { return home(handle).address; }
    Session* state_if_any(weir_peer handle) { return entry(handle).has_session() ? &state(handle) : nullptr; }

    Session* state_if_current(weir_peer handle);  // null for one that is dormant, too
    weir_peer find(uint64_t identity);            // 0 if unknown
    bool is_guest(const Session& peer) { return entry(peer.handle_).references == 0; }
    // A guest, or one that was only retained or is kept as a client. The others are protected from it.
    bool is_client(const Session& peer) { return has_clients_ && !entries_[index_of(peer.handle_)].is_added; }

    // For a named peer that has been met.
    void readdress(Session& peer, const Address& address);
    // The two are one worker. `kept` takes the handle and address of `named`, whose state is freed.
    void merge(Session& named, Session& kept);

    // Frees a guest that nothing refers to any more; its handle ends.
    void forget(Session& peer);

    // Frees the Session, to which nothing refers, unless it holds more than a dormant one can.
    void make_dormant(Session& peer);
    void wake_all();
    // Wakes up to `most` guests that are chosen, going on from where the last call left off.
    template <typename Choose>
    void wake_guests(size_t most, Choose&& choose) {
        if (guests.used == 0) return;
        for (size_t left = dormant_.size(); left > 0 && most > 0; --left) {
            guest_cursor_ =
                (guest_cursor_ > 0 && guest_cursor_ <= dormant_.size() ? guest_cursor_ : dormant_.size()) - 1;
            const Dormant& each = dormant_[guest_cursor_];
            if (entries_[each.entry].references > 0 || !choose(each.recollection)) continue;
            state(handle_of(each.entry));
            --most;
        }
    }
    size_t dormant() const { return dormant_.size(); }

    void remember_process(Session& peer, uint32_t pid, std::string_view host);
    // Of a client's dial. It is kept for as long as the handle.
    void remember_location(const Session& client, const char* text) { locations_[client.handle_] = text; }
    std::string location(const Session& peer);
    bool is_here(const Session& peer) {
        return Presence::is_here(address(peer.handle_).incarnation(), hosts_[peer.host_], peer.pid_);
    }
    bool is_stopped_here(const Session& peer) {
        return Presence::is_stopped_here(address(peer.handle_).incarnation(), hosts_[peer.host_], peer.pid_);
    }
    std::string describe(const Session& peer);

    Store<Session>& states() { return states_; }  // free slots included
    uint64_t known() const { return known_; }
    // What a peer costs whose session is dormant.
    static constexpr size_t bytes_for_each() { return sizeof(Entry) + sizeof(uint32_t) + sizeof(Dormant); }

    Gauge guests;

private:
    static constexpr uint32_t none = UINT32_MAX;

    struct Entry {
        Address address;
        Session* state = nullptr;
        uint32_t generation = 0;  // odd while in use
        uint32_t next = none;     // in its bucket, or among the free
        uint32_t references : 31 = 0;
        bool is_added : 1 = false;
        uint32_t dormant = none;  // its place among those

        bool has_session() const { return state || dormant != none; }
    };
    struct Dormant {
        Recollection recollection;
        uint32_t entry;
        uint32_t bytes_sent, bytes_received;
    };
    // A bucket adds at most 4 bytes to each.
    static_assert(sizeof(Entry) + sizeof(uint32_t) <= 96 && sizeof(Dormant) <= 36);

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
        return found.state ? entry(found.state->handle_) : found;
    }

    [[noreturn]] void refuse(weir_peer handle);
    Session& create_state(Entry& entry, weir_peer handle);
    void free_state(Session& peer);
    uint32_t create_entry(const Address& address);
    void free_entry(uint32_t index);
    uint32_t& bucket(uint64_t identity);
    void hash(uint32_t index);
    void unhash(uint32_t index);

    const bool has_clients_, keeps_clients_;
    Store<Session>& states_;
    Slab<Entry> entries_;
    std::deque<Dormant> dormant_;
    size_t guest_cursor_ = 0;
    uint32_t free_entries_ = none;
    uint64_t known_ = 0;
    std::vector<uint32_t> buckets_ = std::vector<uint32_t>(8, none);
    Session nobody_;
    std::array<Session*, 256> recent_;
    std::multimap<const Session*, uint32_t> aliases_;
    std::unordered_map<weir_peer, std::string> locations_;
    std::vector<std::string> hosts_{""};
};

}  // namespace weir
