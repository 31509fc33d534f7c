#include "lib/session/peers.hpp"

#include "lib/base/random.hpp"
#include "lib/session/connection.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace weir {
namespace {

constexpr size_t most_host_names = 256;  // they only decorate messages

}  // namespace

Peers::Peers(Store<Session>& store, uint64_t most_guests, uint64_t worker_flags)
    : guests{.limit = most_guests},
      has_clients_(!(worker_flags & WEIR_WORKER_STRICT)),
      keeps_clients_(worker_flags & WEIR_WORKER_KEEPS_CLIENTS),
      states_(store) {
    nobody_.handle_ = WEIR_ANY_PEER;
    recent_.fill(&nobody_);
}

weir_peer Peers::add(const Address& address) {
    weir_peer handle = find(address.identity());
    if (handle) {
        retain(handle);
        if (keeps_clients_) return handle;
    } else {
        handle = handle_of(create_entry(address));
        entry(handle).references = 1;
    }
    home(handle).is_added = true;
    return handle;
}

void Peers::retain(weir_peer handle) {
    if (home(handle).references++ == 0) --guests.used;
}

void Peers::release(weir_peer handle) {
    Entry& found = home(handle);
    if (found.references == 0) fail(WEIR_ERR_INVALID, "the peer was released more often than it was added");
    if (--found.references > 0) return;
    found.is_added = false;
    if (found.has_session()) {
        guests.add(1);
    } else {
        free_entry(index_of(handle));
    }
}

Session& Peers::admit_guest(const Address& address) {
    const uint32_t index = create_entry(address);
    try {
        Session& peer = state(handle_of(index));
        guests.add(1);
        return peer;
    } catch (const std::bad_alloc&) {
        free_entry(index);
        throw;
    }
}

Session* Peers::state_if_current(weir_peer handle) {
    return is_current(handle) ? entries_[index_of(handle)].state : nullptr;
}

weir_peer Peers::find(uint64_t identity) {
    for (uint32_t at = bucket(identity); at != none; at = entries_[at].next) {
        if (entries_[at].address.identity() == identity) return handle_of(at);
    }
    return 0;
}

void Peers::readdress(Session& peer, const Address& address) {
    unhash(index_of(peer.handle_));
    entry(peer.handle_).address = address;
    hash(index_of(peer.handle_));
}

void Peers::merge(Session& named, Session& kept) {
    Entry& name = entry(named.handle_);
    Entry& other = entry(kept.handle_);
    guests.used -= (name.references == 0) + (other.references == 0);
    name.references += other.references;
    name.is_added |= other.is_added;
    guests.used += name.references == 0;

    while (auto alias = aliases_.extract(&named)) {
        // One that was only a guest's handle ends here, or each restart would leave another.
        if (entries_[alias.mapped()].references == 0) {
            free_entry(alias.mapped());
        } else {
            entries_[alias.mapped()].state = &kept;
            aliases_.emplace(&kept, alias.mapped());
        }
    }
    unhash(index_of(kept.handle_));
    aliases_.emplace(&kept, index_of(kept.handle_));
    const Address address = std::exchange(other.address, {});
    name.state = &kept;
    if (named.user) kept.user = named.user;
    kept.tally.bytes_sent += named.tally.bytes_sent;
    kept.tally.bytes_received += named.tally.bytes_received;
    kept.tally.errors += named.tally.errors;
    kept.handle_ = named.handle_;
    readdress(kept, address);
    free_state(named);
}

void Peers::forget(Session& peer) {
    while (auto alias = aliases_.extract(&peer)) free_entry(alias.mapped());
    free_entry(index_of(peer.handle_));
    free_state(peer);
    --guests.used;
}

void Peers::remember_process(Session& peer, uint32_t pid, std::string_view host) {
    auto known = std::find(hosts_.begin(), hosts_.end(), host);
    if (known == hosts_.end())
        known = hosts_.size() < most_host_names ? hosts_.emplace(known, host) : hosts_.begin();
    peer.pid_ = pid;
    peer.host_ = known - hosts_.begin();
}

