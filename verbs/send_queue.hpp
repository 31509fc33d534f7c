// A queue pair that sends, RC or XRC: its requests in flight, their signalling, and its safe end.
#pragma once

#include <atomic>

#include "verbs/agenda.hpp"
#include "verbs/mlx5/send_ring.hpp"
#include "verbs/queue_pair.hpp"
#include "verbs/work.hpp"

namespace weir::verbs {

class Endpoint;

// Each request goes to the device at once: a caller that has just sent may not call again for a long time.
class SendQueue {
public:
    class Owner {
    public:
        // `culprit` is the request that failed, if that is known.
        virtual void queue_failed(const Work* culprit, ibv_wc_status status) = 0;

    protected:
        ~Owner() = default;
    };

    // `task` is the owner's.
    SendQueue(Endpoint& endpoint, Owner& owner, Task& task)
        : endpoint_(endpoint), owner_(owner), task_(task) {}

    void create(ibv_qp_type type);
    // Each fails if the queue pair cannot be connected. While connecting(), call keep_connecting() from the
    // owner's advance().
    void connect(const Path& path, uint32_t remote_number, uint32_t receive_psn, uint8_t remote_reads);
    void keep_connecting(Time now);
    bool connecting() const { return stage_ == Stage::connecting; }
    bool exists() const { return stage_ != Stage::absent; }
    bool connected() const { return stage_ == Stage::connected; }
    uint32_t number() const { return number_; }
    uint32_t psn() const { return psn_; }
    uint32_t inline_bytes() const { return inline_bytes_; }

    bool has_room() const { return in_flight_ < room_; }
    bool idle() const { return in_flight_ == 0; }
    uint32_t signals_due() const { return signals_due_; }
    uint64_t completions() const { return completions_; }

    void post(Work& work) { work.signalled() ? post_signalled(work) : post_plain(work); }
    [[gnu::always_inline]] void post_plain(Work& work) {
        if (until_signal_ <= 1) [[unlikely]]
            return post_signalled(work);
        --until_signal_;
        works_.push_back(work);
        ++in_flight_;
        ring_for_frame(work);
    }

    void complete(Work& last, ibv_wc_status status);

    // Stops the queue pair. Call halted() from the owner's advance() until it is true: then the device is
    // done with every request and no completion is left, and unfinished() gives the requests in order.
    void halt();
    bool halting() const { return stage_ > Stage::connected; }
    bool awaits_helper() const { return stage_ == Stage::unconnected; }  // destroying it now would block
    bool halted(Time now);
    Work* unfinished() { return works_.pop_front(); }

private:
    enum class Stage { absent, created, connecting, connected, unconnected, stopping, draining, destroyed };
    static constexpr uint32_t signal_interval = 16;

    void post_signalled(Work& work);
    bool took_last_receive(Time now);

    void ring(Work& work) {
        if (ring_) return ring_->post(work);
        if (ibv_post_send(qp_.get(), &work, &refused_) != 0) [[unlikely]]
            owner_.queue_failed(nullptr, IBV_WC_GENERAL_ERR);
    }

    // An inline one, unsignalled, about which there is less to find out.
    [[gnu::always_inline]] void ring_for_frame(Work& work) {
        if (ring_ && work.piece.length <= mlx5::SendRing::in_one_block)
            return ring_->post_short(work.wr_id, work.imm_data, work.bytes, work.piece.length);
        if (!extended_) return ring(work);
        ibv_qp_ex* qp = extended_;
        ibv_wr_start(qp);
        qp->wr_id = work.wr_id;
        qp->wr_flags = IBV_SEND_INLINE;  // Soft-RoCE does not gather that from the call below
        ibv_wr_send_imm(qp, work.imm_data);
        if (shared_) ibv_wr_set_xrc_srqn(qp, work.qp_type.xrc.remote_srqn);
        ibv_wr_set_inline_data(qp, work.bytes, work.piece.length);
        if (ibv_wr_complete(qp) != 0) [[unlikely]]
            owner_.queue_failed(nullptr, IBV_WC_GENERAL_ERR);
    }

    Endpoint& endpoint_;
    Owner& owner_;
    Task& task_;
    std::atomic<bool> last_receive_taken_ = false;
    std::optional<mlx5::SendRing> ring_;  // outlasts the queue pair
    QpHandle qp_;
    std::unique_ptr<Connecting> connecting_;
    ibv_qp_ex* extended_ = nullptr;  // the same, where it takes the ibv_wr calls and has no ring
    WorkList works_;
    ibv_send_wr* refused_ = nullptr;
    uint32_t in_flight_ = 0;
    uint32_t depth_ = 0;
    uint32_t room_ = 0;  // the depth, while connected
    uint32_t until_signal_ = 0;
    uint32_t signals_due_ = 0;
    uint32_t inline_bytes_ = 0;
    uint32_t number_ = 0;
    uint32_t psn_ = 0;
    bool shared_ = false;  // by several links
    Stage stage_ = Stage::absent;
    uint64_t completions_ = 0;
    uint64_t mark_ = 0;
    Time stopped_at_ = 0;
};

}  // namespace weir::verbs
