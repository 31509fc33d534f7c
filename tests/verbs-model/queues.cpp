// Completion queues and receive queues, sized and pinned as mlx5 does it.
#include <algorithm>
#include <bit>

#include "process.hpp"

namespace model {
namespace {

constexpr uint64_t cqe_bytes = 64;

void post_receive(const Rq& rq, const ibv_recv_wr& wr) {
    require(static_cast<uint32_t>(wr.num_sge) <= rq.sges, EINVAL, "too many scatter entries");
    require(rq.occupied < rq.depth, ENOMEM, "the receive queue is full");
    if (wr.num_sge == 0) rq.entries.push({.wr_id = wr.wr_id, .last = true});
    for (int index = 0; index < wr.num_sge; ++index)
        rq.entries.push({.wr_id = wr.wr_id, .sge = wr.sg_list[index], .last = index + 1 == wr.num_sge});
    ++edit(rq.posted);
    ++edit(rq.occupied);
    wake_stalled_sender(rq);
}

void post_receives(const Rq& rq, ibv_recv_wr*& wr) {
    tally(rq.claim->node, &Counts::receive_calls);
    for (; wr; wr = wr->next) {
        post_receive(rq, *wr);
        tally(rq.claim->node, &Counts::receives_posted);
        commit();
    }
}

}  // namespace

void add_feeder(CompletionQueue& cq, const Rq& rq) {
    ++cq.users;
    ++cq.feeders[&rq];
}

void remove_feeder(CompletionQueue& cq, const Rq& rq) {
    --cq.users;
    if (--cq.feeders[&rq] == 0) cq.feeders.erase(&rq);
}

// Any send may fail or be flushed, and then completes even if it is unsignalled.
void require_room(const CompletionQueue& cq) {
    uint64_t worst_case = cq.unretired_sends + 1;
    for (const auto& feeder : cq.feeders) worst_case += feeder.first->occupied;
    if (worst_case <= cq.shared->depth) return;
    complain("strict_cq: %lu completions could arrive in a CQ of %u", worst_case, cq.shared->depth);
    throw Refusal{ENOSPC, "the CQ could overrun"};
}

int poll_cq(ibv_cq* cq, int room, ibv_wc* out) {
    // An idle poller stays off the lock. A stale answer only puts the completion off to the next poll.
    const Cq& shared = *static_cast<CompletionQueue*>(cq)->shared;
    if (__atomic_load_n(&shared.entries.size, __ATOMIC_RELAXED) == 0 &&
        !__atomic_load_n(&shared.overrun, __ATOMIC_RELAXED))
        return 0;

    int polled = 0;
    const int error = call(__func__, [&] {
        as<CompletionQueue>(cq);
        require(shared.entries.size != 0 || !shared.overrun, EIO, "the CQ has overrun");
        while (polled < room && shared.entries.size != 0) {
            const bool orphaned = shared.entries.front().through_xrc && !shared.entries.front().rq;
            if (orphaned && polled != 0) break;
            const Completion completion = shared.entries.pop();
            if (completion.rq) --edit(completion.rq->occupied);
            if (completion.sequence != 0 && completion.qp)
                retire_sends(static_cast<QueuePair&>(*completion.qp->holder->handle), completion.sequence);
            commit();
            require(!orphaned, EIO, "the CQ holds a completion of a destroyed XRC SRQ");
            out[polled++] = completion.wc;
        }
    });
    return error != 0 ? -error : polled;
}

int post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    const int error = call(__func__, [&] {
        const Qp& shared = *as<QueuePair>(qp).shared;
        require(shared.rq && !shared.shares_rq, EINVAL, "the QP has no receive queue");
        require(shared.attr.qp_state != IBV_QPS_RESET, EINVAL, "the QP is in RESET");
        post_receives(*shared.rq, wr);
        if (shared.attr.qp_state == IBV_QPS_ERR) flush_receives(shared);
    });
    if (error != 0) *bad = wr;
    return error;
}

