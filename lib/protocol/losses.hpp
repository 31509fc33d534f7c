// Tells the application of peers that come and go, and sees that no message goes missing without an error.
#pragma once

#include <deque>
#include <unordered_map>

#include "lib/base/log.hpp"
#include "lib/protocol/completions.hpp"
#include "lib/session/events.hpp"
#include "lib/session/names.hpp"

namespace weir {

class Losses {
public:
    // `flags` are the worker's.
    Losses(Completions& completions, Peers& peers, Names& names, Log& log, uint64_t flags)
        : completions_(completions), peers_(peers), names_(names), log_(log), flags_(flags) {}

    void on_ask(const Peer& peer) { completions_.add({.kind = WEIR_EVENT_PEER_ASKS, .peer = peer.handle()}); }
    void on_begin(Peer& peer, const Beginning& beginning);
    // `failed`: an operation has told of it. Gives whether that or an event has.
    bool on_end(Peer& peer, const Ending& ending, bool failed) noexcept;
    void on_forget(Peer& peer) noexcept;
    // It lives, but has given up a message whose send had completed.
    void on_dropped(Peer& peer) noexcept;

    bool knows(const Peer& peer) const { return lost_puts_.contains(&peer); }
    // The peer is `unreported`, and no longer after this.
    Error take(Peer& peer);
    // One that nothing has reported.
    std::optional<Error> any();

private:
    template <typename Describe>
    void note_unreported(Peer& peer, weir_status status, Describe&& describe) noexcept;
    void note_lost_puts(const Peer& peer, const Ending& ending) noexcept;
    bool add_event(const Peer& peer, const Ending& ending, bool undelivered) noexcept;

    Completions& completions_;
    Peers& peers_;
    Names& names_;
    Log& log_;
    const uint64_t flags_;
    std::unordered_map<const Peer*, Error> unreported_;
    std::unordered_map<const Peer*, Error> lost_puts_;  // each stands while its peer's flag does
    std::optional<Error> of_forgotten_;
    std::deque<uint64_t>
        forgotten_gaps_;             // the identities of the latest guests that left with one unreported
    uint64_t unreported_count_ = 0;  // more than are kept, if memory ran out
};

}  // namespace weir
