#include "verbs/send_queue.hpp"

#include <algorithm>

#include "verbs/endpoint.hpp"

namespace weir::verbs {
namespace {

// Naming the few operations that are used lets mlx5 make each request a third smaller. Not every driver takes
// that.
ibv_qp* create_pair(ibv_context& context, ibv_qp_init_attr_ex& attributes) {
    ibv_qp_init_attr_ex named = attributes;
    named.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    named.send_ops_flags =
        IBV_QP_EX_WITH_SEND_WITH_IMM | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ;
    if (ibv_qp* qp = ibv_create_qp_ex(&context, &named)) return attributes = named, qp;
    errno = EINVAL;  // bnxt_re refuses a size without setting it
    return ibv_create_qp_ex(&context, &attributes);
}

}  // namespace

void SendQueue::create(ibv_qp_type type) {
    const Device& device = endpoint_.device;
    ibv_qp_init_attr_ex attributes{};
    QpHandle qp;
    // An XRC request also names a receive queue, and must not make the ring grow.
    const uint32_t most = endpoint_.sizes.inline_bytes - (type == IBV_QPT_RC ? 0 : 16);
    // No device says how much it can send inline, so ask for less until it agrees.
    for (uint32_t wanted = most;; wanted /= 2) {
        attributes = {
            .send_cq = endpoint_.cq.get(),
            .cap = {.max_send_wr = endpoint_.sizes.depth, .max_send_sge = 1, .max_inline_data = wanted},
            .qp_type = type,
            .comp_mask = IBV_QP_INIT_ATTR_PD,
            .pd = &endpoint_.domain.pd()};
        if (type == IBV_QPT_RC) {
            attributes.qp_context = &last_receive_taken_;
            attributes.recv_cq = endpoint_.cq.get();
            attributes.srq = endpoint_.receives.get();
        }
        qp.reset(create_pair(device.context(), attributes));
        if (qp || errno != EINVAL || wanted == 0) break;
    }
    initialise(device, *created(qp.get(), "a queue pair"));
    static_assert(Sizes::most_inline <= mlx5::SendRing::most_inline);
    if (endpoint_.cq.ring()) ring_.emplace(*qp, *endpoint_.cq.ring());
    qp_ = std::move(qp);
    extended_ = attributes.send_ops_flags && !ring_ ? ibv_qp_to_qp_ex(qp_.get()) : nullptr;
    depth_ = std::min(attributes.cap.max_send_wr, 2 * endpoint_.sizes.depth);
    inline_bytes_ = std::min(attributes.cap.max_inline_data, Sizes::most_inline);
    number_ = qp_->qp_num;
    psn_ = random_psn();
    shared_ = type != IBV_QPT_RC;
    stage_ = Stage::created;
}

void SendQueue::connect(const Path& path, uint32_t remote_number, uint32_t receive_psn,
                        uint8_t remote_reads) {
    connecting_ = std::make_unique<Connecting>(endpoint_.device, endpoint_.arp_patience, *qp_, path,
                                               Pairing{remote_number, psn_, receive_psn, remote_reads});
    stage_ = Stage::connecting;
    keep_connecting(now());
}

void SendQueue::keep_connecting(Time now) {
    if (!connecting_->is_done()) return endpoint_.agenda.at(task_, connecting_->next_look(now));
    connecting_.reset();
    stage_ = Stage::connected;
    room_ = depth_;
    until_signal_ = std::min(signal_interval, room_);
}

[[gnu::noinline]] void SendQueue::post_signalled(Work& work) {
    const uint32_t interval = std::min(signal_interval, room_);
    work.send_flags |= IBV_SEND_SIGNALED;
    work.previous = works_.last();
    work.covered = interval - std::exchange(until_signal_, interval);
    works_.push_back(work);
    ++in_flight_;
    ++signals_due_;
    ++endpoint_.counts.signalled;
    ring(work);
}

void SendQueue::complete(Work& last, ibv_wc_status status) {
    if (status != IBV_WC_SUCCESS) {
        if (connected()) owner_.queue_failed(status == IBV_WC_WR_FLUSH_ERR ? nullptr : &last, status);
        return;
    }
    // Requests complete in order, and those that go unsignalled are all plain frames.
    Work& first = *works_.first();
    works_.cut_after(last);
    if (shared_) {
        for (Work* work = &first; work != &last; work = work->following()) work->link->forget_frames(1);
    } else {
        last.link->forget_frames(last.covered);
    }
    if (last.covered > 0) endpoint_.works.give_back_plain(first, *last.previous, last.covered);
    in_flight_ -= last.covered + 1;
    --signals_due_;
    ++completions_;
    last.link->finish(last);
}

void SendQueue::halt() {
    if (!exists() || halting()) return;
    room_ = 0;
    if (connected()) {
        move_to(*qp_, IBV_QPS_ERR);
        stopped_at_ = now();
        stage_ = Stage::stopping;
    } else {
        stage_ = Stage::unconnected;
        halted(now());
    }
    endpoint_.agenda.soon(task_);
}

// Destroying a queue pair erases its completions on mlx5, which would lose frames and receive buffers, and
// leaves them behind on Soft-RoCE. So the completion queue is drained both before and after.
bool SendQueue::halted(Time now) {
    const CompletionQueue& cq = endpoint_.cq;
    if (stage_ == Stage::unconnected) {
        if (connecting_ && !connecting_->give_up()) {
            endpoint_.agenda.at(task_, connecting_->next_look(now));
            return false;
        }
        connecting_.reset();
        qp_.reset();
        ring_.reset();
        stage_ = Stage::absent;
    } else if (stage_ == Stage::stopping) {
        if (!took_last_receive(now)) {
            endpoint_.agenda.at(task_, now + 200 * microsecond);
            return false;
        }
        mark_ = cq.mark();
        stage_ = Stage::draining;
    } else if (stage_ == Stage::draining && cq.passed(mark_)) {
        endpoint_.disposal.destroy(std::move(qp_));
        ring_.reset();
        mark_ = cq.mark();
        stage_ = Stage::destroyed;
    } else if (stage_ == Stage::destroyed && cq.passed(mark_)) {
        in_flight_ = signals_due_ = 0;
        stage_ = Stage::absent;
    }
    if (exists()) endpoint_.agenda.soon(task_);
    return !exists();
}

// A stopped queue pair may still hold a half-filled buffer. Some devices never say that it is back.
bool SendQueue::took_last_receive(Time now) {
    if (shared_) return true;
    Device& device = endpoint_.device;
    if (!last_receive_taken_) device.collect_events();
    return last_receive_taken_ ||
           now >= stopped_at_ + (device.reports_last_receive() ? 250 : 2) * millisecond;
}

}  // namespace weir::verbs
