// Shares the mailbox out among a worker's cold links: whose packet goes next, and whose peer is granted some.
//
// What can come to a worker is what it has granted and the answers to what it has sent, so it keeps both
// within its posted receives. Peers that never come through hold their part for two periods at most.
#pragma once

#include "verbs/allowance.hpp"
#include "verbs/mailbox.hpp"
#include "verbs/packet_stream.hpp"

namespace weir::verbs {

class ColdLink;
struct Sending;
struct Answering;
struct Granting;

class Courier final : Task {
public:
    // A worker with thousands of links is given longer to answer, and so is later to hear a packet again.
    static constexpr Time timeout_per_link = 20 * microsecond;

    struct Shares {
        Allowance::Share flights, grants;
    };

    Courier(Agenda& agenda, Mailbox& mailbox, const Sizes& sizes);

    // The link has a packet or a question, owes an answer, or wants a grant.
    void send(ColdLink& link);
    void answer(ColdLink& link);
    void grant(ColdLink& link);
    void on_room();

    void note_confirmed(Shares& shares, uint32_t packets) {
        flights_.give_back(shares.flights, packets), go_on();
    }
    void note_granted_arrival(Shares& shares) { grants_.give_back(shares.grants, 1), go_on(); }
    void note_round_trip(Time span);
    // How long to wait for an answer.
    Time timeout() const;
    // A link is being probed. Gives for how long it may have been silent, so that questions stay few.
    Time note_probe(Time now);

    StreamMemory memory;
    uint32_t links = 0;

private:
    void advance(Time now) noexcept override;
    void refill(Time now);
    bool transmit(ColdLink& link, Time now);
    void go_on();

    Agenda& agenda_;
    Mailbox& mailbox_;
    List<ColdLink, Sending> sending_;
    List<ColdLink, Answering> answering_;
    List<ColdLink, Granting> granting_;
    Allowance flights_;
    Allowance grants_;
    Time period_end_ = 0;
    Time round_trip_ = 0;  // smoothed, as is
    Time deviation_ = 0;
    Time probes_since_ = 0;
    uint32_t probes_ = 0;
    uint32_t last_probes_ = 0;
};

}  // namespace weir::verbs
