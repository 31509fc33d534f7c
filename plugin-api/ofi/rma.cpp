// Reads and writes of a peer's memory.
#include <numeric>

#include "endpoint.hpp"
#include "info.hpp"

namespace weir::ofi {
namespace {

// weir's puts tell the target nothing. So a write with remote data is followed, once it is visible, by a
// notice: an empty message in the second queue, whose tag is this bit above the write's length.
constexpr uint64_t notice_bit = uint64_t{1} << 63;

size_t length_of(const iovec* segments, size_t count) {
    return std::accumulate(segments, segments + count, size_t{0},
                           [](size_t sum, const iovec& segment) { return sum + segment.iov_len; });
}

template <uint64_t direction>
ssize_t transfer(fid_ep* endpoint, const fi_msg_rma& message, uint64_t flags) {
    return Endpoint::enter(endpoint, [&](Endpoint& self) {
        weir_peer peer = 0;
        if (const int error = self.find_destination(message.addr, peer)) return error;
        if (flags & FI_REMOTE_CQ_DATA) return self.write_with_data(peer, message, flags);
        const weir_options options =
            self.transmit_options(FI_RMA | direction, direction == FI_READ ? flags & ~FI_INJECT : flags);
        const auto post = direction == FI_READ ? weir_getv : weir_putv;
        return self.post_one_sided(options, [&](const weir_options* labelled) {
            return post(self.worker(), peer, message.rma_iov->key, message.rma_iov->addr, message.msg_iov,
                        message.iov_count, message.context, labelled);
        });
    });
}

template <uint64_t direction>
ssize_t transfer_message(fid_ep* endpoint, const fi_msg_rma* message, uint64_t flags) {
    if (flags & ~(transmit_flags | FI_MORE | (direction == FI_WRITE ? FI_REMOTE_CQ_DATA : 0)))
        return -FI_EBADFLAGS;
    if (message->rma_iov_count != 1 || message->iov_count > WEIR_MAX_SEGMENTS ||
        message->rma_iov->len < length_of(message->msg_iov, message->iov_count)) {
        return -FI_EINVAL;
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

int Endpoint::write_with_data(weir_peer peer, const fi_msg_rma& write, uint64_t flags) {
    // The notice stands for the write in the end, so it carries the write's label. It is never quiet, since
    // there would be nobody to try it again.
    weir_options last = transmit_options(FI_RMA | FI_WRITE, flags);
    last.flags = (last.flags & WEIR_DELIVERED) | WEIR_UNTAGGED | WEIR_WITH_DATA | WEIR_NO_CANCEL;
    last.data = write.data;
    Notice& notice =
        notices_.emplace_front(Notice{peer, length_of(write.msg_iov, write.iov_count), write.context, last});
    notice.self = notices_.begin();

    const weir_options first = {.size = sizeof first,
                                .flags = WEIR_DELIVERED | (flags & FI_INJECT ? WEIR_INJECT : 0),
                                .label = label::noticed};
    const int error = post_one_sided(first, [&](const weir_options* labelled) {
        return weir_putv(worker_, peer, write.rma_iov->key, write.rma_iov->addr, write.msg_iov,
                         write.iov_count, &notice, labelled);
    });
    if (error) notices_.pop_front();
    return error;
}

void Endpoint::send_notice(const weir_completion& write) {
    const Notice notice = *static_cast<Notice*>(write.user);
    notices_.erase(notice.self);
    weir_completion failure = {
        .user = notice.context, .status = write.status, .label = notice.options.label, .error = write.error};
    if (write.status == WEIR_OK) {
        failure.status = weir_send(worker_, notice.peer, notice_bit | notice.length, nullptr, 0,
                                   notice.context, &notice.options);
        failure.error = weir_last_error();
    }
    if (failure.status != WEIR_OK) complete(failure);
}

int Endpoint::await_notice() {
    if (awaits_notice_) return 0;
    const weir_options options = {
        .size = sizeof options, .flags = WEIR_UNTAGGED, .label = label::notice, .ignore = ~notice_bit};
    const weir_status status = weir_receive(worker_, WEIR_ANY_PEER, notice_bit, nullptr, 0, this, &options);
    awaits_notice_ = status == WEIR_OK;
    return posted(status);
}

void Endpoint::take_notice(const weir_completion& notice) {
    awaits_notice_ = false;
    await_notice();
    if (notice.status != WEIR_OK) return;
    const weir_completion write = {
        .label = FI_RECV, .peer = notice.peer, .data = notice.data, .length = notice.tag & ~notice_bit};
    report(write, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
}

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
