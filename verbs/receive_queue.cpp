#include "verbs/receive_queue.hpp"

#include <algorithm>

namespace weir::verbs {
namespace {

ibv_srq* create_private(const Device& device, uint32_t buffers) {
    ibv_srq_init_attr attributes{.attr = {.max_wr = buffers, .max_sge = 1}};
    return ibv_create_srq(&device.pd(), &attributes);
}

ibv_srq* create_shared(const Device& device, ibv_cq* cq, uint32_t buffers) {
    ibv_srq_init_attr_ex attributes{.attr = {.max_wr = buffers, .max_sge = 1},
                                    .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                                 IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                                    .srq_type = IBV_SRQT_XRC,
                                    .pd = &device.pd(),
                                    .xrcd = device.xrcd(),
                                    .cq = cq};
    return ibv_create_srq_ex(&device.context(), &attributes);
}

}  // namespace

ReceiveQueue::ReceiveQueue(const Device& device, const CompletionQueue& cq, Pool& pool, Kind kind,
                           uint32_t buffers, uint32_t buffer_bytes)
    : cq_(cq),
      srq_(created(
          kind == Kind::frame ? create_private(device, buffers) : create_shared(device, cq.get(), buffers),
          "a shared receive queue")),
      buffers_(buffers),
      batch_(std::clamp(buffers / 4, 1U, largest_batch)) {
    for (uint32_t index = 0; index < batch_; ++index) {
        pieces_[index] = {.length = buffer_bytes, .lkey = pool.region().lkey};
        requests_[index] = {.sg_list = &pieces_[index], .num_sge = 1};
    }
    for (uint32_t index = 0; index < buffers; ++index) {
        requests_[0].wr_id = request_id(pool.carve(buffer_bytes), kind);
        pieces_[0].addr = requests_[0].wr_id & ~kind_mask;
        if (const int error = post()) fail_errno("posting a receive buffer", error);
    }
    for (uint32_t index = 1; index < batch_; ++index) requests_[index - 1].next = &requests_[index];
}

int ReceiveQueue::post() {
    ibv_recv_wr* refused = nullptr;
    return ibv_post_srq_recv(srq_.get(), requests_.data(), &refused);
}

void ReceiveQueue::repost() {
    post();  // there is room for every buffer, so only a dead device refuses, and then the links break
    vacant_ = requests_.data();
    ++reposts_;

    if (episode_ != cq_.episode()) streak_ = 0;
    episode_ = cq_.episode();
    streak_ += batch_;
    if (streak_ + batch_ <= buffers_) return;
    ++stalls_;
    streak_ = 0;
}

}  // namespace weir::verbs
