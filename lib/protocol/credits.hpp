// Flow control for messages. A receiver lends each connection credit for envelopes and for eager payload out
// of its budgets, renews the loan as it is used, and takes it back when the connection ends.
#pragma once

#include "lib/protocol/operations.hpp"

namespace weir {

class Credits {
public:
    Credits(const Settings& settings, Sessions& sessions, Peers& peers, Names& names, const Rails& rails,
            const Operations& operations);

    // ---- As receiver ----

    wire::Credit first_credit(Channel& link);
    void charge(Channel& link, size_t eager_bytes) {
        Account& account = link.account;
        account.lent_.messages -= 1;
        account.lent_.bytes -= static_cast<int64_t>(eager_bytes);
        if (account.lent_.messages <= account.low_.messages || account.lent_.bytes < account.low_.bytes)
            [[unlikely]]
            run_low(link);
    }
    // It began a rendezvous for a message that credit would have let it send eagerly.
    void want_bytes(Channel& link);
    Flow renew(Channel& link);
    void on_close(Channel& link, bool drained);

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
    // It is held at that ceiling, so a receive that waits for it would wait for ever.
    bool is_jammed(const Peer& peer) const { return peer.holding && envelope_room() <= 0; }
    std::string describe_jam(const Peer& peer);

    // ---- As sender ----

    void on_open(Channel& link, const wire::Credit& credit);
    void on_credit(Channel& link, const wire::Credit& credit);
    // For a message that should stay eager. Idle while the answer is awaited; nothing once it has been no.
    static std::optional<Flow> request_bytes(Channel& link);
    static void forget_request(Channel& link) { link.account.request_ = Account::Request::none; }

    Gauge envelopes;
    Gauge payload;

private:
    void run_low(Channel& link);
    void excuse(Peer* only, bool probed = false);
    wire::Credit lend(Channel& link, bool first);
    int64_t lend_messages(Channel& link);
    int64_t lend_bytes(Account& account, bool first);
    void take_back(Account& account);
    int64_t window() const;
    int64_t envelope_room() const;
    Peer* peer_of(weir_peer handle) { return static_cast<Peer*>(peers_.state_if_current(handle)); }

    std::vector<weir_peer> holding_;  // may also name peers that are no longer held
    Sessions& sessions_;
    Peers& peers_;
    Names& names_;
    const Rails& rails_;
    const Operations& operations_;
    const uint64_t soft_mark_;
    const int64_t first_bytes_;
    Credit booked_;
};

}  // namespace weir
