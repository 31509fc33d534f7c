// A session as the protocol extends it: what waits to be sent, and what waits on the peer.
#pragma once

#include "lib/protocol/operation.hpp"
#include "lib/session/session.hpp"

namespace weir {

struct Channel;

struct Turn;  // the list of peers whose messages wait

struct Peer : Session, Hook<Turn> {
    static Peer& of(Session& session) { return static_cast<Peer&>(session); }
    Channel* channel() const;
    // It is taking our messages, or will.
    void end_stall() { stalled_at = backlog_steps = 0; }

    // It is as one that was just made.
    bool is_blank() const {
        return operations == 0 && envelopes == 0 && withdrawn == 0 &&
               !(held || holding || excused || probed || unflushed || lost_puts || refused_put ||
                 broke_promise || unreported || after_gap || is_set_aside);
    }
    // Its messages need nothing but a match.
    bool is_plain_sender() const { return !after_gap && !is_set_aside; }

    bool held : 1 = false;     // it holds our messages back
    bool holding : 1 = false;  // we hold its messages back
    bool excused : 1 = false;  // we did, and are to think again
    bool probed : 1 = false;   // a probe has failed for want of its messages

    bool unflushed : 1 = false;      // a connection broke before its RDMA writes were seen to land
    bool lost_puts : 1 = false;      // and then the session ended
    bool refused_put : 1 = false;    // a quiet one, since the last flush
    bool broke_promise : 1 = false;  // a message whose send had completed may not have arrived
    bool unreported : 1 = false;     // the next operation is to fail for that; see Losses
    bool dropped : 1 = false;        // that includes one that it gave up, which no later count makes good
    bool after_gap : 1 = false;      // messages of its were lost, and the next receive is to say so

    bool is_set_aside : 1 = false;  // it stalled, and its messages match nothing until it answers
    uint8_t stalls : 3 = 0;         // lately; each doubles the patience with it

    // What waits to be sent, in order of priority. Only `messages` is ever held back.
    List<Operation> control;
    List<Operation> streams;
    List<Operation> fetches;
    List<Operation> requests;
    List<Operation> messages;

    uint64_t payload = 0;  // its part of MAX_UNEXPECTED
    uint32_t operations = 0;
    uint32_t receives = 0;   // posted for this peer alone
    uint32_t envelopes = 0;  // its messages that wait here
    uint8_t awaiting = 0;    // requests started and not ended
    uint8_t withdrawn = 0;   // our requests to send that a clearance may have crossed, or `uncounted`
    uint16_t owed = 0;       // answers to its requests
    static constexpr uint8_t uncounted = UINT8_MAX;

    // Quiet operations not yet started; see Operations::admit_quiet.
    uint32_t backlog = 0;
    uint16_t backlog_steps = 0;
    uint16_t stalled_at = 0;
};

}  // namespace weir
