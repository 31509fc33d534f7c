// All protocol state for one peer. It outlives any link, which is what lets a link be drained at any time.
#pragma once

#include "lib/protocol/operation.hpp"

namespace weir {

struct Link;

// Its hook is for the queue in which it waits to be dialled.
struct Peer : Hook<> {
    Link* link = nullptr;
    weir_peer handle = 0;  // 0: a free slot

    // What waits to be sent, in order of priority. Only `messages` is ever held back.
    List<Operation> control;
    List<Operation> streams;
    List<Operation> requests;
    List<Operation> messages;

    uint32_t operations = 0;
    uint32_t receives = 0;   // posted for this peer alone
    uint32_t envelopes = 0;  // its messages that wait here
    uint32_t session = 0;    // agreed at first contact; it differs once either side has given the other up
    uint16_t awaiting = 0;   // requests started and not ended
    uint16_t owed = 0;       // answers to its requests

    // Quiet operations not yet started. Times here are Worker::milliseconds().
    uint32_t backlog = 0;
    uint32_t backlog_extension = 0;
    uint32_t stalled_at = 0;

    uint32_t dial_began = 0;
    uint32_t rest = 0;  // tells its present back-off from earlier ones
    uint32_t pid = 0;
    uint16_t host = 0;         // see Peers::remember_process
    uint16_t parted_at = 0;    // when its last link was drained; see Sessions::patrol
    uint8_t idle_visits = 0;   // dials in a row that only showed it to be alive
    uint8_t crowding : 4 = 1;  // as it last said; see Knocks
    uint8_t doubts : 4 = 0;    // of the present dial
    uint8_t attempts = 0;
    uint8_t broken_greetings = 0;
    uint8_t rail = 0;       // the next to dial on
    uint8_t last_rail = 0;  // of the latest link, plus one

    bool proven : 1 = false;     // a dial on `rail` has worked
    bool resting : 1 = false;    // it is backing off
    bool sought : 1 = false;     // to be dialled, to see whether it lives
    bool knocking : 1 = false;   // its next or present dial is a knock
    bool doubted : 1 = false;    // a dial met silence, so even traffic waits for a knock
    bool witnessed : 1 = false;  // it has answered one
    bool deaf : 1 = false;       // one has failed since its last link
    bool held : 1 = false;       // it holds our messages back
    bool holding : 1 = false;    // we hold its messages back
    bool excused : 1 = false;    // we did, and are to think again
    bool probed : 1 = false;     // a probe has failed for want of its messages
    bool named : 1 = false;
    bool restarted : 1 = false;
    bool closed : 1 = false;
    bool unflushed : 1 = false;  // a link broke before its RDMA writes were seen to land
    bool dropped : 1 = false;    // a message of its came while this worker was closing

    bool unconfirmed : 1 = false;      // a link broke that had carried messages or RDMA writes to it
    bool loss_unreported : 1 = false;  // see Sessions::report_loss
};

}  // namespace weir