std::string Peers::describe(const Session& peer) {
    std::string text = fmt::format("worker {:016x}", address(peer.handle_).incarnation());
    if (peer.pid_)
        text +=
            fmt::format(" (pid {}{}{})", peer.pid_, peer.host_ ? " on " : "", printable(hosts_[peer.host_]));
    return text;
}

std::string Peers::location(const Session& peer) {
    if (peer.link_ && peer.link_->is_up()) return peer.link_->locate(address(peer.handle_)).text;
    const auto known = locations_.find(peer.handle_);
    return known == locations_.end() ? "" : known->second;
}

void Peers::refuse(weir_peer handle) {
    const uint32_t generation = handle >> 32;
    if (index_of(handle) < entries_.size() && generation % 2 == 1 &&
        generation < entries_[index_of(handle)].generation) {
        fail(WEIR_ERR_PEER_LOST,
             "the peer's handle has ended: it was released, or it was a guest that has left");
    }
    fail(WEIR_ERR_INVALID, "{:#x} is not a peer of this worker; get one from weir_peer_add", handle);
}

[[gnu::noinline]] Session& Peers::create_state(Entry& entry, weir_peer handle) {
    entry.state = &states_.take();
    entry.state->handle_ = handle;
    if (entry.dormant == none) return *entry.state;
    Dormant& place = dormant_[entry.dormant];
    static_cast<Recollection&>(*entry.state) = place.recollection;
    entry.state->tally = {place.bytes_sent, place.bytes_received};
    place = dormant_.back();
    entries_[place.entry].dormant = entry.dormant;
    entry.dormant = none;
    dormant_.pop_back();
    return *entry.state;
}

void Peers::make_dormant(Session& peer) {
    const auto [sent, received, errors] = peer.tally;
    if (peer.user || errors > 0 || std::max(sent, received) > UINT32_MAX) return;
    Entry& own = entry(peer.handle_);
    dormant_.push_back(
        {peer, index_of(peer.handle_), static_cast<uint32_t>(sent), static_cast<uint32_t>(received)});
    own.dormant = dormant_.size() - 1;
    own.state = nullptr;
    free_state(peer);
}

void Peers::wake_all() {
    while (!dormant_.empty()) state(handle_of(dormant_.back().entry));
}

void Peers::free_state(Session& peer) {
    std::replace(recent_.begin(), recent_.end(), &peer, &nobody_);
    List<Caller>::remove(peer);
    states_.give(peer);
}

uint32_t Peers::create_entry(const Address& address) {
    if (known_ >= 2 * buckets_.size()) {
        buckets_ = std::vector<uint32_t>(2 * buckets_.size(), none);
        for (uint32_t at = 0; at < entries_.size(); ++at) hash(at);
    }
    uint32_t index = free_entries_;
    if (index == none) {
        index = entries_.size();
        entries_.grow();
    } else {
        free_entries_ = entries_[index].next;
    }
    entries_[index] = {.address = address, .generation = entries_[index].generation + 1};
    hash(index);
    ++known_;
    return index;
}

void Peers::free_entry(uint32_t index) {
    locations_.erase(handle_of(index));
    unhash(index);
    entries_[index] = {.generation = entries_[index].generation + 1,
                       .next = std::exchange(free_entries_, index)};
    --known_;
}

uint32_t& Peers::bucket(uint64_t identity) { return buckets_[mix(identity, 0) & (buckets_.size() - 1)]; }

// An entry is hashed exactly while it has an identity.
void Peers::hash(uint32_t index) {
    Entry& entry = entries_[index];
    if (entry.address.identity()) entry.next = std::exchange(bucket(entry.address.identity()), index);
}

void Peers::unhash(uint32_t index) {
    if (entries_[index].address.identity() == 0) return;
    uint32_t* at = &bucket(entries_[index].address.identity());
    while (*at != index) at = &entries_[*at].next;
    *at = entries_[index].next;
}

}  // namespace weir
