// The one rule for death. A session ends only on evidence:
//
//   - the peer says so: it has closed, or has ended the session itself;
//   - its kernel says that it is gone, or another worker answers in its place; or
//   - every path to it has been out for PEER_TIMEOUT (silent before first contact: CONNECT_TIMEOUT).
//
// A broken connection is no evidence. A stopped process is alive, since its host still accepts dials. Time
// for which this process was stopped does not count. Of a peer on this host the kernel is asked directly,
// where a refusal may be a firewall's, or a silence that of a stopped process.
#pragma once

#include <optional>
#include <unordered_map>

#include "lib/base/settings.hpp"
#include "lib/link/link.hpp"
#include "lib/link/rails.hpp"
#include "lib/session/peers.hpp"

namespace weir {

// A dial that made no connection, or a connection that broke.
struct Setback {
    const Rail& rail;
    weir_status status;  // as from a transport's broken()
    std::string_view cause;
    Time lasted = 0;
    Time timeout = never;  // of a dial

    std::string describe() const { return fmt::format("over {}, {}", rail.name(), cause); }
};

struct Death {
    weir_status status;
    std::string cause;
    bool has_successor = false;  // the worker lives on, and would begin another session
};

// The time from a session's first setback until something gets through. It is spent in rounds, each of which
// tries every rail.
struct Outage {
    Time since = 0;          // on the awake clock
    bool overdue = false;    // the round began after the limit, so it is the last
    bool hopeful = false;    // one of the round's setbacks may pass
    bool fruitless = false;  // connections open, and carry nothing
    bool unrouted = false;   // the network has said that it has no way there
    uint8_t retries = 0;     // on the present rail
    uint32_t tried = 0;      // the round's rails, by index
    uint32_t faulty = 0;     // those that should have worked
    weir_status status = WEIR_ERR_UNREACHABLE;
    std::string origin;  // the break that began it
    std::string causes;  // of the round
    std::optional<std::pair<uint8_t, size_t>>
        port;  // of the last break: its rail's index, and which of that rail's
};

class Liveness {
public:
    Liveness(const Settings& settings, Rails& rails, Peers& peers);

    // Each gives the session's death, if that is now proved.
    std::optional<Death> judge(const Session& session, const wire::Reply& refusal);
    std::optional<Death> judge(const Session& session, const Setback& setback);
    std::optional<Death> judge_round(const Session& session);

    Outage* outage(const Session& session);
    Outage& note_setback(const Session& session, const Setback& setback);
    void note_break(const Session& session, const Setback& setback);
    // The peer or its host has shown that it is there, though nothing has got through.
    void note_life(const Session& session);
    void end_outage(const Session& session) { outages_.erase(&session); }
    bool has_outages() const { return !outages_.empty(); }

    // The peer itself has answered a dial on this rail; or it lives, and yet the dial had failed.
    static void trust(Session& session, const Rail& rail);
    void distrust(Session& session, bool was_refused);

    // Null if none is known to lead there.
    Rail* rail_to_kernel(const Session& session) const;
    Time dial_timeout(const Session& session);
    // Stands still while this process does, provided that it is read several times a second otherwise.
    Time awake_clock();

private:
    static bool may_pass(const Session& session, const Setback& setback);
    Time limit(const Session& session);
    bool is_believed(const Session& session, const Rail& rail) const;
    Outage& begin_outage(const Session& session, const Setback& setback);
    std::string history(const Session& session);

    Rails& rails_;
    Peers& peers_;
    const Time peer_timeout_;
    const Time connect_timeout_;
    std::unordered_map<const Session*, Outage> outages_;
    bool refusals_mislead_ = false;    // some peer's tcp address has refused while that peer lived
    Time awake_ = 24 * 3600 * second;  // so that no outage begins before zero
    Time read_at_ = now();
};

}  // namespace weir
