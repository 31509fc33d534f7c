// Completion channels and asynchronous events.
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "process.hpp"

namespace model {

EventQueue::EventQueue() : descriptor_(eventfd(0, EFD_CLOEXEC)) {
    require(descriptor_ >= 0, errno, "no descriptor is left");
}

EventQueue::~EventQueue() { close(descriptor_); }

void EventQueue::push(Event event) {
    events_.push_back(event);
    ++event.source->queued_events;
    eventfd_write(descriptor_, 1);
}

void EventQueue::forget(Handle& source) {
    if (source.queued_events == 0) return;
    const size_t removed = events_.remove_if([&](const Event& event) { return event.source == &source; });
    source.queued_events -= removed;
    if (removed != 0) silence_if_empty();
}

std::optional<EventQueue::Event> EventQueue::take() {
    for (;;) {
        if (const Locked locked; !events_.empty()) {
            const Event event = events_.front();
            events_.pop_front();
            --event.source->queued_events;
            ++event.source->unacknowledged_events;
            silence_if_empty();
            return event;
        }
        const bool blocking = (fcntl(descriptor_, F_GETFL) & O_NONBLOCK) == 0;
        pollfd readable{descriptor_, POLLIN};
        errno = EAGAIN;
        if (!blocking || poll(&readable, 1, -1) < 0) return {};
    }
}

void EventQueue::silence_if_empty() {
    eventfd_t ignored = 0;
    if (events_.empty()) eventfd_read(descriptor_, &ignored);
}

// Called with the lock held, which it lets go of while it waits.
void await_acknowledgements(const Handle& handle) {
    for (int waited_ms = 0; handle.unacknowledged_events != 0; ++waited_ms) {
        if (waited_ms == 2000) complain("destroying an object waits for its events to be acknowledged");
        unlock_fabric();
        usleep(1000);
        lock_fabric();
    }
}

int req_notify_cq(ibv_cq* cq, int solicited_only) {
    return call(__func__, [&] {
        const Cq& shared = *as<CompletionQueue>(cq).shared;
        if (shared.arming != Cq::for_any)
            edit(shared.arming) = solicited_only ? Cq::for_solicited : Cq::for_any;
    });
}

}  // namespace model

using namespace model;

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    return create(__func__, [&] {
        auto channel = std::make_unique<Channel>();
        channel->context = context;
        channel->fd = channel->events.descriptor();
        channel->open(device_of(context), {.gauge = &Counts::channels});
        return channel;
    });
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    return call(__func__, [&] {
        as<Channel>(channel).close();
        delete static_cast<Channel*>(channel);
    });
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
    const auto event = static_cast<Channel*>(channel)->events.take();
    if (!event) return -1;
    *cq = static_cast<CompletionQueue*>(event->source);
    *cq_context = (*cq)->cq_context;
    return 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned int count) {
    call(__func__, [&] { as<CompletionQueue>(cq).unacknowledged_events -= count; });
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* out) {
    const auto event = static_cast<Context*>(verbs_get_ctx(context))->events.take();
    if (!event) return -1;
    *out = {.event_type = event->type};
    const Locked locked;
    switch (event->source->claim->kind) {
        case Claim::cq: out->element.cq = static_cast<CompletionQueue*>(event->source); break;
        case Claim::srq: out->element.srq = static_cast<SharedReceiveQueue*>(event->source); break;
        case Claim::qp: out->element.qp = static_cast<QueuePair*>(event->source); break;
        default: out->element.port_num = 1;
    }
    return 0;
}

void ibv_ack_async_event(ibv_async_event* event) {
    call(__func__, [&] {
        switch (event->event_type) {
            case IBV_EVENT_CQ_ERR: --as<CompletionQueue>(event->element.cq).unacknowledged_events; break;
            case IBV_EVENT_SRQ_LIMIT_REACHED:
                --as<SharedReceiveQueue>(event->element.srq).unacknowledged_events;
                break;
            case IBV_EVENT_QP_FATAL:
            case IBV_EVENT_QP_REQ_ERR:
            case IBV_EVENT_QP_ACCESS_ERR:
            case IBV_EVENT_QP_LAST_WQE_REACHED:
                --as<QueuePair>(event->element.qp).unacknowledged_events;
                break;
            default: break;
        }
    });
}
