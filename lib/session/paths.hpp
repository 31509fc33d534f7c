// A path is one port of this worker's and one of a peer's. An address names only some of a worker's ports, so
// each link begins with the rest. This tells and learns them, and says which pairs to try.
#pragma once

#include <vector>

#include "lib/link/links.hpp"
#include "lib/link/rails.hpp"
#include "lib/session/connection.hpp"
#include "lib/session/peers.hpp"

namespace weir {

class Paths {
public:
    Paths(Rails& rails, Peers& peers, Links& links) : rails_(rails), peers_(peers), links_(links) {}

    // Looks at this worker's ports, and has every link tell of them if they have changed.
    void refresh() noexcept;
    // The same, before the next link tells of them.
    void refresh_soon() { is_stale_ = true; }
    bool has_news_for(const Connection& link) {
        if (is_stale_) [[unlikely]]
            refresh();
        return link.ports_told_ < own_.size() && link.rail().is_routed();
    }
    Flow tell(Connection& link);
    static void hear(Session& session, const wire::Port& port);
    // A peer that can open no link, since the advertised port is out, learns the others from refusals. Each
    // of these addresses names the next.
    std::optional<Address> other_address();
    bool hear(Session& session, const Address& other);  // true if it is news

    // Of the rail's siblings, the one that most likely reaches the peer.
    Rail& likeliest(const Session& session, Rail& rail);
    // What to dial from this rail. Each failure there gives another of the peer's ports a turn.
    weir_part part_for(const Session& session, const Rail& rail);
    static void note_failure(Session& session, const Rail& rail);
    static void note_answer(Session& session, const Rail& rail);
    // The same for a link between these positions, whoever dialled it.
    static void note_answer(Session& session, const Rail& rail, uint8_t near, uint8_t far);
    // The peer's port whose turn it is, among those that have no bit in `taken`; or null.
    static const wire::Port* choose(const Session& session, const Rail& rail, size_t port, size_t turn,
                                    uint32_t taken);
    // A bit for each of the peer's ports that has answered another of ours than this.
    static uint32_t paired_with_others(const Session& session, const Rail& rail, size_t port);

private:
    std::vector<wire::Port> list_own();

    Rails& rails_;
    Peers& peers_;
    Links& links_;
    bool is_stale_ = false;
    size_t others_named_ = 0;
    std::vector<wire::Port> own_;  // of the transports whose parts of the address are not the whole truth
};

}  // namespace weir
