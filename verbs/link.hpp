// What RC and XRC links share: the handshake, frames and transfers, and the way to closed().
#pragma once

#include <string>

#include "support/short_frame.hpp"
#include "verbs/backoff.hpp"
#include "verbs/datagram.hpp"
#include "verbs/pacer.hpp"
#include "verbs/send_queue.hpp"

namespace weir::verbs {

class Link : public weir_link, public SendQueue::Owner, public Asker {
public:
    Link(Endpoint& endpoint, const Path& path, uint64_t epoch, uint32_t index);

    static Link& of(weir_link* link) { return static_cast<Link&>(*link); }

    uint64_t epoch() const { return epoch_; }
    uint32_t index() const { return index_; }
    const Path& path() const { return path_; }
    SendQueue& queue() const { return *queue_; }
    bool requested() const { return phase_ == Phase::requested; }
    bool carrying() const { return phase_ == Phase::open || phase_ == Phase::draining; }
    bool known_to_peer() const { return !peer_closed_; }

    void dial(const weir_dial& dial, weir_owner* owner);
    void note_request(const Terms& terms);
    void accept(weir_owner* owner, const void* reply, size_t length);
    void refuse(const void* reply, size_t length);
    void close(bool graceful);
    void probe();
    virtual void hear(const Datagram& datagram);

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

    template <typename... Args>
    void fail(weir_status status, fmt::format_string<Args...> cause, const Args&... args) {
        record_failure(status, format_text(cause), fmt::make_format_args(args...));
    }

protected:
    // A link that ends always passes through `halting`. It then waits in `ended` for the core's close().
    enum class Phase { requested, dialling, open, draining, halting, ended };

    // Takes the queue pairs that the link needs, or fails and takes nothing.
    virtual void acquire(bool dialling) = 0;
    virtual void state_terms(Terms& terms) const = 0;
    virtual void join() = 0;  // peer_ is known
    virtual void end_dial() = 0;
    // Completes a request's addressing.
    virtual void label(Work& /*work*/) {}
    // Whether frames and transfers may be posted now; if not, sets about making it so.
    virtual bool ready() { return true; }
    virtual void send_probe() = 0;
    virtual void tend(Time /*now*/) {}
    virtual void halt() = 0;
    virtual bool halted(Time now) = 0;

    bool ask(Time now) override;
    void ask_when_due(Time now);
    void send(Message message, const Binding& binding = {});
    Work* take_probe();
    void discard(Work& work);

    void deliver(const std::byte* frame, size_t length) {
        if (length - 1 >= max_frame) [[unlikely]]
            return reject_frame(length);
        heard_ = true;
        core_.received(owner_, frame, length, 0);
    }

    Endpoint& endpoint_;
    const weir_core& core_;
    WorkPool& pool_;
    weir_owner* owner_ = nullptr;
    SendQueue* queue_ = nullptr;
    size_t quick_limit_ = 0;     // frames up to this go inline with no more ado
    bool inlines_tiny_ = false;  // and with no header; a queue that has stopped has no room
    uint32_t header_ = 0;        // bytes before each frame
    uint32_t inbound_ = 0;       // nonzero while frames are wanted; for RC, the queue pair
    uint32_t works_ = 0;
    Terms peer_{};
    Backoff backoff_;        // of its question: the request, and later XRC's
    Time deadline_ = never;  // of the present phase
    Phase phase_ = Phase::requested;
    bool heard_ = false;        // a frame has come, so the peer's end is ready
    bool closing_ = false;      // the core has called close()
    bool drained_ = false;      // a graceful close has delivered everything
    bool peer_closed_ = false;  // or never opened

private:
    void advance(Time now) noexcept override;
    void keep_dialler_waiting(Time now);
    void keep_dialling(Time now);
    void keep_draining(Time now);
    void yield_if_stalled(Time now);
    void conclude();
    void hear_answer(const Datagram& datagram);
    void write_greeting(Message message, const void* greeting, size_t length);
    void open();
    void record_failure(weir_status status, fmt::string_view cause, fmt::format_args args);
    void stop();
    void* reserve_slowly(size_t length);
    Work* prepare_work(bool with_buffer);
    void post_labelled(Work& work);
    void reject_frame(size_t length);

    bool has_spare_work() const { return pool_.peek() && queue_->has_room() && !pool_.scarce(); }

    Work& take_work() {
        Work& work = pool_.take();
        work.link = this;
        ++works_;
        return work;
    }

    Path path_;
    uint64_t epoch_;
    uint32_t index_;
    uint32_t buffers_ = 0;
    bool probing_ = false;
    uint64_t completions_seen_ = 0;
    Time stalled_since_ = 0;
    Time first_asked_ = 0;
    Time patience_ = 0;
    weir_status failure_ = WEIR_OK;
    std::string cause_;
    Datagram greeting_;  // kept for repeating
};

struct Registration : weir_registration {
    MrHandle region;
};

}  // namespace weir::verbs
