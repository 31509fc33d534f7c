// Tagged and untagged messages. Untagged ones are tag 0 of weir's second queue.
#include "endpoint.hpp"
#include "info.hpp"

namespace weir::ofi {
namespace {

// Each form of a call is one of these two, inlined with its constants.
struct Buffer {
    const void* start;
    size_t length;
};
struct Segments {
    const iovec* first;
    size_t count;
};

constexpr uint64_t send_flags = transmit_flags | FI_REMOTE_CQ_DATA | FI_MORE;
// Completion levels mean nothing to a receive into host memory, but may be named.
constexpr uint64_t any_receive_flags = FI_COMPLETION | FI_MORE | completion_levels;

constexpr uint32_t queue_of(uint64_t interface) { return interface == FI_MSG ? WEIR_UNTAGGED : 0; }

template <uint64_t interface, typename Payload>
[[gnu::always_inline]] inline ssize_t post_send(Endpoint& self, Payload payload, weir_peer peer, uint64_t tag,
                                                uint64_t data, void* context, uint64_t flags) {
    weir_options options = self.transmit_options(interface | FI_SEND, flags);
    options.flags |= WEIR_NO_CANCEL | queue_of(interface) | (flags & FI_REMOTE_CQ_DATA ? WEIR_WITH_DATA : 0);
    options.data = data;
    if constexpr (std::is_same_v<Payload, Buffer>) {
        return self.posted(
            weir_send(self.worker(), peer, tag, payload.start, payload.length, context, &options));
    } else {
        return self.posted(
            weir_sendv(self.worker(), peer, tag, payload.first, payload.count, context, &options));
    }
}

template <uint64_t interface, typename Payload>
[[gnu::noinline]] ssize_t send_guarded(Endpoint& self, Payload payload, fi_addr_t destination, uint64_t tag,
                                       uint64_t data, void* context, uint64_t flags) {
    const auto guard = self.guard();
    weir_peer peer = 0;
    if (const int error = self.find_destination(destination, peer)) return error;
    return post_send<interface>(self, payload, peer, tag, data, context, flags);
}

template <uint64_t interface, typename Payload>
[[gnu::always_inline]] inline ssize_t send(fid_ep* endpoint, Payload payload, fi_addr_t destination,
                                           uint64_t tag, uint64_t data, void* context, uint64_t flags) {
    Endpoint& self = Endpoint::of(endpoint);
    const weir_peer peer = self.domain().needs_no_guard() ? self.known_peer(destination) : 0;
    if (peer == 0) [[unlikely]]
        return send_guarded<interface>(self, payload, destination, tag, data, context, flags);
    return post_send<interface>(self, payload, peer, tag, data, context, flags);
}

template <uint64_t interface>
ssize_t send_segments(fid_ep* endpoint, Segments segments, fi_addr_t destination, uint64_t tag, uint64_t data,
                      void* context, uint64_t flags) {
    if (segments.count != 1)
        return send<interface>(endpoint, segments, destination, tag, data, context, flags);
    const Buffer buffer = {segments.first->iov_base, segments.first->iov_len};
    return send<interface>(endpoint, buffer, destination, tag, data, context, flags);
}

template <uint64_t interface, typename Payload>
[[gnu::always_inline]] inline ssize_t post_receive(Endpoint& self, Payload payload, weir_peer peer,
                                                   uint64_t tag, uint64_t ignore, void* context,
                                                   uint64_t flags) {
    weir_options options = self.receive_options(interface | FI_RECV, flags);
    options.flags |= queue_of(interface);
    options.ignore = ignore;
    const bool multiple = interface == FI_MSG && (flags & FI_MULTI_RECV);
    if constexpr (std::is_same_v<Payload, Buffer>) {
        if (multiple) {
            options.flags |= WEIR_MULTIPLE;
            options.label |= FI_MULTI_RECV;
            options.min_space = self.min_multi_receive;
        }
        void* start = const_cast<void*>(payload.start);
        return self.posted(weir_receive(self.worker(), peer, tag, start, payload.length, context, &options));
    } else {
        if (multiple) return refuse(FI_EINVAL, "a buffer for FI_MULTI_RECV has one segment");
        return self.posted(
            weir_receivev(self.worker(), peer, tag, payload.first, payload.count, context, &options));
    }
}

template <uint64_t interface, typename Payload>
[[gnu::noinline]] ssize_t receive_guarded(Endpoint& self, Payload payload, fi_addr_t source, uint64_t tag,
                                          uint64_t ignore, void* context, uint64_t flags) {
    const auto guard = self.guard();
    weir_peer peer = 0;
    if (const int error = self.find_source(interface, source, peer)) return error;
    return post_receive<interface>(self, payload, peer, tag, ignore, context, flags);
}

template <uint64_t interface, typename Payload>
[[gnu::always_inline]] inline ssize_t receive(fid_ep* endpoint, Payload payload, fi_addr_t source,
                                              uint64_t tag, uint64_t ignore, void* context, uint64_t flags) {
    Endpoint& self = Endpoint::of(endpoint);
    const weir_peer peer = self.domain().needs_no_guard() ? self.known_source(interface, source) : 0;
    if (peer == 0) [[unlikely]]
        return receive_guarded<interface>(self, payload, source, tag, ignore, context, flags);
    return post_receive<interface>(self, payload, peer, tag, ignore, context, flags);
}

template <uint64_t interface>
ssize_t receive_segments(fid_ep* endpoint, Segments segments, fi_addr_t source, uint64_t tag, uint64_t ignore,
                         void* context, uint64_t flags) {
    if (segments.count != 1)
        return receive<interface>(endpoint, segments, source, tag, ignore, context, flags);
    const Buffer buffer = {segments.first->iov_base, segments.first->iov_len};
    return receive<interface>(endpoint, buffer, source, tag, ignore, context, flags);
}

uint64_t usual_receive(fid_ep* endpoint) { return Endpoint::of(endpoint).default_receive_flags(); }

// ---- Peeking and claiming. A claim is kept in the fi_context that the application must give ----

void*& claim_in(void* context) { return static_cast<fi_context*>(context)->internal[0]; }

weir_status receive_claimed(Endpoint& self, uint64_t claim, const fi_msg_tagged& message, uint64_t flags) {
    weir_options options = self.receive_options(FI_TAGGED | FI_RECV, flags);
    options.flags &= ~WEIR_PERSISTENT;
    if (flags & FI_DISCARD) options.label |= label::discard;
    const size_t count = flags & FI_DISCARD ? 0 : message.iov_count;
    return weir_receive_claimed(self.worker(), claim, message.msg_iov, count, message.context, &options);
}

int peek(Endpoint& self, const fi_msg_tagged& message, uint64_t flags) {
    weir_peer peer = 0;
    if (const int error = self.find_source(FI_TAGGED, message.addr, peer)) return error;
    const weir_options options = {.size = sizeof options,
                                  .flags = flags & (FI_CLAIM | FI_DISCARD) ? WEIR_CLAIM : 0,
                                  .ignore = message.ignore};
    weir_message found = {.size = sizeof found};
    const weir_status status = weir_probe(self.worker(), peer, message.tag, &found, &options);
    if (status != WEIR_OK && status != WEIR_ERR_NOT_FOUND) return complain(status);
    if (status == WEIR_ERR_NOT_FOUND) self.on_missed_peek(peer);
    if (status == WEIR_OK && (flags & FI_DISCARD)) {
        // Never FI_EAGAIN, since another try would take the next message.
        return checked(receive_claimed(self, found.claim, message, FI_DISCARD | FI_COMPLETION));
    }
    if (status == WEIR_OK && (flags & FI_CLAIM))
        claim_in(message.context) = reinterpret_cast<void*>(found.claim);
    const weir_completion outcome = {.user = message.context,
                                     .status = status,
                                     .label = FI_RECV,
                                     .peer = found.peer,
                                     .tag = status == WEIR_OK ? found.tag : message.tag,
                                     .data = found.data,
                                     .length = found.length};
    self.report(outcome, FI_TAGGED | FI_RECV | (found.flags & WEIR_HAS_DATA ? FI_REMOTE_CQ_DATA : 0));
    return 0;
}

ssize_t receive_tagged_message(fid_ep* endpoint, const fi_msg_tagged* message, uint64_t flags) {
    if (const uint64_t odd = flags & ~(any_receive_flags | FI_PEEK | FI_CLAIM | FI_DISCARD))
        return refuse_flags(odd, "fi_trecvmsg");
    if (!(flags & (FI_PEEK | FI_CLAIM))) {
        if (flags & FI_DISCARD) return refuse(FI_EBADFLAGS, "FI_DISCARD needs FI_PEEK or FI_CLAIM");
        return receive_segments<FI_TAGGED>(endpoint, {message->msg_iov, message->iov_count}, message->addr,
                                           message->tag, message->ignore, message->context, flags);
    }
    if ((flags & FI_CLAIM) && !message->context)
        return refuse(FI_EINVAL, "FI_CLAIM needs a struct fi_context");
    return Endpoint::enter(endpoint, [&](Endpoint& self) {
        if (flags & FI_PEEK) return peek(self, *message, flags);
        const auto claim = reinterpret_cast<uint64_t>(claim_in(message->context));
        return self.posted(receive_claimed(self, claim, *message, flags));
    });
}

}  // namespace

// clang-format off
fi_ops_tagged tagged_operations = {
    .size = sizeof tagged_operations,
    .recv = [](fid_ep* ep, void* buffer, size_t length, void*, fi_addr_t from, uint64_t tag, uint64_t ignore,
               void* context) {
        return receive<FI_TAGGED>(ep, Buffer{buffer, length}, from, tag, ignore, context, usual_receive(ep));
    },
    .recvv = [](fid_ep* ep, const iovec* first, void**, size_t count, fi_addr_t from, uint64_t tag,
                uint64_t ignore, void* context) {
        return receive_segments<FI_TAGGED>(ep, {first, count}, from, tag, ignore, context, usual_receive(ep));
    },
    .recvmsg = receive_tagged_message,
    .send = [](fid_ep* ep, const void* buffer, size_t length, void*, fi_addr_t to, uint64_t tag,
               void* context) {
        return send<FI_TAGGED>(ep, Buffer{buffer, length}, to, tag, 0, context, usual(ep));
    },
    .sendv = [](fid_ep* ep, const iovec* first, void**, size_t count, fi_addr_t to, uint64_t tag,
                void* context) {
        return send_segments<FI_TAGGED>(ep, {first, count}, to, tag, 0, context, usual(ep));
    },
    .sendmsg = [](fid_ep* ep, const fi_msg_tagged* message, uint64_t flags) -> ssize_t {
        if (flags & ~send_flags) return refuse_flags(flags & ~send_flags, "a send");
        return send_segments<FI_TAGGED>(ep, {message->msg_iov, message->iov_count}, message->addr,
                                        message->tag, message->data, message->context, flags);
    },
    .inject = [](fid_ep* ep, const void* buffer, size_t length, fi_addr_t to, uint64_t tag) {
        return send<FI_TAGGED>(ep, Buffer{buffer, length}, to, tag, 0, nullptr, injected);
    },
    .senddata = [](fid_ep* ep, const void* buffer, size_t length, void*, uint64_t data, fi_addr_t to,
                   uint64_t tag, void* context) {
        return send<FI_TAGGED>(ep, Buffer{buffer, length}, to, tag, data, context,
                               usual(ep) | FI_REMOTE_CQ_DATA);
    },
    .injectdata = [](fid_ep* ep, const void* buffer, size_t length, uint64_t data, fi_addr_t to,
                     uint64_t tag) {
        return send<FI_TAGGED>(ep, Buffer{buffer, length}, to, tag, data, nullptr,
                               injected | FI_REMOTE_CQ_DATA);
    },
};

fi_ops_msg untagged_operations = {
    .size = sizeof untagged_operations,
    .recv = [](fid_ep* ep, void* buffer, size_t length, void*, fi_addr_t from, void* context) {
        return receive<FI_MSG>(ep, Buffer{buffer, length}, from, 0, 0, context, usual_receive(ep));
    },
    .recvv = [](fid_ep* ep, const iovec* first, void**, size_t count, fi_addr_t from, void* context) {
        return receive_segments<FI_MSG>(ep, {first, count}, from, 0, 0, context, usual_receive(ep));
    },
    .recvmsg = [](fid_ep* ep, const fi_msg* message, uint64_t flags) -> ssize_t {
        if (const uint64_t odd = flags & ~(any_receive_flags | FI_MULTI_RECV))
            return refuse_flags(odd, "fi_recvmsg");
        return receive_segments<FI_MSG>(ep, {message->msg_iov, message->iov_count}, message->addr, 0, 0,
                                        message->context, flags);
    },
    .send = [](fid_ep* ep, const void* buffer, size_t length, void*, fi_addr_t to, void* context) {
        return send<FI_MSG>(ep, Buffer{buffer, length}, to, 0, 0, context, usual(ep));
    },
    .sendv = [](fid_ep* ep, const iovec* first, void**, size_t count, fi_addr_t to, void* context) {
        return send_segments<FI_MSG>(ep, {first, count}, to, 0, 0, context, usual(ep));
    },
    .sendmsg = [](fid_ep* ep, const fi_msg* message, uint64_t flags) -> ssize_t {
        if (flags & ~send_flags) return refuse_flags(flags & ~send_flags, "a send");
        return send_segments<FI_MSG>(ep, {message->msg_iov, message->iov_count}, message->addr, 0,
                                     message->data, message->context, flags);
    },
    .inject = [](fid_ep* ep, const void* buffer, size_t length, fi_addr_t to) {
        return send<FI_MSG>(ep, Buffer{buffer, length}, to, 0, 0, nullptr, injected);
    },
    .senddata = [](fid_ep* ep, const void* buffer, size_t length, void*, uint64_t data, fi_addr_t to,
                   void* context) {
        return send<FI_MSG>(ep, Buffer{buffer, length}, to, 0, data, context, usual(ep) | FI_REMOTE_CQ_DATA);
    },
    .injectdata = [](fid_ep* ep, const void* buffer, size_t length, uint64_t data, fi_addr_t to) {
        return send<FI_MSG>(ep, Buffer{buffer, length}, to, 0, data, nullptr, injected | FI_REMOTE_CQ_DATA);
    },
};
// clang-format on

}  // namespace weir::ofi
