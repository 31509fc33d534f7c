// Flow control for messages. A receiver lends each link room for envelopes and for eager payload out of its
// budgets, renews the loan as it is used, and takes it back when the link ends.
#pragma once

#include "lib/link/link.hpp"

namespace weir {

class Credits {
public:
    explicit Credits(Worker& worker);

    // As receiver.
    wire::Credit first_credit(Link& link);
    void charge(Link& link, size_t eager_bytes) {
        link.lent.messages -= 1;
        link.lent.bytes -= static_cast<int64_t>(eager_bytes);
        if (link.lent.messages <= link.low.messages || link.lent.bytes < link.low.bytes) [[unlikely]]
            run_low(link);
    }
    // It offered a message that credit would have let it send whole.
    void want_bytes(Link& link);
    Flow renew(Link& link);
    void take_back(Link& link);

    bool is_holding() const { return !holding_.empty(); }
    // A receive waits for this peer, or for any: it must not be held back.
    void need(Peer* peer) {
        if (!holding_.empty()) [[unlikely]]
            excuse(peer);
    }
    // Well below the mark, or each message would be lent for and held back with frames of its own.
    void on_envelope_taken() {
        if (!holding_.empty() && envelopes.used <= soft_mark_ - soft_mark_ / 8) [[unlikely]]
            excuse(nullptr);
    }
    // As need(), but throws if what the caller waits for may be held behind MAX_ENVELOPES.
    void on_failed_probe(Peer* peer);

    // As sender.
    void on_credit(Link& link, const wire::Credit& credit);

    Gauge envelopes;
    Gauge payload;

private:
    void run_low(Link& link);
    void excuse(Peer* peer, bool probed = false);
    wire::Credit lend(Link& link, bool first);
    int64_t lend_messages(Link& link);
    int64_t lend_bytes(Link& link, bool first);
    int64_t window() const;
    int64_t envelope_room() const;
    std::string ceiling_sentence(const Peer& peer);

    Worker& worker_;
    const uint64_t soft_mark_;
    const int64_t first_bytes_;
    Credit booked_;
    std::vector<weir_peer> holding_;  // may also name peers that are no longer held
};

}  // namespace weir
