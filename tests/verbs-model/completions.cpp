// What an adapter does to a CQ or a QP of any process: completing, flushing, failing, raising events.
#include "process.hpp"

namespace model {
namespace {

// Only wr_id, status, qp_num and vendor_err mean anything in a failed completion.
ibv_wc poisoned(const ibv_wc& wc) {
    return {.wr_id = wc.wr_id,
            .status = wc.status,
            .opcode = static_cast<ibv_wc_opcode>(0x7f),
            .byte_len = 0xdeadbeef,
            .qp_num = wc.qp_num,
            .src_qp = 0xdeadbeef};
}

void erase_from(const Cq& cq, const Qp& qp) {
    for (uint32_t left = cq.entries.size; left != 0; --left) {
        const Completion completion = cq.entries.pop();
        if (completion.qp != ref(qp)) {
            cq.entries.push(completion);
        } else {
            if (completion.rq) --edit(completion.rq->occupied);
            tally(qp.node, &Counts::completions_erased);
        }
        commit();  // out of order for now, but if this process dies its CQ goes too
    }
}

}  // namespace

void notify(Ref<Claim> about, Notice::Kind kind, ibv_event_type event) {
    if (!about) return;
    const Process& owner = *about->owner;
    owner.inbox.push({.kind = kind, .about = about, .event = event});
    if (about->owner != self && owner.inbox.size == 1) sem_post(&owner.doorbell);
}

void complete(const Cq& cq, Completion completion, bool solicited) {
    const Qp& qp = *completion.qp;
    if (!cq.overrun && cq.entries.size == cq.depth) {
        edit(cq.overrun) = true;
        tally(qp.node, &Counts::cq_overruns);
        notify(cq.claim, Notice::async_event, IBV_EVENT_CQ_ERR);
    }
    if (cq.overrun) return fail(qp, IBV_EVENT_QP_FATAL);

    const bool failed = completion.wc.status != IBV_WC_SUCCESS;
    completion.wc.qp_num = qp.number;
    if (failed) completion.wc = poisoned(completion.wc);
    cq.entries.push(completion);
    if (cq.arming == Cq::for_any || (cq.arming == Cq::for_solicited && (solicited || failed))) {
        edit(cq.arming) = Cq::unarmed;
        notify(cq.claim, Notice::completion);
    }
}

void erase_completions(const Qp& qp) {
    if (!settings_of(qp.node).erase_completions) return;
    if (qp.send_cq) erase_from(*qp.send_cq, qp);
    if (qp.recv_cq && qp.recv_cq != qp.send_cq) erase_from(*qp.recv_cq, qp);
}

uint64_t take_receive(const Rq& rq) {
    Receive entry = rq.entries.pop();
    while (!entry.last) entry = rq.entries.pop();
    if (--edit(rq.posted) < rq.limit) {
        edit(rq.limit) = 0;
        notify(rq.claim, Notice::async_event, IBV_EVENT_SRQ_LIMIT_REACHED);
    }
    return entry.wr_id;
}

void wake_stalled_sender(const Rq& rq) {
    Ref<Claim> sender{};
    while (!sender && rq.stalled_senders.size != 0) sender = rq.stalled_senders.pop().about;
    notify(sender, Notice::resume_sending);
}

void flush_receives(const Qp& qp) {
    while (qp.rq && !qp.shares_rq && qp.rq->posted != 0) {
        const ibv_wc wc{.wr_id = take_receive(*qp.rq), .status = IBV_WC_WR_FLUSH_ERR};
        complete(*qp.recv_cq, {.wc = wc, .qp = ref(qp), .rq = qp.rq});
    }
}

void fail(const Qp& qp) {
    if (qp.attr.qp_state == IBV_QPS_ERR) return;
    edit(qp.attr.qp_state) = IBV_QPS_ERR;
    flush_receives(qp);
    notify(qp.holder, Notice::resume_sending);
    if (qp.shares_rq && settings_of(qp.node).last_wqe_event)
        notify(qp.holder, Notice::async_event, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void fail(const Qp& qp, ibv_event_type event) {
    if (qp.attr.qp_state == IBV_QPS_ERR) return;
    for (Ref<Claim> holder = qp.holder; holder; holder = holder->next_holder)
        notify(holder, Notice::async_event, event);
    fail(qp);
}

}  // namespace model
