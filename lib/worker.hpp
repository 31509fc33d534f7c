// A worker: its parts, from the lowest layer up, and how they are wired. Whoever is inside its gate may use
// any.
#pragma once

#include "lib/context.hpp"
#include "lib/progress/dispatcher.hpp"
#include "lib/progress/sleep.hpp"
#include "lib/session/connections.hpp"
#include "lib/session/departure.hpp"
#include "support/text.hpp"

namespace weir {

// The connection that a worker's layers make together. The short path finds its worker here.
struct WholeLink : RmaChannel {
    Worker* worker = nullptr;
};

class Worker {
public:
    Worker(Context& context, const weir_worker_options& options);
    Worker(const Worker&) = delete;
    // The transports let go of buffers and pins before those are freed.
    ~Worker() { rails.close(); }

    Peer& peer(weir_peer handle) { return Peer::of(peers.state(handle)); }
    // Throws if something may not have arrived.
    void close(Time deadline);

    Context& context;
    Gate gate;
    Pace pace;
    Watches watches;

private:
    class LinkStore final : public StoreOf<WholeLink, Connection> {
    public:
        explicit LinkStore(Worker& worker) : worker_(worker) {}
        WholeLink& take() override;

    private:
        Worker& worker_;
    };

    const bool withdraws_;
    const bool single_copy_ = context.settings.number("SINGLE_COPY");
    RetentionBudget retained_;
    LinkStore link_store_{*this};
    StoreOf<Peer, Session> peer_store_;

public:
    const Gauge& retained() const { return retained_.gauge; }

    // link/
    Rails rails;
    Links links;
    Handshake handshake;

    // session/
    Peers peers;
    Names names{peers};
    Liveness liveness{context.settings, rails, peers};
    Sessions sessions;
    Paths paths{rails, peers, links};
    Stripes stripes{sessions, names, links, rails, link_store_, handshake, pace, context.log, dispatcher};
    Exchange exchange;
    Dialer dialer;
    Probes probes{sessions, peers, liveness, exchange, links, rails, paths, link_store_, handshake};
    KeepAlives keep_alives;
    Admission admission;
    Promotions promotions{context.settings, sessions, exchange, links, rails, dispatcher};
    Departure departure{sessions, peers, exchange, probes, rails};
    Connections connections;

    // protocol/ and rma/
    Completions completions{peers};
    Express express;
    Losses losses;
    Operations operations;
    Credits credits{context.settings, sessions, peers, names, rails, operations, context.log};
    Transfers transfers{operations, sessions, *context.budget};
    Striping striping{transfers, sessions, stripes};
    Placements placements{operations, transfers, striping, sessions, peers, single_copy_};
    Receiver receiver{operations, completions, credits, placements, sessions, names, pace};
    Endings endings{operations, receiver, sessions};
    Buffering buffering{operations};
    // A send that is being fetched looks unmatched, and must not be withdrawn for that.
    Sender sender{operations, transfers, striping, endings,
                  buffering,  peers,     pace,     single_copy_ && !withdraws_};
    Replay replay{operations, transfers};
    Initiator initiator{operations, transfers, striping, sessions, peers, pace};
    Closings closings{operations, endings, completions, sessions};
    Regions regions{operations, transfers, closings, sessions};

    // progress/
    Dispatcher dispatcher{{operations, completions, express, losses, credits, transfers, striping, placements,
                           receiver, endings, sender, replay, initiator, regions, sessions, rails}};
    Engine engine;
    Sleep sleep{gate, pace, watches, engine, completions, context.progress_thread, context.log};
};

}  // namespace weir
