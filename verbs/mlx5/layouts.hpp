// Where libmlx5 has put the rings of a queue.
#pragma once

#include <infiniband/mlx5dv.h>

#include <vector>

#include "support/error.hpp"

namespace weir::verbs::mlx5 {

inline void require_layout(bool is_usual) {
    if (!is_usual) {
        fail(WEIR_ERR_UNSUPPORTED,
             "libmlx5 has made a queue that weir can't drive itself; unset MLX5_QP_SIGNATURE, or set "
             "WEIR_VERBS_DIRECT=no");
    }
}

inline mlx5dv_cq layout_of(ibv_cq& cq) {
    mlx5dv_cq layout{};
    mlx5dv_obj objects{.cq = {&cq, &layout}};
    require_layout(mlx5dv_init_obj(&objects, MLX5DV_OBJ_CQ) == 0 && layout.cqe_size == sizeof(mlx5_cqe64));
    return layout;
}

inline mlx5dv_qp layout_of(ibv_qp& qp) {
    mlx5dv_qp layout{};
    mlx5dv_obj objects{.qp = {&qp, &layout}};
    require_layout(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP) == 0 && layout.sq.stride == MLX5_SEND_WQE_BB);
    return layout;
}

inline mlx5dv_srq layout_of(ibv_srq& srq) {
    mlx5dv_srq layout{};
    mlx5dv_obj objects{.srq = {&srq, &layout}};
    require_layout(mlx5dv_init_obj(&objects, MLX5DV_OBJ_SRQ) == 0);
    return layout;
}

inline mlx5_wqe_data_seg segment_for(const ibv_sge& piece) {
    return {htobe32(piece.length), htobe32(piece.lkey), htobe64(piece.addr)};
}

// The ids of a ring's requests. A completion gives only a place, which counts on past the ring's end.
class RequestIds {
public:
    explicit RequestIds(uint32_t power_of_two) : ids_(power_of_two), mask_(power_of_two - 1) {}

    uint32_t index(uint32_t place) const { return place & mask_; }
    uint64_t& operator[](uint32_t place) { return ids_[index(place)]; }
    uint64_t operator[](uint32_t place) const { return ids_[index(place)]; }

private:
    std::vector<uint64_t> ids_;
    uint32_t mask_;
};

}  // namespace weir::verbs::mlx5