int post_srq_recv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad) {
    const int error = call(__func__, [&] { post_receives(*as<SharedReceiveQueue>(srq).shared, wr); });
    if (error != 0) *bad = wr;
    return error;
}

ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* init) {
    return create(__func__, [&] {
        Context& device = device_of(context);
        const uint32_t most = settings_of(device.node).max_srq_wr;
        const ibv_srq_type type = init->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? init->srq_type : IBV_SRQT_BASIC;
        require(settings_of(device.node).srq, EOPNOTSUPP, "the device has no SRQs");
        require(type == IBV_SRQT_BASIC || type == IBV_SRQT_XRC, EOPNOTSUPP, "unknown SRQ type");
        require(init->attr.max_wr != 0 && init->attr.max_wr <= most, EINVAL, "max_wr is out of range");
        require(init->attr.max_sge <= max_sges, EINVAL, "max_sge is too large");
        require(!strikes(device.node, settings.fail_create_srq), ENOMEM, "injected fault");
        auto& pd = as<ProtectionDomain>(init->comp_mask & IBV_SRQ_INIT_ATTR_PD ? init->pd : nullptr);

        auto srq = std::make_unique<SharedReceiveQueue>();
        const uint32_t slots = std::bit_ceil(init->attr.max_wr + 1), sges = std::max(init->attr.max_sge, 1U);
        Rq rq{.pd = pd.claim, .depth = std::min(slots - 1, most), .sges = sges};
        if (type == IBV_SRQT_XRC) {
            srq->domain = &as<XrcDomain>(init->comp_mask & IBV_SRQ_INIT_ATTR_XRCD ? init->xrcd : nullptr);
            srq->cq = &as<CompletionQueue>(init->comp_mask & IBV_SRQ_INIT_ATTR_CQ ? init->cq : nullptr);
            rq.domain = srq->domain->shared;
            rq.cq = srq->cq->shared;
        }
        srq->shared = ref(add(rq));
        srq->open(device, {.kind = Claim::srq,
                           .object = srq->shared.index,
                           .gauge = &Counts::srqs,
                           .pinned_bytes = whole_pages(slots * std::bit_ceil((sges + 1) * sizeof(ibv_sge)))});
        edit(srq->shared->claim) = srq->claim;
        static_cast<ibv_srq&>(*srq) = {.context = context, .srq_context = init->srq_context, .pd = &pd};
        ++pd.users;
        if (srq->domain) {
            ++srq->domain->users;
            add_feeder(*srq->cq, *srq->shared);
        }
        init->attr.max_wr = rq.depth;
        init->attr.max_sge = rq.sges;
        return srq;
    });
}

int get_srq_num(ibv_srq* srq, uint32_t* number) {
    return call(__func__, [&] {
        require(as<SharedReceiveQueue>(srq).domain, EOPNOTSUPP, "only an XRC SRQ has a number");
        *number = as<SharedReceiveQueue>(srq).shared.index;
    });
}

}  // namespace model

using namespace model;

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                      int vector) {
    return create(__func__, [&] {
        Context& device = device_of(context);
        const uint32_t most = settings_of(device.node).max_cqe;
        require(entries > 0 && static_cast<uint32_t>(entries) <= most, EINVAL, "the depth is out of range");
        require(vector >= 0 && vector < context->num_comp_vectors, EINVAL, "no such completion vector");
        require(!strikes(device.node, settings.fail_create_cq), ENOMEM, "injected fault");

        auto cq = std::make_unique<CompletionQueue>();
        const uint32_t slots = std::bit_ceil(entries + 1U), depth = std::min(slots - 1, most);
        cq->shared = ref(add(Cq{.depth = depth}));
        cq->open(device, {.kind = Claim::cq,
                          .object = cq->shared.index,
                          .gauge = &Counts::cqs,
                          .pinned_bytes = whole_pages(slots * cqe_bytes),
                          .cq_entries = depth});
        edit(cq->shared->claim) = cq->claim;
        static_cast<ibv_cq&>(*cq) = {
            .context = context, .channel = channel, .cq_context = cq_context, .cqe = static_cast<int>(depth)};
        if (channel) ++as<Channel>(channel).users;
        return cq;
    });
}

int ibv_destroy_cq(ibv_cq* public_cq) {
    return call(__func__, [&] {
        auto& cq = as<CompletionQueue>(public_cq);
        if (cq.users == 0) await_acknowledgements(cq);
        cq.close();
        if (auto* channel = static_cast<Channel*>(cq.channel)) {
            channel->events.forget(cq);
            --channel->users;
        }
        delete &cq;
    });
}

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* init) {
    ibv_srq_init_attr_ex extended{
        .srq_context = init->srq_context, .attr = init->attr, .comp_mask = IBV_SRQ_INIT_ATTR_PD, .pd = pd};
    ibv_srq* srq = create_srq_ex(pd->context, &extended);
    init->attr = extended.attr;
    return srq;
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
    return call(__func__, [&] {
        const Rq& rq = *as<SharedReceiveQueue>(srq).shared;
        require((mask & ~IBV_SRQ_LIMIT) == 0, EINVAL, "an SRQ cannot be resized");
        if (mask == 0) return;
        require(attr->srq_limit <= rq.depth, EINVAL, "the limit exceeds the depth");
        edit(rq.limit) = attr->srq_limit;
    });
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* attr) {
    return call(__func__, [&] {
        const Rq& rq = *as<SharedReceiveQueue>(srq).shared;
        *attr = {rq.depth, rq.sges, rq.limit};
    });
}

int ibv_destroy_srq(ibv_srq* public_srq) {
    return call(__func__, [&] {
        auto& srq = as<SharedReceiveQueue>(public_srq);
        if (srq.users == 0) await_acknowledgements(srq);
        srq.close();
        --as<ProtectionDomain>(srq.pd).users;
        if (srq.domain) {
            --srq.domain->users;
            remove_feeder(*srq.cq, *srq.shared);
        }
        delete &srq;
    });
}
