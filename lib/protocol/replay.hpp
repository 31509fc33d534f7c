// Acts on what has become of the frames that a session retained.
//
// A frame that is missing is not simply sent again: its operation goes back to where it stood before. So it
// obeys the new connection's credit and limits, which may be those of another transport.
#pragma once

#include "lib/protocol/transfers.hpp"

namespace weir {

class Replay {
public:
    Replay(Operations& operations, Transfers& transfers) : operations_(operations), transfers_(transfers) {}

    // As SessionEvents has it.
    bool on_record(Peer& peer, Bytes record, Delivery delivery, uint32_t cut);

private:
    void on_missing(Peer& peer, Bytes record, uint32_t cut);
    void on_missing_copy(Peer& peer, Bytes record);
    void on_missing_piece(Peer& peer, const Memo& memo, uint32_t cut);
    void on_arrived(Peer& peer, const Memo& memo, Delivery delivery);

    Operations& operations_;
    Transfers& transfers_;

    // What was first in each queue when the present replay began. All that is missing goes ahead of it.
    uint64_t link_ = 0;
    Operation* control_ = nullptr;
    Operation* streams_ = nullptr;
    Operation* messages_ = nullptr;
};

}  // namespace weir
