#include "verbs/queue_pair.hpp"

#include <algorithm>
#include <bit>

namespace weir::verbs {
namespace {

constexpr uint8_t retries = 6;       // Soft-RoCE takes 7 to mean for ever
constexpr uint8_t rnr_for_ever = 7;  // a receiver that is busy or stopped is not dead
constexpr uint8_t rnr_wait_160_us = 8;

// The device waits 4.096 us * 2^exponent for each try.
uint8_t timeout_exponent(Time window) {
    const int bits = std::bit_width(window / (retries + 1) / 4096);
    return std::clamp(bits - 1, 1, 31);
}

}  // namespace

void initialise(const Device& device, ibv_qp& qp) {
    ibv_qp_attr attributes{.qp_state = IBV_QPS_INIT,
                           .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                           .pkey_index = device.port().pkey_index(),
                           .port_num = device.port().number()};
    constexpr int mask = IBV_QP_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
    if (const int error = ibv_modify_qp(&qp, &attributes, mask)) fail_errno("preparing a queue pair", error);
}

// The kernel ignores the attributes that an XRC initiator or target doesn't have.
void connect(const Device& device, ibv_qp& qp, const Path& path, const Pairing& pairing) {
    const int most_reads = std::max(device.limits().max_qp_init_rd_atom, 1);
    ibv_qp_attr attributes{
        .qp_state = IBV_QPS_RTR,
        .path_mtu = device.port().mtu(path),
        .rq_psn = pairing.receive_psn & 0xffffff,
        .sq_psn = pairing.send_psn,
        .dest_qp_num = pairing.remote_number & 0xffffff,
        .ah_attr = device.port().vector(path),
        .max_rd_atomic = static_cast<uint8_t>(std::min<int>(pairing.remote_reads, most_reads)),
        .max_dest_rd_atomic = device.reads_served(),
        .min_rnr_timer = rnr_wait_160_us,
        .timeout = timeout_exponent(device.settings().retry_window),
        .retry_cnt = retries,
        .rnr_retry = rnr_for_ever};
    // On RoCE the kernel has just given a helper thread the peer's MAC. If it has dropped that since, it asks
    // once by ARP, which may be lost.
    constexpr int most_arps = 3;
    int error = ETIMEDOUT;
    for (int asked = 0; asked < most_arps && error == ETIMEDOUT; ++asked) {
        error = ibv_modify_qp(&qp, &attributes,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    }
    attributes.qp_state = IBV_QPS_RTS;
    if (!error) {
        error = ibv_modify_qp(&qp, &attributes,
                              IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                                  IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
    }
    if (error) {
        fail(WEIR_ERR_UNREACHABLE,
             "connecting a queue pair to {}: {}; check the route to that address, and WEIR_VERBS_GID_INDEX",
             device.port().describe(path), describe_errno(error));
    }
}

int move_to(ibv_qp& qp, ibv_qp_state state) {
    ibv_qp_attr attributes{.qp_state = state};
    return ibv_modify_qp(&qp, &attributes, IBV_QP_STATE);
}

const char* explain(ibv_wc_status status) {
    switch (status) {
        case IBV_WC_RETRY_EXC_ERR:
            return "the path drops packets, or the queue pair at its far end is gone; check cables, MTU and "
                   "flow control, or raise WEIR_VERBS_TIMEOUT";
        case IBV_WC_REM_ACCESS_ERR:
        case IBV_WC_REM_INV_REQ_ERR:
        case IBV_WC_REM_OP_ERR:
            return "the far adapter refused a request, whose memory or queue is gone; see the peer's log";
        case IBV_WC_WR_FLUSH_ERR:
            return "the local adapter stopped the queue pair, for a bad request or a fault of its own; see "
                   "`weir doctor` and dmesg";
        default: return "the local adapter failed a request; see dmesg";
    }
}

}  // namespace weir::verbs
