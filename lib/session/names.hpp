// Peers known as "host:port". Before each session such a peer is met at that port, and says who it is now.
#pragma once

#include <optional>
#include <unordered_map>

#include "lib/session/peers.hpp"
#include "support/helper_threads.hpp"

namespace weir {

// Checks the form "host:port", and gives it without spaces and in lower case.
std::string clean_name(std::string_view typed, bool listening);

class Names {
public:
    explicit Names(Peers& peers) : peers_(peers) {}

    weir_peer add(std::string_view typed);
    void forget(const Session& session);
    // It is about to take over a named peer's handle.
    void pass_on(Session& heir);

    // Any peer, for a message.
    std::string describe(const Session& session);

    bool must_meet(const Session& session) { return session.named_ && !names_.at(session.handle_).met; }
    void set_met(const Session& session, bool met);
    // The worker that it has just met has gone. True if another, at a port that they share, is worth a try.
    bool meet_again(const Session& session);
    // False while the resolver is still at work.
    bool resolve(const Session& session, const Rail& rail);
    weir_part part(const Session& session) { return names_.at(session.handle_).parts.front(); }
    bool try_next_part(const Session& session);

private:
    // Of the process, so nothing ever waits for them to end.
    using Resolvers = HelperThreads<std::vector<weir_part>>;

    struct Name {
        std::string text;
        std::optional<Resolvers::Errand> lookup;
        std::vector<weir_part> parts;  // those that have not failed
        bool met = false;
        uint8_t vain_meetings = 0;
    };

    Peers& peers_;
    std::unordered_map<weir_peer, Name> names_;
    std::unordered_map<std::string, weir_peer> handles_;
};

}  // namespace weir
