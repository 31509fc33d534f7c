// The QP state machine, with the kernel's required and optional attributes.
#include "process.hpp"

using namespace model;

namespace {

struct Masks {
    int required, optional;
};

constexpr int port_bits = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
constexpr int path_bits = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
constexpr int responder_bits = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
constexpr int requester_bits = IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

// What the kernel drops without a word, because that half of an XRC pair has no use for it.
int ignored_bits(ibv_qp_type type) {
    return type == IBV_QPT_XRC_SEND ? responder_bits : type == IBV_QPT_XRC_RECV ? requester_bits : 0;
}

Masks masks_for(ibv_qp_type type, ibv_qp_state from, ibv_qp_state to) {
    const bool datagram = type == IBV_QPT_UD;
    const int rights = datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
    const int while_sending = IBV_QP_CUR_STATE | rights |
                              (datagram ? 0 : IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_MIN_RNR_TIMER);
    if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return {};
    if (from == IBV_QPS_RESET && to == IBV_QPS_INIT) return {port_bits | rights, 0};
    if (from == IBV_QPS_INIT && to == IBV_QPS_INIT) return {0, port_bits | rights};
    if (from == IBV_QPS_INIT && to == IBV_QPS_RTR)
        return datagram ? Masks{0, IBV_QP_PKEY_INDEX | rights}
                        : Masks{path_bits | responder_bits, IBV_QP_PKEY_INDEX | rights | IBV_QP_ALT_PATH};
    if (from == IBV_QPS_RTR && to == IBV_QPS_RTS)
        return {IBV_QP_SQ_PSN | (datagram ? 0 : IBV_QP_TIMEOUT | requester_bits), while_sending};
    require(from == IBV_QPS_RTS && to == IBV_QPS_RTS, EINVAL, "no such state transition");
    return {0, while_sending};
}

void apply(const Qp& qp, const ibv_qp_attr& wanted, int mask) {
    ibv_qp_attr& attr = edit(qp.attr);
    const auto take = [&](int bit, auto field, uint32_t least, uint32_t most, const char* why) {
        if (!(mask & bit)) return;
        const uint32_t value = attr.*field = wanted.*field;
        require(value >= least && value <= most, EINVAL, why);
    };
    using Attr = ibv_qp_attr;
    const uint32_t depth = settings_of(qp.node).max_rd_atomic;
    take(IBV_QP_PORT, &Attr::port_num, 1, 1, "bad port_num");
    take(IBV_QP_PKEY_INDEX, &Attr::pkey_index, 0, table_size - 1, "bad pkey_index");
    take(IBV_QP_PATH_MTU, &Attr::path_mtu, IBV_MTU_256, IBV_MTU_4096, "bad path_mtu");
    take(IBV_QP_DEST_QPN, &Attr::dest_qp_num, 0, psn_mask, "bad dest_qp_num");
    take(IBV_QP_MAX_DEST_RD_ATOMIC, &Attr::max_dest_rd_atomic, 0, depth, "bad max_dest_rd_atomic");
    take(IBV_QP_MAX_QP_RD_ATOMIC, &Attr::max_rd_atomic, 0, depth, "bad max_rd_atomic");
    take(IBV_QP_MIN_RNR_TIMER, &Attr::min_rnr_timer, 0, 31, "bad min_rnr_timer");
    take(IBV_QP_TIMEOUT, &Attr::timeout, 0, 31, "bad timeout");
    take(IBV_QP_RETRY_CNT, &Attr::retry_cnt, 0, 7, "bad retry_cnt");
    take(IBV_QP_RNR_RETRY, &Attr::rnr_retry, 0, 7, "bad rnr_retry");
    if (mask & IBV_QP_ACCESS_FLAGS) attr.qp_access_flags = wanted.qp_access_flags;
    if (mask & IBV_QP_QKEY) attr.qkey = wanted.qkey;
    if (mask & IBV_QP_RQ_PSN) attr.rq_psn = wanted.rq_psn & psn_mask;
    if (mask & IBV_QP_SQ_PSN) attr.sq_psn = wanted.sq_psn & psn_mask;
    if (mask & IBV_QP_AV) edit(qp.path) = resolve(qp.node, attr.ah_attr = wanted.ah_attr);
}

void reset(QueuePair& qp) {
    const Qp& shared = *qp.shared;
    abandon_sends(qp);
    erase_completions(shared);
    if (shared.rq && !shared.shares_rq) {
        shared.rq->entries.clear();
        edit(shared.rq->occupied) -= shared.rq->posted;
        edit(shared.rq->posted) = 0;
    }
    edit(shared.attr) = {};
}

}  // namespace

int ibv_modify_qp(ibv_qp* public_qp, ibv_qp_attr* attr, int mask) {
    return call(__func__, [&] {
        auto& qp = as<QueuePair>(public_qp);
        const Qp& shared = *qp.shared;
        const ibv_qp_state from = shared.attr.qp_state, to = mask & IBV_QP_STATE ? attr->qp_state : from;
        const Masks masks = masks_for(shared.type, from, to);
        const int ignored = ignored_bits(shared.type), given = mask & ~ignored & ~IBV_QP_STATE;
        require((masks.required & ~ignored & ~given) == 0, EINVAL, "a required attribute is missing");
        require((given & ~masks.required & ~masks.optional) == 0, EINVAL, "an attribute is not allowed here");
        apply(shared, *attr, given);
        if (to == IBV_QPS_RESET) reset(qp);
        if (to == IBV_QPS_ERR) fail(shared);
        qp.state = edit(shared.attr.qp_state) = to;
    });
}

int ibv_query_qp(ibv_qp* public_qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) {
    return call(__func__, [&] {
        auto& qp = as<QueuePair>(public_qp);
        *attr = qp.shared->attr;
        attr->cur_qp_state = attr->qp_state;
        attr->cap = qp.cap;
        *init = {qp.qp_context, qp.send_cq, qp.recv_cq, qp.srq, qp.cap, qp.qp_type, qp.signal_all};
        if (mask & IBV_QP_STATE) qp.state = attr->qp_state;
    });
}
