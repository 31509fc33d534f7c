#include "verbs/connection.hpp"

#include <algorithm>
#include <cstring>

#include "verbs/domain.hpp"
#include "verbs/endpoint.hpp"

namespace weir::verbs {

Connection::Connection(Endpoint& endpoint, const Path& path, uint64_t epoch, uint32_t index)
    : Link(endpoint, path, epoch), pool_(endpoint.works), index_(index) {}

void Connection::state_terms(Terms& terms) const {
    terms.index = index_;
    terms.max_frame -= header_;
}

void Connection::join() {
    max_rdma = std::min(peer_.max_transfer, endpoint_.device.max_transfer());
    max_frame = std::min<size_t>({peer_.max_frame, endpoint_.sizes.buffer - header_, max_rdma - header_});
}

// A stalled peer keeps what it holds, so no link may hold more of a scarce thing than is left.
Work* Connection::prepare_work(bool with_buffer) {
    const bool greedy = pool_.scarce() && works_ >= pool_.left() && queue_->signals_due() > 0;
    if (!queue_->has_room() || pool_.left() == 0 || greedy ||
        (with_buffer && buffers_ >= pool_.buffers_left())) {
        ++endpoint_.counts.send_stalls;
        if ((works_ == 0 && pool_.left() == 0) || (with_buffer && buffers_ == 0 && pool_.buffers_left() == 0))
            endpoint_.starved_at = now();
        return nullptr;
    }
    Work& work = pool_.prepare();
    if (with_buffer) {
        pool_.lend_buffer(work);
        ++buffers_;
        work.send_flags = 0;
    }
    if (with_buffer || pool_.scarce()) work.send_flags |= IBV_SEND_SIGNALED;
    return &work;
}

void* Connection::reserve_slowly(size_t length) {
    if (phase_ != Phase::open || !ready()) return nullptr;
    Work* work = prepare_work(length + header_ > queue_->inline_bytes());
    return work ? work->data() + header_ : nullptr;
}

weir_status Connection::transfer(ibv_wr_opcode opcode, const weir_transfer& transfer) {
    if (phase_ != Phase::open || !ready()) return WEIR_AGAIN;
    const bool pooled = !transfer.registration && transfer.length > 0;
    const bool inlined = pooled && opcode == IBV_WR_RDMA_WRITE && transfer.length <= queue_->inline_bytes();
    if (!prepare_work(pooled && !inlined)) return WEIR_AGAIN;

    Work& work = take_work();
    work.opcode = opcode;
    work.send_flags = IBV_SEND_SIGNALED | (inlined ? IBV_SEND_INLINE : 0);
    work.num_sge = transfer.length > 0;  // to Mellanox adapters, a piece of length 0 is 2 GiB
    work.piece.length = transfer.length;
    work.wr.rdma = {transfer.remote_address, static_cast<uint32_t>(transfer.remote_key)};
    work.transfer = true;
    work.token = transfer.token;
    if (transfer.registration) {
        work.piece.addr = reinterpret_cast<uint64_t>(transfer.local);
        work.piece.lkey = static_cast<const Registration*>(transfer.registration)->region->lkey;
    } else if (pooled && opcode == IBV_WR_RDMA_WRITE) {
        std::memcpy(work.data(), transfer.local, transfer.length);
    } else if (pooled) {
        work.destination = transfer.local;
    }
    if (pooled) endpoint_.counts.pooled_bytes += transfer.length;
    post_labelled(work);
    return WEIR_OK;
}

void Connection::post_labelled(Work& work) {
    label(work);
    queue_->post(work);
}

void Connection::finish(Work& work) {
    if (work.transfer && !closing_) {
        if (work.destination) std::memcpy(work.destination, work.buffer, work.piece.length);
        core_.done(owner_, work.token);
    }
    discard(work);
}

void Connection::discard(Work& work) {
    if (work.buffer) --buffers_;
    if (work.is_probe()) probing_ = false;
    pool_.give_back(work);
    if (--works_ == 0 && phase_ > Phase::open) endpoint_.agenda.soon(*this);
}

// Until its first frame, the dialler's queue pair may not be ready to acknowledge.
void Connection::probe() {
    check_adapter();
    if (carrying()) yield_if_stalled(now());
    if (carrying() && (heard_ || !is_acceptor() || works_ > 0)) send_probe();
}

// A few stopped peers can hold the whole pool between them, and nothing is lost with their links.
void Connection::yield_if_stalled(Time now) {
    const bool moved = std::exchange(completions_seen_, queue_->completions()) != queue_->completions();
    if (moved || works_ == 0 || stalled_since_ == 0) stalled_since_ = now;
    if (endpoint_.starved_at > stalled_since_ + endpoint_.device.settings().patience())
        fail(WEIR_ERR_PEER_LOST, "the peer takes no frames, and other connections need the send buffers");
}

// An empty write needs no receive buffer, so the adapter of a stopped process acknowledges it.
Work* Connection::take_probe() {
    if (probing_ || !queue_->has_room() || pool_.left() == 0) return nullptr;
    probing_ = true;
    pool_.prepare();
    Work& work = take_work();
    work.opcode = IBV_WR_RDMA_WRITE;
    work.send_flags = IBV_SEND_SIGNALED;
    work.num_sge = 0;
    work.wr.rdma = {};
    return &work;
}

void Connection::queue_failed(const Work* /*culprit*/, ibv_wc_status status) {
    fail(WEIR_ERR_PEER_LOST, "{}: {}", ibv_wc_status_str(status), explain(status));
}

// The probe's completion also covers the unsignalled frames before it.
bool Connection::flush() {
    if (works_ > 0) send_probe();
    return works_ == 0;
}

}  // namespace weir::verbs
