// Creating, opening and destroying queue pairs.
#include <algorithm>
#include <bit>

#include "process.hpp"

namespace model {
namespace {

uint32_t round_up(uint32_t value, uint32_t step) { return (value + step - 1) / step * step; }

bool asks_for(const ibv_qp_init_attr_ex& init, uint64_t operations) {
    return !(init.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) || (init.send_ops_flags & operations);
}

bool asks_for_atomics(const ibv_qp_init_attr_ex& init) {
    return asks_for(init, IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD);
}

// The bytes of an mlx5 send WQE that come before its data.
uint32_t wqe_header_bytes(const ibv_qp_init_attr_ex& init) {
    if (init.qp_type == IBV_QPT_UD) return 64;
    const uint32_t xrc_part = init.qp_type == IBV_QPT_XRC_SEND ? 16 : 0;
    if (asks_for(init, IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV)) return 192 + xrc_part;
    return (asks_for_atomics(init) ? 48 : 32) + xrc_part;
}

// These two raise `cap` to what is granted, and return the bytes pinned.
uint64_t size_send_ring(const ibv_qp_init_attr_ex& init, const NodeSettings& limits, ibv_qp_cap& cap) {
    require(cap.max_send_wr <= limits.max_qp_wr, EINVAL, "max_send_wr is too large");
    require(cap.max_send_sge <= max_sges, EINVAL, "max_send_sge is too large");
    require(cap.max_inline_data <= limits.max_inline, EINVAL, "max_inline_data is too large");
    if (cap.max_send_wr == 0) return 0;
    constexpr uint32_t inline_prefix = 4, sge_bytes = sizeof(ibv_sge);
    const uint32_t header = wqe_header_bytes(init);
    const uint32_t data = std::max(cap.max_send_sge * sge_bytes, cap.max_inline_data + inline_prefix);
    const uint32_t wqe = round_up(header + data, 64), ring = std::bit_ceil(cap.max_send_wr * wqe);
    cap.max_send_wr = std::min(ring / wqe, limits.max_qp_wr);
    cap.max_inline_data = std::min(wqe - header - inline_prefix, limits.max_inline);
    return ring;
}

uint64_t size_receive_ring(const NodeSettings& limits, ibv_qp_cap& cap) {
    require(cap.max_recv_wr <= limits.max_qp_wr, EINVAL, "max_recv_wr is too large");
    require(cap.max_recv_sge <= max_sges, EINVAL, "max_recv_sge is too large");
    if (cap.max_recv_wr == 0) return 0;
    cap.max_recv_wr = std::min(std::bit_ceil(cap.max_recv_wr), limits.max_qp_wr);
    cap.max_recv_sge = std::max(cap.max_recv_sge, 1U);
    return cap.max_recv_wr * std::bit_ceil(cap.max_recv_sge * sizeof(ibv_sge));
}

// Fills in the queues of any QP but an XRC target, and returns the bytes pinned.
uint64_t attach_queues(QueuePair& qp, Qp& shared, const ibv_qp_init_attr_ex& init) {
    const NodeSettings& limits = settings_of(shared.node);
    qp.pd = init.comp_mask & IBV_QP_INIT_ATTR_PD ? init.pd : nullptr;
    shared.pd = as<ProtectionDomain>(qp.pd).claim;
    shared.send_cq = as<CompletionQueue>(qp.send_cq = init.send_cq).shared;
    qp.cap = init.cap;
    const uint64_t send_bytes = size_send_ring(init, limits, qp.cap);
    if (init.qp_type == IBV_QPT_XRC_SEND || init.srq) qp.cap.max_recv_wr = qp.cap.max_recv_sge = 0;
    const uint64_t pinned = whole_pages(send_bytes + size_receive_ring(limits, qp.cap));
    if (init.qp_type == IBV_QPT_XRC_SEND) return pinned;

    shared.recv_cq = as<CompletionQueue>(qp.recv_cq = init.recv_cq).shared;
    shared.shares_rq = init.srq != nullptr;
    if (shared.shares_rq) {
        require(!as<SharedReceiveQueue>(init.srq).domain, EINVAL, "an XRC SRQ cannot be attached to a QP");
        shared.rq = as<SharedReceiveQueue>(qp.srq = init.srq).shared;
    } else {
        shared.rq = ref(add(Rq{.pd = shared.pd, .depth = qp.cap.max_recv_wr, .sges = qp.cap.max_recv_sge}));
    }
    return pinned;
}

void count_as_user(QueuePair& qp, int change) {
    if (qp.domain) qp.domain->users += change;
    if (qp.pd) as<ProtectionDomain>(qp.pd).users += change;
    if (qp.srq) as<SharedReceiveQueue>(qp.srq).users += change;
    if (qp.send_cq) as<CompletionQueue>(qp.send_cq).users += change;
    if (qp.recv_cq)
        (change > 0 ? add_feeder : remove_feeder)(as<CompletionQueue>(qp.recv_cq), *qp.shared->rq);
}

void hold(QueuePair& qp, Context& device, const Qp& shared, uint64_t pinned_bytes) {
    qp.shared = ref(shared);
    qp.open(device, {.kind = Claim::qp,
                     .object = qp.shared.index,
                     .gauge = shared.holder ? &Counts::opened_qps : &Counts::qps,
                     .pinned_bytes = pinned_bytes});
    const Ref<Claim>* last = &shared.holder;
    while (*last) last = &(*last)->next_holder;
    edit(*last) = qp.claim;
    qp.context = &device.context;
    qp.qp_num = shared.number;
    qp.qp_type = shared.type;
    qp.state = shared.attr.qp_state;
    count_as_user(qp, +1);
}

}  // namespace

ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* init) {
    return create(__func__, [&] {
        Context& device = device_of(context);
        const Node& node = fabric->nodes[device.node];
        const ibv_qp_type type = init->qp_type;
        const bool xrc = type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV;
        require(type == IBV_QPT_RC || (type == IBV_QPT_UD && node.settings.ud) || (xrc && node.settings.xrc),
                EOPNOTSUPP, "the device lacks this QP type");
        if (node.counts.qps.now >= node.settings.max_qp) bury_the_dead();
        require(node.counts.qps.now < node.settings.max_qp, ENOMEM, "max_qp is reached");
        require(!strikes(device.node, settings.fail_create_qp), ENOMEM, "injected fault");

        auto qp = std::make_unique<QueuePair>();
        qp->qp_context = init->qp_context;
        qp->signal_all = init->sq_sig_all != 0;
        qp->allows_atomics = asks_for_atomics(*init);
        Qp draft{.type = type, .node = device.node};
        uint64_t pinned_bytes = 0;
        if (type == IBV_QPT_XRC_RECV) {
            qp->domain = &as<XrcDomain>(init->comp_mask & IBV_QP_INIT_ATTR_XRCD ? init->xrcd : nullptr);
            draft.domain = qp->domain->shared;
        } else {
            pinned_bytes = attach_queues(*qp, draft, *init);
        }
        const Qp& shared = add(draft);
        assign_number(shared);
        hold(*qp, device, shared, pinned_bytes);
        if (shared.rq && !shared.shares_rq) edit(shared.rq->claim) = qp->claim;
        if (type != IBV_QPT_XRC_RECV) init->cap = qp->cap;
        tally(device.node, &Counts::qps_created);
        return qp;
    });
}

ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) {
    return create(__func__, [&] {
        constexpr uint32_t needed = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
        require((attr->comp_mask & needed) == needed && attr->qp_type == IBV_QPT_XRC_RECV, EINVAL,
                "only an XRC target can be opened, by domain and number");
        auto qp = std::make_unique<QueuePair>();
        qp->domain = &as<XrcDomain>(attr->xrcd);
        if (attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) qp->qp_context = attr->qp_context;
        const Qp* target = find_qp(qp->domain->node, attr->qp_num);
        require(target && target->domain == qp->domain->shared, EINVAL, "the domain has no such target");
        hold(*qp, device_of(context), *target, 0);
        return qp;
    });
}

}  // namespace model

using namespace model;

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* init) {
    ibv_qp_init_attr_ex extended{init->qp_context, init->send_cq,       init->recv_cq,
                                 init->srq,        init->cap,           init->qp_type,
                                 init->sq_sig_all, IBV_QP_INIT_ATTR_PD, pd};
    ibv_qp* qp = create_qp_ex(pd->context, &extended);
    init->cap = extended.cap;
    return qp;
}

int ibv_destroy_qp(ibv_qp* public_qp) {
    return call(__func__, [&] {
        auto& qp = as<QueuePair>(public_qp);
        await_acknowledgements(qp);
        abandon_sends(qp);
        erase_completions(*qp.shared);
        count_as_user(qp, -1);
        qp.close();
        delete &qp;
    });
}
