// Flow control for messages. A receiver lends each connection credit for envelopes and for eager payload out
// of its budgets, renews the loan as it is used, and takes it back when the connection ends.
#pragma once

#include "lib/protocol/holds.hpp"

namespace weir {

class Credits {
public:
    Credits(const Settings& settings, Sessions& sessions, Peers& peers, Names& names, const Rails& rails,
            const Operations& operations, Log& log);

    // What our Open lends, and asks for.
    wire::Credit first_credit(Channel& link);
    void on_open(Channel& link, const wire::Credit& credit);
    void on_credit(Channel& link, const wire::Credit& credit);
    void on_close(Channel& link, bool drained);

    // ---- As receiver ----

    void charge(Channel& link, size_t eager_bytes) {
        Account& account = link.account;
        account.charge(eager_bytes);
        if (account.lent_.messages <= account.low_.messages || account.lent_.bytes < account.low_.bytes)
            [[unlikely]]
            run_low(link);
    }
    // It began a rendezvous for a message that credit would have let it send eagerly.
    void want_bytes(Channel& link);
    Flow renew(Channel& link, bool is_more_next = false);
    // A message is about to go whose answer may well be as long. The renewal that this would call for can
    // share the message's system call, and so delays nothing.
    void renew_before_send(Channel& link);

    // ---- As sender ----

    // For the first message, which is small and lacks only bytes. Nothing if the peer's budget has no room.
    static std::optional<Flow> request_bytes(Channel& link);

    Gauge payload;
    Holds holds;

private:
    void run_low(Channel& link);
    wire::Credit lend(Channel& link, bool first);
    int64_t lend_bytes(Channel& link, bool first);
    void take_back(Channel& link);
    uint64_t crowd() const;
    int64_t window(const Rail& own) const;
    int64_t cold_share(const Rail& rail) const;
    int64_t first_bytes(uint64_t crowd) const;

    Sessions& sessions_;
    const Rails& rails_;
    const uint64_t max_connections_;
    int64_t booked_bytes_ = 0;
    int64_t cold_bytes_ = 0;  // of those
};

}  // namespace weir
