// Reads and writes of a peer's memory.
#include <numeric>

#include "endpoint.hpp"
#include "info.hpp"

namespace weir::ofi {
namespace {

size_t length_of(const iovec* segments, size_t count) {
    return std::accumulate(segments, segments + count, size_t{0},
                           [](size_t sum, const iovec& segment) { return sum + segment.iov_len; });
}

// Bad segments are left for weir to refuse.
bool is_empty(const fi_msg_rma& message) {
    if (!message.msg_iov || message.iov_count > WEIR_MAX_SEGMENTS) return message.iov_count == 0;
    return length_of(message.msg_iov, message.iov_count) == 0;
}

// It touches no memory, so it needs no region. What is left is its notice, or else only its completion.
weir_status transfer_nothing(weir_worker* worker, weir_peer peer, void* context, weir_options options) {
    if (options.flags & WEIR_WITH_DATA) {
        options.flags |= WEIR_UNTAGGED | WEIR_INJECT;
        return weir_send(worker, peer, WEIR_PUT_TAG, nullptr, 0, context, &options);
    }
    options.flags &= WEIR_QUIET;
    return weir_flush(worker, peer, context, &options);
}

template <uint64_t direction>
ssize_t transfer(fid_ep* endpoint, const fi_msg_rma& message, uint64_t flags) {
    return Endpoint::enter(endpoint, [&](Endpoint& self) {
        weir_peer peer = 0;
        if (const int error = self.find_destination(message.addr, peer)) return error;
        weir_options options =
            self.transmit_options(FI_RMA | direction, direction == FI_READ ? flags & ~FI_INJECT : flags);
        if (flags & FI_REMOTE_CQ_DATA) options.flags |= WEIR_WITH_DATA;
        options.data = message.data;
        const auto post = direction == FI_READ ? weir_getv : weir_putv;
        return self.post_one_sided(options, [&](const weir_options* labelled) {
            if (is_empty(message)) return transfer_nothing(self.worker(), peer, message.context, *labelled);
            return post(self.worker(), peer, message.rma_iov->key, message.rma_iov->addr, message.msg_iov,
                        message.iov_count, message.context, labelled);
        });
    });
}

template <uint64_t direction>
ssize_t transfer_message(fid_ep* endpoint, const fi_msg_rma* message, uint64_t flags) {
    if (const uint64_t odd =
            flags & ~(transmit_flags | FI_MORE | (direction == FI_WRITE ? FI_REMOTE_CQ_DATA : 0)))
        return refuse_flags(odd, direction == FI_WRITE ? "fi_writemsg" : "fi_readmsg");
    const size_t room = message->rma_iov_count != 0 ? message->rma_iov->len : 0;
    if (message->rma_iov_count > 1 || message->iov_count > WEIR_MAX_SEGMENTS ||
        room < length_of(message->msg_iov, message->iov_count)) {
        return refuse(FI_EINVAL,
                      "a read or write has at most {} local segments, which fit its one remote segment",
                      WEIR_MAX_SEGMENTS);
    }
    return transfer<direction>(endpoint, *message, flags);
}

template <uint64_t direction>
ssize_t transfer_segments(fid_ep* endpoint, const iovec* segments, void**, size_t count, fi_addr_t peer,
                          uint64_t offset, uint64_t key, void* context) {
    const fi_rma_iov remote = {.addr = offset, .key = key};
    const fi_msg_rma message = {segments, nullptr, count, peer, &remote, 1, context};
    return transfer<direction>(endpoint, message, usual(endpoint));
}

template <uint64_t direction, uint64_t flags = 0>
ssize_t transfer_buffer(fid_ep* endpoint, const void* buffer, size_t length, uint64_t data, fi_addr_t peer,
                        uint64_t offset, uint64_t key, void* context) {
    const iovec segment = {const_cast<void*>(buffer), length};
    const fi_rma_iov remote = {.addr = offset, .key = key};
    const fi_msg_rma message = {&segment, nullptr, 1, peer, &remote, 1, context, data};
    return transfer<direction>(endpoint, message, usual(endpoint) | flags);
}

}  // namespace

// clang-format off
fi_ops_rma rma_operations = {
    .size = sizeof rma_operations,
    .read = [](fid_ep* ep, void* buffer, size_t length, void*, fi_addr_t from, uint64_t offset, uint64_t key,
               void* context) {
        return transfer_buffer<FI_READ>(ep, buffer, length, 0, from, offset, key, context);
    },
    .readv = transfer_segments<FI_READ>,
    .readmsg = transfer_message<FI_READ>,
    .write = [](fid_ep* ep, const void* buffer, size_t length, void*, fi_addr_t to, uint64_t offset,
                uint64_t key, void* context) {
        return transfer_buffer<FI_WRITE>(ep, buffer, length, 0, to, offset, key, context);
    },
    .writev = transfer_segments<FI_WRITE>,
    .writemsg = transfer_message<FI_WRITE>,
    .inject = [](fid_ep* ep, const void* buffer, size_t length, fi_addr_t to, uint64_t offset, uint64_t key) {
        return transfer_buffer<FI_WRITE, injected>(ep, buffer, length, 0, to, offset, key, nullptr);
    },
    .writedata = [](fid_ep* ep, const void* buffer, size_t length, void*, uint64_t data, fi_addr_t to,
                    uint64_t offset, uint64_t key, void* context) {
        return transfer_buffer<FI_WRITE, FI_REMOTE_CQ_DATA>(ep, buffer, length, data, to, offset, key,
                                                            context);
    },
    .injectdata = [](fid_ep* ep, const void* buffer, size_t length, uint64_t data, fi_addr_t to,
                     uint64_t offset, uint64_t key) {
        return transfer_buffer<FI_WRITE, injected | FI_REMOTE_CQ_DATA>(ep, buffer, length, data, to, offset,
                                                                       key, nullptr);
    },
};
// clang-format on

}  // namespace weir::ofi
