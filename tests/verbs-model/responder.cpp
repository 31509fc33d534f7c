#include "responder.hpp"

#include <algorithm>

namespace model {
namespace {

constexpr Reply success{Reply::acknowledged};

Reply silence(const char* why) { return {.kind = Reply::none, .why = why}; }

Reply after_copy(bool copied) { return copied ? success : silence("the peer has died"); }

bool is_receiving(const Qp* qp) {
    return qp && (qp->attr.qp_state == IBV_QPS_RTR || qp->attr.qp_state == IBV_QPS_RTS);
}

// One request at the QP that it reached.
class Responder {
public:
    Responder(const Qp& qp, const ibv_send_wr& wr, const Buffers& local) : qp_(qp), wr_(wr), local_(local) {}

    Reply execute(const Qp& sender, bool duplicate) {
        if (duplicate && !fetches(wr_.opcode)) return success;
        if (qp_.type == IBV_QPT_XRC_RECV && !choose_xrc_srq())
            return reject(IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_ACCESS_ERR, "the domain has no such SRQ");
        const ibv_mtu mtu = sender.attr.path_mtu;
        if (mtu != qp_.attr.path_mtu && local_.length() > bytes_in(std::min(mtu, qp_.attr.path_mtu)))
            return invalid("the two QPs differ in path_mtu");
        if (fetches(wr_.opcode) && std::max<int>(sender.attr.max_rd_atomic, 1) > qp_.attr.max_dest_rd_atomic)
            return invalid("max_rd_atomic exceeds the peer's max_dest_rd_atomic");
        const bool takes_receive = is_send(wr_.opcode) || wr_.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
        if (takes_receive && rq_->posted == 0)
            return {.kind = Reply::not_ready, .empty_queue = rq_, .rnr_timer = qp_.attr.min_rnr_timer};
        if (is_send(wr_.opcode)) return receive({.opcode = IBV_WC_RECV, .slid = lid_of(sender.node)});
        return is_atomic(wr_.opcode) ? atomic(duplicate) : read_or_write();
    }

    Reply receive(ibv_wc wc) {
        Buffers target;
        bool permitted = true;
        for (const Receive* entry = &rq_->entries.front();; entry = &pool<Receive>().slots[entry->next]) {
            permitted &= target.append(rq_->pd, entry->sge, IBV_ACCESS_LOCAL_WRITE);
            if (entry->last) break;
        }
        if (!permitted)
            return spoil_receive(IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR, "the receive has a bad key");
        if (target.length() < local_.length())
            return spoil_receive(IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR, "the receive is too short");
        if (!target.copy_from(local_)) return after_copy(false);
        complete_receive(wc);
        return success;
    }

private:
    bool choose_xrc_srq() {
        rq_ = pool<Rq>().at(wr_.qp_type.xrc.remote_srqn);
        if (!rq_ || rq_->domain != qp_.domain || !survives(*rq_->claim->owner)) return false;
        pd_ = rq_->pd;
        cq_ = rq_->cq;
        return true;
    }

