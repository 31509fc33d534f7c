// The steps that take a connected queue pair, RC or XRC, from RESET to RTS.
#pragma once

#include "verbs/device.hpp"

namespace weir::verbs {

struct Pairing {
    uint32_t remote_number;
    uint32_t send_psn;
    uint32_t receive_psn;
    uint8_t remote_reads;  // how many the other end serves at once
};

// A fresh one for each connection keeps a reused queue pair number from taking stale packets.
inline uint32_t random_psn() { return random_bits() & 0xffffff; }

void initialise(const Device& device, ibv_qp& qp);
void connect(const Device& device, ibv_qp& qp, const Path& path, const Pairing& pairing);
int move_to(ibv_qp& qp, ibv_qp_state state);

// The likely cause of a failed work request, and what to do about it.
const char* explain(ibv_wc_status status);

}  // namespace weir::verbs
