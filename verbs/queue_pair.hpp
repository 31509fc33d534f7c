// The steps that take a connected queue pair, RC or XRC, from RESET to RTS.
#pragma once

#include <optional>

#include "verbs/arp_patience.hpp"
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

int move_to(ibv_qp& qp, ibv_qp_state state);

// The moves from INIT to RTS. On RoCE the first may wait a second for ARP, so a helper thread makes them.
class Connecting {
public:
    Connecting(const Device& device, ArpPatience& patience, ibv_qp& qp, const Path& path,
               const Pairing& pairing);
    Connecting(const Connecting&) = delete;
    ~Connecting();  // waits unless give_up() has said that it need not

    // Fails if the queue pair cannot be connected.
    bool is_done();
    // Says whether the queue pair is the caller's again.
    bool give_up();
    Time next_look(Time now) const { return next_look_for_arp(started_at_, now); }

private:
    void start();

    const Device& device_;
    ibv_qp& qp_;
    const Path path_;
    ibv_qp_attr attributes_;
    const Time started_at_ = now();
    int lost_arps_ = 0;
    int error_ = 0;
    std::optional<Device::Connectors::Errand> errand_;
};

// The likely cause of a failed work request, and what to do about it.
const char* explain(ibv_wc_status status);

}  // namespace weir::verbs
