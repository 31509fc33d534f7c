// What RC and XRC links share: frames and transfers through a connected queue pair.
#pragma once

#include "support/short_frame.hpp"
#include "verbs/link.hpp"
#include "verbs/send_queue.hpp"

namespace weir::verbs {

class Connection : public Link, public SendQueue::Owner {
public:
    Connection(Endpoint& endpoint, const Path& path, uint64_t epoch, uint32_t index);

    static Connection& of(weir_link* link) { return static_cast<Connection&>(*link); }

    uint32_t index() const { return index_; }
    SendQueue& queue() const { return *queue_; }
    void probe() override;

    void* reserve(size_t length) {
        if (length <= quick_limit_ && has_spare_work()) [[likely]]
            return pool_.peek()->bytes + header_;
        return reserve_slowly(length);
    }

    void commit(size_t length) {
        Work& work = take_work();
        work.piece.length = length + header_;
        work.imm_data = peer_.index;
        if (header_) return post_labelled(work);
        queue_->post(work);
    }

    bool takes_tiny() const { return inlines_tiny_ && has_spare_work(); }
    void send_tiny(const ShortFrame& frame) {
        Work& work = take_work();
        work.piece.length = frame.size();
        work.imm_data = peer_.index;
        frame.write(work.bytes);
        queue_->post_plain(work);
    }
    weir_status transfer(ibv_wr_opcode opcode, const weir_transfer& transfer);

    // A frame that came by RC.
    void receive(const std::byte* frame, uint32_t length, uint32_t queue_pair) {
        if (queue_pair == inbound_) [[likely]]
            deliver(frame, length);
    }
    // One that came by XRC.
    virtual void receive_shared(const std::byte* /*frame*/, uint32_t /*length*/) {}

    // Requests have succeeded: unsignalled frames, which the queue frees, or any other.
    void forget_frames(uint32_t count) { works_ -= count; }
    void finish(Work& work);

    void queue_failed(const Work* culprit, ibv_wc_status status) override;

protected:
    void state_terms(Terms& terms) const override;
    void join() override;
    // Completes a request's addressing.
    virtual void label(Work& /*work*/) {}
    // Whether frames and transfers may be posted now; if not, sets about making it so.
    virtual bool ready() { return true; }
    virtual void send_probe() = 0;

    Work* take_probe();
    void discard(Work& work);

    WorkPool& pool_;
    SendQueue* queue_ = nullptr;
    bool inlines_tiny_ = false;  // and with no header; a queue that has stopped has no room
    uint32_t header_ = 0;        // bytes before each frame
    uint32_t works_ = 0;

private:
    bool flush() override;
    void yield_if_stalled(Time now);
    void* reserve_slowly(size_t length);
    Work* prepare_work(bool with_buffer);
    void post_labelled(Work& work);

    bool has_spare_work() const { return pool_.peek() && queue_->has_room() && !pool_.scarce(); }

    Work& take_work() {
        Work& work = pool_.take();
        work.link = this;
        ++works_;
        return work;
    }

    uint32_t index_;
    uint32_t buffers_ = 0;
    bool probing_ = false;
    uint64_t completions_seen_ = 0;
    Time stalled_since_ = 0;
};

}  // namespace weir::verbs
