#include "verbs/receive_queue.hpp"

#include <algorithm>

namespace weir::verbs {
namespace {

ibv_srq* create_private(ibv_pd& pd, uint32_t buffers) {
    ibv_srq_init_attr attributes{.attr = {.max_wr = buffers, .max_sge = 1}};
    return ibv_create_srq(&pd, &attributes);
}

ibv_srq* create_shared(const Device& device, ibv_pd& pd, ibv_cq* cq, uint32_t buffers) {
    ibv_srq_init_attr_ex attributes{.attr = {.max_wr = buffers, .max_sge = 1},
                                    .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                 IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                    .srq_type = IBV_SRQT_XRC,
                                    .pd = &pd,
                                    .xrcd = device.xrcd(),
                                    .cq = cq};
    return ibv_create_srq_ex(&device.context(), &attributes);
}

}  // namespace

ReceiveQueue::ReceiveQueue(const Device& device, ibv_pd& pd, CompletionQueue& cq, Pool& pool, Kind kind,
                           uint32_t buffers, const Sizes& sizes)
    : device_(device),
      cq_(cq),
      first_pool_(pool),
      kind_(kind),
      buffer_bytes_(sizes.buffer),
      most_buffers_(buffers * sizes.growth),
      batch_(std::clamp(buffers / 4, 1U, largest_batch)),
      srq_(created(kind == Kind::frame ? create_private(pd, most_buffers_)
                                       : create_shared(device, pd, cq.get(), most_buffers_),
                   "a shared receive queue")) {
    for (uint32_t index = 0; index < batch_; ++index) {
        pieces_[index] = {.length = buffer_bytes_, .lkey = pool.region().lkey};
        requests_[index] = {.next = index + 1 < batch_ ? &requests_[index + 1] : nullptr,
                            .sg_list = &pieces_[index],
                            .num_sge = 1};
    }
    if (cq.ring()) cq.ring()->add(ring_.emplace(*srq_));
    add_buffers(pool, buffers);
}

int ReceiveQueue::post(ibv_recv_wr& chain) {
    if (ring_) return ring_->post(chain), 0;
    ibv_recv_wr* refused = nullptr;
    return ibv_post_srq_recv(srq_.get(), &chain, &refused);
}

void ReceiveQueue::add_buffers(Pool& pool, uint32_t count) {
    for (; count > 0; --count, ++buffers_) {
        const uint64_t id = request_id(pool.carve(buffer_bytes_), kind_);
        ibv_sge piece{id & ~kind_mask, buffer_bytes_, pool.region().lkey};
        ibv_recv_wr request{.wr_id = id, .sg_list = &piece, .num_sge = 1};
        if (const int error = post(request)) fail_errno("posting a receive buffer", error);
    }
}

// Full frames use up 127 buffers in 85 µs at 100 Gb/s, and a sender that then finds none waits for longer
// than that.
void ReceiveQueue::grow() noexcept {
    weir_reason no_room;
    const weir_status status = guarded(&no_room, [&] {
        const size_t bytes = whole_pages(size_t{buffers_} * buffer_bytes_);
        add_buffers(extensions_.emplace_back(device_, bytes).pool, buffers_);
    });
    if (status != WEIR_OK) most_buffers_ = buffers_;
}

uint32_t ReceiveQueue::key_of(uint64_t address) const {
    for (const Extension& extension : extensions_) {
        const ibv_mr& region = extension.pool.region();
        if (address - reinterpret_cast<uint64_t>(region.addr) < region.length) return region.lkey;
    }
    return first_pool_.region().lkey;
}

void ReceiveQueue::repost() {
    for (uint32_t index = 0; !extensions_.empty() && index < batch_; ++index)
        pieces_[index].lkey = key_of(pieces_[index].addr);
    // There is room for every buffer, so only a dead device refuses, and then the links break.
    post(requests_.front());
    vacant_ = requests_.data();
    ++reposts_;

    if (episode_ != cq_.episode()) streak_ = 0;
    episode_ = cq_.episode();
    streak_ += batch_;
    if (streak_ + batch_ <= buffers_) return;
    ++stalls_;
    streak_ = 0;
    if (buffers_ < most_buffers_) grow();
}

}  // namespace weir::verbs
