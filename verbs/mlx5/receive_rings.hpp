// Receive queues of mlx5 that weir fills itself. Requests have one piece, and always fit the queue.
#pragma once

#include <bit>

#include "verbs/mlx5/doorbell.hpp"
#include "verbs/mlx5/layouts.hpp"

namespace weir::verbs::mlx5 {

inline constexpr size_t shortest_buffer = 32;

// Queue pairs finish with its entries in any order, so the adapter follows a list. That goes on past the
// posted entries to the free ones, of which one always stays.
class SharedReceiveRing {
public:
    explicit SharedReceiveRing(ibv_srq& srq) : SharedReceiveRing(layout_of(srq)) {}

    void post(const ibv_recv_wr& chain) {
        uint32_t place = first_free_, posted = posted_;
        for (const ibv_recv_wr* request = &chain; request; request = request->next, ++posted) {
            entries_[place].buffer = segment_for(*request->sg_list);
            ids_[place] = request->wr_id;
            place = be16toh(entries_[place].link.next_wqe_index);
        }
        first_free_ = place, posted_ = posted;
        set_record(*record_, posted & UINT16_MAX);
    }

    // The buffer stands until the next post().
    const mlx5_wqe_data_seg& release(uint16_t place, uint64_t& id) {
        const uint32_t index = ids_.index(place);
        id = ids_[index];
        std::exchange(last_free_, &entries_[index])->link.next_wqe_index = htobe16(index);
        return last_free_->buffer;
    }

private:
    struct Entry {
        mlx5_wqe_srq_next_seg link;
        mlx5_wqe_data_seg buffer;
    };

    // A new list runs through the ring in order.
    explicit SharedReceiveRing(const mlx5dv_srq& layout)
        : entries_(static_cast<Entry*>(layout.buf)),
          last_free_(entries_ + layout.tail),
          record_(layout.dbrec),
          ids_(std::bit_ceil(layout.tail + 1)),
          first_free_(layout.head) {
        require_layout(layout.stride == sizeof(Entry));
    }

    Entry* entries_;
    Entry* last_free_;
    __be32* record_;
    RequestIds ids_;
    uint32_t first_free_;
    uint32_t posted_ = 0;
};

// A UD queue pair's, whose entries complete in order.
class DatagramReceiveRing {
public:
    explicit DatagramReceiveRing(ibv_qp& qp) : DatagramReceiveRing(layout_of(qp)) {}

    void post(const ibv_recv_wr& request) {
        entries_[ids_.index(posted_)] = segment_for(*request.sg_list);
        ids_[posted_] = request.wr_id;
        set_record(*record_, ++posted_);
    }
    const mlx5_wqe_data_seg& release(uint16_t place, uint64_t& id) {
        id = ids_[place];
        return entries_[ids_.index(place)];
    }
    // The queue pair has been in RESET.
    void restart() { posted_ = 0; }

private:
    explicit DatagramReceiveRing(const mlx5dv_qp& layout)
        : entries_(static_cast<mlx5_wqe_data_seg*>(layout.rq.buf)),
          record_(&layout.dbrec[MLX5_RCV_DBR]),
          ids_(layout.rq.wqe_cnt) {
        require_layout(layout.rq.stride == sizeof *entries_);
    }

    mlx5_wqe_data_seg* entries_;
    __be32* record_;
    RequestIds ids_;
    uint16_t posted_ = 0;
};

}  // namespace weir::verbs::mlx5