    Reply read_or_write() {
        const bool read = wr_.opcode == IBV_WR_RDMA_READ;
        const uint32_t access = read ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
        if (!(qp_.attr.qp_access_flags & access))
            return invalid("the peer's QP does not allow the operation");
        Buffers remote;
        const ibv_sge range{wr_.wr.rdma.remote_addr, static_cast<uint32_t>(local_.length()),
                            wr_.wr.rdma.rkey};
        if (!remote.append(pd_, range, access)) return forbidden();
        const bool copied = read ? local_.copy_from(remote) : remote.copy_from(local_);
        if (copied && wr_.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
            complete_receive({.opcode = IBV_WC_RECV_RDMA_WITH_IMM});
        return after_copy(copied);
    }

    // A load and a store: atomic among adapters, which share the lock, but not against a CPU.
    Reply atomic(bool duplicate) {
        const auto& request = wr_.wr.atomic;
        if (!(qp_.attr.qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC) || request.remote_addr % 8 != 0)
            return invalid("the atomic is misaligned, or the peer's QP does not allow it");
        Buffers remote, scratch;
        if (!remote.append(pd_, {request.remote_addr, 8, request.rkey}, IBV_ACCESS_REMOTE_ATOMIC))
            return forbidden();
        uint64_t value = 0;
        scratch.append(&value, sizeof value);
        if (!duplicate) {
            if (!scratch.copy_from(remote)) return after_copy(false);
            edit(qp_.last_atomic_result) = value;
            const bool adds = wr_.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD,
                       stores = adds || value == request.compare_add;
            value = adds ? value + request.compare_add : request.swap;
            if (stores && !remote.copy_from(scratch)) return after_copy(false);
        }
        value = qp_.last_atomic_result;
        return after_copy(local_.copy_from(scratch));
    }

    void complete_receive(ibv_wc wc) {
        wc.wr_id = take_receive(*rq_);
        wc.byte_len = local_.length();
        if (wr_.opcode != IBV_WR_SEND) {
            wc.wc_flags |= IBV_WC_WITH_IMM;
            wc.imm_data = wr_.imm_data;
        }
        complete(*cq_,
                 {.wc = wc, .qp = ref(qp_), .rq = ref(*rq_), .through_xrc = qp_.type == IBV_QPT_XRC_RECV},
                 wr_.send_flags & IBV_SEND_SOLICITED);
    }

    Reply spoil_receive(ibv_wc_status here, ibv_wc_status at_sender, const char* why) {
        complete_receive({.status = here});
        fail(qp_);
        return {Reply::acknowledged, at_sender, why};
    }

    Reply reject(ibv_wc_status status, ibv_event_type event, const char* why) {
        fail(qp_, event);
        return {Reply::acknowledged, status, why};
    }

    Reply invalid(const char* why) { return reject(IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR, why); }

    Reply forbidden() {
        return reject(IBV_WC_REM_ACCESS_ERR, IBV_EVENT_QP_ACCESS_ERR, "the rkey does not cover the access");
    }

    const Qp& qp_;
    const ibv_send_wr& wr_;
    const Buffers& local_;
    const Rq* rq_ = qp_.rq.get();
    Ref<Claim> pd_ = qp_.pd;
    Ref<Cq> cq_ = qp_.recv_cq;
};

// `served` is the QP that took the request, if any did.
Reply arrive(const Qp& sender, const ibv_send_wr& wr, const Buffers& local, const Qp*& served,
             bool& duplicate) {
    const Qp* qp = find_qp(sender.path.to, sender.attr.dest_qp_num);
    if (!is_receiving(qp) || qp->type != (sender.type == IBV_QPT_RC ? IBV_QPT_RC : IBV_QPT_XRC_RECV))
        return silence("the peer's QP is absent or not receiving");
    if (!are_opposite(sender.path, qp->path)) return silence("the peer's QP is connected to another address");
    if (!share_partition(sender, *qp)) return silence("the pkeys do not match");

    // A request does not name its QP, so whoever has the right PSN is served. An old PSN is acknowledged.
    const uint32_t lead = (sender.attr.sq_psn - qp->attr.rq_psn) & psn_mask;
    duplicate = lead > psn_mask / 2;
    if (lead != 0 && !duplicate) return silence("the PSN is ahead of the peer's");
    served = qp;
    const Reply reply = Responder(*qp, wr, local).execute(sender, duplicate);
    if (reply.kind == Reply::acknowledged && !duplicate)
        edit(qp->attr.rq_psn) =
            (qp->attr.rq_psn + packets_in(local.length(), sender.attr.path_mtu)) & psn_mask;
    return reply;
}

}  // namespace

Reply respond(const Qp& sender, const ibv_send_wr& wr, const Buffers& local) {
    const uint64_t packet_bytes = std::min<uint64_t>(local.length(), bytes_in(sender.attr.path_mtu));
    if (const char* why = obstacle(sender.path, fetches(wr.opcode) ? 0 : packet_bytes)) return silence(why);
    const Qp* qp = nullptr;
    bool duplicate = false;
    const Reply reply = arrive(sender, wr, local, qp, duplicate);
    if (!qp) return reply;
    if (qp->attr.dest_qp_num != sender.number) return silence("the peer's QP answers to another QP");
    if (const char* why = obstacle(qp->path, fetches(wr.opcode) ? packet_bytes : 0)) return silence(why);
    return reply;
}

bool deliver_write(const Qp& sender, const ibv_send_wr& wr, const Buffers& payload) {
    const Qp* qp = nullptr;
    bool duplicate = false;
    const Reply reply = arrive(sender, wr, payload, qp, duplicate);
    return reply.kind == Reply::acknowledged && reply.status == IBV_WC_SUCCESS && !duplicate;
}

const char* deliver_datagram(const Qp& sender, const Request& request, const Buffers& payload) {
    const Path& path = request.datagram_path;
    if (const char* why = obstacle(path, payload.length())) return why;
    const Qp* qp = find_qp(path.to, request.wr.wr.ud.remote_qpn);
    if (!is_receiving(qp) || qp->type != IBV_QPT_UD) return "the peer's QP is absent or not receiving";
    if (!share_partition(sender, *qp)) return "the pkeys do not match";
    const uint32_t qkey = request.wr.wr.ud.remote_qkey;
    if ((qkey >> 31 ? sender.attr.qkey : qkey) != qp->attr.qkey) return "the qkeys do not match";
    if (qp->rq->posted == 0) return "no receive is posted";

    const ibv_grh header = routing_header(path, payload.length());
    Buffers packet;
    packet.append(&header, sizeof header);
    packet.append(payload);
    const ibv_wc wc{.opcode = IBV_WC_RECV,
                    .src_qp = sender.number,
                    .wc_flags = path.attr.is_global ? unsigned{IBV_WC_GRH} : 0,
                    .slid = lid_of(sender.node),
                    .sl = path.attr.sl};
    return Responder(*qp, request.wr, packet).receive(wc).why;
}

}  // namespace model
