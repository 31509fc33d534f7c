#include "lib/report/waits.hpp"

#include "lib/worker.hpp"

namespace weir {
namespace {

Wait explain_connection(Worker& worker, Peer& peer) {
    if (peer.link() && peer.link()->is_up()) return {"room on the connection"};
    if (peer.link()) return {"the peer to answer a dial"};
    for (const auto& rail : worker.rails) {
        const Rail& queue = rail->for_callers();
        if (!queue.has_callers() || !List<Caller>::contains(peer)) continue;
        if (!queue.is_cold()) return {"a free connection", "WEIR_MAX_CONNECTIONS"};
        if (queue.connections().used < queue.connections().limit) return {"its turn to dial"};
        return {"a free cold link", "WEIR_MAX_COLD_PEERS"};
    }
    return {"another dial: the peer was busy or absent, or the path is out"};
}

}  // namespace

Wait explain_wait(Worker& worker, Operation& operation) {
    switch (operation.step) {
        case Step::posted: return {"a matching message"};
        case Step::announced:
            if (operation.transfer.done > 0) return {"the receiver to ask for more"};
            if (const Channel* link = operation.peer->channel();
                link && operation.buffer.size() <= link->account.max_eager() &&
                !(operation.flags & WEIR_MATCHED)) {
                return {"a matching receive, since the peer has no room to hold it", "WEIR_MAX_UNEXPECTED"};
            }
            return {"a matching receive"};
        case Step::unsent:
            if (operation.peer->held)
                return {"the peer to receive the messages that it holds", "WEIR_MAX_ENVELOPES"};
            if (const Channel* link = operation.peer->channel(); link && link->account.awaits_bytes())
                return {"the peer's answer"};
            break;
        case Step::unstarted:
            if (!Initiator::can_start(*operation.peer)) return {"earlier one-sided operations"};
            break;
        case Step::confirming:
            if (operation.kind == WEIR_SEND && !operation.transfer.matched &&
                !(operation.flags & WEIR_DELIVERED))
                return {"the peer's acknowledgement, since there was no room to keep a copy",
                        "WEIR_MAX_RETAINED"};
            return {"the peer's acknowledgement"};
        case Step::receiving: return {"the peer's data"};
        case Step::awaiting: return {"the peer's answer"};
        case Step::ending: return {"transfers under way"};
        default: break;
    }
    return explain_connection(worker, *operation.peer);
}

}  // namespace weir
