#include "verbs/completion_queue.hpp"

#include <fcntl.h>
#include <sys/epoll.h>

#include "support/descriptor.hpp"

namespace weir::verbs {
namespace {

// With no lock, where the driver can leave it out.
ibv_cq* create_queue(ibv_context& context, ibv_comp_channel& channel, uint32_t entries) {
    ibv_cq_init_attr_ex attributes{.cqe = entries,
                                   .channel = &channel,
                                   .wc_flags = IBV_WC_STANDARD_FLAGS,
                                   .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                                   .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED};
    if (ibv_cq_ex* extended = ibv_create_cq_ex(&context, &attributes)) return ibv_cq_ex_to_cq(extended);
    return ibv_create_cq(&context, static_cast<int>(entries), nullptr, &channel, 0);
}

}  // namespace

CompletionQueue::CompletionQueue(const Device& device, const ThreadDomain& domain, const weir_core& core,
                                 uint32_t entries)
    : weir_watcher{take_events}, core_(core), entries_(entries) {
    ForkRegistry::instance().add([&] {
        channel_.reset(created(ibv_create_comp_channel(&device.context()), "a completion channel"));
        return channel_->fd;
    });
    fcntl(channel_->fd, F_SETFL, O_NONBLOCK);
    ibv_context& context = device.context();
    const bool is_direct =
        device.settings().direct && !device.xrcd() && mlx5::CompletionRing::is_possible(context);
    cq_.reset(created(is_direct ? mlx5::CompletionRing::create_queue(context, channel_.get(), entries)
                                : create_queue(context, *channel_, entries),
                      fmt::format("a completion queue of {} entries (WEIR_MAX_CQ_ENTRIES)", entries)));
    if (is_direct) ring_.emplace(*cq_, domain.exists());
    if (const weir_status status = core.watch(&core, channel_->fd, EPOLLIN, this); status != WEIR_OK) {
        fail(status, "the completion channel can't be watched; raise fs.epoll.max_user_watches");
    }
}

CompletionQueue::~CompletionQueue() { core_.watch(&core_, channel_->fd, 0, this); }

std::span<const ibv_wc> CompletionQueue::arm() {
    if (ring_) {
        ring_->arm();
    } else if (ibv_req_notify_cq(cq_.get(), 0) != 0) {
        deaf_ = true;
    }
    return poll();
}

int CompletionQueue::close_channel(ibv_comp_channel* channel) {
    const int descriptor = channel->fd;
    ForkRegistry::instance().remove(descriptor, false);
    const int error = ibv_destroy_comp_channel(channel);
    if (error) close(descriptor);  // libibverbs will not let go of an adapter that was taken away
    return error;
}

// Each arm() gives at most one event, and the watch is level-triggered, so one read is enough.
void CompletionQueue::take_events(weir_watcher* watcher, uint32_t /*events*/) {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    auto& self = static_cast<CompletionQueue&>(*watcher);
    if (ibv_get_cq_event(self.channel_.get(), &cq, &context) == 0) {
        if (self.ring_) self.ring_->note_event();
        return ibv_ack_cq_events(cq, 1);
    }
    if (errno == EAGAIN || errno == EINTR) return;
    // The adapter has been removed or reset, and the descriptor would stay ready for ever.
    self.core_.watch(&self.core_, self.channel_->fd, 0, watcher);
    self.deaf_ = true;
}

}  // namespace weir::verbs
