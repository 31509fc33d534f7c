// The send queue. A request runs inside ibv_post_send if it can. Otherwise it waits, with all behind it,
// for a timer or for the peer to post a receive.
#include <algorithm>
#include <utility>

#include "responder.hpp"

namespace model {
namespace {

using namespace std::chrono_literals;

constexpr uint8_t endless_rnr_retry = 7;

struct HeldWrite {
    Qp sender;  // as it was
    ibv_send_wr wr;
    std::vector<char> bytes;
};

// Never destroyed, because the agent outlives static destructors.
std::vector<HeldWrite>& held_writes() {
    static auto* const held = new std::vector<HeldWrite>;
    return *held;
}

// Codes 2 to 31 alternate between 10 us * 2^n and 15 us * 2^n. Code 0 comes after 31.
Clock::duration rnr_delay(uint8_t code) {
    if (code == 1) return 10us;
    const int step = code == 0 ? 32 : code;
    return (step % 2 == 0 ? 10us : 15us) * (1 << step / 2);
}

ibv_wc_opcode completion_opcode(ibv_wr_opcode opcode) {
    switch (opcode) {
        case IBV_WR_SEND:
        case IBV_WR_SEND_WITH_IMM: return IBV_WC_SEND;
        case IBV_WR_RDMA_READ: return IBV_WC_RDMA_READ;
        case IBV_WR_ATOMIC_CMP_AND_SWP: return IBV_WC_COMP_SWAP;
        case IBV_WR_ATOMIC_FETCH_AND_ADD: return IBV_WC_FETCH_ADD;
        default: return IBV_WC_RDMA_WRITE;
    }
}

uint64_t length_of(const ibv_send_wr& wr) {
    uint64_t length = 0;
    for (int index = 0; index < wr.num_sge; ++index) length += wr.sg_list[index].length;
    return length;
}

bool gather(const Qp& qp, const ibv_send_wr& wr, Buffers& buffers) {
    for (int index = 0; index < wr.num_sge; ++index) {
        const ibv_sge& sge = wr.sg_list[index];
        if (wr.send_flags & IBV_SEND_INLINE)
            buffers.append(reinterpret_cast<void*>(sge.addr), sge.length);
        else if (!buffers.append(qp.pd, sge, fetches(wr.opcode) ? IBV_ACCESS_LOCAL_WRITE : 0))
            return false;
    }
    return true;
}

std::vector<char> copy_of(const Buffers& source) {
    std::vector<char> bytes(source.length());
    Buffers target;
    target.append(bytes.data(), bytes.size());
    target.copy_from(source);
    return bytes;
}

void note_drop(const Qp& qp, const char* why) {
    if (!why) return;
    tally(qp.node, &Counts::packets_dropped);
    if (settings.log) complain("node %d QP %#x: packet dropped: %s", qp.node, qp.number, why);
}

void stop_timer(QueuePair& qp) {
    if (qp.timer) cancel_timer(*qp.timer);
    qp.timer.reset();
}

void run_waiting(QueuePair& qp);

void wake_at(QueuePair& qp, Clock::time_point when) {
    stop_timer(qp);
    qp.timer = start_timer(when, [&qp] {
        qp.timer.reset();
        run_waiting(qp);
    });
}

// This and the functions below return whether the request is over.
bool finish(QueuePair& qp, const Request& request, ibv_wc_status status, const char* why = nullptr) {
    const ibv_send_wr& wr = request.wr;
    if (why && settings.log) complain("node %d QP %#x: send failed: %s", qp.node, qp.qp_num, why);
    qp.timeouts = qp.rnr_naks = 0;
    if (status != IBV_WC_SUCCESS || (wr.send_flags & IBV_SEND_SIGNALED)) {
        const ibv_wc wc{.wr_id = wr.wr_id,
                        .status = status,
                        .opcode = completion_opcode(wr.opcode),
                        .byte_len = fetches(wr.opcode) ? static_cast<uint32_t>(length_of(wr)) : 0};
        complete(*qp.shared->send_cq, {.wc = wc, .qp = qp.shared, .sequence = request.sequence});
    }
    if (status != IBV_WC_SUCCESS) fail(*qp.shared);
    return true;
}

bool send_datagram(QueuePair& qp, const Request& request, const Buffers& payload) {
    const Qp& sender = *qp.shared;
    const int copies = strikes(qp.node, settings.ud_loss)        ? 0
                       : strikes(qp.node, settings.ud_duplicate) ? 2
                                                                 : 1;
    if (copies == 0) note_drop(sender, "injected loss");
    for (int copy = 0; copy < copies; ++copy) {
        if (!strikes(qp.node, settings.ud_reorder)) {
            note_drop(sender, deliver_datagram(sender, request, payload));
            continue;
        }
        const auto delay = std::chrono::duration_cast<Clock::duration>(2ms * random_fraction());
        start_timer(Clock::now() + delay, [sender, request, bytes = copy_of(payload)] {
            Buffers late;
            late.append(bytes.data(), bytes.size());
            note_drop(sender, deliver_datagram(sender, request, late));
        });
    }
    return finish(qp, request, IBV_WC_SUCCESS);
}

bool await_timeout(QueuePair& qp, Request& request, const char* why) {
    const uint8_t timeout = qp.shared->attr.timeout;
    note_drop(*qp.shared, why);
    ++qp.timeouts;
    request.not_before = Clock::now() + (timeout == 0 ? 24h : 4096ns * (int64_t{1} << timeout));
    wake_at(qp, request.not_before);
    return false;
}

bool await_receive(QueuePair& qp, Request& request, const Reply& reply) {
    const uint8_t retries = qp.shared->attr.rnr_retry;
    tally(qp.node, &Counts::rnr_naks);
    qp.timeouts = 0;
    if (++qp.rnr_naks > retries && retries != endless_rnr_retry)
        return finish(qp, request, IBV_WC_RNR_RETRY_EXC_ERR, "the peer has no receive posted");
    request.not_before = Clock::now() + rnr_delay(reply.rnr_timer);
    if (retries != endless_rnr_retry) {
        wake_at(qp, request.not_before);
        return false;
    }
    // Thousands of senders retrying every few microseconds would hog the lock. So they queue for a receive,
    // and look again by themselves only now and then.
    if (qp.stalled_on != ref(*reply.empty_queue))
        reply.empty_queue->stalled_senders.push({.about = qp.claim});
    qp.stalled_on = ref(*reply.empty_queue);
    wake_at(qp, request.not_before + 1ms * (1 << std::min(qp.rnr_naks, 7U)));
    return false;
}

bool send_reliably(QueuePair& qp, Request& request, const Buffers& local) {
    const Qp& sender = *qp.shared;
    if (qp.timeouts > sender.attr.retry_cnt) return finish(qp, request, IBV_WC_RETRY_EXC_ERR, "no answer");
    if (settings_of(qp.node).hold_writes && request.wr.opcode == IBV_WR_RDMA_WRITE && local.length() > 0) {
        if (qp.timeouts == 0) {
            held_writes().push_back({sender, request.wr, copy_of(local)});
            tally(qp.node, &Counts::writes_held);
        }
        return await_timeout(qp, request, "the fabric holds the write");
    }
    // Either fault takes the request or its acknowledgement, so the sender cannot tell whether it ran.
    const bool breaks = strikes(qp.node, settings.rc_break),
               lost = breaks || strikes(qp.node, settings.rc_loss);
    const Reply reply = lost && random_fraction() < 0.5 ? Reply{} : respond(sender, request.wr, local);
    if (breaks) return finish(qp, request, IBV_WC_RETRY_EXC_ERR, "injected break");
    if (lost || reply.kind == Reply::none)
        return await_timeout(qp, request, lost ? "injected loss" : reply.why);
    if (reply.kind == Reply::not_ready) return await_receive(qp, request, reply);
    edit(sender.attr.sq_psn) =
        (sender.attr.sq_psn + packets_in(local.length(), sender.attr.path_mtu)) & psn_mask;
    return finish(qp, request, reply.status, reply.why);
}

bool attempt(QueuePair& qp, Request& request) {
    const Qp& sender = *qp.shared;
    if (sender.attr.qp_state == IBV_QPS_ERR) return finish(qp, request, IBV_WC_WR_FLUSH_ERR);
    if (request.not_before != Clock::time_point{} && Clock::now() < request.not_before) {
        wake_at(qp, request.not_before);
        return false;
    }
    Buffers local;
    if (!gather(sender, request.wr, local))
        return finish(qp, request, IBV_WC_LOC_PROT_ERR, "an lkey does not cover its buffer");
    const bool datagram = sender.type == IBV_QPT_UD;
    if (local.length() > (datagram ? settings_of(qp.node).mtu : settings_of(qp.node).max_msg_sz))
        return finish(qp, request, IBV_WC_LOC_LEN_ERR, "the message is too long for the port");
    return datagram ? send_datagram(qp, request, local) : send_reliably(qp, request, local);
}

void run_waiting(QueuePair& qp) {
    stop_timer(qp);
    while (!qp.waiting.empty() && attempt(qp, qp.waiting.front())) {
        qp.waiting.pop_front();
        commit();
    }
}

void keep_waiting(QueuePair& qp, const Request& request) {
    const ibv_send_wr& wr = request.wr;
    WaitingRequest& kept =
        qp.waiting.emplace_back(WaitingRequest{request, {wr.sg_list, wr.sg_list + wr.num_sge}});
    if (wr.send_flags & IBV_SEND_INLINE) {
        Buffers source;
        gather(*qp.shared, wr, source);
        kept.inline_bytes = copy_of(source);
        kept.sges = {
            {reinterpret_cast<uintptr_t>(kept.inline_bytes.data()), static_cast<uint32_t>(source.length())}};
    }
    kept.wr.sg_list = kept.sges.data();
    kept.wr.num_sge = static_cast<int>(kept.sges.size());
}

void check(const QueuePair& qp, const ibv_send_wr& wr) {
    const ibv_qp_state state = qp.shared->attr.qp_state;
    require(qp.send_cq && (state == IBV_QPS_RTS || state == IBV_QPS_ERR), EINVAL,
            "the QP is not ready to send");
    require(qp.posted - qp.retired < qp.cap.max_send_wr, ENOMEM, "the send queue is full");
    require(static_cast<uint32_t>(wr.num_sge) <= qp.cap.max_send_sge, ENOMEM, "too many gather entries");
    require(qp.qp_type == IBV_QPT_UD ? is_send(wr.opcode) : wr.opcode <= IBV_WR_ATOMIC_FETCH_AND_ADD, EINVAL,
            "the QP type lacks this opcode");
    if (qp.qp_type == IBV_QPT_UD)
        require(wr.wr.ud.ah && wr.wr.ud.ah->pd == qp.pd, EINVAL, "the address handle is not of the QP's PD");
    if (is_atomic(wr.opcode))
        require(qp.allows_atomics && length_of(wr) == 8, EINVAL,
                "an atomic needs 8 bytes and its send_ops flag");
    if (wr.send_flags & IBV_SEND_INLINE) {
        require(!fetches(wr.opcode), EINVAL, "only a send or a write can be inline");
        require(length_of(wr) <= qp.cap.max_inline_data, ENOMEM, "too much inline data");
    }
    if (settings.strict_cq) require_room(as<CompletionQueue>(qp.send_cq));
}

void post(QueuePair& qp, const ibv_send_wr& wr) {
    check(qp, wr);
    Request request{.wr = wr, .sequence = qp.posted + 1};
    if (qp.qp_type == IBV_QPT_UD) request.datagram_path = as<AddressHandle>(wr.wr.ud.ah).path;
    if (qp.signal_all) request.wr.send_flags |= IBV_SEND_SIGNALED;
    if (settings.delay_us != 0) request.not_before = Clock::now() + 1us * settings.delay_us;
    ++qp.posted;
    ++static_cast<CompletionQueue*>(qp.send_cq)->unretired_sends;
    tally(qp.node, &Counts::sends_posted);
    if (request.wr.send_flags & IBV_SEND_SIGNALED) tally(qp.node, &Counts::sends_signalled);
    const Total bytes = is_send(wr.opcode)   ? &Counts::bytes_sent
                        : fetches(wr.opcode) ? &Counts::bytes_read
                                             : &Counts::bytes_written;
    tally(qp.node, bytes, length_of(wr));
    if (!qp.waiting.empty() || !attempt(qp, request)) keep_waiting(qp, request);
}

}  // namespace

int post_send(ibv_qp* public_qp, ibv_send_wr* wr, ibv_send_wr** bad) {
    const int error = call(__func__, [&] {
        auto& qp = as<QueuePair>(public_qp);
        tally(qp.node, &Counts::send_calls);
        for (; wr; wr = wr->next) {
            post(qp, *wr);
            commit();
        }
    });
    if (error != 0) *bad = wr;
    return error;
}

void resume_sending(QueuePair& qp) {
    const Ref<Rq> awaited = std::exchange(qp.stalled_on, {});
    run_waiting(qp);
    // If this QP no longer wanted the receive that woke it, the next in line may.
    if (awaited && awaited->posted != 0 && qp.waiting.empty()) wake_stalled_sender(*awaited);
}

void retire_sends(QueuePair& qp, uint64_t sequence) {
    if (sequence <= qp.retired) return;
    static_cast<CompletionQueue*>(qp.send_cq)->unretired_sends -= sequence - qp.retired;
    qp.retired = sequence;
}

size_t deliver_held_writes() {
    size_t landed = 0;
    for (const HeldWrite& write : std::exchange(held_writes(), {})) {
        Buffers payload;
        payload.append(write.bytes.data(), write.bytes.size());
        landed += deliver_write(write.sender, write.wr, payload);
        commit();
    }
    return landed;
}

void forget_held_writes() { held_writes().clear(); }

void abandon_sends(QueuePair& qp) {
    stop_timer(qp);
    qp.waiting.clear();
    qp.timeouts = qp.rnr_naks = 0;
    retire_sends(qp, qp.posted);
}

}  // namespace model
