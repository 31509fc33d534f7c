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

// The kernel ignores the attributes that an XRC initiator or target doesn't have.
ibv_qp_attr attributes_for(const Device& device, const Path& path, const Pairing& pairing) {
    const int most_reads = std::max(device.limits().max_qp_init_rd_atom, 1);
    return {.path_mtu = device.port().mtu(path),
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
}

int connect(ibv_qp& qp, ibv_qp_attr attributes) {
    attributes.qp_state = IBV_QPS_RTR;
    if (const int error = ibv_modify_qp(&qp, &attributes,
                                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                            IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER))
        return error;
    attributes.qp_state = IBV_QPS_RTS;
    return ibv_modify_qp(&qp, &attributes,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_MAX_QP_RD_ATOMIC);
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

Connecting::Connecting(const Device& device, ArpPatience& patience, ibv_qp& qp, const Path& path,
                       const Pairing& pairing)
    : device_(device), qp_(qp), path_(path), attributes_(attributes_for(device, path, pairing)) {
    if (path.needs_arp()) {
        start();
        patience.await(*errand_, started_at_);
    } else {
        error_ = connect(qp, attributes_);
    }
}

Connecting::~Connecting() {
    if (!give_up()) errand_->await();
}

void Connecting::start() {
    Device::Connectors::Errand errand(
        [&qp = qp_, attributes = attributes_] { return connect(qp, attributes); });
    device_.connectors().start(errand, lost_arps_ > 0);
    errand_ = std::move(errand);
}

bool Connecting::is_done() {
    if (errand_) {
        if (!errand_->has_ended()) return false;
        error_ = std::exchange(errand_, std::nullopt)->take();
    }
    if (error_ == ETIMEDOUT && ++lost_arps_ < most_lost_arps) return start(), false;
    if (error_ == 0) return true;
    fail(WEIR_ERR_UNREACHABLE,
         "connecting a queue pair to {}: {}; check the route to that address, and WEIR_VERBS_GID_INDEX",
         device_.port().describe(path_), describe_errno(error_));
}

bool Connecting::give_up() {
    if (!errand_) return true;
    errand_->withdraw();
    return errand_->has_ended();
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
