// Send requests, and the registered buffers that those too large to go inline borrow.
#pragma once

#include <memory>
#include <vector>

#include "verbs/pinned.hpp"
#include "verbs/sizes.hpp"

namespace weir::verbs {

class Connection;

// Kept until it is acknowledged. `next` also chains the lists below.
struct Work : ibv_send_wr {
    ibv_sge piece;
    Connection* link;
    std::byte* buffer;  // from the pool, or null
    void* token;        // of a transfer
    void* destination;  // of a read through the pool
    Work* previous;     // of a signalled request: the last of the unsignalled ones that it covers,
    uint32_t covered;   // and their number
    bool transfer;
    alignas(8) std::byte bytes[Sizes::most_inline];

    Work* following() const { return static_cast<Work*>(next); }
    std::byte* data() const { return reinterpret_cast<std::byte*>(piece.addr); }
    bool is_frame() const { return opcode == IBV_WR_SEND_WITH_IMM; }
    bool is_probe() const { return !is_frame() && !transfer; }
    bool signalled() const { return send_flags & IBV_SEND_SIGNALED; }
};

class WorkList {
public:
    WorkList() = default;
    WorkList(const WorkList&) = delete;

    bool empty() const { return !first_; }
    Work* last() const {
        return empty() ? nullptr
                       : reinterpret_cast<Work*>(reinterpret_cast<std::byte*>(end_) -
                                                 offsetof(ibv_send_wr, next));
    }
    Work* first() const { return static_cast<Work*>(first_); }

    void push_back(Work& work) {
        work.next = nullptr;
        *end_ = &work;
        end_ = &work.next;
    }

    Work* pop_front() {
        Work* work = first();
        if (work) cut_after(*work);
        return work;
    }

    // Removes all up to and including `work`.
    void cut_after(Work& work) {
        if (!(first_ = work.next)) end_ = &first_;
    }

private:
    ibv_send_wr* first_ = nullptr;
    ibv_send_wr** end_ = &first_;
};

// There is one Work for each completion queue entry that receives don't need. Even an unsignalled request
// completes if it fails, so holding a Work is what reserves its room.
//
// A free Work is set up as an inline frame, so the common case writes little.
class WorkPool {
public:
    WorkPool(Pool& pool, const Sizes& sizes)
        : works_(new Work[sizes.works()]),
          half_(sizes.works() / 2),
          left_(sizes.works()),
          key_(pool.region().lkey) {
        for (uint32_t index = 0; index < sizes.sends; ++index) buffers_.push_back(pool.carve(sizes.buffer));
    }

    uint32_t left() const { return left_; }
    uint32_t peak() const { return touched_; }
    size_t buffers_left() const { return buffers_.size(); }
    // An unsignalled request is not freed until a later one completes, so they may hold only half.
    bool scarce() const { return left_ <= half_; }

    // The one that take() will give; null if it has yet to be set up.
    Work* peek() const { return free_; }

    Work& prepare() {
        if (!free_) {
            free_ = &works_[touched_++];
            *free_ = {};
            free_->wr_id = request_id(free_, Kind::work);
            free_->sg_list = &free_->piece;
            make_plain(*free_);
        }
        return *free_;
    }

    Work& take() {
        --left_;
        return *std::exchange(free_, free_->following());
    }

    void lend_buffer(Work& work) {
        work.buffer = buffers_.back();
        buffers_.pop_back();
        work.piece.addr = reinterpret_cast<uint64_t>(work.buffer);
    }

    // A chain of inline frames, which need no setting up.
    void give_back_plain(Work& first, Work& last, uint32_t count) {
        left_ += count;
        last.next = std::exchange(free_, &first);
    }

    void give_back(Work& work) {
        if (work.buffer) buffers_.push_back(work.buffer);
        make_plain(work);
        give_back_plain(work, work, 1);
    }

private:
    void make_plain(Work& work) const {
        work.opcode = IBV_WR_SEND_WITH_IMM;
        work.send_flags = IBV_SEND_INLINE;
        work.num_sge = 1;
        work.piece = {.addr = reinterpret_cast<uint64_t>(work.bytes), .lkey = key_};
        work.buffer = nullptr;
        work.destination = nullptr;
        work.transfer = false;
    }

    std::unique_ptr<Work[]> works_;  // untouched, and so not resident, until needed
    Work* free_ = nullptr;

    uint32_t half_;
    uint32_t left_;
    uint32_t touched_ = 0;
    uint32_t key_;
    std::vector<std::byte*> buffers_;
};

}  // namespace weir::verbs
